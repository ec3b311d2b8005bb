"""Turn a verb's options into recipes and inference settings."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import models
from challenge.inference.predict import Inference
from challenge.member_options import MemberOptions
from challenge.options import InferenceOptions, Preset, TilingOptions, TrainingOptions
from challenge.runtime import best_device
from challenge.tasks import UPSCALE, Task
from challenge.training.presets import fine_tuning, preset_recipe
from challenge.training.recipe import Recipe
from models.registry import architecture_of

_DEMO_MINUTES = 3.0  # for all members together
_STEPS_FOR_A_VALIDATION = 200  # at least, so that a short run is mostly training


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def choose_preset(options: TrainingOptions) -> Preset:
    return options.preset or ("paper" if best_device().type == "cuda" and options.data else "quick")


def make_recipes(
    members: Sequence[MemberOptions],
    preset: Preset,
    options: TrainingOptions,
    *,
    full_size: bool = False,
    others: int = 0,
) -> list[Recipe]:
    """The preset's recipes, changed by the options and then by each member. They and `others` share the minutes."""
    minutes = options.minutes or (_DEMO_MINUTES if options.data is None and not options.steps else None)
    sharing = sum(not member.sets_budget for member in members) + others
    common = given(
        seed=options.seed,
        batch=options.batch,
        learning_rate=options.learning_rate,
        micro_batch=options.micro_batch,
        checkpoint_activations=options.checkpoint_activations,
    )

    def make(member: MemberOptions) -> Recipe:
        start = models.load(member.start, member.code).config if member.start else None
        model = architecture_of(start) if start and not member.model else str(member.model)
        recipe = preset_recipe(preset, model, full_size=full_size)
        recipe = fine_tuning(recipe, start) if start else recipe
        if member.sets_budget or (member.epochs and not options.sets_budget):
            recipe = replace(recipe, steps=member.steps, minutes=member.minutes)
        elif minutes or options.steps:
            recipe = replace(recipe, steps=options.steps, minutes=minutes and minutes / sharing)
        if recipe.steps:
            most = math.ceil(recipe.steps / _STEPS_FOR_A_VALIDATION)
            recipe = replace(recipe, validations=min(recipe.validations, most))
        recipe = recipe.changed(**common | given(**member.recipe()))
        if member.hard_fraction and recipe.loss != "ohem":
            raise ValueError(f"A hard fraction needs the loss ohem; this recipe's loss is {recipe.loss}.")
        network = change_network(recipe.network, member.set)
        if start and network != start:
            raise ValueError(f"{member.start} fixes the network's settings, so `set` cannot change them.")
        return replace(recipe, network=network)

    return [make(member) for member in members]


def make_inference(options: TilingOptions, task: Task, default: Inference | None = None) -> Inference:
    default, project = default or task.inference, isinstance(options, InferenceOptions) and bool(options.project)
    if project and task is not UPSCALE:
        raise ValueError("--project corrects upscaled views, and these weights make none. Leave it out.")
    tiling = task.tilings[options.tiling] if options.tiling else default.tiling
    tiling = tiling if options.tile is None else tiling.resized(options.tile)
    self_ensemble = options.tta > 1 if options.tta else default.self_ensemble
    tiling = replace(tiling, **given(overlap=options.overlap))
    return Inference(tiling=tiling, self_ensemble=self_ensemble, project=project)


def parse_assignments(assignments: Sequence[str]) -> dict[str, Any]:
    return dict(assignment.partition("=")[::2] for assignment in assignments)


def change_network(config: models.NetworkConfig, settings: Mapping[str, Any]) -> models.NetworkConfig:
    """Text may spell a number, true, false or null, except where the setting is a word, as in diagonal=true."""
    changes = dict(settings)
    for name, value in settings.items():
        if isinstance(value, str) and not isinstance(getattr(config, name, None), str):
            with suppress(json.JSONDecodeError):
                changes[name] = json.loads(value)
    return models.configure(config, **changes)

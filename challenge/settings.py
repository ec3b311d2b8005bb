"""Turn a verb's options into recipes and inference settings."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import models
from challenge import cluster
from challenge.data.rendered import write_demo
from challenge.inference.tiling import TILINGS
from challenge.inference.upscale import Inference
from challenge.options import InferenceOptions, Precision, Preset, TrainingOptions
from challenge.runtime import Runtime
from challenge.training.presets import preset_recipe
from challenge.training.recipe import Recipe

_DEMO_MINUTES = 3.0  # for all members together
_STEPS_PER_VALIDATION = 200  # at least, so that a short run is not mostly validation


def given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def choose_runtime(precision: Precision, model: object, compile: bool | None = None) -> Runtime:
    """Our networks keep their sensitive parts in fp32. Another may lose whole dB in bf16, so it must ask for that."""
    return Runtime.choose("fp32" if precision == "auto" and models.is_model_file(model) else precision, compile)


def choose_preset(options: TrainingOptions, runtime: Runtime) -> Preset:
    return options.preset or ("paper" if runtime.on_gpu and options.data else "quick")


def data_or_demo(options: TrainingOptions, demo: Path) -> Path:
    if options.data is None:
        cluster.on_leader(partial(write_demo, demo))
    return options.data or demo


def make_recipes(
    names: Sequence[str], preset: Preset, options: TrainingOptions, *, full_size: bool = False
) -> list[Recipe]:
    """The preset's recipes under the user's budget. Members share the minutes equally."""
    minutes = options.minutes
    if options.data is None and not options.steps:
        minutes = minutes or _DEMO_MINUTES
    share = minutes / len(names) if minutes and names else None
    budget: dict[str, Any] = {"steps": options.steps, "minutes": share} if share or options.steps else {}
    memory = given(micro_batch=options.micro_batch, checkpoint_activations=options.checkpoint_activations)
    recipes = [preset_recipe(preset, name, full_size=full_size) for name in names]
    if options.steps:
        most = math.ceil(options.steps / _STEPS_PER_VALIDATION)
        recipes = [replace(one, validations=min(one.validations, most)) for one in recipes]
    chosen = budget | given(seed=options.seed, batch=options.batch, learning_rate=options.learning_rate)
    return [replace(one, memory=replace(one.memory, **memory), **chosen) for one in recipes]


def make_inference(options: InferenceOptions, default: Inference) -> Inference:
    tiling = TILINGS[options.tiling] if options.tiling else default.tiling
    size = tiling.size if options.tile is None else options.tile
    overlap = tiling.overlap * size // tiling.size if options.overlap is None else options.overlap
    self_ensemble = options.tta > 1 if options.tta else default.self_ensemble
    return Inference(tiling=replace(tiling, size=size, overlap=overlap), self_ensemble=self_ensemble)


def change_network(config: models.NetworkConfig, assignments: Sequence[str]) -> models.NetworkConfig:
    """Apply `name=value` settings. Values are numbers, true, false, null or words."""
    changes = {}
    for name, _, text in (assignment.partition("=") for assignment in assignments):
        try:
            changes[name] = json.loads(text)
        except json.JSONDecodeError:
            changes[name] = text
        if isinstance(getattr(config, name, None), str):  # diagonal=true is a word
            changes[name] = text
    return models.configure(config, **changes)

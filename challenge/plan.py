"""All that a track's run will do, worked out from its options. All that can be refused is refused here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import models
from challenge.console import say
from challenge.data import store
from challenge.data.datasets import (
    TrainingData,
    find_challenge_inputs,
    find_training_data,
    require_scenes,
)
from challenge.data.scene import Layout, Scene
from challenge.inference.predict import Inference
from challenge.inference.tiling import TILINGS
from challenge.member_options import MemberOptions
from challenge.model_code import model_file, require_portable
from challenge.options import Preset, Run
from challenge.pack import all_of, held_back
from challenge.roster import list_members
from challenge.runs import Entry, RunFolder, default_run
from challenge.runtime import Runtime
from challenge.settings import choose_preset, make_inference, make_recipes
from challenge.tasks import UPSCALE
from challenge.tracks import TRACKS, Track
from challenge.training.job import RECORD, Job
from challenge.training_data import data_or_demo, describe_data
from challenge.weight_files import Checkpoint, load_sources

_PRETRAINING_SHARE = 0.5


@dataclass(frozen=True)
class Plan:
    options: Run  # with the preset and the members filled in
    track: Track
    run: RunFolder
    entry: Entry
    data: TrainingData
    inputs: dict[str, list[Scene]]
    jobs: list[Job]
    finished: dict[str, Checkpoint]  # the members that need no training

    @property
    def networks(self) -> dict[str, models.NetworkConfig]:
        finished = {name: network.config for name, (network, _) in self.finished.items()}
        return finished | {job.name: job.recipe.network for job in self.jobs}

    def lies_in_run(self, name: str) -> bool:
        weights = self.options.members[name].weights
        return weights is not None and weights.resolve() == self.run.weights(name).resolve()

    def resolved(self) -> Run:
        """Options that rerun this entry whatever the defaults become, from the run's copies of weights and code."""
        members = dict(self.options.members)
        members |= {
            name: replace(members[name], weights=self.run.weights(name), trained_on=()) for name in self.finished
        }
        members |= {job.name: _spelled_out(job, members[job.name]) for job in self.jobs}
        for name, member in members.items():
            if code := model_file(self.run.member(name)):
                members[name] = replace(member, model=str(code))
        inference = self.entry.inference
        return Run(
            **{name: getattr(self.options, name) for name in _AS_GIVEN},
            run=self.run.path,
            tiling=inference.tiling.scheme,
            tile=inference.tiling.size,
            overlaps=tuple(one.tiling.overlap for one in self.entry.inferences()),
            tta=8 if inference.self_ensemble else 1,
            members=members,
        )


_AS_GIVEN = "track", "data", "external", "layout", "preset", "precision", "compile", "project"


def _spelled_out(job: Job, member: MemberOptions) -> MemberOptions:
    settings, network = replace(job.recipe, minutes=job.minutes_given()).settings(), job.recipe.network
    if job.recipe.loss != "ohem":
        del settings["hard_fraction"]
    changes = {} if isinstance(network, models.UserConfig) else network.settings()
    return replace(member, set={name: "null" if one is None else one for name, one in changes.items()}, **settings)


def make_plan(options: Run, scratch: Path | None = None) -> Plan:
    """With `scratch`, demo scenes that the run lacks go there, and nothing is written to the run."""
    if not options.track:
        raise ValueError("Which track? Give --track 1, 2 or 3, or a --config that has `track`.")
    track, runtime = TRACKS[options.track], Runtime.choose(options.precision, options.compile)
    preset = choose_preset(options)
    run = RunFolder(options.run or default_run(options.data, preset, options.config.stem if options.config else None))
    say(f"Track {track.number} in {run.path}: preset {preset}, on {runtime}.")

    run.require_kind(demo=options.data is None)
    layout = Layout.parse(options.layout)
    root = data_or_demo(options, scratch if scratch and not run.demo_data.exists() else run.demo_data, UPSCALE)
    data, inputs = find_training_data(root, layout), find_challenge_inputs(root, layout)
    external = _external_scenes(track, data, options.external, layout)
    describe_data(data, demo=options.data is None, leaves_out=not track.unrestricted)
    if options.pretrain is None and _gains_from_pretraining(track, preset, options):
        options = replace(options, pretrain=_PRETRAINING_SHARE)
    members = list_members(track, run, options, has_external=bool(external))
    if track.number == 1 and any(
        path.resolve() == run.path.resolve() for one in members.values() for path in one.teacher
    ):
        raise ValueError(f"This entry would replace its teacher, Track 1 in {run.path}. Choose a new RUN= or --run.")
    left_out = [one for name, one in options.members.items() if name not in members and not one.weights]
    options = replace(options, preset=preset, members=members)
    finished = {name: _load_checkpoint(member) for name, member in members.items() if member.weights}
    jobs = _jobs(track, run, options, preset, data, external, sum(not one.sets_budget for one in left_out))
    plan = Plan(options, track, run, _entry(track, options), data, inputs, jobs, finished)

    for name, config in plan.networks.items():
        UPSCALE.require(members[name].weights or name, config)
    networks, inference = [(name, plan.networks[name]) for _, name, _ in plan.entry.variants()], plan.entry.inference
    if verdict := track.check_budget(networks, inference.passes, project=inference.project):
        say(verdict)
    for config in plan.networks.values():
        if isinstance(config, models.UserConfig):
            require_portable(config)
    if unknown := set(options.only) - {job.name for job in jobs}:
        trained = ", ".join(job.name for job in jobs) or "nothing"
        raise ValueError(f"--only names {min(unknown)}, but this command trains {trained}.")
    store.prepare([*data.training, *external], data.validation, all_of(inputs))
    _check_origins(plan)
    return plan


def _gains_from_pretraining(track: Track, preset: Preset, options: Run) -> bool:
    """Only short runs from scratch are known to. A config says for itself what its members do."""
    return track.unrestricted and preset == "quick" and bool(options.data) and not (options.members or options.start)


def _external_scenes(track: Track, data: TrainingData, folder: Path | None, layout: Layout) -> list[Scene]:
    if not track.unrestricted:
        if folder:
            raise ValueError(f"Track {track.number} forbids external data. Use --external with Track 3.")
        return []
    found = require_scenes(folder, "training", layout) if folder else []
    return data.external + [replace(scene, set=f"external/{scene.set}") for scene in found]  # never an official name


def _jobs(
    track: Track,
    run: RunFolder,
    options: Run,
    preset: Preset,
    data: TrainingData,
    external: Sequence[Scene],
    left_out: int,
) -> list[Job]:
    """Those with external data are a second round, which has the minutes again. Members `left_out` keep their share."""
    jobs = []
    for with_external, scenes in {False: data.training, True: [*data.training, *external]}.items():
        members = {
            name: one for name, one in options.members.items() if not one.weights and one.external == with_external
        }
        recipes = make_recipes(list(members.values()), preset, options, full_size=bool(track.budget), others=left_out)
        for (name, member), recipe in zip(members.items(), recipes, strict=True):
            may_extend = options.sets_budget or member.sets_budget
            jobs.append(Job(name, run.member(name), recipe, scenes, data.validation, may_extend, *load_sources(member)))
    return jobs


def _entry(track: Track, options: Run) -> Entry:
    published = Inference(tiling=TILINGS["epsw"], self_ensemble=not track.budget)
    inference = make_inference(options, UPSCALE, None if options.preset == "quick" else published)
    tiling, overlaps = inference.tiling, options.overlaps
    if not overlaps and options.overlap is None and tiling.scheme == "even":
        overlaps = tiling.overlap, 2 * tiling.overlap
    entry = Entry(
        members=list(options.members),
        data=str(options.data.resolve()) if options.data else None,
        inference=inference,
        precision=options.precision,
        layout=options.layout,
        tiles={name: sorted(set(member.tiles)) for name, member in options.members.items() if member.tiles},
        overlaps=overlaps,
        may_project=options.project is None,
    )
    entry.inferences()  # which refuses an impossible overlap
    return entry


def _load_checkpoint(member: MemberOptions) -> Checkpoint:
    assert member.weights
    network, provenance = models.load_with_provenance(member.weights, member.code)
    if member.trained_on and provenance.training_sets is None:  # a declaration never overrides a record
        provenance = replace(provenance, training_sets=sorted(member.trained_on))
    return network, provenance


def _check_origins(plan: Plan) -> None:
    held, permitted = held_back(plan.data, plan.inputs), set(store.digests(plan.data.training).values())
    for job in plan.jobs:
        plan.track.check_provenance(job.name, job.provenance(), plan.data, held)
    for name, (_, origin) in plan.finished.items():
        folder = plan.run.member(name)
        plan.track.check_provenance(plan.options.members[name].weights, origin, plan.data, held)
        if (folder / RECORD).exists() and not plan.lies_in_run(name):
            raise ValueError(f"{folder} holds a trained member. Give the finished weights another name than {name}.")
        if (folder / RECORD).exists() and not permitted <= set(origin.training_scenes):
            raise ValueError(f"{folder} was trained with other data. Choose a new folder with RUN= or --run.")

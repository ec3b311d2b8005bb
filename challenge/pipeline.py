"""The stages of a track, in order. All that can be refused is refused before anything trains."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import models
from challenge import cluster
from challenge import options as verbs
from challenge.console import Report, say
from challenge.data import store
from challenge.data.datasets import TrainingData, find_challenge_inputs, find_training_data, require_scenes
from challenge.data.scene import Layout, Scene
from challenge.estimate import estimate_seconds, in_words
from challenge.files import atomic, file_digest, fingerprint
from challenge.inference.tiling import TILINGS
from challenge.inference.upscale import Inference
from challenge.pack import DEMO_LABEL, UNOFFICIAL_LABEL, held_back, pack
from challenge.runs import RUNS, Entry, RunFolder
from challenge.runtime import Runtime
from challenge.settings import choose_preset, data_or_demo, make_inference, make_recipes
from challenge.tracks import TRACKS, Track
from challenge.training.job import RECORD, Job

Checkpoint = tuple[models.Network, models.Provenance]


def run_track(options: verbs.Run) -> Report:
    track, runtime = TRACKS[options.track], Runtime.choose(options.precision, options.compile)
    preset = choose_preset(options, runtime)
    run = RunFolder(options.run or RUNS / (f"{options.data.resolve().name}-{preset}" if options.data else "demo"))
    published = Inference(tiling=TILINGS["epsw"], self_ensemble=not track.budget)
    inference = make_inference(options, published if preset == "paper" else Inference())
    say(f"Track {track.number} in {run.path}: preset {preset}, on {runtime}.")

    run.require_kind(demo=options.data is None)
    layout, root = Layout.parse(options.layout), data_or_demo(options, run.demo_data)
    data, inputs = find_training_data(root, layout), find_challenge_inputs(root, layout)
    external = _external_scenes(track, data, options.external, layout)
    describe_data(data, demo=options.data is None, leaves_out=not track.unrestricted)
    checkpoints = {path: _load_checkpoint(path, options.trained_on) for path in options.weights}
    reused, jobs = _plan_members(track, run, preset, options, data, external)
    networks = [job.recipe.network for job in jobs] + [network.config for network, _ in checkpoints.values()]
    if verdict := track.check_budget(networks, inference.passes):
        say(verdict)

    if unknown := set(options.only) - {job.name for job in jobs}:
        trained = ", ".join(job.name for job in jobs) or "nothing"
        raise ValueError(f"--only names {min(unknown)}, but this command trains {trained}.")

    submitted = [scene for scenes in inputs.values() for scene in scenes]
    store.prepare([*data.training, *external], data.validation, submitted)
    sizes = [store.input_centre(scene).shape for scene in submitted]
    sizes += [store.validation_pair(scene).low.shape[2:] for scene in data.validation]
    origins = {job.name: job.provenance() for job in jobs} | {str(path): one[1] for path, one in checkpoints.items()}
    origins |= {name: _reused_provenance(run, name, data) for name in reused}
    for name, origin in origins.items():
        track.check_provenance(name, origin, data, held_back(data, inputs))
    if options.only:
        train_unfinished([job for job in jobs if job.name in options.only], runtime, [], inference)
        text = f"Trained {', '.join(options.only)}. The same command without --only trains the others, and packs."
        return Report(text, {"run": str(run.path), "trained": options.only})

    with run.claim():
        train_unfinished(jobs, runtime, sizes, inference)
        adopted = [cluster.on_leader(partial(_adopt, run, path, one)) for path, one in checkpoints.items()]
        entry = Entry(
            members=list(dict.fromkeys([*reused, *(job.name for job in jobs), *adopted])),
            data=str(root.resolve()) if options.data else None,
            inference=inference,
            precision=options.precision,
            layout=options.layout,
        )
        cluster.on_leader(partial(run.save_entry, track, entry))
        return pack(track, run, entry)


def describe_data(data: TrainingData, *, demo: bool, leaves_out: bool) -> None:
    held_out = " held out of training" * (data.validation[0].split != "test")
    say(f"{len(data.training)} training scenes, {len(data.validation)} validation scenes{held_out}.")
    if not data.official:
        say(DEMO_LABEL if demo else UNOFFICIAL_LABEL)
    elif odd := data.odd_counts():
        say(f"These are not the official numbers of training scenes: {'; '.join(odd)}. See `lfsr data`.")
    if data.external and leaves_out:
        say(f"Leaving out the external sets {', '.join(sorted({scene.set for scene in data.external}))}.")


def train_unfinished(
    jobs: Sequence[Job], runtime: Runtime, scenes: Sequence[Sequence[int]], inference: Inference
) -> None:
    """`scenes` and `inference` describe what the members will upscale afterwards, for the estimate."""
    unfinished = [job for job in jobs if not cluster.on_leader(job.is_finished)]
    if unfinished:
        seconds = sum(estimate_seconds(job, scenes, inference, runtime) for job in unfinished)
        say(f"Training {', '.join(job.name for job in unfinished)}. Estimate from start to end: {in_words(seconds)}.")
    elif jobs:
        say(f"Already trained: {', '.join(job.name for job in jobs)}.")
    for job in unfinished:
        job.run(runtime)


def _external_scenes(track: Track, data: TrainingData, folder: Path | None, layout: Layout) -> list[Scene]:
    if not track.unrestricted:
        if folder:
            raise ValueError(f"Track {track.number} forbids external data. Use --external with Track 3.")
        return []
    found = require_scenes(folder, "training", layout) if folder else []
    return data.external + [replace(scene, set=f"external/{scene.set}") for scene in found]  # never an official name


def _plan_members(
    track: Track, run: RunFolder, preset: verbs.Preset, options: verbs.Run, data: TrainingData, external: list[Scene]
) -> tuple[list[str], list[Job]]:
    """The members taken over from another track, and those to train."""
    replaced = options.weights and not track.unrestricted
    names = list(dict.fromkeys(options.model or (() if replaced else track.members)))
    earlier = run.entry(track.reuses) if track.reuses and not options.model else None
    if earlier:
        say(f"Reusing Track {track.reuses}'s members as they are: {', '.join(earlier.members)}.")
    rounds = ({} if earlier else {"": data.training}) | ({"-external": data.training + external} if external else {})
    recipes = make_recipes(names, preset, options, full_size=bool(track.budget))
    jobs = [
        Job(name + suffix, run.member(name + suffix), recipe, scenes, data.validation, options.sets_budget)
        for suffix, scenes in rounds.items()
        for name, recipe in zip(names, recipes, strict=True)
    ]
    return earlier.members if earlier else [], jobs


def _reused_provenance(run: RunFolder, name: str, data: TrainingData) -> models.Provenance:
    origin = models.load_with_provenance(run.weights(name))[1]
    trained_here = (run.member(name) / RECORD).exists()
    if trained_here and set(origin.training_scenes) != set(store.digests(data.training).values()):
        raise ValueError(f"{run.member(name)} was trained with other data. Choose a new folder with RUN= or --run.")
    return origin


def _load_checkpoint(path: Path, declared: Sequence[str]) -> Checkpoint:
    network, provenance = models.load_with_provenance(path)
    if declared and provenance.training_sets is None:  # a declaration never overrides a record
        provenance = replace(provenance, training_sets=sorted(declared))
    return network, provenance


def _adopt(run: RunFolder, path: Path, checkpoint: Checkpoint) -> str:
    """Copy finished weights into the run, so that it can be packed again without them. Returns the member's name."""
    network, provenance = checkpoint
    name = f"{path.stem}-{fingerprint([file_digest(path), provenance.training_sets])[:8]}"
    with atomic(run.weights(name)) as temporary:
        models.save(network, temporary, provenance)
    return name

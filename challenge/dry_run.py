"""`lfsr run --dry-run`: the stages, which of them are done, and what the others will cost."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import pandas as pd
import torch

import models
from challenge import cluster
from challenge.bench.worker import Worker
from challenge.console import Report, say
from challenge.data.scene import Scene
from challenge.estimate import in_words, input_size, seconds_per_pixel, tiled_pixels, training_seconds
from challenge.files import file_digest, is_derived
from challenge.inference.member import Member
from challenge.inference.predict import Inference
from challenge.options import Precision, Run
from challenge.pack import Packed, all_of
from challenge.plan import Plan, make_plan
from challenge.runtime import Runtime
from challenge.tasks import UPSCALE
from challenge.training.job import Job
from challenge.training.learner import Learner
from challenge.training.recipe import Recipe
from challenge.tuning import Tuning
from models import SCALE, VIEWS
from profiling.timing import peak_memory, seconds_of

_TIMED_STEPS, _TIMING_SECONDS = 5, 10  # whichever run out first, after a step that compiles kernels
_COPIES_ON_DISK = 11  # of the weights: the best, and two checkpoints of three networks and two moments each
_ZIP_BYTES = 2  # for a pixel; camera images deflate to about two thirds
_ZIP_PIXELS_A_SECOND = 4e6  # to colour, write and check, on two cores


@dataclass(frozen=True)
class Stage:
    stage: str
    state: str = "done"
    seconds: float = 0
    memory_bytes: int = 0
    disk_bytes: int = 0


def dry_run(options: Run) -> Report:
    with TemporaryDirectory(prefix="lfsr-") as scratch:
        plan = make_plan(options, Path(cluster.gather(scratch)[0]))
        stages = cluster.on_leader(lambda: list(_stages(plan)))
    seconds, disk = sum(stage.seconds for stage in stages), sum(stage.disk_bytes for stage in stages)
    memory = max(stage.memory_bytes for stage in stages)
    rows = {
        stage.stage: [stage.state, _clock(stage.seconds), _size(stage.memory_bytes), _size(stage.disk_bytes)]
        for stage in [*stages, Stage("in all", "", seconds, memory, disk)]
    }
    table = pd.DataFrame(rows, index=["state", "time", "memory", "disk"]).T.to_string()
    rest = f"The rest takes {in_words(seconds)}, by a few uncompiled steps on this machine."
    is_done = all(stage.state == "done" for stage in stages)
    note = f"Dry run: nothing was written to {plan.run.path}. {'All is done.' if is_done else rest}"
    totals = {"seconds": seconds, "memory_bytes": memory, "disk_bytes": disk}
    return Report(f"{table}\n{note}", {"run": str(plan.run.path), "stages": list(map(asdict, stages))} | totals)


def _clock(seconds: float) -> str:
    minutes, rest = divmod(math.ceil(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if seconds else ""


def _size(size: int) -> str:
    return "" if not size else f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{math.ceil(size / 1e6)} MB"


def _stages(plan: Plan) -> Iterator[Stage]:
    yield Stage("read the scenes")
    only, entry = plan.options.only, plan.entry
    jobs = [job for job in plan.jobs if job.name in only or not only]
    unfinished = {job.name for job in jobs if not job.is_finished()}
    yield from (_training(job, plan.options) if job.name in unfinished else Stage(f"train {job.name}") for job in jobs)
    if only:
        return

    ready = {name for name in entry.members if name not in unfinished and _lies_ready(plan, name)}
    tuning = Tuning(plan.track, plan.run, entry, plan.data.validation)
    tuned = tuning.tune() if ready == set(entry.members) and tuning.is_done() else None
    for label, name, size in entry.variants():
        stage = partial(_upscaling, plan, name, name in ready)
        yield stage(f"validate {label}", plan.data.validation, [one.at_tile(size) for one in entry.inferences()])
        if not tuned or label in (member.label for member in tuned.mix.members):
            chosen = tuned.inference if tuned else entry.inferences()[-1]
            yield stage(f"upscale the inputs with {label}", all_of(plan.inputs), [chosen.at_tile(size)])
    yield Stage("fit the ensemble", "done" if tuned else "to do")

    packed = tuned and Packed(plan.track, plan.run, entry, plan.data, plan.inputs, tuned, None)
    for phase, scenes in plan.inputs.items():
        path, pixels = plan.run.zip(plan.track, phase), _output_pixels(scenes)
        if packed and is_derived(path, packed.zip_inputs(phase)):
            yield Stage(f"pack {path.name}")
        else:
            yield Stage(f"pack {path.name}", "to do", pixels / _ZIP_PIXELS_A_SECOND, disk_bytes=_ZIP_BYTES * pixels)


def _lies_ready(plan: Plan, name: str) -> bool:
    """Finished weights may have changed since the run copied them."""
    kept = plan.run.weights(name)
    if name not in plan.finished or plan.lies_in_run(name) or not kept.exists():
        return kept.exists()
    with TemporaryDirectory(prefix="lfsr-") as scratch:
        network, provenance = plan.finished[name]
        models.save(network, copy := Path(scratch, kept.name), provenance)
        return file_digest(copy) == file_digest(kept)


def _training(job: Job, options: Run) -> Stage:
    say(f"Timing a few steps of {job.name}.")
    with Worker(huge_pages=False) as worker:
        step, memory, parameters = worker.call(_time_steps, job.recipe, options)
    seconds = training_seconds(job, step / cluster.size(), _pixel_seconds(job.recipe.network, options.precision))
    state = f"{spent:.0%} done" if (spent := job.spent()) else "to do"
    return Stage(f"train {job.name}", state, seconds, memory, 0 if spent else 4 * _COPIES_ON_DISK * parameters)


def _time_steps(recipe: Recipe, options: Run) -> tuple[float, int, int]:
    """In a worker: the seconds of a step, the peak memory, and the number of parameters."""
    learner = Learner(recipe, Runtime.of(recipe.network, options.precision))
    device, side = learner.runtime.device, recipe.sampling.patch
    low, target = (torch.rand(shape, device=device) for shape in UPSCALE.signature.shapes(recipe.batch, side, side))
    step = partial(learner.learn, low, target, recipe.learning_rate)
    step()
    times: list[float] = []
    while len(times) < _TIMED_STEPS and sum(times) < _TIMING_SECONDS:
        times.append(seconds_of(step, device))
    return median(times), peak_memory(device), sum(parameter.numel() for parameter in learner.network.parameters())


@cache
def _pixel_seconds(config: models.NetworkConfig, precision: Precision) -> float:
    return seconds_per_pixel(config, Runtime.of(config, precision)) / cluster.size()


def _upscaling(
    plan: Plan, name: str, ready: bool, title: str, scenes: Sequence[Scene], inferences: Sequence[Inference]
) -> Stage:
    missing: list[tuple[Scene, Inference]] = []
    for inference in inferences:
        member = Member.load(name, plan.run.member(name), inference, plan.entry.precision) if ready else None
        missing += [(scene, inference) for scene in scenes if not (member and member.has_output(scene))]
    if not missing:
        return Stage(title)
    pixels = sum(tiled_pixels([input_size(scene)], inference) for scene, inference in missing)
    done = 1 - len(missing) / (len(scenes) * len(inferences))
    seconds = pixels * _pixel_seconds(plan.networks[name], plan.entry.precision)
    disk = 4 * _output_pixels([scene for scene, _ in missing])
    return Stage(title, f"{done:.0%} done" if done else "to do", seconds, disk_bytes=disk)


def _output_pixels(scenes: Sequence[Scene]) -> int:
    return (VIEWS * SCALE) ** 2 * sum(math.prod(input_size(scene)) for scene in scenes)

"""How long training and upscaling will take, given the speed of a network."""

from collections.abc import Iterable, Sequence
from functools import partial

import torch

import models
from challenge import cluster
from challenge.data import store
from challenge.data.scene import Scene
from challenge.inference.predict import Inference
from challenge.inference.tiling import plan_tiles
from challenge.pack import all_of
from challenge.plan import Plan
from challenge.runtime import Runtime
from challenge.training.job import Job
from profiling.timing import seconds_of


@torch.no_grad()
def seconds_per_pixel(config: models.NetworkConfig, runtime: Runtime) -> float:
    """Of an input view, from one forward pass."""
    network = models.build(config).to(runtime.device).eval()
    batch, side = (4, 32) if runtime.on_gpu else (1, 32 if network.in_basiclfsr_convention else 16)
    forward = partial(
        runtime.apply, network, torch.rand(config.signature.shapes(batch, side, side)[0], device=runtime.device)
    )
    forward()  # compiles kernels
    return seconds_of(forward, runtime.device) / (batch * side**2)


def input_size(scene: Scene) -> Sequence[int]:
    is_input = scene.split == "inference"
    return store.input_centre(scene).shape if is_input else store.validation_pair(scene).given.shape[2:]


def tiled_pixels(sizes: Iterable[Sequence[int]], inference: Inference) -> int:
    plans = (plan_tiles(inference.tiling, h, w) for h, w in sizes)
    return inference.passes * sum(len(plan.weights) * plan.size[0] * plan.size[1] for plan in plans)


def training_seconds(job: Job, step_seconds: float, pixel_seconds: float) -> float:
    """For what is left of the budget."""
    recipe = job.recipe
    limits = [60 * recipe.minutes] if recipe.minutes else []
    if steps := recipe.total_steps(job.sampler.epoch):
        sizes = (job.task.pair(scene).middle(recipe.validation_crop).given.shape[2:] for scene in job.validation)
        pixels = recipe.validations * tiled_pixels(sizes, job.task.inference)
        limits.append(steps * step_seconds + pixels * pixel_seconds)
    return min(limits) * (1 - job.spent())


def estimate_seconds(job: Job, runtime: Runtime, plan: Plan | None) -> float:
    """Rough, as a backward pass is taken for two forward ones. With a `plan`, it covers the member's upscaling too."""
    recipe, speed = job.recipe, seconds_per_pixel(job.recipe.network, runtime) / cluster.size()
    step = speed * (3 + recipe.memory.checkpoint_activations) * recipe.batch * recipe.sampling.patch**2
    pixels = 0
    if plan:
        inferences = plan.entry.inferences()
        work = [(plan.data.validation, one) for one in inferences] + [(all_of(plan.inputs), inferences[-1])]
        for size in (size for _, name, size in plan.entry.variants() if name == job.name):
            pixels += sum(tiled_pixels(map(input_size, scenes), one.at_tile(size)) for scenes, one in work)
    return training_seconds(job, step, speed) + speed * pixels


def in_words(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"about {seconds / length:.0f} {unit}"
    return "under 2 minutes"

"""How long a run will take, from one timed forward pass of each network."""

import time
from collections.abc import Iterable, Sequence

import torch

import models
from challenge import cluster
from challenge.data import store
from challenge.inference.tiling import plan_tiles
from challenge.inference.upscale import Inference
from challenge.runtime import Runtime
from challenge.training.job import Job


@torch.no_grad()
def _seconds_per_pixel(config: models.NetworkConfig, runtime: Runtime) -> float:
    network = models.build(config).to(runtime.device).eval()
    batch, side = (4, 32) if runtime.on_gpu else (1, 32 if network.in_basiclfsr_convention else 16)
    luma = torch.rand(batch, 5, 5, side, side, device=runtime.device)
    runtime.apply(network, luma).cpu()  # compiles kernels
    started = time.perf_counter()
    runtime.apply(network, luma).cpu()
    return (time.perf_counter() - started) / (batch * side**2)


def estimate_seconds(job: Job, scenes: Sequence[Sequence[int]], inference: Inference, runtime: Runtime) -> float:
    """For training from the start, and for upscaling scenes of the given low-resolution heights and widths."""
    recipe, speed = job.recipe, _seconds_per_pixel(job.recipe.network, runtime) / cluster.size()
    limits = [60 * recipe.minutes] if recipe.minutes else []
    if steps := recipe.total_steps(job.sampler.epoch):
        passes = 3 + recipe.memory.checkpoint_activations  # a backward pass costs two forward ones
        sizes = (store.validation_pair(scene).low.shape[2:] for scene in job.validation)
        validated = _pixels(([min(n, recipe.validation_crop or n) for n in size] for size in sizes), Inference())
        limits.append(
            speed * (steps * passes * recipe.batch * recipe.sampling.patch**2 + recipe.validations * validated)
        )
    return min(limits) + speed * _pixels(scenes, inference)


def _pixels(sizes: Iterable[Sequence[int]], inference: Inference) -> int:
    plans = (plan_tiles(inference.tiling, *size) for size in sizes)
    return inference.passes * sum(len(plan.weights) * plan.size[0] * plan.size[1] for plan in plans)


def in_words(seconds: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"about {seconds / length:.0f} {unit}"
    return "under 2 minutes"

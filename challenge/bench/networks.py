"""Time a tile, a training step and a whole scene of each network, through the code that the other verbs use."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

import models
from challenge.bench.worker import Worker
from challenge.data.scene import Scene
from challenge.inference.predict import Inference, predict
from challenge.options import Bench
from challenge.runtime import Runtime, best_device
from challenge.tasks import task_of
from challenge.tracks import count_network
from challenge.training.learner import Learner
from challenge.training.presets import preset_recipe
from models.kernels import launch
from profiling.timing import interleave, matmul_peak, peak_memory, seconds_of

_WARM_UPS = 3  # the heap grows for two steps; CUDA graphs warm up, then record, then replay
_work: Callable[[], object]  # in a worker


@dataclass(frozen=True)
class Contender:
    model: str
    options: Bench
    as_peer: bool = False  # as BasicLFSR runs it: eager fp32, its tiling, one tile at a time, the stock allocator
    plain: bool = False  # without our kernels

    @property
    def config(self) -> models.NetworkConfig:
        return models.configure(self.model)

    @property
    def runtime(self) -> Runtime:
        if self.as_peer:
            return Runtime(best_device(), compile=False, batches_tiles=False)
        return Runtime.of(self.config, self.options.precision, self.options.compile)

    @property
    def batch(self) -> int:
        return self.options.batch or (4 if torch.cuda.is_available() else 1)

    def random_example(self, batch: int) -> list[torch.Tensor]:
        shapes = self.config.signature.shapes(batch, self.options.patch, self.options.patch)
        return [torch.rand(shape, device=self.runtime.device) for shape in shapes]

    def tile(self, network: models.Network) -> Callable[[], object]:
        return torch.no_grad()(partial(self.runtime.apply, network, self.random_example(1)[0]))

    def step(self) -> Callable[[], object]:
        """A step of the published recipe, compiled where a whole run would be."""
        recipe = preset_recipe("paper", self.model)
        compile = self.runtime.compiles(long_run=not models.is_model_file(self.model))
        learner = Learner(replace(recipe, batch=self.batch), self.runtime, compile=compile)
        given, targets = self.random_example(self.batch)
        return partial(learner.learn, given, targets, recipe.learning_rate)


def _prepare(contender: Contender, work: str, scene: Scene, out: Path) -> None:
    global _work
    launch.enabled = not contender.plain
    if work == "step":
        _work = contender.step()
        for _ in range(_WARM_UPS):
            _work()
        return
    runtime = contender.runtime
    network = models.build(contender.model).to(runtime.device).eval()
    _work = contender.tile(network)
    _work()
    if work == "scene":
        task = task_of(network.config)
        inference = Inference(tiling=task.tilings["basiclfsr"]) if contender.as_peer else task.inference
        _work = partial(task.convert, scene, partial(predict, network, inference=inference, runtime=runtime), out)


def _time() -> float:
    return seconds_of(_work, best_device())


def time_work(
    work: str, contenders: Sequence[Contender], scene: Scene, out: Path, repeats: int
) -> list[dict[str, Any]]:
    """A row for each contender. A scene is many tiles, so it is timed once."""
    with ExitStack() as stack:
        workers = [stack.enter_context(Worker(huge_pages=work != "step" and not one.as_peer)) for one in contenders]
        for worker, contender in zip(workers, contenders, strict=True):
            worker.call(_prepare, contender, work, scene, out)
        times = interleave([partial(worker.call, _time) for worker in workers], 1 if work == "scene" else repeats)
        peaks = [worker.call(peak_memory, best_device()) for worker in workers]
    return [
        {
            "work": work,
            "model": "plain" if one.plain else one.model,
            "precision": one.runtime.precision,
            "seconds": seconds,
            "peak_bytes": peak,
        }
        for one, seconds, peak in zip(contenders, times, peaks, strict=True)
    ]


def add_shares(rows: Sequence[dict[str, Any]], contender: Contender) -> float:
    """Give the contender's rows their share of the device's peak by the complete count, and return that peak."""
    runtime = contender.runtime
    peak = matmul_peak(runtime.device, runtime.dtype)
    for row in rows:
        if passes := {"tile": 1, "step": 3 * contender.batch}.get(row["work"]):  # a backward pass is two forward ones
            side = contender.options.patch
            flops = count_network(contender.config, size=(side, side)).flops_complete
            row["share_of_peak"] = passes * flops / row["seconds"] / peak
    return peak

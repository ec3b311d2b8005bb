"""Time what surrounds the networks: the scene store, the training loop, colour, scoring, the zip and the help."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from challenge.data import colour, store
from challenge.data.bicubic import enlarge, shrink_colour
from challenge.data.datasets import require_scenes
from challenge.data.geometry import FULL_GRID
from challenge.data.mat import write_mat
from challenge.data.patches import Sampling
from challenge.data.rendered import random_layers, render
from challenge.data.scene import Layout, Scene
from challenge.evaluation.metrics import psnr, ssim
from challenge.inference.views import add_colour
from challenge.options import Bench
from challenge.runtime import Runtime, best_device
from challenge.tasks import UPSCALE
from challenge.training.curves import Curves
from challenge.training.learner import Learner
from challenge.training.loop import train
from challenge.training.presets import preset_recipe
from challenge.zips import name_in_zip, zip_faults
from models import VIEWS
from profiling.timing import peak_memory, seconds_of
from submission import encode_view, write_zip
from submission.layout import view_names

_RENDERED_SIDE = 128  # larger scenes repeat this much, as rendering them whole would outlast the benchmark
_OUTPUT_SIZES = {"NTIRE_Val_Real": (432, 624), "NTIRE_Val_Synth": (500, 500)}
_TRAINING_SIDE = 512
_INPUTS_PER_TRAINING_SCENE = 8
_LOOP_STEPS = 50
_CPU = torch.device("cpu")


def stand_in(height: int, width: int, views: int = VIEWS) -> np.ndarray:
    """An 8-bit light field (u, v, h, w, RGB), with a camera's noise so that it compresses like a real one."""
    random = np.random.default_rng(0)
    small = render(random_layers(random, _RENDERED_SIDE, _RENDERED_SIDE), views, _RENDERED_SIDE, _RENDERED_SIDE)
    spare = [(0, 0), (0, 0), *((0, max(side - _RENDERED_SIDE, 0)) for side in (height, width)), (0, 0)]
    large = np.pad(colour.to_bytes(small.views).numpy(), spare, mode="symmetric")[:, :, :height, :width]
    return large.clip(max=252) + random.integers(4, size=large.shape, dtype=np.uint8)


def _variant(lf: np.ndarray, number: int) -> np.ndarray:
    return np.roll(lf, (8 * number, 20 * number), axis=(2, 3))


def _megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def time_stages(options: Bench, folder: Path) -> dict[str, Any]:
    """Run this in a worker: it moves the store into the scratch `folder`."""
    os.environ["LFSR_CACHE"] = str(folder / "cache")
    layout = Layout.parse(options.layout)
    scenes = require_scenes(options.data, "training", layout) if options.data else _training_stand_ins(options, folder)
    first_batch = seconds_of(partial(_first_batch, scenes, options.patch), best_device())
    help_command = partial(subprocess.check_output, [sys.executable, "-m", "challenge", "--help"])
    return {
        "training_scenes": len(scenes),
        "first_batch_seconds": first_batch,
        "store_megabytes": _megabytes(folder / "cache"),
        "loop_overhead": _loop_overhead(options, scenes, folder),
        **_time_outputs(),
        **_time_zip(options.scenes, folder),
        "help_seconds": seconds_of(help_command, _CPU),
        "peak_bytes": peak_memory(_CPU),
    }


def _training_stand_ins(options: Bench, folder: Path) -> list[Scene]:
    count = -(-options.scenes // _INPUTS_PER_TRAINING_SCENE)
    scenes = [Scene(folder / f"training/{number}.mat", "stand-ins") for number in range(count)]
    lf = stand_in(_TRAINING_SIDE, _TRAINING_SIDE, FULL_GRID)
    for number, scene in enumerate(scenes):
        write_mat(scene.path, _variant(lf, number))
    return scenes


def _first_batch(scenes: list[Scene], patch: int) -> None:
    store.prepare(scenes, [])
    next(UPSCALE.sampler(scenes, Sampling(patch=patch), seed=0).batches(0, 4, best_device()))


class _TimedLearner(Learner):
    learning_seconds = 0.0

    def learn(self, low: Tensor, target: Tensor, rate: float) -> Tensor:
        losses = []
        step = partial(super().learn, low, target, rate)
        self.learning_seconds += seconds_of(lambda: losses.append(step()), self.runtime.device)
        return losses[0]


def _loop_overhead(options: Bench, scenes: list[Scene], folder: Path) -> float:
    """Waiting for patches, and logging, as a share of the steps. The quick preset's short steps are the worst case."""
    recipe = replace(preset_recipe("quick", options.model), steps=1, minutes=None, validations=0)
    learner = _TimedLearner(recipe, Runtime.of(recipe.network, options.precision))
    sampler, log = UPSCALE.sampler(scenes, recipe.sampling, seed=0), Curves(folder, 0).add
    batches = sampler.batches(0, learner.batch, learner.runtime.device)
    loop = partial(train, "Timing the loop", learner, batches, sampler.epoch, [], lambda: None, log)
    loop()  # compiles kernels
    learner.recipe, learner.learning_seconds = replace(recipe, steps=1 + _LOOP_STEPS), 0.0
    return seconds_of(loop, learner.runtime.device) / learner.learning_seconds - 1


def _time_outputs() -> dict[str, float]:
    truth = torch.from_numpy(stand_in(*_OUTPUT_SIZES["NTIRE_Val_Synth"])) / 255
    low = shrink_colour(truth)
    output, target = enlarge(colour.luma(low)).float(), colour.luma(truth).float()
    return {
        "colour_seconds": seconds_of(partial(add_colour, output, low), _CPU),
        "scoring_seconds": seconds_of(lambda: (psnr(output, target), ssim(output, target)), _CPU),
    }


def _time_zip(count: int, folder: Path) -> dict[str, Any]:
    sets = list(_OUTPUT_SIZES)
    scenes = [Scene(folder / f"inputs/{number}.mat", sets[number % len(sets)]) for number in range(count)]
    originals = {name: stand_in(*size) for name, size in _OUTPUT_SIZES.items()}

    def outputs() -> Iterator[tuple[str, np.ndarray]]:
        return ((name_in_zip(scene), _variant(originals[scene.set], n)) for n, scene in enumerate(scenes))

    def ours() -> None:
        write_zip(folder / "ours.zip", outputs())
        if faults := zip_faults(folder / "ours.zip", scenes):
            raise ValueError(f"The benchmark's own zip failed its check: {faults[0]}")

    def by_hand() -> None:
        for scene, views in outputs():
            (folder / "by hand" / scene).mkdir(parents=True)
            for name, view in zip(view_names(scene), views.reshape(-1, *views.shape[2:]), strict=True):
                (folder / "by hand" / name).write_bytes(encode_view(view, ".bmp"))
        subprocess.run(["zip", "-qr", "../by hand.zip", "."], cwd=folder / "by hand", check=True)

    for scene, (_, views) in zip(scenes, outputs(), strict=True):
        write_mat(scene.path, shrink_colour(torch.from_numpy(views) / 255).numpy())
    return {
        "zip_scenes": count,
        "zip_seconds": seconds_of(ours, _CPU),
        "zip_by_hand_seconds": seconds_of(by_hand, _CPU) if shutil.which("zip") else None,
    }

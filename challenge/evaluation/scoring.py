"""Score networks, and bicubic, on scenes with ground truth."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from torch import Tensor

from challenge.console import progress
from challenge.data import store
from challenge.data.datasets import Scene
from challenge.evaluation.metrics import psnr, ssim
from models import Provenance

Method = tuple[Callable[[Tensor], Tensor], Provenance]  # it upscales luma


def score(methods: Mapping[str, Method], scenes: Sequence[Scene]) -> list[dict[str, Any]]:
    """A row for each scene and method."""
    store.prepare([], scenes)
    rows = []
    for scene in progress(scenes, desc="Scoring", unit="scene"):
        low, truth = store.validation_pair(scene)
        for name, (upscale, provenance) in methods.items():
            started = time.perf_counter()
            output = upscale(low)
            seconds = time.perf_counter() - started
            rows.append(
                {
                    "method": name,
                    "set": scene.set,
                    "scene": scene.name,
                    "psnr": psnr(output, truth),
                    "ssim": ssim(output, truth),
                    "seconds": seconds,
                    "tuned": store.digest(scene) in provenance.selection_scenes,
                    "trained": store.digest(scene) in provenance.training_scenes,
                }
            )
    return rows

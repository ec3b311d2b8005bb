"""Score networks, and bicubic, on scenes with ground truth."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from torch import Tensor

from challenge import cluster
from challenge.console import progress
from challenge.data import store
from challenge.data.scene import Scene
from challenge.evaluation.metrics import psnr, ssim
from models import Provenance
from profiling import Counts


@dataclass(frozen=True)
class Method:
    upscale: Callable[[Scene, Tensor], Tensor]  # the scene's luma
    provenance: Provenance = field(default_factory=Provenance)
    counts: Counts | None = None


def score(methods: Mapping[str, Method], scenes: Sequence[Scene]) -> list[dict[str, Any]]:
    """A row for each scene and method."""
    store.prepare([], scenes)
    parts = cluster.share_out(partial(_score, methods), scenes, partial(progress, desc="Scoring", unit="scene"))
    return [row for rows in parts for row in rows]


def _score(methods: Mapping[str, Method], scene: Scene) -> list[dict[str, Any]]:
    (low, truth), rows = store.validation_pair(scene), []
    for name, method in methods.items():
        started = time.perf_counter()
        output = method.upscale(scene, low)
        seconds = time.perf_counter() - started
        rows.append(
            {
                "method": name,
                "set": scene.set,
                "scene": scene.name,
                "psnr": psnr(output, truth),
                "ssim": ssim(output, truth),
                "seconds": seconds,
                "tuned": store.digest(scene) in method.provenance.selection_scenes,
                "trained": store.digest(scene) in method.provenance.training_scenes,
            }
        )
    return rows

"""Score networks, and a baseline, on scenes with ground truth."""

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
from challenge.tasks import Task
from models import Provenance
from profiling import Counts


@dataclass(frozen=True)
class Method:
    output: Callable[[Scene, store.Pair], Tensor]
    provenance: Provenance = field(default_factory=Provenance)
    counts: Counts | None = None


def score(task: Task, methods: Mapping[str, Method], scenes: Sequence[Scene]) -> list[dict[str, Any]]:
    """A row for each scene and method."""
    task.prepare([], scenes)
    parts = cluster.share_out(partial(_score, task, methods), scenes, partial(progress, desc="Scoring", unit="scene"))
    return [row for rows in parts for row in rows]


def _score(task: Task, methods: Mapping[str, Method], scene: Scene) -> list[dict[str, Any]]:
    pair, digest, rows = task.pair(scene), task.digest(scene), []
    for name, method in methods.items():
        started = time.perf_counter()
        output = method.output(scene, pair)
        seconds = time.perf_counter() - started
        rows.append(
            {
                "method": name,
                "set": scene.set,
                "scene": scene.name,
                **task.scores(output, pair.truth),
                "seconds": seconds,
                "tuned": digest in method.provenance.selection_scenes,
                "trained": digest in method.provenance.training_scenes,
            }
        )
    return rows

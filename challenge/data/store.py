"""The scene store: each scene is decoded once into a cache that all runs share, and memory-mapped from there."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from joblib import Parallel, cpu_count, delayed
from torch import Tensor

from challenge.console import progress
from challenge.data.bicubic import shrink
from challenge.data.colour import luma
from challenge.data.datasets import Scene
from challenge.data.geometry import FULL_GRID
from challenge.data.mat import read_views, to_unit_range
from challenge.files import atomic, file_digest, fingerprint
from models import SCALE

WHITE = 65535  # of the training luma
_DECODERS = 4  # at once; an official scene takes gigabytes while it is decoded
T = TypeVar("T")


class Pair(NamedTuple):
    """Float32 luma (u, v, h, w) and its ground truth (u, v, 4h, 4w)."""

    low: Tensor
    truth: Tensor


def _folder() -> Path:
    return Path(os.environ.get("LFSR_CACHE") or Path.home() / ".cache" / "lfsr") / "store-1"


def _cached(name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
    path = _folder() / f"{name}.npy"
    try:
        return np.load(path, mmap_mode="r")
    except (FileNotFoundError, EOFError, ValueError):  # absent or cut short
        with atomic(path) as temporary:
            np.save(temporary, compute())
    return np.load(path, mmap_mode="r")


def digest(scene: Scene) -> str:
    """The SHA-256 of the scene's file, which is read again only when it has changed."""
    status = scene.path.stat()
    key = fingerprint([str(scene.path.resolve()), status.st_size, status.st_mtime_ns, status.st_ctime_ns])
    return _cached(f"digests/{key}", lambda: np.array([file_digest(scene.path)])).item()


def training_luma(scene: Scene) -> np.ndarray:
    """16-bit luma (u, v, h, w) of 9x9 views where the scene has them, else of 5x5."""

    def decode() -> np.ndarray:
        rows = (luma(to_unit_range(row)).clamp_(0, 1).mul_(WHITE).round_() for row in read_views(scene.path, FULL_GRID))
        return np.stack([row.numpy().astype(np.uint16) for row in rows])

    return _cached(f"{digest(scene)}-training", decode)


def validation_pair(scene: Scene) -> Pair:
    """The central 5x5 views, prepared in float64 exactly as BasicLFSR prepares a test scene."""
    truth = _cached(f"{digest(scene)}-truth", lambda: _decode_truth(scene))
    low = _cached(f"{digest(scene)}-low", lambda: shrink(torch.tensor(truth)).float().numpy())
    return Pair(torch.tensor(low), torch.from_numpy(truth.astype(np.float32)))


def _decode_truth(scene: Scene) -> np.ndarray:
    views = read_views(scene.path)
    h, w = (side - side % SCALE for side in views.shape[2:4])
    if min(h, w) < 3 * SCALE:
        raise ValueError(f"{scene.path}: views of {w}x{h} pixels are too small to score; SSIM's window is 11x11.")
    return torch.stack([luma(to_unit_range(row[:, :h, :w])) for row in views]).numpy()


def for_each(function: Callable[[Scene], T], scenes: Sequence[Scene]) -> list[T]:
    """Decode several scenes at once."""
    workers = Parallel(min(cpu_count(), _DECODERS), prefer="threads", return_as="generator")
    results = workers(delayed(function)(scene) for scene in scenes)
    return list(progress(results, total=len(scenes), desc="Reading scenes", unit="scene", delay=2))


def digests(scenes: Sequence[Scene]) -> dict[str, str]:
    return {scene.label: digest(scene) for scene in scenes}


def prepare(training: Sequence[Scene], validation: Sequence[Scene]) -> None:
    """Decode every scene, so that a damaged one, or one that would leak into training, stops a run at its start."""
    for_each(training_luma, training)
    for_each(lambda scene: validation_pair(scene).low.shape, validation)
    trained = {digest(scene): scene for scene in training}
    for scene in validation:
        if twin := trained.get(digest(scene)):
            raise ValueError(f"{twin.path} is the validation scene {scene.path}, and must not be trained on.")

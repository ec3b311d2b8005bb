"""The scene store: each scene is decoded once into a cache that all runs share, and memory-mapped from there."""

import os
from collections.abc import Callable, Sequence
from itertools import product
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
_STRIP = 16  # columns at once; MATLAB stores them one after another, so a strip is read in order
T = TypeVar("T")


class Pair(NamedTuple):
    """Float32 luma (u, v, h, w) and its ground truth (u, v, 4h, 4w)."""

    low: Tensor
    truth: Tensor


def _folder() -> Path:
    return Path(os.environ.get("LFSR_CACHE") or Path.home() / ".cache" / "lfsr") / "store-1"


def _cached(name: str, compute: Callable[[], np.ndarray]) -> np.memmap:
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


def training_luma(scene: Scene) -> np.memmap:
    """16-bit luma (u, v, h, w) of 9x9 views where the scene has them, else of 5x5."""

    def decode() -> np.ndarray:
        views = read_views(scene.path, FULL_GRID)
        result = np.empty(views.shape[:4], np.uint16)
        for x in range(0, views.shape[3], _STRIP):
            strip = luma(to_unit_range(views[:, :, :, x : x + _STRIP])).clamp_(0, 1).mul_(WHITE).round_()
            result[..., x : x + _STRIP] = strip.numpy().astype(np.uint16)
        return result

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
    return torch.stack([luma(to_unit_range(row[:, :h, :w])) for row in views]).contiguous().numpy()


def for_each(function: Callable[[Scene], T], scenes: Sequence[Scene]) -> list[T]:
    """Decode several scenes at once."""
    workers = Parallel(min(cpu_count(), _DECODERS), prefer="threads", return_as="generator")
    results = workers(delayed(function)(scene) for scene in scenes)
    return list(progress(results, total=len(scenes), desc="Reading scenes", unit="scene", delay=2))


def digests(scenes: Sequence[Scene]) -> dict[str, str]:
    return {scene.label: digest(scene) for scene in scenes}


def prepare(training: Sequence[Scene], validation: Sequence[Scene]) -> None:
    """Decode every scene, so that a damaged one, or one that would leak into training, stops a run at its start."""
    trained = for_each(lambda scene: _thumbnail(training_luma(scene)) / WHITE, training)
    held = for_each(lambda scene: _thumbnail(validation_pair(scene).truth.numpy()), validation)
    for (scene, ours), (other, theirs) in product(
        zip(training, trained, strict=True), zip(validation, held, strict=True)
    ):
        if ours.shape == theirs.shape and np.abs(ours - theirs).max() < 1 / 255:  # however each was saved
            raise ValueError(f"{scene.path} is the validation scene {other.path}, and must not be trained on.")


def _thumbnail(lf: np.ndarray) -> np.ndarray:
    """Samples of the central view that cropping to a multiple of 4 leaves in place."""
    return lf[len(lf) // 2, len(lf) // 2, SCALE - 1 :: SCALE, SCALE - 1 :: SCALE].astype(np.float32)

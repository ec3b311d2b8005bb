"""The scene store: each scene is decoded once into a cache that all runs share, and memory-mapped from there."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from joblib import Parallel, cpu_count, delayed
from torch import Tensor

from challenge.console import progress
from challenge.data.bicubic import shrink
from challenge.data.colour import luma
from challenge.data.geometry import FULL_GRID, central
from challenge.data.leaks import find_leaks, likenesses
from challenge.data.readers import open_field, read_views, require_present
from challenge.data.readers.folders import view_files
from challenge.data.rendered import render_scene
from challenge.data.scene import Scene
from challenge.files import atomic, claim, file_digest, fingerprint
from models import SCALE, VIEWS

WHITE = 65535  # of the training luma
RENDERED_SIDE, _FIRST_SEED = 256, 1000
_DECODERS = 4  # at once


class Pair(NamedTuple):
    """Float32 luma (u, v, h, w) and its ground truth (u, v, 4h, 4w)."""

    low: Tensor
    truth: Tensor

    def middle(self, side: int | None) -> "Pair":
        """At most `side` input pixels each way."""
        rows, columns = (central(length, side or length) for length in self.low.shape[2:])
        truth = self.truth[..., SCALE * rows.start : SCALE * rows.stop, SCALE * columns.start : SCALE * columns.stop]
        return Pair(self.low[..., rows, columns], truth)


def _folder() -> Path:
    return Path(os.environ.get("LFSR_CACHE") or Path.home() / ".cache" / "lfsr") / "store-1"


def _cached(name: str, compute: Callable[[], np.ndarray]) -> np.memmap:
    path = _folder() / f"{name}.npy"
    try:
        return np.load(path, mmap_mode="r")
    except (FileNotFoundError, EOFError, ValueError):  # absent or cut short
        pass
    values = compute()
    with atomic(path) as temporary:
        np.save(temporary, values)
    return np.load(path, mmap_mode="r")


def digest(scene: Scene) -> str:
    """The SHA-256 of the scene's files, and of how they are read. It is computed again only when they change."""
    require_present(scene.path)
    grid = view_files(scene.path) if scene.path.is_dir() else None
    files = [path for row in grid for path in row] if grid else [scene.path]

    def compute() -> np.ndarray:
        if grid:
            return np.array([fingerprint([list(map(file_digest, row)) for row in grid])])
        with open_field(scene, as_input=scene.split == "inference") as field:
            content = file_digest(scene.path)
            return np.array([fingerprint([content, field.told]) if field.told else content])

    states = [(str(path.resolve()), (s := path.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns) for path in files]
    return _cached(f"digests/{fingerprint([states, len(grid or []), repr(scene.layout)])}", compute).item()


def training_luma(scene: Scene) -> np.memmap:
    """16-bit luma (u, v, h, w) of 9x9 views where the scene has them, else of 5x5."""
    return _cached(f"{digest(scene)}-training", lambda: read_views(scene, _levels, np.uint16, FULL_GRID))


def _levels(rgb: Tensor) -> Tensor:
    return luma(rgb).clamp_(0, 1).mul_(WHITE).round_()


def rendered_lumas(count: int) -> Iterator[np.memmap]:
    """Like `training_luma`, for scenes to pretrain on. None of them is among the demo's."""

    def render(seed: int) -> np.ndarray:
        return _levels(render_scene(seed, VIEWS, RENDERED_SIDE, RENDERED_SIDE)).numpy().astype(np.uint16)

    def stored(seed: int) -> np.memmap:
        return _cached(f"rendered/{seed}", partial(render, seed))

    seeds = range(_FIRST_SEED, _FIRST_SEED + count)
    with claim(_folder(), wait=True):
        for_each(lambda seed: stored(seed).shape, seeds, "Rendering")
    return map(stored, seeds)


def validation_pair(scene: Scene) -> Pair:
    """The central 5x5 views, prepared in float64 exactly as BasicLFSR prepares a test scene."""
    low, truth = _low_and_truth(scene)
    return Pair(torch.tensor(low), torch.from_numpy(truth.astype(np.float32)))


def _low_and_truth(scene: Scene) -> tuple[np.memmap, np.memmap]:
    truth = _cached(f"{digest(scene)}-truth", lambda: _decode_truth(scene))
    low = _cached(f"{digest(scene)}-low", lambda: np.stack([shrink(torch.tensor(row)).float() for row in truth]))
    return low, truth


def _decode_truth(scene: Scene) -> np.ndarray:
    views = read_views(scene, luma, np.float64)
    h, w = (side - side % SCALE for side in views.shape[2:])
    if min(h, w) < 3 * SCALE:
        raise ValueError(f"{scene.path}: views of {w}x{h} pixels are too small to score; SSIM's window is 11x11.")
    return views[:, :, :h, :w]


def input_centre(scene: Scene) -> np.memmap:
    """The luma of a challenge input's central view. All its views were read to get it, so they are sound."""
    return _cached(f"{digest(scene)}-centre", lambda: _centre(read_views(scene, luma, np.float32, as_input=True)))


def _centre(lf: np.ndarray) -> np.ndarray:
    return lf[len(lf) // 2, len(lf) // 2]


def for_each[S, T](function: Callable[[S], T], scenes: Sequence[S], work: str = "Reading scenes") -> list[T]:
    """Decode several scenes at once."""
    workers = Parallel(min(cpu_count(), _DECODERS), prefer="threads", return_as="generator")
    results = workers(delayed(function)(scene) for scene in scenes)
    return list(progress(results, total=len(scenes), desc=work, unit="scene", delay=2))


def digests(scenes: Sequence[Scene]) -> dict[str, str]:
    return {scene.label: digest(scene) for scene in scenes}


def prepare(training: Sequence[Scene], validation: Sequence[Scene], inputs: Sequence[Scene] = ()) -> None:
    """Decode every scene, so that a damaged one, or one that would leak into training, stops a run at its start."""

    def gather(centre: Callable[[Scene], np.ndarray], scenes: Sequence[Scene]) -> dict[Scene, list[np.ndarray]]:
        return dict(zip(scenes, for_each(lambda scene: likenesses(scene, centre(scene)), scenes), strict=True))

    with claim(_folder(), wait=True):  # one process decodes, and the others find its results
        held = gather(input_centre, inputs) | gather(lambda scene: _centre(_low_and_truth(scene)[1]), validation)
        seen = gather(lambda scene: _centre(training_luma(scene)) / WHITE, training)
    if leak := next(find_leaks(seen, held), None):
        raise ValueError(leak)

"""The scene store: each scene is decoded once into a cache that all runs share, and memory-mapped from there."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from challenge.data.bicubic import shrink
from challenge.data.colour import luma
from challenge.data.geometry import FULL_GRID, central
from challenge.data.leaks import find_leaks, likenesses
from challenge.data.readers import open_field, read_views, require_present, shape_of
from challenge.data.readers.folders import view_files
from challenge.data.rendered import render_scene
from challenge.data.rendered.demo import DEEP_SIZE, write_scene
from challenge.data.scene import Scene
from challenge.data.threads import for_each
from challenge.files import atomic, claim, file_digest, fingerprint
from models import SCALE, VIEWS

WHITE = 65535  # of what training reads
RENDERED_SIDE, _FIRST_SEED = 256, 1000

type Centre = Callable[[Scene], np.ndarray]  # the luma of its central view


class Pair(NamedTuple):
    """A network's input and its ground truth, as float32 (u, v, h, w)."""

    given: Tensor
    truth: Tensor

    def middle(self, side: int | None) -> "Pair":
        """At most `side` input pixels each way."""
        scale = self.truth.shape[-1] // self.given.shape[-1]
        rows, columns = (central(length, side or length) for length in self.given.shape[2:])
        truth = self.truth[..., scale * rows.start : scale * rows.stop, scale * columns.start : scale * columns.stop]
        return Pair(self.given[..., rows, columns], truth)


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


def _levels(values: Tensor) -> Tensor:
    return values.clamp(0, 1).mul_(WHITE).round_()


def _luma_levels(rgb: Tensor) -> Tensor:
    return _levels(luma(rgb))


def training_luma(scene: Scene) -> np.memmap:
    """16-bit luma (u, v, h, w) of 9x9 views where the scene has them, else of 5x5."""

    def decode() -> np.ndarray:
        return read_views(scene, _luma_levels, np.uint16, FULL_GRID if min(shape_of(scene)[:2]) >= FULL_GRID else VIEWS)

    return _cached(f"{digest(scene)}-training", decode)


def luma_levels(scene: Scene, side: int) -> np.memmap:
    """16-bit luma (side, side, h, w)."""
    return _cached(f"{digest(scene)}-levels-{side}", lambda: read_views(scene, _luma_levels, np.uint16, side))


def colour_levels(scene: Scene) -> np.memmap:
    """16-bit RGB (9, 9, h, w, 3)."""
    return _cached(f"{digest(scene)}-colour", lambda: read_views(scene, _levels, np.uint16, FULL_GRID))


def exact_views(scene: Scene, plane: Callable[[Tensor], Tensor], side: int) -> Tensor:
    """Float32 (side, side, h, w), to score with."""
    name = f"{digest(scene)}-{plane.__name__}-{side}"
    return torch.tensor(_cached(name, lambda: read_views(scene, plane, np.float32, side)))


def rendered_lumas(count: int) -> Iterator[np.memmap]:
    """Like `training_luma`, for scenes to pretrain on. None of them is among a demo's."""

    def render(seed: int) -> np.ndarray:
        return _luma_levels(render_scene(seed, VIEWS, RENDERED_SIDE, RENDERED_SIDE).views).numpy().astype(np.uint16)

    def stored(seed: int) -> np.memmap:
        return _cached(f"rendered/{seed}", partial(render, seed))

    seeds = range(_FIRST_SEED, _FIRST_SEED + count)
    with claim(_folder(), wait=True):
        for_each(lambda seed: stored(seed).shape, seeds, "Rendering")
    return map(stored, seeds)


def deep_scenes(count: int) -> list[Scene]:
    """To pretrain on too, with 9x9 views and their true disparity."""
    paths = {seed: _folder() / "rendered" / f"{seed}.mat" for seed in range(_FIRST_SEED, _FIRST_SEED + count)}
    with claim(_folder(), wait=True):
        for_each(lambda seed: write_scene(paths[seed], seed, DEEP_SIZE), list(paths), "Rendering")
    return list(map(Scene, paths.values()))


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


def digests(scenes: Sequence[Scene]) -> dict[str, str]:
    return {scene.label: digest(scene) for scene in scenes}


def _truth_centre(scene: Scene) -> np.ndarray:
    return _centre(_low_and_truth(scene)[1])


def prepare(
    training: Sequence[Scene], validation: Sequence[Scene], inputs: Sequence[Scene] = (), centre: Centre | None = None
) -> None:
    """Decode every scene, so that a damaged one, or one that would leak into training, stops a run at its start.

    Another task than upscaling gives its own way to the `centre` view.
    """

    def gather(centre: Centre, scenes: Sequence[Scene]) -> dict[Scene, list[np.ndarray]]:
        return dict(zip(scenes, for_each(lambda scene: likenesses(scene, centre(scene)), scenes), strict=True))

    with claim(_folder(), wait=True):  # one process decodes, and the others find its results
        held = gather(input_centre, inputs) | gather(centre or _truth_centre, validation)
        seen = gather(centre or (lambda scene: _centre(training_luma(scene)) / WHITE), training)
    if leak := next(find_leaks(seen, held), None):
        raise ValueError(leak)

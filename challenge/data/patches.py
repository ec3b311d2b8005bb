"""Training patches, cut at random from the store. A patch depends on nothing but the seed and its index."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import count, pairwise
from operator import itemgetter

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from challenge.data import store
from challenge.data.bicubic import shrink
from challenge.data.geometry import ORIENTATIONS, orient, select_views
from challenge.data.scene import Scene
from challenge.member_options import Selection
from models import SCALE

_EPOCH_CROP = 128  # the published recipes count their epochs in crops of this size


@dataclass(frozen=True, kw_only=True)
class Sampling:
    patch: int = 32  # low-resolution pixels a side
    selections: tuple[Selection, ...] = ("central",)  # a 5x5 scene has only the central one
    refocus: int = 0  # the most high-resolution pixels by which a patch's disparity is raised or lowered
    candidates: int = 1  # crops drawn for each patch; the one with the most detail is taken
    epoch_stride: int = 64  # high-resolution pixels between the crops that an epoch counts


class PatchSampler:
    @classmethod
    def of_scenes(cls, scenes: Sequence[Scene], sampling: Sampling, seed: int) -> "PatchSampler":
        return cls(((scene.path, store.training_luma(scene)) for scene in scenes), sampling, seed)

    @classmethod
    def of_rendered(cls, scenes: int, sampling: Sampling, seed: int) -> "PatchSampler":
        lumas = (("A rendered scene", luma) for luma in store.rendered_lumas(scenes))
        refocus = min(sampling.refocus, 1)  # their disparities vary widely already
        return cls(lumas, replace(sampling, selections=("central",), refocus=refocus), seed)

    def __init__(self, lumas: Iterable[tuple[object, np.memmap]], sampling: Sampling, seed: int) -> None:
        self.size, self.refocus, self.seed = SCALE * sampling.patch, sampling.refocus, seed
        self.candidates = sampling.candidates
        self.sources: list[tuple[str, list[int]]] = []  # file names, as each open map would hold a descriptor
        crops = []
        for name, luma in lumas:
            side, _, h, w = luma.shape
            if min(h, w) < self.size:
                raise ValueError(
                    f"{name}: views of {w}x{h} pixels are smaller than this recipe's patches of "
                    f"{self.size}x{self.size}. Remove the scene, or use another preset."
                )
            for views in filter(None, (select_views(selection, side) for selection in sampling.selections)):
                self.sources.append((str(luma.filename), views))
                crops.append(np.prod([max(n - _EPOCH_CROP, 0) // sampling.epoch_stride + 1 for n in (h, w)]))
        self.epoch = int(sum(crops))  # patches
        self.ends = np.cumsum(crops)

    def __getitem__(self, index: int) -> Tensor:
        random = np.random.default_rng([self.seed, index])
        _, cut = max((self._draw(random) for _ in range(self.candidates)), key=itemgetter(0))
        return orient(torch.from_numpy(cut().astype(np.float32) / store.WHITE), int(random.integers(ORIENTATIONS)))

    def _draw(self, random: np.random.Generator) -> tuple[float, Callable[[], np.ndarray]]:
        """A random crop's detail, by its centre view, and what cuts all its views."""
        path, views = self.sources[np.searchsorted(self.ends, random.integers(self.epoch), side="right")]
        luma, middle = np.load(path, mmap_mode="r"), len(views) // 2
        places = (np.array(views) - views[middle]) // np.gcd.reduce(np.diff(views))
        most = min(self.refocus, (min(luma.shape[2:]) - self.size) // np.ptp(places))
        shifts = places * (random.integers(-most, most + 1) if most else 0)
        shifts -= shifts.min()
        rows, columns = (random.integers(side - self.size - shifts.max() + 1) + shifts for side in luma.shape[2:])
        windows = sliding_window_view(luma, (self.size, self.size), axis=(2, 3))
        centre = windows[views[middle], views[middle], rows[middle], columns[middle]].astype(np.float32)
        detail = sum(np.square(np.diff(centre, axis=axis)).sum() for axis in (0, 1))
        return detail, lambda: windows[np.array(views)[:, None], views, rows[:, None], columns]

    def batches(
        self, first: int, batch: int, device: torch.device, own: range | None = None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """From the patch `first` on, the `own` places of each batch: inputs (b, u, v, p, p) and their 4x targets.

        They are shrunk after cropping, as in BasicLFSR. For a GPU, a thread cuts the next batch ahead of time.
        """

        def cut(start: int) -> Tensor:
            return torch.stack([self[start + place] for place in own or range(batch)])

        starts = count(first, batch)
        for targets in _one_ahead(cut, starts) if device.type == "cuda" else map(cut, starts):
            targets = targets.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else targets
            yield shrink(targets), targets


def _one_ahead(cut: Callable[[int], Tensor], starts: Iterator[int]) -> Iterator[Tensor]:
    """In a thread, as a DataLoader's processes would die of the signal that asks for a checkpoint."""
    with ThreadPoolExecutor(1) as cutter:
        for current, _ in pairwise(cutter.submit(cut, start) for start in starts):
            yield current.result()

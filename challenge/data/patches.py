"""Training patches, cut at random from the store. A patch depends on nothing but the seed and its index."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from challenge.data import store
from challenge.data.bicubic import shrink
from challenge.data.geometry import ORIENTATIONS, corners, orient, select_views
from challenge.data.variations import occlude, retone
from challenge.member_options import Selection
from models import SCALE

_SHRUNK, _SHRINKING = 0.25, (1.2, 2)  # the share of varied patches, and the factors
_OCCLUDED = 0.3


@dataclass(frozen=True, kw_only=True)
class Sampling:
    patch: int = 32  # input pixels a side
    selections: tuple[Selection, ...] = ("central",)  # a 5x5 scene has only the central one
    refocus: int = 0  # the most high-resolution pixels by which a patch's disparity is raised or lowered
    candidates: int = 1  # crops drawn for each patch; the one with the most detail is taken
    varied: bool = False  # by our own augmentations; see `variations` and `disparity_patches`
    epoch_stride: int = 64  # high-resolution pixels between the crops that an epoch counts


class Sampler(ABC):
    size: int  # of a crop
    epoch: int  # patches

    @abstractmethod
    def __getitem__(self, index: int) -> tuple[Tensor, ...]: ...

    def example(self, *patches: Tensor) -> tuple[Tensor, Tensor]:
        """Inputs and targets, from a batch on the device."""
        given, targets = patches
        return given, targets

    def require_room(self, scene: object, h: int, w: int) -> None:
        if min(h, w) < self.size:
            raise ValueError(
                f"{scene}: views of {w}x{h} pixels are smaller than this recipe's patches of "
                f"{self.size}x{self.size}. Remove the scene, or use another preset."
            )

    def batches(
        self, first: int, batch: int, device: torch.device, own: range | None = None
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """From the patch `first` on, the `own` places of each batch. For a GPU, a thread cuts ahead of time."""

        def cut(start: int) -> list[Tensor]:
            patches = (self[start + place] for place in own or range(batch))
            return [torch.stack(parts) for parts in zip(*patches, strict=True)]

        starts, on_gpu = count(first, batch), device.type == "cuda"
        for parts in _one_ahead(cut, starts) if on_gpu else map(cut, starts):
            yield self.example(*(part.pin_memory().to(device, non_blocking=True) if on_gpu else part for part in parts))


class LumaSampler(Sampler):
    """Cuts targets, from which the inputs are then made."""

    scale: int
    epoch_crop: int  # the published recipes count their epochs in crops of this size

    def __init__(self, lumas: Iterable[tuple[object, np.memmap]], sampling: Sampling, seed: int) -> None:
        self.size, self.sampling, self.seed = self.scale * sampling.patch, sampling, seed
        self.sources: list[tuple[str, np.ndarray]] = []  # file names, as each open map would hold a descriptor
        crops, sides = [], list[int]()
        for name, luma in lumas:
            side, _, h, w = luma.shape
            self.require_room(name, h, w)
            sides += h, w
            for views in self.selections(side):
                self.sources.append((str(luma.filename), np.array(views)))
                crops.append(np.prod([max(n - self.epoch_crop, 0) // sampling.epoch_stride + 1 for n in (h, w)]))
        self.epoch, self.ends, self.least_side = int(sum(crops)), np.cumsum(crops), min(sides)

    @abstractmethod
    def selections(self, side: int) -> Iterable[list[int]]:
        """The rows, and columns, that patches take from a grid of views."""

    def __getitem__(self, index: int) -> tuple[Tensor]:
        random = np.random.default_rng([self.seed, index])
        patch = self._varied(random) if self.sampling.varied else self._choose(random, self.size).cut()
        return (orient(torch.from_numpy(patch), int(random.integers(ORIENTATIONS))),)

    def _varied(self, random: np.random.Generator) -> np.ndarray:
        factor = random.uniform(*_SHRINKING) if random.random() < _SHRUNK else 1
        crop = self._choose(random, min(int(self.size * factor), self.least_side))
        patch = crop.cut()
        if patch.shape[-1] > self.size:
            patch = F.interpolate(torch.from_numpy(patch), self.size, mode="bicubic", antialias=True).numpy()
        if random.random() < _OCCLUDED:
            patch = occlude(patch, self._draw(random, self.size).centre(), _places(crop.views), random)
        return retone(patch, random)

    def _choose(self, random: np.random.Generator, size: int) -> "_Crop":
        drawn = [self._draw(random, size) for _ in range(self.sampling.candidates)]
        return drawn[0] if len(drawn) == 1 else max(drawn, key=_Crop.detail)

    def _draw(self, random: np.random.Generator, size: int) -> "_Crop":
        path, views = self.sources[np.searchsorted(self.ends, random.integers(self.epoch), side="right")]
        luma, places = np.load(path, mmap_mode="r"), _places(views)
        most = min(self.sampling.refocus, (min(luma.shape[2:]) - size) // np.ptp(places))
        shifts = places * (random.integers(-most, most + 1) if most else 0)
        shifts -= shifts.min()
        rows, columns = (random.integers(side - size - shifts.max() + 1) + shifts for side in luma.shape[2:])
        return _Crop(sliding_window_view(luma, (size, size), axis=(2, 3)), views, rows, columns)


def _places(views: np.ndarray) -> np.ndarray:
    """From the centre, in the least steps between them."""
    return (views - views[len(views) // 2]) // np.gcd.reduce(np.diff(views))


class _Crop(NamedTuple):
    windows: np.ndarray  # (u, v, y, x, size, size)
    views: np.ndarray
    rows: np.ndarray  # its y in each row of views
    columns: np.ndarray

    def centre(self) -> np.ndarray:
        view, y, x = (places[len(places) // 2] for places in self[1:])
        return self.windows[view, view, y, x] / np.float32(store.WHITE)

    def detail(self) -> float:
        return sum(np.square(np.diff(self.centre(), axis=axis)).sum() for axis in (0, 1))

    def cut(self) -> np.ndarray:
        return self.windows[self.views[:, None], self.views, self.rows[:, None], self.columns] / np.float32(store.WHITE)


class UpscalingSampler(LumaSampler):
    scale, epoch_crop = SCALE, 128

    def selections(self, side: int) -> Iterable[list[int]]:
        return filter(None, (select_views(selection, side) for selection in self.sampling.selections))

    def example(self, *patches: Tensor) -> tuple[Tensor, Tensor]:
        return shrink(patches[0]), patches[0]  # after cropping, as in BasicLFSR


class CornerSampler(LumaSampler):
    scale, epoch_crop = 1, 64

    def selections(self, side: int) -> Iterable[list[int]]:
        return [list(range(side))]

    def example(self, *patches: Tensor) -> tuple[Tensor, Tensor]:
        return corners(patches[0]), patches[0]


def _one_ahead[T](cut: Callable[[int], T], starts: Iterator[int]) -> Iterator[T]:
    """In a thread, as a DataLoader's processes would die of the signal that asks for a checkpoint."""
    with ThreadPoolExecutor(1) as cutter:
        for current, _ in pairwise(cutter.submit(cut, start) for start in starts):
            yield current.result()

"""Where tiles lie in a scene, and the weight of each of their pixels in the blend."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import product

import torch
from torch import Tensor

from challenge.options import Scheme
from models import SCALE


@dataclass(frozen=True, kw_only=True)
class Tiling:
    scheme: Scheme = "even"
    size: int = 32  # input pixels a side; for "even" and "centres", the most
    overlap: int = 4  # pixels that neighbouring tiles share; for those two, the least

    def __post_init__(self) -> None:
        if not 0 <= self.overlap < self.size:
            raise ValueError(f"Tiles of {self.size} pixels cannot overlap by {self.overlap}.")

    def resized(self, size: int) -> "Tiling":
        """The overlap scales with it, but for "centres", where it is the context that a network needs."""
        overlap = min(self.overlap, size // 2) if self.scheme == "centres" else self.overlap * size // self.size
        return replace(self, size=size, overlap=overlap)

    def __str__(self) -> str:
        return f"{self.scheme} tiling ({self.size} pixels, overlap {self.overlap})"


TILINGS: dict[Scheme, Tiling] = {
    "even": Tiling(),
    "centres": Tiling(scheme="centres", overlap=8),
    "basiclfsr": Tiling(scheme="basiclfsr", overlap=16),
    "epsw": Tiling(scheme="epsw", overlap=24),
}


@dataclass(frozen=True)
class Plan:
    """Tiles of one size, over the scene mirrored by `padding` before and after each axis."""

    size: tuple[int, int]
    weights: dict[tuple[int, int], Tensor]  # by each tile's origin: as large as its output
    padding: tuple[int, int] = (0, 0)


def plan_tiles(tiling: Tiling, height: int, width: int, scale: int = SCALE, *, whole: bool = False) -> Plan:
    """With `whole`, every tile has the tiling's full size, and a smaller scene is mirrored to fill one."""
    if tiling.scheme == "basiclfsr":
        return _basiclfsr(tiling, height, width, scale)
    least = tiling.size if whole else 1
    sides = max(height, least), max(width, least)
    plan = _epsw(tiling, *sides, scale) if tiling.scheme == "epsw" else _spread_out(tiling, *sides, scale, least)
    return replace(plan, padding=(0, max(least - min(height, width), 0)))


def _gaussian(size: tuple[int, int], scale: int) -> Tensor:
    """EPSW's window, whose peak is half a pixel off centre."""
    sides = (scale * side for side in size)
    rows, columns = (torch.exp(-(((torch.arange(n) - n / 2) / max(n // 5, 1)) ** 2) / 2) for n in sides)
    return torch.outer(rows, columns)


def _spread(length: int, tiling: Tiling, least: int) -> tuple[int, list[int]]:
    """As few tiles as cover an axis, each no larger than it needs to be."""
    count = max(math.ceil((length - tiling.overlap) / (tiling.size - tiling.overlap)), 1)
    size = max(math.ceil((length + (count - 1) * tiling.overlap) / count), least)
    return size, [index * (length - size) // max(count - 1, 1) for index in range(count)]


def _nearest(origins: list[int], size: int, scale: int) -> list[Tensor]:
    """For each tile on an axis, a mask of the pixels to which its centre is the nearest."""
    borders = scale * (torch.tensor(origins[:-1]) + torch.tensor(origins[1:]) + size) // 2
    pixels = torch.arange(scale * size)
    return [torch.bucketize(scale * start + pixels, borders, right=True) == i for i, start in enumerate(origins)]


def _spread_out(tiling: Tiling, height: int, width: int, scale: int, least: int) -> Plan:
    (h, rows), (w, columns) = _spread(height, tiling, least), _spread(width, tiling, least)
    if tiling.scheme == "even":
        return Plan((h, w), dict.fromkeys(product(rows, columns), _gaussian((h, w), scale)))
    masks = (torch.outer(*pair).float() for pair in product(_nearest(rows, h, scale), _nearest(columns, w, scale)))
    return Plan((h, w), dict(zip(product(rows, columns), masks, strict=True)))


def _basiclfsr(tiling: Tiling, height: int, width: int, scale: int) -> Plan:
    """Each tile of the mirrored scene supplies its centre alone."""
    stride, border = tiling.size - tiling.overlap, tiling.overlap // 2
    kept = torch.zeros(scale * tiling.size)
    kept[scale * border : scale * (border + stride)] = 1
    origins = product(range(0, height, stride), range(0, width, stride))
    padding = border, tiling.size - border - 1
    return Plan((tiling.size, tiling.size), dict.fromkeys(origins, torch.outer(kept, kept)), padding)


def _epsw(tiling: Tiling, height: int, width: int, scale: int) -> Plan:
    """Tiles that fit blend by the Gaussian. Those pushed back from the edge share equally what the others miss."""
    stride = tiling.size - tiling.overlap
    h, w = min(tiling.size, height), min(tiling.size, width)
    missed = torch.ones(scale * height, scale * width)
    missed[: scale * (height - (height - h) % stride), : scale * (width - (width - w) % stride)] = 0
    window = _gaussian((h, w), scale)
    weights: dict[tuple[int, int], Tensor] = defaultdict(lambda: torch.zeros_like(window))
    for wanted in product(range(0, height, stride), range(0, width, stride)):
        y, x = origin = min(wanted[0], height - h), min(wanted[1], width - w)
        weights[origin] += window if origin == wanted else missed[scale * y :, scale * x :][: scale * h, : scale * w]
    return Plan((h, w), dict(weights))

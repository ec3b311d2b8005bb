"""Parallax, our own network: convolutions along epipolar lines, with weights shared across the flips.

Reversing u with h, or v with w, gives another true light field. So every filter comes with its three mirror images,
and the channels are (my, mx, c): the answers of the filters as they are, mirrored in y, in x, and in both. A flipped
input then only permutes the channels, and gives exactly the flipped output.
"""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from models.layers import compute_dtype, convolve, in_fp32
from models.network import SCALE, VIEWS, Network, NetworkConfig

_MIRRORS = 4
_BRANCH_GAIN = 0.1  # on the initial weights, so that each block starts near the identity


@dataclass(frozen=True, kw_only=True)
class ParallaxConfig(NetworkConfig):
    channels: int = 40
    depth: int = 8  # blocks; each sees two more pixels to every side
    input_centre: float = 0.5
    input_gain: float = 4.0
    output_gain: float = 0.1

    def __post_init__(self) -> None:
        if self.channels % _MIRRORS:
            raise ValueError(f"channels must be a multiple of {_MIRRORS}, not {self.channels}.")


class Mirrored(nn.Module):
    """`count` filters over the named axes, of which a quarter are learned and the others are their mirror images."""

    def __init__(self, count: int, bound: float, **axes: int) -> None:
        super().__init__()
        self.flips = [[i for i, name in enumerate(axes, 1) if name in flip] for flip in (("x", "v", "mx"), ("y", "my"))]
        self.weight = nn.Parameter(torch.empty(count // _MIRRORS, *axes.values()).uniform_(-bound, bound))

    def forward(self) -> Tensor:
        filters: Tensor = self.weight
        for axes in self.flips:
            filters = torch.cat([filters, filters.flip(axes)])
        return filters


class Branch(nn.Module):
    """A convolution of (..., rows, columns, c), GELU, and a linear layer. `inputs` and `outputs` name the axes of c."""

    def __init__(self, size: tuple[int, int], inputs: dict[str, int], hidden: int, outputs: dict[str, int]) -> None:
        super().__init__()
        self.detect = Mirrored(hidden, math.prod([*size, *inputs.values()]) ** -0.5, y=size[0], x=size[1], **inputs)
        self.bias = nn.Parameter(torch.zeros(hidden // _MIRRORS))
        self.answer = Mirrored(hidden, _BRANCH_GAIN * hidden**-0.5, **outputs)

    def forward(self, grid: Tensor) -> Tensor:
        hidden = convolve(grid, self.detect().flatten(3).permute(0, 3, 1, 2), self.bias.repeat(_MIRRORS))
        return F.linear(F.gelu(hidden), self.answer().flatten(1).T)


def _pixel(channels: int) -> dict[str, int]:
    return {"my": 2, "mx": 2, "c": channels // _MIRRORS}


class ParallaxBlock(nn.Module):
    """One branch mixes the five views of each row, and then of each column. Another works within each view."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        pixel, row = _pixel(channels), {"v": VIEWS} | _pixel(channels)
        self.epipolar = Branch((1, 3), row, 4 * channels, row)
        self.spatial = Branch((3, 3), pixel, 2 * channels, pixel)

    def forward(self, features: Tensor) -> Tensor:
        rows = rearrange(features, "b u v h w c -> b u h w (v c)")
        rows = rows + self.epipolar(rows)
        columns = rearrange(rows, "b u h w (v my mx c) -> b v w h (u mx my c)", v=VIEWS, my=2, mx=2)
        columns = columns + self.epipolar(columns)
        views = rearrange(columns, "b v w h (u mx my c) -> b u v h w (my mx c)", u=VIEWS, my=2, mx=2)
        return views + self.spatial(views)


class Parallax(Network):
    def __init__(self, config: ParallaxConfig) -> None:
        super().__init__(config)
        c = config.channels
        self.lift = Mirrored(c, 1 / 3, y=3, x=3)
        self.blocks = nn.ModuleList(ParallaxBlock(c) for _ in range(config.depth))
        self.head = Branch((3, 3), _pixel(c), 4 * c, {"y": SCALE, "x": SCALE})

    @property
    def last_weight(self) -> Tensor:
        return self.head.answer.weight

    def residual(self, luma: Tensor) -> Tensor:
        with in_fp32(luma):
            features = convolve(luma, self.lift()[:, None])
        features = features.to(compute_dtype(features))
        for block in self.blocks:
            features = block(features)
        return rearrange(self.head(features), "b u v h w (y x) -> b u v (h y) (w x)", y=SCALE)

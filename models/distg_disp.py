"""DistgDisp (Wang et al., 2022): from 9x9 views to the disparity of the centre one.

A point at (y, x) there with disparity d lies at (y - d du, x - d dv) in the view that is (du, dv) from it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from models.distg import activation
from models.layers import GridConv, InputConv, convolve, in_chunks, in_fp32
from models.network import Network, NetworkConfig, Signature

GRID = 9  # views a side
DISPARITIES = range(-4, 5)


@dataclass(frozen=True, kw_only=True)
class DistgDispConfig(NetworkConfig):
    signature = Signature("disparity", views_in=GRID, views_out=1, scale=1)

    channels: int = 16  # of each view's features
    feature_units: int = 8
    cost_channels: int = 160
    cost_units: int = 2


class Norm(nn.BatchNorm1d):
    def forward(self, features: Tensor) -> Tensor:
        return super().forward(features.flatten(0, -2)).view_as(features)


class VolumeConv(nn.Conv3d):
    """Of (b, d, h, w, c), as a 2-D convolution for each tap along d. Those have a fast kernel, and skip the padding."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, 3, bias=False)

    def forward(self, volume: Tensor) -> Tensor:
        before, own, after = self.weight.unbind(2)
        output = convolve(volume, own)
        depth = volume.shape[1]
        planes = depth - 1 if torch.is_grad_enabled() else 1  # at once; a whole tile's take half a gigabyte
        for d in range(0, depth - 1, planes):
            lower, upper = slice(d, d + planes), slice(d + 1, d + 1 + planes)
            output[:, upper] += convolve(volume[:, lower], before)
            output[:, lower] += convolve(volume[:, upper], after)
        return output


class Residual(nn.Sequential):
    def forward(self, features: Tensor) -> Tensor:
        return features + super().forward(features)


def _stack(first: nn.Module, conv: Callable[[int, int], nn.Module], c: int, units: int, outputs: int) -> nn.Sequential:
    def normed(layer: nn.Module) -> list[nn.Module]:
        return [layer, Norm(c), activation(inplace=False)]  # in place on a view, autograd would copy it twice

    def unit() -> Residual:
        return Residual(*normed(conv(c, c)), conv(c, c), Norm(c))

    opening = [*normed(first), *normed(conv(c, c))]
    return nn.Sequential(*opening, *(unit() for _ in range(units)), *normed(conv(c, c)), conv(c, outputs))


class CostVolume(nn.Conv2d):
    """For each disparity, one linear map of the features that all views have where a point of that disparity lies."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs, GRID, bias=False)

    def forward(self, interleaved: Tensor) -> Tensor:
        """From (b, (h u), (w v), c) to (b, d, h, w, c)."""
        pixels = interleaved.permute(0, 3, 1, 2)
        # With the views interleaved, a dilation steps one view on and d pixels back. Above zero, it reverses them.
        dilations = (abs(GRID * d - 1) for d in DISPARITIES)
        planes = (F.conv2d(pixels, self.weight, None, GRID, (step - 1) * (GRID // 2), step) for step in dilations)
        return torch.stack([plane.permute(0, 2, 3, 1) for plane in planes], 1)


class DistgDisp(Network):
    def __init__(self, config: DistgDispConfig) -> None:
        super().__init__(config)
        c, costs = config.channels, config.cost_channels
        self.features = _stack(InputConv(c), GridConv, c, config.feature_units, c)
        self.costs = CostVolume(c, costs)
        self.aggregate = _stack(VolumeConv(costs, costs), VolumeConv, costs, config.cost_units, 1)

    @property
    def last_weight(self) -> Tensor:
        return self.aggregate[-1].get_parameter("weight")

    def checkpointed_blocks(self) -> list[nn.Module]:
        return [layer for layer in self.modules() if isinstance(layer, Residual)]

    def forward(self, grey: Tensor) -> Tensor:
        features = self.features if self.training else partial(in_chunks, self.features)  # norms pool all in training
        volume = self.costs(rearrange(features(self.conditioned(grey)), "b u v h w c -> b (h u) (w v) c"))
        *layers, last = self.aggregate
        for layer in layers:  # one call would keep its input in memory to the end
            volume = layer(volume)
        with in_fp32(volume):
            chances = last(volume.float()).squeeze(-1).mul(self.config.output_gain).softmax(1)
        disparities = torch.arange(DISPARITIES.start, DISPARITIES.stop, device=grey.device)[:, None, None]
        return (chances * disparities).sum(1)[:, None, None]

"""LF-DET (Cong et al., 2023) and OpenMeow's 0312 variant: transformers within views and within macro-pixel windows."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from einops import rearrange
from torch import Tensor, nn

from models.attention import TransformerLayer
from models.layers import Activation, GridConv, Head, Stem, in_fp32
from models.network import Network, NetworkConfig

_ACTIVATIONS: dict[str, Activation] = {"leaky_relu": partial(nn.LeakyReLU, 0.1, inplace=True), "gelu": nn.GELU}


@dataclass(frozen=True, kw_only=True)
class LFDETConfig(NetworkConfig):
    channels: int = 64
    depth: int = 4  # blocks
    heads: int = 4
    spatial_layers: int = 2  # per block
    windows: int = 3  # angular layers per block; layer j sees j + 1 macro-pixels a side
    reduction: int = 2  # of the keys and values in spatial layers, per side
    activation: Literal["leaky_relu", "gelu"] = "leaky_relu"
    chained: bool = False  # each angular layer reads the one before, not the block's spatial result
    first_level: int = 1  # the first level that is aggregated; level 0 is the stem's
    drop_path: float = 0.1  # rate in the last layer


LF_DET_0312 = LFDETConfig(channels=48, reduction=1, activation="gelu", chained=True, first_level=0)


def repeat_overlap(x: Tensor, dim: int, window: int) -> Tensor:
    """Extend an axis to whole windows; where `window` does not divide it, the last window lies flush with its end."""
    length = x.shape[dim]
    if length % window == 0:
        return x
    return torch.cat([x.narrow(dim, 0, length - length % window), x.narrow(dim, length - window, window)], dim)


def average_overlap(x: Tensor, dim: int, window: int, length: int) -> Tensor:
    """Undo `repeat_overlap`, averaging what two windows cover."""
    if length % window == 0:
        return x
    twice = window - length % window
    before, first, second, after = x.split([length - window, twice, twice, window - twice], dim)
    return torch.cat([before, (first + second) / 2, after], dim)


def in_windows(layer: nn.Module, features: Tensor, size: int) -> Tensor:
    """Apply a grid layer to each square of `size` macro-pixels."""
    _, u, v, h, w, _ = features.shape
    m, n = min(size, h), min(size, w)
    covered = repeat_overlap(repeat_overlap(features, 3, m), 4, n)
    windows = layer(rearrange(covered, "b u v (y m) (x n) c -> b y x (m u) (n v) c", m=m, n=n).contiguous())
    covered = rearrange(windows, "b y x (m u) (n v) c -> b u v (y m) (x n) c", u=u, v=v)
    return average_overlap(average_overlap(covered, 3, m, h), 4, n, w)


class LFDETBlock(nn.Module):
    def __init__(self, config: LFDETConfig, index: int) -> None:
        super().__init__()
        rate_step = config.drop_path / max(config.depth * config.spatial_layers - 1, 1)
        rates = [rate_step * (index * config.spatial_layers + k) for k in range(config.spatial_layers)]
        layer = partial(TransformerLayer, config.channels, config.heads)
        self.chained, self.first = config.chained, index == 0
        self.spatial = nn.Sequential(*(layer(reduction=config.reduction, drop_path=rate) for rate in rates))
        self.angular = nn.ModuleList(layer(drop_path=rates[-1]) for _ in range(config.windows))
        self.choose = nn.Linear(config.windows * config.channels, config.windows)

    def forward(self, features: Tensor) -> Tensor:
        with in_fp32(features, not self.training and self.first):
            features = self.spatial(features)
        scales: list[Tensor] = []
        for size, layer in enumerate(self.angular, start=1):
            scales.append(in_windows(layer, scales[-1] if self.chained and scales else features, size))
        stacked = torch.stack(scales, dim=-2)
        weights = self.choose(stacked.flatten(-2)).softmax(dim=-1, dtype=stacked.dtype)
        return (stacked * weights.unsqueeze(-1)).sum(dim=-2)


def _level_convs(c: int, activation: Activation) -> nn.Sequential:
    convs = GridConv(c, c), GridConv(c, c // 2), GridConv(c // 2, c // 2)
    return nn.Sequential(*(layer for conv in convs for layer in (conv, activation())))


class LFDET(Network):
    def __init__(self, config: LFDETConfig) -> None:
        super().__init__(config)
        c, activation = config.channels, _ACTIVATIONS[config.activation]
        levels = range(config.first_level, config.depth + 1)
        self.stem = Stem(c, activation)
        self.blocks = nn.ModuleList(LFDETBlock(config, index) for index in range(config.depth))
        self.levels = nn.ModuleDict({str(level): _level_convs(c, activation) for level in levels})
        self.head = Head(len(levels) * (c // 2), c, activation, across_views=False)
        self._initialise(c)

    def _initialise(self, channels: int) -> None:
        for name, module in self.named_modules():
            if module is self.head.taps:  # Xavier's rule for the 3x3 convolution that it stands for
                nn.init.normal_(self.head.taps.weight, std=(2 / (9 * channels + 9)) ** 0.5)
            elif isinstance(module, nn.Linear) and not name.endswith(("choose", "expand")):  # those are convolutions
                nn.init.normal_(module.weight, std=0.02)
                nn.init.zeros_(module.bias)
            elif isinstance(module, nn.Conv2d | nn.Linear):
                nn.init.xavier_normal_(module.weight)

    def residual(self, luma: Tensor) -> Tensor:
        # With published weights, most of bf16's error arises in the stem and the first spatial layers.
        with in_fp32(luma, not self.training):
            outputs = [self.stem(luma).float()]  # twenty layers add to this stream; rounding each sum would cost PSNR
        for block in self.blocks:
            outputs.append(block(outputs[-1]))
        for level in reversed(range(len(self.blocks))):  # each level becomes its sum with all deeper ones
            outputs[level] = outputs[level] + outputs[level + 1]
        return self.head(torch.cat([convs(outputs[int(level)]) for level, convs in self.levels.items()], dim=-1))

"""LFTransMamba (Jin et al., 2025): selective scans within views, across views and across pixels."""

import math
from dataclasses import dataclass, replace
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from models.attention import TransformerLayer
from models.kernels.scan import selective_scan
from models.layers import ChannelNorm, DropPath, GridConv, GridFeedForward, Head, Stem, depthwise_conv
from models.network import VIEWS, Network, NetworkConfig

_activation = partial(nn.LeakyReLU, 0.1)

# The two ways in which each block of a group reads its tokens, slowest axis first. Each is also read backwards.
WITHIN_VIEWS, VIEW_MAJOR, PIXEL_MAJOR = ("hw", "wh"), ("uvhw", "vuwh"), ("hwuv", "whvu")
_GROUP = (WITHIN_VIEWS, VIEW_MAJOR, PIXEL_MAJOR)
_DIRECTIONS = 4


@dataclass(frozen=True, kw_only=True)
class LFTransMambaConfig(NetworkConfig):
    channels: int = 80
    groups: int = 18  # of three blocks
    states: int = 16  # per channel
    expansion: int = 1  # scanned channels per feature channel
    transformer_layers: int = 2  # per group
    heads: int = 4
    mask_ratio: float = 0.35  # share of each view's features that training hides
    drop_path: float = 0.1  # rate in the last block


LFTRANSMAMBA_K6 = LFTransMambaConfig(channels=32, groups=6, transformer_layers=0)
LFTRANSMAMBA_K24 = replace(LFTransMambaConfig(), groups=24)


def scan_orders(features: Tensor, readings: tuple[str, str]) -> Tensor:
    """The token that each direction visits at each step: (4, length), counting tokens as they lie in memory."""
    axes = "uvhw"[-len(readings[0]) :]
    sizes = features.shape[-1 - len(axes) : -1]
    tokens = torch.arange(math.prod(sizes), device=features.device).reshape(sizes)
    forwards = torch.stack([tokens.permute([axes.index(axis) for axis in order]).flatten() for order in readings])
    return torch.cat([forwards, forwards.flip(1)])


class Mixer(nn.Module):
    """A gated selective scan in four directions, each with parameters of its own."""

    def __init__(self, config: LFTransMambaConfig, readings: tuple[str, str]) -> None:
        super().__init__()
        inner, rank = config.expansion * config.channels, math.ceil(config.channels / 16)
        self.readings = readings
        self.signal_and_gate = nn.Linear(config.channels, 2 * inner, bias=False)
        self.local = depthwise_conv(inner) if readings == WITHIN_VIEWS else nn.Identity()
        self.select = nn.Linear(inner, _DIRECTIONS * (rank + 2 * config.states), bias=False)
        self.step_weight = nn.Parameter(torch.empty(_DIRECTIONS, inner, rank).uniform_(-(rank**-0.5), rank**-0.5))
        step = torch.empty(_DIRECTIONS, inner).uniform_(math.log(0.001), math.log(0.1)).exp()
        self.step_bias = nn.Parameter(step.expm1().log())  # the inverse of softplus
        self.log_decay = nn.Parameter(torch.arange(1.0, config.states + 1).log().repeat(_DIRECTIONS, inner, 1))
        self.skip = nn.Parameter(torch.ones(_DIRECTIONS, inner))
        self.norm = ChannelNorm(inner)
        self.out = nn.Linear(inner, config.channels, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        signal, gate = self.signal_and_gate(features).chunk(2, dim=-1)
        orders = scan_orders(features, self.readings)
        signal = F.silu(self.local(signal)).reshape(-1, orders.shape[1], gate.shape[-1])
        selection = self.select(signal).unflatten(-1, (_DIRECTIONS, -1))
        scanned = selective_scan(signal, selection, self.step_weight, self.step_bias, -self.log_decay.exp(), orders)
        mixed = self.norm(scanned.addcmul(signal, self.skip.sum(0))).to(gate.dtype)
        return self.out(mixed.reshape(gate.shape) * F.silu(gate))


class MambaBlock(nn.Module):
    def __init__(self, config: LFTransMambaConfig, readings: tuple[str, str], drop_path: float) -> None:
        super().__init__()
        c = config.channels
        layers = config.transformer_layers if readings == WITHIN_VIEWS else 0
        self.transformer = nn.Sequential(*(TransformerLayer(c, config.heads) for _ in range(layers)))
        self.mixer_norm = ChannelNorm(c)
        self.mixer = Mixer(config, readings)
        self.mixer_skip = nn.Parameter(torch.ones(c))
        self.feed_forward_norm = ChannelNorm(c)
        self.feed_forward = GridFeedForward(c, 4 * c)
        self.feed_forward_skip = nn.Parameter(torch.ones(c))
        self.drop_path = DropPath(drop_path)

    def forward(self, features: Tensor) -> Tensor:
        # The skip scales stay in fp32, and the stream with them: near one, bf16 moves in steps of 0.8%.
        mixed = self.drop_path(self.mixer(self.mixer_norm(self.transformer(features))))
        features = features * self.mixer_skip + mixed
        return features * self.feed_forward_skip + self.drop_path(self.feed_forward(self.feed_forward_norm(features)))


def mask_features(features: Tensor, token: Tensor, ratio: float) -> Tensor:
    """Keep floor(h w (1 - ratio)) random pixels of each view, and put the token at the others."""
    h, w = features.shape[3:5]
    rank = torch.rand((*features.shape[:3], h * w), device=features.device).argsort()
    kept = rank < math.floor(h * w * (1 - ratio))
    return torch.where(kept.unflatten(-1, (h, w, 1)), features, token.to(features.dtype))


class LFTransMamba(Network):
    def __init__(self, config: LFTransMambaConfig) -> None:
        super().__init__(config)
        c, depth = config.channels, len(_GROUP) * config.groups
        self.mask_ratio = config.mask_ratio
        self.stem = Stem(c, _activation)
        self.mask_token = nn.Parameter(torch.zeros(c))
        self.view_embedding = nn.Parameter(torch.zeros(VIEWS, VIEWS, 1, 1, c))
        self.blocks = nn.ModuleList(
            MambaBlock(config, readings, config.drop_path * index / (depth - 1))
            for index, readings in enumerate(_GROUP * config.groups)
        )
        self.aggregation = nn.Sequential(GridConv(config.groups * c, c), _activation())
        self.head = Head(c, c, _activation, across_views=True)

    def residual(self, luma: Tensor) -> Tensor:
        shallow = self.stem(luma)
        if self.training and self.mask_ratio:
            shallow = mask_features(shallow, self.mask_token, self.mask_ratio)
        features, levels = shallow + self.view_embedding, []
        for count, block in enumerate(self.blocks, start=1):
            features = block(features)
            if count % len(_GROUP) == 0:
                levels.append(features.to(shallow.dtype))
        return self.head(shallow + self.aggregation(torch.cat(levels, dim=-1)))

"""GTF and GTF-Tiny: attention over horizontal, vertical and diagonal epipolar images (EPIs)."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from einops import rearrange
from torch import Tensor, nn

from models.attention import GridAttention, band_mask
from models.layers import (
    ChannelNorm,
    DropPath,
    GridFeedForward,
    Head,
    InputConv,
    Stem,
    conv_stack,
    in_chunks,
    pointwise_feed_forward,
)
from models.network import VIEWS, Network, NetworkConfig

_activation = partial(nn.LeakyReLU, 0.2, inplace=True)


@dataclass(frozen=True, kw_only=True)
class GTFConfig(NetworkConfig):
    channels: int = 128
    depth: int = 8  # blocks
    heads: int = 8
    reach: int | None = 5  # pixels that attention sees to each side; None is the whole EPI
    share_axes: bool = True  # one set of weights for horizontal and vertical EPIs
    diagonal: Literal["none", "paper", "true"] = "paper"  # "true" shears the slices onto epipolar lines
    fusion: Literal["softmax", "sigmoid", "mean"] = "softmax"
    ffn: Literal["tp", "mlp"] = "tp"  # topology-preserving, or EPIT's pointwise layer
    macro_pixel_prior: bool = True
    angular_embedding: bool = False
    aggregate: bool = False  # mix every second block's output, in place of taking the last
    diagonal_convs: int = 2
    fusion_convs: int = 3
    layer_scale: float = 0.1  # initial value
    drop_path: float = 0.1  # rate in the last block


GTF_TINY = GTFConfig(
    channels=32,
    depth=6,
    heads=4,
    reach=None,
    share_axes=False,
    fusion="sigmoid",
    macro_pixel_prior=False,
    angular_embedding=True,
    aggregate=True,
    diagonal_convs=1,
    fusion_convs=2,
    drop_path=0.0,
)


class EPITransformer(nn.Module):
    """One transformer layer on each EPI (..., positions, views, c), at twice the feature width."""

    def __init__(self, config: GTFConfig, drop_path: float) -> None:
        super().__init__()
        width = 2 * config.channels
        self.reach = config.reach
        self.widen = nn.Linear(config.channels, width, bias=False)
        self.attention_norm = ChannelNorm(width)
        self.attention = GridAttention(width, config.heads, bias=False)
        self.attention_scale = nn.Parameter(torch.full((width,), config.layer_scale))
        self.feed_forward_norm = ChannelNorm(width)
        self.feed_forward = GridFeedForward(width, 2 * width) if config.ffn == "tp" else pointwise_feed_forward(width)
        self.feed_forward_scale = nn.Parameter(torch.full((width,), config.layer_scale))
        self.narrow = nn.Linear(width, config.channels, bias=False)
        self.drop_path = DropPath(drop_path)

    def forward(self, epis: Tensor) -> Tensor:
        mask = None if self.reach is None else band_mask(epis, self.reach)
        return in_chunks(partial(self._transform, mask), epis.contiguous())

    def _transform(self, mask: Tensor | None, epis: Tensor) -> Tensor:
        tokens = self.widen(epis)
        attended = self.attention(self.attention_norm(tokens), mask)
        tokens = tokens.addcmul(self.drop_path(attended), self.attention_scale.to(tokens.dtype))
        mixed = self.feed_forward(self.feed_forward_norm(tokens))
        tokens = tokens.addcmul(self.drop_path(mixed), self.feed_forward_scale.to(tokens.dtype))
        return self.narrow(tokens)


def shear(diagonals: Tensor, sign: int) -> Tensor:
    """Roll the pixel rows of (b, 2, i, h, w, c) so that a point keeps its column in all views; sign -1 undoes it."""
    h, w = diagonals.shape[3:5]
    arange = partial(torch.arange, device=diagonals.device)
    slope = sign * (1 - 2 * arange(2))
    columns = (arange(w) + slope[:, None, None] * arange(h)[:, None]) % w
    return diagonals.gather(4, columns[None, :, None, :, :, None].expand_as(diagonals))


class DiagonalBranch(nn.Module):
    def __init__(self, config: GTFConfig, drop_path: float) -> None:
        super().__init__()
        self.sheared = config.diagonal == "true"
        self.transformer = EPITransformer(config, drop_path)
        self.convs = conv_stack(config.channels, config.diagonal_convs, _activation)

    def forward(self, features: Tensor) -> Tensor:
        side = features.shape[1]
        i = torch.arange(side, device=features.device)
        on_diagonals = torch.cat([i * side + i, i * side + side - 1 - i])
        views = features.flatten(1, 2)

        diagonals = views.index_select(1, on_diagonals).unflatten(1, (2, side))
        diagonals = shear(diagonals, 1) if self.sheared else diagonals
        epis = self.transformer(rearrange(diagonals, "b d i h w c -> b d w h i c"))
        diagonals = rearrange(epis, "b d w h i c -> b d i h w c")
        diagonals = shear(diagonals, -1) if self.sheared else diagonals

        share = torch.where(2 * i == side - 1, 0.5, 1.0).to(views.dtype)  # the centre view lies on both
        diagonals = (diagonals * share[:, None, None, None]).flatten(1, 2)
        scattered = torch.zeros_like(views).index_add_(1, on_diagonals, diagonals)
        return features + self.convs(scattered).reshape(features.shape)


class DirectionalFusion(nn.Module):
    """Weighs the branches channel by channel, from their mean over the whole input."""

    def __init__(self, config: GTFConfig, branches: int) -> None:
        super().__init__()
        hidden = max(config.channels // 8, 1)
        self.gate = nn.Sequential(
            nn.Linear(config.channels, hidden),
            _activation(),
            nn.Linear(hidden, branches * config.channels),
            nn.Unflatten(-1, (branches, config.channels)),
            nn.Softmax(dim=-2) if config.fusion == "softmax" else nn.Sigmoid(),
        )

    def forward(self, branches: list[Tensor]) -> Tensor:
        pooled = sum(branch.mean(dim=(1, 2, 3, 4), keepdim=True) for branch in branches)
        first, *gates = self.gate(pooled).to(branches[0].dtype).unbind(-2)
        fused = branches[0] * first
        for branch, gate in zip(branches[1:], gates, strict=True):
            fused = fused.addcmul(branch, gate)
        return fused


class GTFBlock(nn.Module):
    def __init__(self, config: GTFConfig, drop_path: float) -> None:
        super().__init__()
        self.axes = nn.ModuleList(EPITransformer(config, drop_path) for _ in range(1 if config.share_axes else 2))
        self.diagonal = None if config.diagonal == "none" else DiagonalBranch(config, drop_path)
        self.fusion = None if config.fusion == "mean" else DirectionalFusion(config, 3 if self.diagonal else 2)
        self.convs = conv_stack(config.channels, config.fusion_convs, _activation)

    def forward(self, features: Tensor) -> Tensor:
        horizontal = self.axes[0](rearrange(features, "b u v h w c -> b v w h u c"))
        vertical = self.axes[-1](rearrange(features, "b u v h w c -> b u h w v c"))
        branches = [
            rearrange(horizontal, "b v w h u c -> b u v h w c").contiguous(),
            rearrange(vertical, "b u h w v c -> b u v h w c").contiguous(),
        ]
        if self.diagonal:
            branches.append(self.diagonal(features))
        fused = self.fusion(branches) if self.fusion else torch.stack(branches).mean(0)
        return features + self.convs(fused)


class MacroPixelPrior(nn.Module):
    """The paper's dilated convolution of the macro-pixel image, which equals a plain one of each view."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.lift = InputConv(channels)
        self.mix = nn.Linear(2 * channels, channels, bias=False)

    def forward(self, features: Tensor, luma: Tensor) -> Tensor:
        return self.mix(torch.cat([features, self.lift(luma)], dim=-1))


class GTF(Network):
    def __init__(self, config: GTFConfig) -> None:
        super().__init__(config)
        c = config.channels
        self.stem = Stem(c, _activation)
        self.prior = MacroPixelPrior(c) if config.macro_pixel_prior else None
        self.view_embedding = nn.Parameter(torch.zeros(VIEWS, VIEWS, 1, 1, c)) if config.angular_embedding else None
        rates = (config.drop_path * i / max(config.depth - 1, 1) for i in range(config.depth))
        self.blocks = nn.ModuleList(GTFBlock(config, rate) for rate in rates)
        self.levels = range(config.depth - 1, -1, -2)[::-1] if config.aggregate else [config.depth - 1]
        self.aggregation = nn.Linear(len(self.levels) * c, c, bias=False) if config.aggregate else nn.Identity()
        self.head = Head(c, c, _activation, across_views=True)

    def residual(self, luma: Tensor) -> Tensor:
        shallow = self.stem(luma)
        if self.prior:
            shallow = self.prior(shallow, luma)
        if self.view_embedding is not None:
            shallow = shallow + self.view_embedding.to(shallow.dtype)
        features, levels = shallow, []
        for index, block in enumerate(self.blocks):
            features = block(features)
            if index in self.levels:
                levels.append(features)
        return self.head(shallow + self.aggregation(torch.cat(levels, dim=-1)))

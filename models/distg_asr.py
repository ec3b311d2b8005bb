"""DistgASR (Wang et al., 2022): from the 2x2 corner views of a grid to all of its 7x7."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from einops import einsum, rearrange
from torch import Tensor, nn

from models.distg import activation, angular_branch, epipolar_branch, transpose
from models.layers import GridConv, InputConv, conv_stack, convolve
from models.network import Network, NetworkConfig, Signature

CORNERS, DENSE = 2, 7  # views a side


@dataclass(frozen=True, kw_only=True)
class DistgASRConfig(NetworkConfig):
    signature = Signature("densify", views_in=CORNERS, views_out=DENSE, scale=1)

    channels: int = 64
    groups: int = 4
    group_blocks: int = 4
    adds_blend: bool = False  # learn only what blending the corners misses

    @property
    def needs_fp32(self) -> bool:
        return not self.adds_blend  # then the features carry the luma itself, which has more bits than bf16


def blend_corners(corners: Tensor) -> Tensor:
    """Linearly, from (..., 2, 2, h, w) to (..., 7, 7, h, w)."""
    places = torch.linspace(0, 1, DENSE, dtype=corners.dtype, device=corners.device)[:, None, None]
    columns = corners[..., :1, :, :].lerp(corners[..., 1:, :, :], places)
    return columns[..., :1, :, :, :].lerp(columns[..., 1:, :, :, :], places[..., None])


def _then_linear(branch: nn.Sequential, weight: Tensor, features: Tensor) -> Tensor:
    """A linear map of the branch's output, folded into its last layer."""
    *layers, last, regroup = branch
    for layer in layers:
        features = layer(features)
    by_view = last.get_parameter("weight").unflatten(0, (-1, len(weight)))
    return regroup(F.linear(features, (weight @ by_view).flatten(0, 1)))


class ASRBlock(nn.Module):
    def __init__(self, c: int) -> None:
        super().__init__()
        self.angular = angular_branch(CORNERS, c, c)
        self.epipolar = epipolar_branch(CORNERS, c, c)
        self.squeeze = nn.Linear(4 * c, c, bias=False)  # of the features, and the three branches
        self.activation = activation()
        self.spatial = conv_stack(c, 2, activation)

    def forward(self, features: Tensor) -> Tensor:
        own, angular, horizontal, vertical = self.squeeze.weight.chunk(4, 1)
        total = F.linear(features, own) + _then_linear(self.angular, angular, features)
        total += _then_linear(self.epipolar, horizontal, features)
        total += transpose(_then_linear(self.epipolar, vertical, transpose(features)))
        squeezed = self.activation(total)
        return squeezed + self.spatial(squeezed)


def _fuse_outputs(layers: nn.ModuleList, features: Tensor, weights: Sequence[Tensor]) -> Tensor:
    """Run the layers in turn, and sum a linear map of each output, so that none has to be kept."""
    total = features.new_zeros(())
    for layer, weight in zip(layers, weights, strict=True):
        features = layer(features)
        total = total + F.linear(features, weight)
    return total


class ASRGroup(nn.Module):
    def __init__(self, config: DistgASRConfig) -> None:
        super().__init__()
        c = config.channels
        self.blocks = nn.ModuleList(ASRBlock(c) for _ in range(config.group_blocks))
        self.fuse = nn.Linear((config.group_blocks + 1) * c, c, bias=False)

    def forward(self, features: Tensor) -> Tensor:
        own, *others = self.fuse.weight.split(features.shape[-1], 1)
        return _fuse_outputs(self.blocks, features, others).add_(F.linear(features, own))


class DistgASR(Network):
    config: DistgASRConfig

    def __init__(self, config: DistgASRConfig) -> None:
        super().__init__(config)
        c = config.channels
        self.lift = InputConv(c)
        self.blocks = nn.ModuleList(ASRGroup(config) for _ in range(config.groups))
        self.fuse = nn.Linear(config.groups * c, c, bias=False)
        self.merge = nn.Sequential(nn.Linear(CORNERS**2 * c, c, bias=False), activation())
        self.spread = nn.Linear(c, DENSE**2 * c, bias=False)
        self.to_luma = GridConv(c, 1)

    @property
    def last_weight(self) -> Tensor:
        return self.to_luma.conv.weight

    def interpolate(self, luma: Tensor) -> Tensor:
        return blend_corners(luma * self.config.adds_blend)

    def residual(self, luma: Tensor) -> Tensor:
        features = _fuse_outputs(self.blocks, self.lift(luma), self.fuse.weight.split(self.config.channels, 1))
        merged = self.merge(rearrange(features, "b u v h w c -> b h w (u v c)"))
        # The last two layers are linear, so they are one convolution that gives each view a channel.
        spread = self.spread.weight.unflatten(0, (-1, DENSE**2))
        filters = einsum(self.last_weight[0], spread, "c y x, c view i -> view i y x")
        return rearrange(convolve(merged, filters), "b h w (u v) -> b u v h w", u=DENSE)

"""DistgSSR (Wang et al., 2022): convolutions that take spatial, angular and epipolar features apart."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from models.distg import activation, angular_branch, epipolar_branch, transpose
from models.layers import GridConv, InputConv, conv_stack, in_chunks
from models.network import SCALE, VIEWS, Network, NetworkConfig


@dataclass(frozen=True, kw_only=True)
class DistgSSRConfig(NetworkConfig):
    channels: int = 64
    groups: int = 4
    group_blocks: int = 4


class DistgBlock(nn.Module):
    def __init__(self, c: int) -> None:
        super().__init__()
        self.spatial = conv_stack(c, 2, activation).append(activation())
        self.angular = angular_branch(VIEWS, c, c // 4).insert(-1, activation())
        self.epipolar = epipolar_branch(VIEWS, c, c // 2).insert(-1, activation())
        self.mix = nn.Sequential(nn.Linear(c + c // 4 + 2 * (c // 2), c, bias=False), activation(), GridConv(c, c))

    def forward(self, features: Tensor) -> Tensor:
        horizontal, vertical = self.epipolar(features), transpose(self.epipolar(transpose(features)))
        return features + self.mix(
            torch.cat([self.spatial(features), self.angular(features), horizontal, vertical], -1)
        )


class DistgGroup(nn.Module):
    def __init__(self, config: DistgSSRConfig) -> None:
        super().__init__()
        self.blocks = nn.Sequential(*(DistgBlock(config.channels) for _ in range(config.group_blocks)))
        self.closing = GridConv(config.channels, config.channels)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.closing(self.blocks(features))


class DistgSSR(Network):
    def __init__(self, config: DistgSSRConfig) -> None:
        super().__init__(config)
        c = config.channels
        self.lift = InputConv(c)
        self.blocks = nn.ModuleList(DistgGroup(config) for _ in range(config.groups))
        self.closing = GridConv(c, c)
        self.expand = nn.Linear(c, SCALE**2 * c)
        self.to_luma = nn.Linear(c, 1, bias=False)

    @property
    def last_weight(self) -> Tensor:
        return self.to_luma.weight

    def residual(self, luma: Tensor) -> Tensor:
        features = shallow = self.lift(luma)
        for group in self.blocks:
            features = group(features)
        subpixels = in_chunks(self._project, shallow + self.closing(features), growth=4)
        return rearrange(subpixels, "b u v h w i j 1 -> b u v (h i) (w j)")

    def _project(self, features: Tensor) -> Tensor:
        return self.to_luma(self.expand(features).unflatten(-1, (SCALE, SCALE, -1)))

    def interpolate(self, luma: Tensor) -> Tensor:
        """Bilinear on the mosaic, so neighbouring views blend at their borders, as the published weights expect."""
        mosaic = F.interpolate(rearrange(luma, "b u v h w -> b 1 (u h) (v w)"), scale_factor=SCALE, mode="bilinear")
        return rearrange(mosaic, "b 1 (u h) (v w) -> b u v h w", u=VIEWS, v=VIEWS)

"""EPIT (Liang et al., 2023): one transformer over the vertical, then the horizontal epipolar images (EPIs)."""

from dataclasses import dataclass
from functools import partial

import torch
from einops import rearrange
from torch import Tensor, nn

from models.attention import band_mask, head_width
from models.kernels.attention import attend
from models.layers import ChannelNorm, Head, Stem, conv_stack, in_chunks, pointwise_feed_forward
from models.network import Network, NetworkConfig

_activation = partial(nn.LeakyReLU, 0.2, inplace=True)


@dataclass(frozen=True, kw_only=True)
class EPITConfig(NetworkConfig):
    channels: int = 64
    depth: int = 5  # blocks
    heads: int = 8
    reach: int = 5  # pixels that attention sees to each side


class EPITransformer(nn.Module):
    """One transformer layer on each EPI (n, positions, views, c). Its values skip the norm."""

    def __init__(self, config: EPITConfig) -> None:
        super().__init__()
        width = 2 * config.channels
        self.head_shape, self.reach = (config.heads, head_width(width, config.heads)), config.reach
        self.widen = nn.Linear(config.channels, width, bias=False)
        self.attention_norm = ChannelNorm(width)
        self.query, self.key, self.value, self.out = (nn.Linear(width, width, bias=False) for _ in range(4))
        self.feed_forward_norm = ChannelNorm(width)
        self.feed_forward = pointwise_feed_forward(width)
        self.narrow = nn.Linear(width, config.channels, bias=False)

    def forward(self, epis: Tensor) -> Tensor:
        return in_chunks(partial(self._transform, band_mask(epis, self.reach)), epis)

    def _transform(self, mask: Tensor, epis: Tensor) -> Tensor:
        tokens = self.widen(epis.flatten(1, 2))
        normed = self.attention_norm(tokens)
        query = self.query(normed).unflatten(-1, self.head_shape)
        key_value = torch.stack([self.key(normed), self.value(tokens)], dim=2).unflatten(-1, self.head_shape)
        tokens = tokens + self.out(attend(query, key_value, mask).flatten(2))
        tokens = tokens + self.feed_forward(self.feed_forward_norm(tokens))
        return self.narrow(tokens).reshape(epis.shape)


class EPITBlock(nn.Module):
    def __init__(self, config: EPITConfig) -> None:
        super().__init__()
        self.transformer = EPITransformer(config)
        self.convs = conv_stack(config.channels, 3, _activation)

    def forward(self, features: Tensor) -> Tensor:
        b, u, v = features.shape[:3]
        epis = self.transformer(rearrange(features, "b u v h w c -> (b v w) h u c"))
        halfway = features + self.convs(rearrange(epis, "(b v w) h u c -> b u v h w c", b=b, v=v))
        epis = self.transformer(rearrange(halfway, "b u v h w c -> (b u h) w v c"))
        return features + self.convs(rearrange(epis, "(b u h) w v c -> b u v h w c", b=b, u=u))


class EPIT(Network):
    def __init__(self, config: EPITConfig) -> None:
        super().__init__(config)
        self.stem = Stem(config.channels, _activation)
        self.blocks = nn.ModuleList(EPITBlock(config) for _ in range(config.depth))
        self.head = Head(config.channels, config.channels, _activation, across_views=True)

    def residual(self, luma: Tensor) -> Tensor:
        features = shallow = self.stem(luma)
        for block in self.blocks:
            features = block(features)
        return self.head(shallow + features)

"""What the Distg networks (Wang et al., 2022) share: extractors of angular and of epipolar features."""

from functools import partial

import torch.nn.functional as F
from einops import rearrange
from einops.layers.torch import Rearrange
from torch import Tensor, nn

from models.layers import GridConv

activation = partial(nn.LeakyReLU, 0.1, inplace=True)


def angular_branch(views: int, channels: int, width: int) -> nn.Sequential:
    """Mixes all views of each pixel."""
    return nn.Sequential(
        Rearrange("b u v h w c -> b h w (u v c)"),
        nn.Linear(views**2 * channels, width, bias=False),
        activation(),
        nn.Linear(width, views**2 * width, bias=False),
        Rearrange("b h w (u v c) -> b u v h w c", u=views, v=views),
    )


class _ViewsAsChannels(nn.Module):
    """A filter that spans an even number of pixels is centred by regrouping the views half a pixel on."""

    def forward(self, features: Tensor) -> Tensor:
        views, c = features.shape[2], features.shape[-1]
        rows = rearrange(features, "b u v h w c -> b u h (w v c)")
        return (rows if views % 2 else F.pad(rows, [views // 2 * c] * 2)).unflatten(-1, (-1, views * c))


def epipolar_branch(views: int, channels: int, width: int) -> nn.Sequential:
    """Mixes the views of a row, over as many pixels along it."""
    return nn.Sequential(
        _ViewsAsChannels(),
        GridConv(views * channels, width, (1, views)),
        activation(),
        nn.Linear(width, views * width, bias=False),
        Rearrange("b u h w (v c) -> b u v h w c", v=views),
    )


def transpose(features: Tensor) -> Tensor:
    return rearrange(features, "b u v h w c -> b v u w h c")

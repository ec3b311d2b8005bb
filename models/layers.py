"""Layers that the networks share. Features are channels-last: (b, u, v, h, w, c)."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import chain

import torch
import torch.nn.functional as F
from einops import rearrange
from torch import Tensor, nn

from models.kernels import winograd
from models.kernels.launch import kernels_apply, triton_applies
from models.network import SCALE

Activation = Callable[[], nn.Module]

_CHUNK_TOKENS = 6400  # for each thread; with fewer, the cost of calls outweighs the gain


def in_chunks(layer: Callable[[Tensor], Tensor], grids: Tensor, growth: int = 1) -> Tensor:
    """Apply a layer that treats each grid (..., rows, columns, c) alone, to as many as stay in a CPU's cache.

    `growth` is how much wider than a transformer's its inner values are.
    """
    if not kernels_apply(grids) or torch.compiler.is_compiling():
        return layer(grids)
    count = torch.get_num_threads() * max(_CHUNK_TOKENS // (growth * grids.shape[-3] * grids.shape[-2]), 1)
    if count >= grids.shape[:-3].numel():
        return layer(grids)
    results = map(layer, grids.flatten(0, -4).split(count))
    output = torch.cat(list(results)) if torch.is_grad_enabled() else _joined(results, grids.shape[:-3].numel())
    return output.unflatten(0, grids.shape[:-3])


def _joined(parts: Iterator[Tensor], length: int) -> Tensor:
    """`torch.cat`, holding one part at a time."""
    first = next(parts)
    output = first.new_empty((length, *first.shape[1:]))
    for place, part in zip(output.split(len(first)), chain([first], parts), strict=True):
        place.copy_(part)
    return output


def _autocast_device(tensor: Tensor) -> str:
    return "cuda" if tensor.is_cuda else "cpu"


def compute_dtype(tensor: Tensor) -> torch.dtype:
    device = _autocast_device(tensor)
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else tensor.dtype


def in_fp32(tensor: Tensor, wanted: bool = True) -> AbstractContextManager[object]:
    """Suspends autocast on the tensor's device."""
    return torch.autocast(_autocast_device(tensor), enabled=False) if wanted else nullcontext()


def convolve(grid: Tensor, weight: Tensor, bias: Tensor | None = None, layer: nn.Conv2d | None = None) -> Tensor:
    """Of (..., rows, columns, c), with zero padding. The `layer` that owns the weight is called, so thop sees it."""
    images = grid.flatten(0, -4).contiguous()
    if winograd.pays(images, weight) and (not layer or (layer.stride, layer.groups) == ((1, 1), 1)):
        output = winograd.convolve(images, weight)
        return (output if bias is None else output + bias).unflatten(0, grid.shape[:-3])
    plain = layer or partial(F.conv2d, weight=weight, bias=bias, padding=[side // 2 for side in weight.shape[2:]])
    return plain(images.permute(0, 3, 1, 2)).permute(0, 2, 3, 1).unflatten(0, grid.shape[:-3])


class GridConv(nn.Module):
    """A 2-D convolution of (..., rows, columns, c); on features, of each view alone."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        size: int | tuple[int, int] = 3,
        *,
        stride: int = 1,
        groups: int = 1,
        bias: bool = False,
    ) -> None:
        super().__init__()
        rows, columns = (size, size) if isinstance(size, int) else size
        padding = (rows - 1) // 2, (columns - 1) // 2
        self.conv = nn.Conv2d(inputs, outputs, size, stride, padding, groups=groups, bias=bias)

    def forward(self, grid: Tensor) -> Tensor:
        return convolve(grid, self.conv.weight, self.conv.bias, self.conv)


class InputConv(GridConv):
    """The first convolution of the luma. bf16 has fewer bits than the input, so only its result is rounded."""

    def __init__(self, channels: int) -> None:
        super().__init__(1, channels)

    def forward(self, grid: Tensor) -> Tensor:
        with in_fp32(grid):
            features = super().forward(grid)
        return features.to(compute_dtype(features))


class ChannelNorm(nn.LayerNorm):
    def forward(self, tokens: Tensor) -> Tensor:
        if not (torch.is_grad_enabled() or torch.compiler.is_compiling()) and triton_applies(tokens):
            from models.kernels.norm_gpu import normalise

            return normalise(tokens, self, compute_dtype(tokens))
        # fvcore, which the organisers count with, fails on a norm of more than five axes.
        return super().forward(tokens.flatten(0, -2)).view_as(tokens)


def depthwise_conv(channels: int) -> GridConv:
    return GridConv(channels, channels, groups=channels, bias=True)


def conv_stack(channels: int, depth: int, activation: Activation) -> nn.Sequential:
    """`depth` convolutions with the activation between them."""
    layers = [layer for _ in range(depth) for layer in (GridConv(channels, channels), activation())]
    return nn.Sequential(*layers[:-1])


class Stem(nn.Module):
    """Luma (b, u, v, h, w, 1) to features."""

    def __init__(self, channels: int, activation: Activation) -> None:
        super().__init__()
        self.lift = InputConv(channels)
        self.refine = conv_stack(channels, 3, activation).append(activation())

    def forward(self, luma: Tensor) -> Tensor:
        lifted = self.lift(luma)
        return lifted + self.refine(lifted)


class Head(nn.Module):
    """Features to the residual (b, u, v, 4h, 4w): a 1x1 convolution, pixel shuffle, activation and a 3x3 convolution.

    The 3x3 convolution to one channel is written as a projection onto its nine taps and a sum of their shifts, so
    nine channels are shuffled and not all. With `across_views` it runs on the mosaic and reads over view borders.
    """

    def __init__(self, inputs: int, channels: int, activation: Activation, *, across_views: bool) -> None:
        super().__init__()
        self.across_views = across_views
        self.expand = nn.Linear(inputs, SCALE**2 * channels, bias=False)
        self.activation = activation()
        self.taps = nn.Linear(channels, 9, bias=False)
        bound = (9 * channels) ** -0.5  # PyTorch's default for the convolution
        nn.init.uniform_(self.taps.weight, -bound, bound)

    def _project(self, features: Tensor) -> Tensor:
        return self.taps(self.activation(self.expand(features)).unflatten(-1, (SCALE, SCALE, -1)))

    def forward(self, features: Tensor) -> Tensor:
        taps = in_chunks(self._project, features, growth=4)
        b, u, v = features.shape[:3]
        if self.across_views:
            mosaic = _sum_taps(rearrange(taps, "b u v h w i j tap -> b tap (u h i) (v w j)"))
            return rearrange(mosaic, "b (u h) (v w) -> b u v h w", u=u, v=v)
        return _sum_taps(rearrange(taps, "b u v h w i j tap -> (b u v) tap (h i) (w j)")).unflatten(0, (b, u, v))


def _sum_taps(taps: Tensor) -> Tensor:
    """(n, 9, h, w) to (n, h, w). `fold` scatters, so the taps are in the reverse of a convolution's order."""
    return F.fold(taps.float().flatten(2), taps.shape[2:], kernel_size=3, padding=1).squeeze(1)


class DropPath(nn.Module):
    """Stochastic depth: drops whole grids (..., rows, columns, c) of a residual branch in training."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.drops = rate > 0
        # As a tensor it is no constant of compiled code, which blocks with different rates can then share.
        self.keep = nn.Buffer(torch.tensor(1 - rate), persistent=False)

    def forward(self, branch: Tensor) -> Tensor:
        if not (self.training and self.drops):
            return branch
        kept = torch.rand((*branch.shape[:-3], 1, 1, 1), device=branch.device) < self.keep
        return branch * (kept / self.keep).to(branch.dtype)


class GridFeedForward(nn.Sequential):
    """A feed-forward layer with a depthwise 3x3 convolution over the token grid."""

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__(nn.Linear(channels, hidden), depthwise_conv(hidden), nn.GELU(), nn.Linear(hidden, channels))


def pointwise_feed_forward(width: int) -> nn.Sequential:
    linear = partial(nn.Linear, bias=False)
    return nn.Sequential(linear(width, 2 * width), nn.ReLU(inplace=True), linear(2 * width, width))

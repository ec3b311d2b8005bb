"""The Winograd kernel as a differentiable operator: a 3x3 convolution with zero padding, in fp32 on the CPU."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from models.kernels import winograd_cpu
from models.kernels.launch import kernels_apply, launch
from models.kernels.product import COLUMNS

_TO_POINTS = torch.from_numpy(winograd_cpu.filter_transform()).float()
_LEAST_WORK = 4_000_000  # pixels times pairs of channels; below this, transforming the filters costs more than it saves


def pays(images: Tensor, weight: Tensor) -> bool:
    """Whether `convolve` takes these filters, and is faster than PyTorch with them."""
    k, c, *size = weight.shape
    fits = size == [3, 3] and c % winograd_cpu.LANES == k % winograd_cpu.LANES == 0
    in_fp32 = images.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
    return kernels_apply(images) and fits and in_fp32 and images.numel() * k >= _LEAST_WORK


@torch.library.custom_op("lfsr::winograd", mutates_args=(), device_types="cpu")
def convolve(images: Tensor, weight: Tensor) -> Tensor:
    """`images` (n, h, w, c) with `weight` (k, c, 3, 3) gives (n, h, w, k)."""
    k, c = weight.shape[:2]
    panels = F.pad(weight.flatten(2), (0, 0, 0, 0, 0, -k % COLUMNS)).unflatten(0, (-1, COLUMNS))
    filters = (_TO_POINTS @ panels.permute(3, 0, 2, 1).flatten(1)).view(winograd_cpu.POINTS, -1, c, COLUMNS)
    output = images.new_empty((*images.shape[:3], k))
    launch(winograd_cpu.forward, images, filters, output, torch.get_num_threads())
    return output


@convolve.register_fake
def _(images: Tensor, weight: Tensor) -> Tensor:
    return images.new_empty((*images.shape[:3], len(weight)))


@torch.library.custom_op("lfsr::winograd_weight_gradient", mutates_args=(), device_types="cpu")
def _weight_gradient(images: Tensor, d_output: Tensor) -> Tensor:
    c, k = images.shape[3], d_output.shape[3]
    d_filters = images.new_zeros(torch.get_num_threads(), winograd_cpu.POINTS, -(-k // COLUMNS), c, COLUMNS)
    launch(winograd_cpu.filter_gradient, images, d_output, d_filters)
    d_taps = (_TO_POINTS.T @ d_filters.sum(0).flatten(1)).view(9, -1, c, COLUMNS)
    return d_taps.permute(1, 3, 2, 0).reshape(-1, c, 3, 3)[:k].contiguous()


@_weight_gradient.register_fake
def _(images: Tensor, d_output: Tensor) -> Tensor:
    return images.new_empty((d_output.shape[3], images.shape[3], 3, 3))


def _differentiate(ctx: Any, d_output: Tensor) -> tuple[Tensor, Tensor]:
    (images, weight), d_output = ctx.saved_tensors, d_output.contiguous()
    return convolve(d_output, weight.transpose(0, 1).flip(2, 3)), _weight_gradient(images, d_output)


convolve.register_autograd(_differentiate, setup_context=lambda ctx, inputs, output: ctx.save_for_backward(*inputs))

"""Layer normalisation in Triton, for inference. PyTorch's spends a block of threads on each short row."""

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

_BLOCK = 2048  # values for a program


@triton.jit
def _normalise(tokens, weight, bias, output, rows, channels, epsilon, R: tl.constexpr, C: tl.constexpr):
    row, c = tl.program_id(0).to(tl.int64) * R + tl.arange(0, R)[:, None], tl.arange(0, C)[None, :]
    at, exists = row * channels + c, (row < rows) & (c < channels)
    values = tl.load(tokens + at, exists, 0.0).to(tl.float32)
    centred = tl.where(exists, values - tl.sum(values, 1, keep_dims=True) / channels, 0.0)
    normed = centred * tl.rsqrt(tl.sum(centred * centred, 1, keep_dims=True) / channels + epsilon)
    tl.store(output + at, normed * tl.load(weight + c, c < channels) + tl.load(bias + c, c < channels), exists)


def normalise(tokens: Tensor, norm: nn.LayerNorm, dtype: torch.dtype) -> Tensor:
    output = tokens.new_empty(tokens.shape, dtype=dtype)
    rows, channels = tokens.flatten(0, -2).shape
    columns = triton.next_power_of_2(channels)
    at_once = triton.cdiv(_BLOCK, columns)
    arguments = tokens.contiguous(), norm.weight, norm.bias, output, rows, channels, norm.eps
    _normalise[triton.cdiv(rows, at_once),](*arguments, at_once, columns)
    return output

"""Move rows between a tensor, in fp32 or bf16, and a kernel's fp32 scratch.

Tensors come as 16-bit words, two a value for fp32 and one for bf16, so that one compiled kernel serves both.
"""

from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic
from numpy.typing import NDArray
from torch import Tensor

from models.kernels.lanes import Floats, loader, store

Words = NDArray[np.uint16]
_SIDE = 8  # of the squares that are transposed in registers
_load = loader(_SIDE)


def in_kernel_dtype(tensor: Tensor) -> Tensor:
    return tensor if tensor.dtype == torch.bfloat16 else tensor.float()


def as_words(tensor: Tensor) -> Tensor:
    """(n, rows, ...) as (n, rows, words)."""
    return tensor.contiguous().view(-1).view(torch.uint16).view(*tensor.shape[:2], -1)


@njit(cache=True)
def read_rows(target: Floats, source: Words, width: int) -> None:
    """`source` has `width` values a row."""
    for i in range(len(source)):
        if source.shape[1] == width:
            bits = target[i].view(np.uint32)
            for j in range(width):
                bits[j] = np.uint32(source[i, j]) << 16
        else:
            words = target[i].view(np.uint16)
            for j in range(2 * width):
                words[j] = source[i, j]


@njit(cache=True)
def write_rows(target: Words, source: Floats, width: int) -> None:
    for i in range(len(target)):
        if target.shape[1] == width:
            bits = source[i].view(np.uint32)
            for j in range(width):  # to the nearest, and a tie to the even one
                target[i, j] = np.uint32(bits[j] + 0x7FFF + (bits[j] >> 16 & 1)) >> 16
        else:
            words = source[i].view(np.uint16)
            for j in range(2 * width):
                target[i, j] = words[j]


@intrinsic
def _transposed(_: Any, square: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows, half = [builder.extract_value(values[0], i) for i in range(_SIDE)], _SIDE // 2
        orders = [[start + i // 2 + i % 2 * _SIDE for i in range(_SIDE)] for start in (0, half)]
        masks = [ir.VectorType(ir.IntType(32), _SIDE)(order) for order in orders]
        for _ in range(_SIDE.bit_length() - 1):  # each perfect shuffle swaps one bit of the row and column numbers
            rows = [builder.shuffle_vector(rows[i], rows[i + half], mask) for i in range(half) for mask in masks]
        return context.make_tuple(builder, square, rows)

    return types.UniTuple(square.dtype, _SIDE)(square), generate


@njit(forceinline=True)
def _load_four(source: Floats, i: int, j: int) -> Any:
    return _load(source, (i, j)), _load(source, (i + 1, j)), _load(source, (i + 2, j)), _load(source, (i + 3, j))


@njit(cache=True)
def transpose(target: Floats, source: Floats, rows: int, columns: int, factor: float) -> None:
    """target[:columns, :rows] = factor * source[:rows, :columns].T, with both counts rounded up to whole squares."""
    for i in range(0, rows, _SIDE):
        for j in range(0, columns, _SIDE):
            square = _transposed(_load_four(source, i, j) + _load_four(source, i + 4, j))
            for k in range(_SIDE):
                store(target, (j + k, i), square[k] * factor)

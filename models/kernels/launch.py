"""What joins a Numba kernel to PyTorch."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor


def kernels_apply(tensor: Tensor) -> bool:
    """FLOP counters trace, and must get the operators that they know."""
    return tensor.is_cpu and tensor.dtype != torch.float64 and not torch.jit.is_tracing()


def launch(kernel: Callable[..., None], *arguments: Tensor | int) -> None:
    """Run on as many threads as PyTorch uses. Outputs must be contiguous CPU tensors; inputs may be anywhere."""
    threads = torch.get_num_threads()
    numba.set_num_threads(min(threads, numba.config.NUMBA_NUM_THREADS))
    if torch.get_num_threads() != threads:  # the two share OpenMP, whose count Numba resets when it starts
        torch.set_num_threads(threads)
    kernel(*(x.contiguous().numpy(force=True) if isinstance(x, Tensor) else x for x in arguments))


@numba.njit(forceinline=True)
def share_of(count: int, part: int, parts: int) -> tuple[int, int]:
    """The range of `count` items for one thread, which can then allocate its scratch once."""
    signed = np.int64(part).item()  # prange counts in unsigned numbers, and mixing them with signed ones gives floats
    return count * signed // parts, count * (signed + 1) // parts


def save_inputs_and_workings(ctx: Any, inputs: tuple[Tensor, ...], output: tuple[Tensor, Tensor]) -> None:
    """The autograd context of an operator whose second output serves only its backward pass."""
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*inputs, output[1])

"""What joins a kernel to PyTorch."""

import os
import shutil
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

enabled = True  # a benchmark turns the kernels off, to time a network without them


def kernels_apply(tensor: Tensor) -> bool:
    """FLOP counters trace, and must get the operators that they know."""
    return enabled and tensor.is_cpu and tensor.dtype != torch.float64 and not torch.jit.is_tracing()


def triton_applies(tensor: Tensor) -> bool:
    return enabled and tensor.is_cuda and not torch.jit.is_tracing() and not lacking_to_compile(tensor.device)


@cache
def lacking_to_compile(device: torch.device) -> str | None:
    """What this machine lacks to build kernels for the device. CUDA builds of PyTorch bring Triton on Linux only."""
    variable, names = ("CC", ["gcc", "clang"]) if device.type == "cuda" else ("CXX", ["g++", "clang++"])
    if not any(map(shutil.which, [os.environ[variable]] if variable in os.environ else names)):
        return f"a compiler (${variable}, or {' or '.join(names)})"
    if device.type == "cuda" and not (find_spec("triton") and torch.cuda.get_device_capability(device)[0] >= 7):
        return "Triton, and a GPU that it supports"
    return None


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

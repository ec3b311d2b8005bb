"""Time and memory of any work on a device, and the device's own peak rate."""

import sys
import time
from collections.abc import Callable, Sequence
from statistics import median

import torch
import torch.nn.functional as F

_PEAK_SIDE = {"cpu": 1024, "cuda": 8192}
_PEAK_SECONDS = 1.0  # for each way to multiply


def seconds_of(work: Callable[[], object], device: torch.device) -> float:
    synchronise = torch.get_device_module(device).synchronize
    synchronise()
    started = time.perf_counter()
    work()
    synchronise()
    return time.perf_counter() - started


def interleave(timers: Sequence[Callable[[], float]], repeats: int) -> list[float]:
    """Each timer's median. They take turns, so that a machine whose speed drifts treats them alike."""
    rounds = [[timer() for timer in timers] for _ in range(repeats)]
    return [median(times) for times in zip(*rounds, strict=True)]


def matmul_peak(device: torch.device, dtype: torch.dtype) -> float:
    """Multiply-adds a second, at best. A 1x1 convolution is the same product through another library."""
    side = _PEAK_SIDE[device.type]
    matrix = torch.randn(side, side, device=device, dtype=dtype)
    image, filters = matrix.reshape(1, 1, side, side).permute(0, 3, 1, 2), matrix[..., None, None]
    times = []
    for product in (lambda: matrix @ matrix.T, lambda: F.conv2d(image, filters)):
        end = time.perf_counter() + _PEAK_SECONDS
        while time.perf_counter() < end:
            times.append(seconds_of(product, device))
    return side**3 / min(times)


def peak_memory(device: torch.device) -> int:
    """The most bytes that this process has held: its tensors on a GPU, else all of its resident memory."""
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    import resource  # which Windows lacks

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

"""The processes that torchrun starts for one command. Without torchrun, each function is that of a single process."""

import ctypes
import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

_PATIENCE = timedelta(hours=3)  # the others wait while one process decodes all scenes or writes a zip
_PR_SET_PDEATHSIG = 1
_control: Any = None  # a group on the CPU, so that agreeing on something never waits for a GPU


def is_joined() -> bool:
    return _control is not None


def rank() -> int:
    return dist.get_rank() if is_joined() else 0


def size() -> int:
    return dist.get_world_size() if is_joined() else 1


def leads() -> bool:
    """The first process alone speaks, holds the locks, and writes checkpoints and zips."""
    return rank() == 0


def require_gpus(count: int) -> None:
    if 0 < torch.cuda.device_count() < count:
        raise ValueError(f"{count} processes need a GPU each, but this machine shows {torch.cuda.device_count()}.")


@contextmanager
def joined() -> Iterator[None]:
    global _control
    if not dist.is_available() or not dist.is_torchelastic_launched():
        yield
        return
    if sys.platform == "linux":  # else killing torchrun would leave its processes training, and the run locked
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    require_gpus(int(os.environ["LOCAL_WORLD_SIZE"]))
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    try:
        dist.init_process_group("nccl" if torch.cuda.is_available() else "gloo")
        _control = dist.new_group(backend="gloo", timeout=_PATIENCE)
        yield
        gather(None)
    except RuntimeError as error:
        if isinstance(error, dist.DistError) or "gloo" in str(error).lower():  # gloo has no exception of its own
            raise ConnectionError("another process of this run has stopped. The same command resumes.") from error
        raise
    else:
        dist.destroy_process_group()
    finally:
        _control = None


def gather[T](value: T) -> list[T]:
    """Every process's value, by rank. None returns before all have called it."""
    values = [value] * size()
    if is_joined():
        dist.all_gather_object(values, value, _control)
    return values


def mean(*values: float) -> list[float]:
    """The same for all processes, so that they take the same decisions."""
    if not is_joined():
        return list(values)
    totals = torch.tensor(values, dtype=torch.float64)
    dist.all_reduce(totals, group=_control)
    return (totals / size()).tolist()


def on_leader[R](work: Callable[[], R]) -> R:
    """The others wait for its result."""
    results: list[Any] = gather(work() if leads() else None)
    return results[0]


def share_out[T, R](work: Callable[[T], R], items: Sequence[T], watch: Callable[[Sequence[T]], Any] = iter) -> list[R]:
    """Each process does its part, and all get every result. `watch` may wrap that part in a progress bar."""
    parts = gather([work(item) for item in watch(items[rank() :: size()])])
    return [parts[index % size()][index // size()] for index in range(len(items))]

"""Tune how CPU tensors get their memory. See mallopt(3)."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def use_huge_pages(wanted: bool) -> None:
    """Before torch is imported. They save page faults, but in training their alignment costs a third more memory."""
    os.environ["THP_MEM_ALLOC_ENABLE"] = str(int(wanted))


def _keep_in_heap(largest: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, largest)
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def reuse_freed_memory() -> None:
    """By default freed activations go back to the system, and a fifth of a pass is spent faulting them in again."""
    _keep_in_heap(32 << 20)  # the most that it allows


@contextmanager
def returning_freed_memory() -> Iterator[None]:
    """For tracing, whose small records settle between the activations and keep the heap from reusing those."""
    _keep_in_heap(1 << 20)
    try:
        yield
    finally:
        reuse_freed_memory()

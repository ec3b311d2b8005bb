"""A process for one piece of work, so that its peak memory and its allocator's state are its own."""

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import Any

from challenge.allocator import use_huge_pages


class Worker(ProcessPoolExecutor):
    def __init__(self, *, huge_pages: bool) -> None:
        # A spawned process would inherit this one's record of its peak memory.
        super().__init__(1, multiprocessing.get_context("forkserver"), use_huge_pages, (huge_pages,))

    def call[T](self, function: Callable[..., T], *arguments: Any) -> T:
        try:
            return self.submit(function, *arguments).result()
        except BrokenProcessPool as error:
            raise ValueError(
                "A timed step was killed, likely for memory. Lower --batch, --micro-batch or --patch."
            ) from error

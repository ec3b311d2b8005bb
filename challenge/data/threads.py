"""Decode, or render, several scenes at once."""

from collections.abc import Callable, Sequence

from joblib import Parallel, cpu_count, delayed

from challenge.console import progress

_MOST_THREADS = 4  # each holds a scene in memory


def for_each[S, T](function: Callable[[S], T], scenes: Sequence[S], work: str = "Reading scenes") -> list[T]:
    workers = Parallel(min(cpu_count(), _MOST_THREADS), prefer="threads", return_as="generator")
    results = workers(delayed(function)(scene) for scene in scenes)
    return list(progress(results, total=len(scenes), desc=work, unit="scene", delay=2))

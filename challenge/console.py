"""Progress and notes. They go to standard error, which leaves standard output to the results."""

import sys
from typing import Any

from tqdm import tqdm


def say(message: str) -> None:
    tqdm.write(message, file=sys.stderr)


def progress(iterable: Any = None, **options: Any) -> Any:
    """A progress bar that updates rarely when it writes to a log file."""
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(iterable, mininterval=interval, maxinterval=60, dynamic_ncols=True, **options)

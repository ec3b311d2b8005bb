"""What users see. Progress and notes go to standard error, which leaves standard output to the report."""

import sys
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm

silent = False  # in all processes of a run but the first


def say(message: str) -> None:
    if not silent:
        tqdm.write(message, file=sys.stderr)


def progress(iterable: Any = None, **options: Any) -> Any:
    """A progress bar that updates rarely when it writes to a log file."""
    interval = 0.2 if sys.stderr.isatty() else 30
    return tqdm(iterable, mininterval=interval, maxinterval=60, dynamic_ncols=True, disable=silent, **options)


@dataclass(frozen=True)
class Report:
    """A verb's result, for people and for programs."""

    text: str
    figures: dict[str, Any]
    passed: bool = True

"""SIGTERM and Ctrl-C. Both raise `Stopped` at once, except where work asks to finish first."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

_received, _deferring = 0, False


class Stopped(KeyboardInterrupt):
    def __init__(self) -> None:
        self.status = 128 + (_received or signal.SIGTERM)  # another process of the run may have got the signal


def requested() -> bool:
    return bool(_received)


def _receive(number: int, _: object) -> None:
    global _received
    _received = number
    # make and torchrun pass on a signal that has arrived already, and that must not cut the clean-up short.
    if not _deferring and not isinstance(sys.exception(), Stopped):
        raise Stopped


@contextmanager
def handling_signals() -> Iterator[None]:
    global _received
    before = {number: signal.signal(number, _receive) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        _received = 0
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def deferred(deferring: bool = True) -> Iterator[None]:
    """Within this block a signal only makes `requested` true. `deferred(False)` lifts that for an inner block."""
    global _deferring
    before, _deferring = _deferring, deferring
    try:
        if _received and not deferring:
            raise Stopped
        yield
    finally:
        _deferring = before
    if _received and not before:
        raise Stopped

"""Rearrangements of a light field (..., u, v, h, w) that keep its parallax true."""

from torch import Tensor

from challenge.member_options import Selection
from models import VIEWS

ORIENTATIONS = 8

# Rows and columns of a 9x9 grid.
_OTHER_SELECTIONS = {"spread": [0, 2, 4, 6, 8], "uneven": [1, 3, 4, 5, 7], "outer": [0, 1, 4, 7, 8]}
FULL_GRID = 9


def _flip(lf: Tensor, orientation: int) -> Tensor:
    return lf.flip([-4, -2] * (orientation & 1) + [-3, -1] * (orientation >> 1 & 1))


def _transpose(lf: Tensor, orientation: int) -> Tensor:
    return lf.transpose(-4, -3).transpose(-2, -1) if orientation & 4 else lf


def orient(lf: Tensor, orientation: int) -> Tensor:
    """Bit 0 reverses u with h, bit 1 reverses v with w, and bit 2 swaps the two pairs."""
    return _transpose(_flip(lf, orientation), orientation)


def restore(lf: Tensor, orientation: int) -> Tensor:
    """Undo `orient`."""
    return _flip(_transpose(lf, orientation), orientation)


def central(available: int, wanted: int) -> slice:
    start = max(available - wanted, 0) // 2
    return slice(start, start + wanted)


def corners(lf: Tensor) -> Tensor:
    return lf[..., :: lf.shape[-4] - 1, :: lf.shape[-3] - 1, :, :]


def select_views(selection: Selection, side: int) -> list[int] | None:
    """The rows, and columns, that a selection takes from a square grid; None if the grid is too small for it."""
    if selection == "central":
        return list(range(side)[central(side, VIEWS)])
    return _OTHER_SELECTIONS[selection] if side == FULL_GRID else None

"""What every reader gives: a light field whose size is known, and whose views come piece by piece."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from models.damage import what_is_wrong

# Its place among the chosen views, and its values (u, v, h, w, channels) in the file's own type.
Piece = tuple[tuple[slice, ...], np.ndarray]
_PIECE_VALUES = 2_000_000  # so that converting a piece stays in the cache


class Unreadable(ValueError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(f"{path}: {cause}")


@dataclass(frozen=True)
class Field:
    shape: tuple[int, ...]  # (u, v, h, w)
    pieces: Callable[[slice, slice], Iterator[Piece]]  # of these view rows and columns
    told: str = ""  # the part of --layout that decided the reading


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    try:
        yield
    except (Unreadable, MemoryError, PermissionError):
        raise
    except Exception as error:  # damage surfaces as almost any exception
        raise Unreadable(path, f"{what_is_wrong(path)}. Copy or download it again.") from error


def array_field(values: Any, axes: str, told: str = "") -> Field:
    """For an array in memory, a memory map or an HDF5 dataset, whose `axes` are u, v, h, w and perhaps c."""
    sizes = dict(zip(axes, values.shape, strict=True))
    chunks = dict(zip(axes, getattr(values, "chunks", None) or [0] * len(axes), strict=True))
    # Cut where the file is stored apart: between HDF5's chunks, else along the slowest axis.
    cut = min(axes.replace("c", ""), key=lambda axis: chunks[axis] / max(sizes[axis], 1))

    def pieces(rows: slice, columns: slice) -> Iterator[Piece]:
        wanted = {axis: range(size) for axis, size in sizes.items()}
        wanted |= {"u": wanted["u"][rows], "v": wanted["v"][columns]}
        whole, chunk = wanted[cut], chunks[cut] or 1
        thickness = chunk * max(_PIECE_VALUES * len(whole) // (chunk * math.prod(map(len, wanted.values()))), 1)
        for start in range(0, len(whole), thickness):
            part = slice(start, start + thickness)
            piece = np.asarray(values[tuple(slice(r.start, r.stop) for r in (wanted | {cut: whole[part]}).values())])
            piece = piece if "c" in axes else piece[..., None]
            place = tuple(part if axis == cut else slice(None) for axis in "uvhw")
            yield place, piece.transpose([f"{axes}c".index(axis) for axis in "uvhwc"])

    return Field(tuple(sizes[axis] for axis in "uvhw"), pieces, told)

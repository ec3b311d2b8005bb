"""Read a light field in any of its forms, a piece at a time, and refuse what is none."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

from challenge.data.geometry import central
from challenge.data.readers import arrays, folders, images
from challenge.data.readers.field import Field, Unreadable, decoding
from challenge.data.scene import Scene
from models import VIEWS

_MOST_PIXELS, _MOST_INPUT_PIXELS = 4096**2, 2048**2  # of a view; an input's result has 16 times as many
_FLOAT_LIMIT = 8  # far above bicubic's overshoot and a camera's highlights, far below 255


def require_present(path: Path) -> None:
    if not path.exists():
        cause = f"this link to {path.readlink()} is broken." if path.is_symlink() else "there is no such file."
        raise Unreadable(path, cause)


@contextmanager
def open_field(scene: Scene, *, as_input: bool = False) -> Iterator[Field]:
    """`as_input` is for a scene that will be upscaled, and not shrunk to train or score on."""
    path, suffix = scene.path, scene.path.suffix.lower()
    require_present(path)
    if path.is_dir():
        yield _checked(folders.folder_field(path), path, as_input)
    elif suffix in images.SUFFIXES:
        yield _checked(images.packed_field(scene, images.read_image(path)), path, as_input)
    elif suffix in arrays.SUFFIXES:
        with decoding(path), arrays.open_array(scene, as_input=as_input) as field:
            yield _checked(field, path, as_input)
    else:
        raise Unreadable(path, f"lfsr reads {', '.join(sorted(arrays.SUFFIXES | images.SUFFIXES))} files, and folders.")


def _checked(field: Field, path: Path, as_input: bool) -> Field:
    (h, w), most = field.shape[2:], _MOST_INPUT_PIXELS if as_input else _MOST_PIXELS
    if not 0 < h * w <= most:
        raise Unreadable(path, f"its views have {w}x{h} pixels; the limits are 1 and {most:,} pixels a view.")
    return field


def read_views(
    scene: Scene, convert: Callable[[Tensor], Tensor], dtype: DTypeLike, side: int = VIEWS, *, as_input: bool = False
) -> np.ndarray:
    """The central views, `side` a side. `convert` gets float64 RGB (..., 3)."""
    with open_field(scene, as_input=as_input) as field:
        u, v, h, w = field.shape
        if min(u, v) < side:
            raise Unreadable(scene.path, f"found {u}x{v} views, but {side}x{side} are needed. Export the full grid.")
        result = np.empty((side, side, h, w, *convert(torch.zeros(1, 3, dtype=torch.float64)).shape[1:]), dtype)
        for place, piece in field.pieces(central(u, side), central(v, side)):
            result[place] = convert(to_rgb(piece, scene.path)).numpy()
        return result


def read_input(scene: Scene, side: int = VIEWS) -> Tensor:
    """The central views, for a network to work on: float64 RGB (u, v, h, w, 3)."""
    return torch.from_numpy(read_views(scene, lambda rgb: rgb, np.float64, side, as_input=True))


def shape_of(scene: Scene, *, as_input: bool = False) -> tuple[int, ...]:
    """(u, v, h, w)"""
    with open_field(scene, as_input=as_input) as field:
        return field.shape


def to_rgb(piece: np.ndarray, path: Path) -> Tensor:
    """Float64 in which 1 is white. Floats are neither scaled nor clipped, since bicubic overshoots."""
    colours = piece[..., : 3 if piece.shape[-1] >= 3 else 1]
    if colours.dtype.kind == "f":
        extreme = np.abs([colours.min(), colours.max()]).max()
        if not np.isfinite(extreme):
            raise Unreadable(path, "it holds NaN or infinite values.")
        if extreme > _FLOAT_LIMIT:
            raise Unreadable(
                path, f"it holds floats up to {extreme:g}, as if white were 255. Scale them to 0..1, or save integers."
            )
    elif colours.dtype.name not in ("uint8", "uint16"):
        raise Unreadable(path, f"its values have the type {colours.dtype}; expected floats in 0..1, uint8 or uint16.")
    white = np.iinfo(colours.dtype).max if colours.dtype.kind == "u" else 1
    return torch.from_numpy(np.divide(colours, white, dtype=np.float64)).expand(*piece.shape[:-1], 3)

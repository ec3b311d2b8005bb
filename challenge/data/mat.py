"""Light fields in MATLAB files, version 5 or 7.3, as the variable `LF` with the axes (u, v, h, w, colour)."""

from pathlib import Path

import h5py
import numpy as np
import scipy.io
import torch
from torch import Tensor

from challenge.data.geometry import central
from challenge.files import atomic
from models import VIEWS

_MOST_VIEWS = 33  # per side; more means that the axes are in another order
_FLOAT_LIMIT = 8  # far above bicubic's overshoot and a camera's highlights, far below 255


def read_views(path: Path, side: int = VIEWS) -> np.ndarray:
    """The central views as RGB (u, v, h, w, 3), in the file's own type: `side` a side if it has them, else 5."""
    lf = _read_variable(path)
    if lf.ndim != 5 or lf.shape[4] < 3 or max(lf.shape[:2]) > _MOST_VIEWS or not lf.size:
        raise ValueError(
            f"{path}: LF has the shape {lf.shape}; expected (view rows, view columns, height, width, RGB)."
        )
    u, v = lf.shape[:2]
    if min(u, v) < VIEWS:
        raise ValueError(f"{path}: found {u}x{v} views, but the networks need {VIEWS}x{VIEWS}. Export the full grid.")
    side = side if min(u, v) >= side else VIEWS
    views = lf[central(u, side), central(v, side), :, :, :3]
    _check_values(views, path)
    return views


def to_unit_range(views: np.ndarray) -> Tensor:
    """Float64 in which 1 is white. Floats are neither scaled nor clipped, since bicubic overshoots."""
    white = np.iinfo(views.dtype).max if views.dtype.kind == "u" else 1
    return torch.from_numpy(np.divide(views, white, dtype=np.float64))


def read_rgb(path: Path) -> Tensor:
    """The central 5x5 views: float64 (u, v, h, w, 3)."""
    return to_unit_range(read_views(path)).contiguous()


def _read_variable(path: Path) -> np.ndarray:
    if not path.is_file():
        raise FileNotFoundError(f"{path}: there is no such file.")
    try:
        if h5py.is_hdf5(path):
            with h5py.File(path) as file:
                lf = file["LF"][()].T if "LF" in file else None  # MATLAB stores the axes in reverse
        else:
            lf = scipy.io.loadmat(path, variable_names=["LF"]).get("LF")
    except MemoryError:
        raise
    except Exception as error:  # damage surfaces as almost any exception
        raise ValueError(f"{path}: this is not a whole .mat file ({error}). Copy or download it again.") from error
    if lf is None:
        raise ValueError(f"{path}: the file has no variable named LF.")
    return lf


def _check_values(views: np.ndarray, path: Path) -> None:
    if views.dtype.kind == "f":
        extreme = np.abs([views.min(), views.max()]).max()
        if not np.isfinite(extreme):
            raise ValueError(f"{path}: LF holds NaN or infinite values.")
        if extreme > _FLOAT_LIMIT:
            raise ValueError(
                f"{path}: LF holds floats up to {extreme:g}. Scale them to 0..1, or save them as integers."
            )
    elif views.dtype.name not in ("uint8", "uint16"):
        raise ValueError(f"{path}: LF has the type {views.dtype}; expected floats in 0..1, uint8 or uint16.")


def write_mat(path: Path, lf: np.ndarray) -> None:
    with atomic(path) as temporary, temporary.open("wb") as file:
        scipy.io.savemat(file, {"LF": lf})
        file.seek(0)
        file.write(b"MATLAB 5.0 MAT-file".ljust(116))  # in place of the date, so that equal scenes are equal files

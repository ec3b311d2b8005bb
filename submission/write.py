"""Stream scenes into the zip."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from submission.layout import GRID, view_names


def encode_view(rgb: np.ndarray, suffix: str) -> bytes:
    return cv2.imencode(suffix, cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].tobytes()


def write_zip(path: Path, scenes: Iterable[tuple[str, np.ndarray]], comment: str = "") -> None:
    """Holds one scene at a time. Equal scenes give an identical file, as it records no date or platform."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.comment = comment.encode()
        for scene, views in scenes:
            if views.dtype != np.uint8 or views.ndim != 5 or (*views.shape[:2], views.shape[4]) != (*GRID, 3):
                raise ValueError(f"{scene}: expected 5x5 views of 8-bit RGB, not {views.dtype} {views.shape}.")
            for name, view in zip(view_names(scene), views.reshape(-1, *views.shape[2:]), strict=True):
                entry = zipfile.ZipInfo(name)
                entry.create_system, entry.external_attr = 3, 0o100644 << 16  # a plain, readable Unix file
                archive.writestr(entry, encode_view(view, ".bmp"), zipfile.ZIP_DEFLATED, compresslevel=1)

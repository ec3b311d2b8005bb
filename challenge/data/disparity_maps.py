"""Disparity maps as the HCI benchmark keeps them: PFM files, and masks of where they are valid."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from challenge.data.readers.field import Unreadable
from challenge.data.readers.images import read_image
from challenge.data.scene import Scene
from challenge.files import atomic

_HEADER = re.compile(rb"Pf\s+(\d{1,9})\s+(\d{1,9})\s+([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?) *\r?\n")


def read_pfm(path: Path) -> np.ndarray:
    """OpenCV divides by the file's scale, where the benchmark multiplies."""
    content = path.read_bytes()
    header = _HEADER.match(content)
    if not header or not float(header[3]):
        raise Unreadable(path, "this is no PFM file of one channel, which starts with Pf, the size and the scale.")
    width, height, scale = int(header[1]), int(header[2]), float(header[3])
    if (found := len(content) - header.end()) < 4 * width * height:
        raise Unreadable(path, f"it has {found} bytes for {width}x{height} values. Copy or download it again.")
    values = np.frombuffer(content, "<f4" if scale < 0 else ">f4", width * height, header.end())
    return (abs(scale) * values.reshape(height, width)[::-1]).astype(np.float32)


def write_pfm(path: Path, disparity: np.ndarray) -> None:
    height, width = disparity.shape
    with atomic(path) as temporary:
        temporary.write_bytes(b"Pf\n%d %d\n-1\n" % (width, height) + disparity[::-1].astype("<f4").tobytes())


def truth_files(scene: Scene) -> tuple[Path, Path]:
    """Where the disparity and its mask are, if the scene has them."""
    if scene.path.is_dir():
        return scene.path / "gt_disp_lowres.pfm", scene.path / "valid_mask.png"
    return scene.path.with_suffix(".pfm"), scene.path / "valid_mask.png"  # which no file can have


def read_truth(scene: Scene, size: Sequence[int], *, masked: bool = False) -> np.ndarray:
    """For views of this size. It is NaN where it is unknown and, if `masked`, where the mask is black."""
    path, mask = truth_files(scene)

    def fitting(file: Path, values: np.ndarray) -> np.ndarray:
        if values.shape != tuple(size):
            sizes = ("{1}x{0}".format(*shape) for shape in (values.shape, size))
            raise Unreadable(file, "it has {} pixels, but its scene's views have {}.".format(*sizes))
        return values

    truth = fitting(path, read_pfm(path))
    known = np.isfinite(truth)
    if not known.any():
        raise Unreadable(path, "all its values are NaN or infinite.")
    if masked and mask.exists():
        known &= fitting(mask, read_image(mask).any(-1))
    return np.where(known, truth, np.float32("nan"))

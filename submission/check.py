"""Find every fault in a zip: its names, the form of each image, and whether each shows what it should."""

import struct
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import cv2
import numpy as np

from submission.archive import open_zip, unpack
from submission.content import content_faults
from submission.layout import SCALE, view_names

# Signature, start of the pixels, header's length, width, height (negative when stored top down), bits, compression.
_BMP_HEADER = struct.Struct("<2s8xIIii2xHI")
_HEADER_LENGTHS = 40, 52, 56, 108, 124


def check_zip(path: Path, inputs: Mapping[str, np.ndarray], shrink: Callable[[np.ndarray], np.ndarray]) -> list[str]:
    """The faults, given each scene's low-resolution input in [0, 1] and a 4x reduction of (..., h, w, RGB)."""
    try:
        archive = open_zip(path)
    except ValueError as fault:
        return [str(fault)]
    with archive:
        present = Counter(entry.filename for entry in archive.infolist() if not entry.is_dir())
        faults = list(_name_faults(present, list(inputs)))
        for scene, low in inputs.items():
            shrunk, size = [], (SCALE * low.shape[3], SCALE * low.shape[2])
            for name in filter(present.__contains__, view_names(scene)):
                try:
                    shrunk.append(shrink(_read_view(archive, name, size).astype(np.float32) / 255))
                except ValueError as fault:
                    faults.append(f"{name}: {fault}")
            if len(shrunk) == len(view_names(scene)):
                faults += content_faults(scene, np.reshape(shrunk, low.shape), inputs)
    return faults


def _name_faults(present: Counter[str], scenes: list[str]) -> Iterator[str]:
    expected = {name for scene in scenes for name in view_names(scene)}
    extra = [name for name in present if name not in expected]
    for wrapper, number in Counter(name.split("/")[0] for name in extra if name.partition("/")[2] in expected).items():
        yield f"{wrapper}/: {number} views lie in this folder, but Real and Synth must be at the zip's root"
    for scene in scenes:
        missing = [name for name in view_names(scene) if name not in present]
        if missing == view_names(scene):
            yield f"{scene}: the whole scene is missing"
        else:
            yield from (f"{name}: missing" for name in missing)
    yield from (
        f"{name}: not a file that the challenge expects" for name in extra if name.partition("/")[2] not in expected
    )
    yield from (f"{name}: stored {times} times" for name, times in present.items() if times > 1)


def _read_view(archive: zipfile.ZipFile, name: str, size: tuple[int, int]) -> np.ndarray:
    most = 8 * size[0] * size[1] + 4096  # room for any BMP of that size
    data = unpack(archive, name, most)
    header = _BMP_HEADER.unpack_from(data.ljust(_BMP_HEADER.size, b"\0"))
    signature, start, length, width, height, bits, compression = header
    if signature != b"BM":
        raise ValueError("not a BMP image")
    if (width, abs(height)) != size:
        raise ValueError(f"is {width}x{abs(height)} pixels, not {size[0]}x{size[1]}")
    if bits != 24:
        raise ValueError(f"has {bits} bits a pixel, not the 24 of 8-bit RGB")
    if len(data) == most:
        raise ValueError(f"expands past the limit of {most:,} bytes for an image of its size")
    # OpenCV forgives headers that other readers refuse. Rows need no padding, as the width is a multiple of four.
    usual = not compression and length in _HEADER_LENGTHS and 14 + length <= start <= len(data) - 3 * width * size[1]
    image = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB) if usual else None
    if image is None:
        raise ValueError("the image is damaged")
    return image

"""Image files, and light fields whose views are packed into one image."""

import math
from pathlib import Path

import cv2
import numpy as np
import tifffile
from einops import rearrange

from challenge.data.geometry import FULL_GRID, central
from challenge.data.readers.field import Field, Unreadable, array_field, decoding
from challenge.data.scene import Layout, Scene
from models import VIEWS

SUFFIXES = frozenset({".png", ".bmp", ".tif", ".tiff", ".jpg", ".jpeg"})
_MOST_PIXELS = 1 << 30  # OpenCV's own limit
_PACKINGS = {"mosaic": ("(u h) (v w) c", (VIEWS, VIEWS)), "eslf": ("(h u) (w v) c", (14, 14))}
# Turning each view as its EXIF tag says would leave the grid unturned, and the parallax false.
_AS_STORED = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION

cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)


def read_image(path: Path) -> np.ndarray:
    """(h, w, channels), at the file's full depth."""
    with decoding(path):
        if path.suffix.lower().startswith(".tif"):
            return _read_tiff(path)
        image = cv2.imdecode(np.frombuffer(path.read_bytes(), np.uint8), _AS_STORED)
        if image is None:
            raise EOFError
        return image


def _read_tiff(path: Path) -> np.ndarray:
    """OpenCV would multiply the colours by alpha, and scramble 16-bit planes."""
    kinds = tifffile.PHOTOMETRIC
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        if math.prod(page.shaped[1:4]) > _MOST_PIXELS:
            raise Unreadable(path, f"this image has more than the limit of {_MOST_PIXELS:,} pixels.")
        if max(np.add(page.dataoffsets, page.databytecounts)) > file.filehandle.size:  # tifffile would fill in zeros
            raise EOFError
        decoded_to_rgb = page.photometric == kinds.YCBCR and page.compression == tifffile.COMPRESSION.JPEG
        if page.photometric not in (kinds.RGB, kinds.MINISBLACK) and not decoded_to_rgb:
            raise Unreadable(path, f"its colours are stored as {kinds(page.photometric).name}. Save it as RGB or grey.")
        return rearrange(page.asarray(squeeze=False), "planes 1 h w samples -> h w (planes samples)")


def packing_of(path: Path, layout: Layout) -> str | None:
    """Lytro's tools put "eslf" in the name. Nothing else tells how an image holds its views."""
    return "eslf" if "eslf" in path.stem.lower() else layout.packing


def packed_field(scene: Scene, image: np.ndarray) -> Field:
    """For an image (h, w, channels)."""
    packing, (height, width) = packing_of(scene.path, scene.layout), image.shape[:2]
    if not packing:
        raise Unreadable(
            scene.path,
            f"this is a single image of {width}x{height} pixels, not a light field. If it holds all views, say how: "
            "--layout mosaic:5x5 for views side by side, or --layout eslf. If it is one view, give its folder.",
        )
    pattern, grid = _PACKINGS[packing]
    u, v = (scene.layout.packing == packing and scene.layout.grid) or grid
    if height % u or width % v:
        raise Unreadable(
            scene.path,
            f"{width}x{height} pixels do not divide into {u}x{v} views. "
            f"Give the grid with --layout {packing}:ROWSxCOLUMNS.",
        )
    views = rearrange(image, f"{pattern} -> u v h w c", u=u, v=v)
    if packing == "eslf" and min(u, v) >= FULL_GRID and _has_dark_corners(views):
        views = views[central(u, FULL_GRID - 2), central(v, FULL_GRID - 2)]
    return array_field(views, "uvhwc", f"{packing}:{u}x{v}")


def _has_dark_corners(views: np.ndarray) -> bool:
    """A lenslet is round, so the grid that training draws on may reach past its edge."""
    full = views[central(views.shape[0], FULL_GRID), central(views.shape[1], FULL_GRID), ..., :3]
    corners = full[:: FULL_GRID - 1, :: FULL_GRID - 1].mean(axis=(2, 3, 4))
    return corners.min() < full[FULL_GRID // 2, FULL_GRID // 2].mean() / 2

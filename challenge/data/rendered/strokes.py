"""Line drawings (h, w) in [0, 1]. They serve as ink on a surface, and as thin objects of their own."""

import cv2
import numpy as np
from numpy.random import Generator

from challenge.data.rendered.chance import log_uniform

# Each stroke joins keys of a telephone's keypad, and ~ rounds it. OpenCV's own fonts differ between its versions.
_ALPHABET = (
    "729 46,17 ~1364 ~4697,~3179,17 ~1397,3179 45,317 45,~31796 56,17 39 46,28,~397,17 349,179,71539,7193,~239712,"
    "17 ~1364,17 ~1364 59,~314697,13 28,~1793,183,17593,19 37,153 58,1379,17 ~7469,47 ~7469,~569745,~4796 69,~6479,486"
)
_FRACTION_BITS = 4


def _rounded(points: np.ndarray) -> np.ndarray:
    """Chaikin's corner cutting, of (n, 2)."""
    for _ in range(3):
        cuts = np.stack([3 * points[:-1] + points[1:], points[:-1] + 3 * points[1:]], 1) / 4
        points = np.vstack([points[:1], *cuts, points[-1:]])
    return points


def _stroke(keys: str) -> np.ndarray:
    points = np.array([divmod(int(key) - 1, 3)[::-1] for key in keys.lstrip("~")]) / 2
    return _rounded(points) if keys.startswith("~") else points


_GLYPHS = [[_stroke(keys) for keys in glyph.split()] for glyph in _ALPHABET.split(",")]


def _draw(paths: list[np.ndarray], thickness: float, h: int, w: int) -> np.ndarray:
    """Each path is (n, 2), of x and y."""
    canvas = np.zeros((h, w), np.uint8)
    fixed = [(path * 2**_FRACTION_BITS).astype(np.int32) for path in paths]
    cv2.polylines(canvas, fixed, False, (255,), max(round(thickness), 1), cv2.LINE_AA, _FRACTION_BITS)
    return canvas / np.float32(255)


def text(random: Generator, h: int, w: int) -> np.ndarray:
    tall = log_uniform(random, 9, 60)
    wide = tall * random.uniform(0.45, 0.8)
    paths = [
        stroke * (wide, tall) + (x, y)
        for y in np.arange(-tall * random.random(), h, tall * random.uniform(1.4, 2))
        for x in np.arange(0, w, wide + tall * random.uniform(0.25, 0.4))
        if random.random() < 0.85
        for stroke in _GLYPHS[random.integers(len(_GLYPHS))]
    ]
    return _draw(paths, tall * random.uniform(0.04, 0.16), h, w)


def wires(random: Generator, h: int, w: int) -> np.ndarray:
    """A few long lines, straight or curved."""
    knots = random.uniform(-0.2, 1.2, (random.integers(1, 7), random.integers(2, 5), 2)) * (w, h)
    return _draw([_rounded(path) for path in knots], log_uniform(random, 1, 10), h, w)


def fibres(random: Generator, h: int, w: int) -> np.ndarray:
    """Many short lines: specks, fur or grass."""
    length = log_uniform(random, 3, 60)
    thickness = log_uniform(random, 1, 8)
    count = int(log_uniform(random, 0.02, 0.5) * h * w / ((length + thickness) * (thickness + 1))) + 1
    heading = random.normal(random.uniform(0, np.pi), log_uniform(random, 0.1, 3), (count, 1))
    heading = heading + random.normal(0, 0.2, (count, 4)).cumsum(1)
    steps = np.stack([np.cos(heading), np.sin(heading)], -1) * random.uniform(0.1, 0.5, (count, 1, 1)) * length
    return _draw(list(random.random((count, 1, 2)) * (w, h) + steps.cumsum(1)), thickness, h, w)

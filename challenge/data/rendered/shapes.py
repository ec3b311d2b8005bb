"""Outlines, as coverage (h, w) in [0, 1]."""

import numpy as np
from numpy.random import Generator

from challenge.data.rendered import patterns, strokes
from challenge.data.rendered.chance import noise

_THIN = (strokes.wires, strokes.wires, strokes.fibres, strokes.fibres, strokes.text, patterns.grid, patterns.rings)


def _solid(random: Generator, h: int, w: int) -> np.ndarray:
    y, x = np.linspace(-1, 1, h, dtype=np.float32)[:, None], np.linspace(-1, 1, w, dtype=np.float32)
    match random.choice(["box", "polygon", "ellipse", "blob"]):
        case "box":
            inside = 1 - np.maximum(abs(y), abs(x))
        case "polygon":
            normals = random.uniform(0, 2 * np.pi, (5, 1, 1)).astype(np.float32)
            inside = np.minimum(0.5 - (y * np.sin(normals) + x * np.cos(normals)).max(0), 1 - np.hypot(y, x))
        case "ellipse":
            inside = 1 - np.hypot(y, x)
        case _:
            inside = 1 - np.hypot(y, x) - 0.25 * abs(noise(random, h, w, random.uniform(1.8, 3), 8))
    return patterns.step(inside)


def random_outline(random: Generator, h: int, w: int) -> np.ndarray:
    outline = _solid(random, h, w)
    if random.random() < 0.15:
        outline *= _THIN[random.integers(len(_THIN))](random, h, w)
    return outline

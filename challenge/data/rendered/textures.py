"""Surfaces: a ground colour under a few coats of pattern, with grain and shading."""

import cv2
import numpy as np
from numpy.random import Generator

from challenge.data.rendered import patterns, strokes
from challenge.data.rendered.chance import log_uniform, noise

_SHARES = {
    patterns.clouds: 4,
    patterns.blotches: 3,
    patterns.folds: 3,
    strokes.fibres: 4,
    strokes.wires: 2,
    strokes.text: 2,
    patterns.stripes: 1.5,
    patterns.tiles: 1,
    patterns.rings: 0.5,
    patterns.grid: 0.5,
    patterns.checks: 0.5,
    patterns.dots: 0.5,
}


def _colour(random: Generator) -> np.ndarray:
    return (random.uniform(0.03, 0.95) * np.exp(random.normal(0, 0.2, (3, 1, 1)))).clip(0, 1).astype(np.float32)


def random_texture(random: Generator, h: int, w: int) -> np.ndarray:
    """RGB (3, h, w) in [0, 1]."""
    texture = np.tile(_colour(random), (1, h, w))
    shares = np.array(list(_SHARES.values()))
    for index in random.choice(len(shares), random.integers(4), p=shares / shares.sum()):
        coat = list(_SHARES)[index](random, h, w) * min(log_uniform(random, 0.2, 2), 1)
        texture += coat * (_colour(random) - texture)
    shading = cv2.resize(noise(random, 32, 32, 3), (w, h), interpolation=cv2.INTER_CUBIC) * random.uniform(0, 0.3)
    grain = noise(random, h, w, random.uniform(0.3, 1.4)) * log_uniform(random, 0.005, 0.2)
    return (texture * np.exp(shading + grain)).clip(0, 1)

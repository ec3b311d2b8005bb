"""Patterns (h, w) in [0, 1]. Lengths are in samples."""

import cv2
import numpy as np
from numpy.random import Generator

from challenge.data.rendered.chance import log_uniform, noise


def step(field: np.ndarray, softness: float = 1) -> np.ndarray:
    """1 where the field is positive, with an edge that is `softness` samples wide whatever the field's slope."""
    slope = np.hypot(*np.gradient(field))
    return (field / (softness * slope + 1e-6) + 0.5).clip(0, 1)


def _coordinates(random: Generator, h: int, w: int) -> np.ndarray:
    """(2, h, w) about a random origin. They may be bent as on cloth, or crowd together as in a chirp."""
    yx = np.indices((h, w), np.float32) - (random.random((2, 1, 1)) * [[[h]], [[w]]]).astype(np.float32)
    if random.random() < 0.4:
        yx += noise(random, h, w, 3) * log_uniform(random, 0.003, 0.06) * min(h, w)
    if random.random() < 0.5:
        yx /= 1 + random.uniform(0, 0.6) * yx[random.integers(2)] / max(h, w)
    return yx


def _wave(random: Generator, position: np.ndarray) -> np.ndarray:
    return np.cos(position * (2 * np.pi / log_uniform(random, 12, 120)))


def stripes(random: Generator, h: int, w: int) -> np.ndarray:
    wave = _wave(random, _coordinates(random, h, w)[0])
    return step(wave - random.uniform(0, 0.9)) if random.random() < 0.7 else (wave + 1) / 2


def rings(random: Generator, h: int, w: int) -> np.ndarray:
    return step(_wave(random, np.hypot(*_coordinates(random, h, w))) - random.uniform(0, 0.9))


def grid(random: Generator, h: int, w: int) -> np.ndarray:
    return step(_wave(random, _coordinates(random, h, w)).max(0) - random.uniform(0.5, 0.95))


def checks(random: Generator, h: int, w: int) -> np.ndarray:
    return step(_wave(random, _coordinates(random, h, w)).prod(0))


def dots(random: Generator, h: int, w: int) -> np.ndarray:
    return step(_wave(random, _coordinates(random, h, w)).sum(0) - random.uniform(0.4, 1.6))


def tiles(random: Generator, h: int, w: int) -> np.ndarray:
    """Rectangles of random shades, as in a wall or a bar code."""
    rows, columns = (int(side / log_uniform(random, 5, 60)) + 1 for side in (h, w))
    return cv2.resize(random.random((rows, columns), np.float32), (w, h), interpolation=cv2.INTER_NEAREST)


def clouds(random: Generator, h: int, w: int) -> np.ndarray:
    return (np.tanh(noise(random, h, w, random.uniform(0.6, 1.8)) * 0.6 - random.uniform(0, 1)) + 1) / 2


def blotches(random: Generator, h: int, w: int) -> np.ndarray:
    field = noise(random, h, w, random.uniform(1, 2.5), log_uniform(random, 6, 80))
    return step(field - random.uniform(0, 1.5), log_uniform(random, 1, 6))


def folds(random: Generator, h: int, w: int) -> np.ndarray:
    """A creased surface, lit from one side."""
    height = np.abs(noise(random, h, w, random.uniform(2, 3), log_uniform(random, 4, 60)))
    slope = np.gradient(height, axis=int(random.integers(2)))
    return (np.tanh(slope / (2 * slope.std() + 1e-6)) + 1) / 2

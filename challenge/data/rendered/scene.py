"""Random scenes: how many layers they have, how large, and how far apart."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from challenge.data.rendered.camera import photograph
from challenge.data.rendered.chance import log_uniform
from challenge.data.rendered.layers import SAMPLES, Layer, Rendering, render
from challenge.data.rendered.shapes import random_outline
from challenge.data.rendered.textures import random_texture

_MARGIN = 24  # pixels of backdrop beyond the centre view's corners, for the outer views to see


def _picture(random: Generator, coverage: np.ndarray) -> np.ndarray:
    planes = 255 * coverage * random_texture(random, *coverage.shape), 255 * coverage[None]
    return cv2.merge(list(np.concatenate(planes).round().astype(np.uint8)))


def _angle(random: Generator) -> float:
    """Much of what people build is nearly upright."""
    upright = int(random.integers(4)) * math.pi / 2 + random.normal(0, 0.04)
    return upright if random.random() < 0.3 else random.uniform(0, 2 * math.pi)


def _backdrop(random: Generator, size: np.ndarray, far: float, depth: float) -> Layer:
    side = round(math.hypot(*size)) + 2 * _MARGIN
    return Layer(
        picture=_picture(random, np.ones((SAMPLES * side, SAMPLES * side), np.float32)),
        centre=size / 2,
        angle=_angle(random),
        disparity=far,
        slant=random.uniform(-0.5, 0.5, 2) * depth / side,
    )


def _shape(random: Generator, size: np.ndarray, far: float, depth: float) -> Layer:
    length = SAMPLES * log_uniform(random, 12, 160)
    picture = _picture(random, random_outline(random, round(length * log_uniform(random, 0.15, 1)), round(length)))
    if random.random() < 0.25:  # out of focus
        sigma = SAMPLES * log_uniform(random, 0.4, 2)
        spread = math.ceil(2 * sigma)
        picture = cv2.GaussianBlur(np.pad(picture, [(spread, spread), (spread, spread), (0, 0)]), (0, 0), sigma)
    return Layer(
        picture=picture,
        centre=random.uniform(-0.1, 1.1, 2) * size,
        angle=_angle(random),
        disparity=far + depth * random.random(),
        slant=random.normal(0, depth / 400, 2),
    )


def random_layers(random: Generator, height: int, width: int) -> list[Layer]:
    """A backdrop, and shapes of all sizes in front of it."""
    size = np.array([height, width])
    depth = log_uniform(random, 0.5, 5)  # pixels of disparity from the farthest layer to the nearest
    far = random.uniform(-0.3, 0.3) - depth / 2
    count = 4 + round(height * width / log_uniform(random, 300, 1000))
    return [_backdrop(random, size, far, depth), *(_shape(random, size, far, depth) for _ in range(count))]


def render_scene(seed: int, views: int, height: int, width: int) -> Rendering:
    random = np.random.default_rng(seed)
    ideal = render(random_layers(random, height, width), views, height, width)
    return ideal._replace(views=photograph(random, ideal.views))

"""Changes to a patch of luma (u, v, size, size) that give another true light field, for data of few scenes."""

import math

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator

_MOST_CONTRAST = 2.0
_SAMPLES = 4  # of an occluder along a pixel's side, so its disparity is a multiple of a quarter
_MOST_DISPARITY = 2


def retone(patch: np.ndarray, random: Generator) -> np.ndarray:
    """Perhaps its negative, with more contrast and any brightness."""
    patch = 1 - patch if random.random() < 0.5 else patch
    span = float(np.ptp(patch))
    gain = min(math.exp(random.uniform(0, math.log(_MOST_CONTRAST))), 1 / max(span, 1e-3))
    return (patch - patch.min()) * gain + random.random() * (1 - span * gain)


def occlude(patch: np.ndarray, picture: np.ndarray, places: np.ndarray, random: Generator) -> np.ndarray:
    """Put blobs of a flat picture in front, at any disparity. `places` are those of the views, from the centre."""
    size, reach = patch.shape[-1], _MOST_DISPARITY * int(np.abs(places).max())
    surface = cv2.resize(np.pad(picture, reach, "symmetric"), None, None, _SAMPLES, _SAMPLES, cv2.INTER_CUBIC)
    coarse = random.standard_normal((random.integers(3, 10),) * 2, np.float32)
    covered = (cv2.resize(coarse, surface.shape, interpolation=cv2.INTER_CUBIC) > random.uniform(0, 0.8)).astype("f4")
    starts = _SAMPLES * reach + places * random.integers(-_SAMPLES * _MOST_DISPARITY, _SAMPLES * _MOST_DISPARITY + 1)

    def in_each_view(samples: np.ndarray) -> np.ndarray:
        pixels = cv2.blur(samples, (_SAMPLES, _SAMPLES), anchor=(0, 0))
        return sliding_window_view(pixels, (_SAMPLES * size,) * 2)[..., ::_SAMPLES, ::_SAMPLES][starts[:, None], starts]

    return patch * (1 - in_each_view(covered)) + in_each_view(surface * covered)

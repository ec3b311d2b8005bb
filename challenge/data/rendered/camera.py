"""What a real camera does to the ideal views."""

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from challenge.data.rendered.chance import log_uniform


def _blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(image, (0, 0), sigma)


def photograph(random: Generator, lf: Tensor) -> Tensor:
    """Add a lens's blur, a sensor's noise and uneven exposure to RGB (u, v, h, w, 3)."""
    blur = log_uniform(random, 0.3, 1.0)  # pixels
    sharpening = random.uniform(0, 1) if random.random() < 0.3 else 0
    noise = log_uniform(random, 0.001, 0.015)
    flicker = log_uniform(random, 0.001, 0.015)
    exposure = random.uniform(0.5, 1.1)
    views = []
    for ideal in lf.flatten(0, 1).numpy():
        view = _blur(ideal, blur) * (exposure * random.normal(1, flicker))
        view += noise * random.standard_normal((*view.shape[:2], 1), np.float32)
        views.append(view + sharpening * (view - _blur(view, 1.2)))
    return torch.from_numpy(np.stack(views)).clamp_(0, 1).reshape(lf.shape)

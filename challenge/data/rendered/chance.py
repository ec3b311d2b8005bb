"""The random numbers and fields that scenes are made of."""

import math

import numpy as np
from numpy.random import Generator
from scipy import fft


def log_uniform(random: Generator, low: float, high: float) -> float:
    return low * (high / low) ** random.random()


def noise(random: Generator, h: int, w: int, falloff: float, finest: float = 1) -> np.ndarray:
    """A field (h, w) of unit variance, with amplitudes of 1/f^falloff down to a wavelength of `finest` samples."""
    size = fft.next_fast_len(h, real=True), fft.next_fast_len(w, real=True)
    stretch = log_uniform(random, 1, 10) if random.random() < 0.25 else 1  # as in wood or hair
    frequency = np.hypot(fft.fftfreq(size[0])[:, None], stretch * fft.rfftfreq(size[1]), dtype=np.float32)
    amplitude = (frequency + 1 / math.hypot(h, w)) ** -falloff / (1 + np.square(np.square(frequency * finest)))
    white = random.standard_normal((*amplitude.shape, 2), np.float32).view(np.complex64)[..., 0]
    field = fft.irfft2(white * amplitude, size)[:h, :w]
    return (field - field.mean()) / field.std()

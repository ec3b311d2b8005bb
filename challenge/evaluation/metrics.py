"""PSNR and SSIM of luma as BasicLFSR reports them: per view, unclipped, unrounded and with no border removed."""

import cv2
import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

_WINDOW, _SIGMA = 11, 1.5
_C1, _C2 = (0.01 * 2) ** 2, (0.03 * 2) ** 2  # the published tables assume a data range of 2
_LEAST_ERROR = 1e-16  # below float32's resolution; it keeps the score of a perfect view finite


def decibels(mean_squared_error: ArrayLike) -> np.ndarray:
    return -10 * np.log10(np.maximum(mean_squared_error, _LEAST_ERROR))


def _views(lf: Tensor) -> np.ndarray:
    return lf.float().flatten(0, -3).double().numpy()


def _mean_of_views(scores: ArrayLike) -> float:
    """BasicLFSR holds the scores in float32, and divides their sum by the number of positive ones."""
    rounded = np.asarray(scores, np.float32)
    return float(rounded.sum(dtype=np.float64) / max(int(np.count_nonzero(rounded > 0)), 1))


def psnr(output: Tensor, truth: Tensor) -> float:
    """The mean over the views of (..., h, w)."""
    return _mean_of_views(decibels(np.square(_views(output) - _views(truth)).mean(axis=(1, 2))))


def ssim(output: Tensor, truth: Tensor) -> float:
    """The mean over the views of (..., h, w)."""
    return _mean_of_views([_view_ssim(a, b) for a, b in zip(_views(output), _views(truth), strict=True)])


def _local_mean(image: np.ndarray) -> np.ndarray:
    border = _WINDOW // 2
    return cv2.GaussianBlur(image, (_WINDOW, _WINDOW), _SIGMA)[border:-border, border:-border]


def _view_ssim(a: np.ndarray, b: np.ndarray) -> float:
    mean_a, mean_b = _local_mean(a), _local_mean(b)
    product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
    sample = _WINDOW**2 / (_WINDOW**2 - 1)
    covariance, variances = sample * (_local_mean(a * b) - product), sample * (_local_mean(a * a + b * b) - squares)
    return float(np.mean((2 * product + _C1) * (2 * covariance + _C2) / ((squares + _C1) * (variances + _C2))))

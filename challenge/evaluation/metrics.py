"""PSNR and SSIM of luma as BasicLFSR reports them (per view, unclipped, unrounded), and the errors of a disparity."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import fmean

import cv2
import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

_WINDOW, _SIGMA = 11, 1.5
_C1, _C2 = (0.01 * 2) ** 2, (0.03 * 2) ** 2  # the published tables assume a data range of 2
_LEAST_ERROR = 1e-16  # below float32's resolution; it keeps the score of a perfect view finite


@dataclass(frozen=True)
class Metric:
    key: str  # in records and JSON
    label: str
    measure: Callable[[Tensor, Tensor], float]  # of an output, against the truth
    digits: int = 4
    unit: str = ""
    is_error: bool = False  # so lower is better

    def merit(self, row: Mapping[str, float]) -> float:
        return -row[self.key] if self.is_error else row[self.key]

    def in_words(self, row: Mapping[str, float], digits: int) -> str:
        return f"{row[self.key]:.{digits}f} {self.unit or self.label}"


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
    """The mean over the views of (..., h, w), with the covariance of a sample."""
    return _mean_of_views(_ssims(output, truth, _WINDOW**2 / (_WINDOW**2 - 1)))


def _population_ssim(output: Tensor, truth: Tensor) -> float:
    return fmean(_ssims(output, truth, 1))


def _ssims(output: Tensor, truth: Tensor, correction: float) -> list[float]:
    return [_view_ssim(a, b, correction) for a, b in zip(_views(output), _views(truth), strict=True)]


def _local_mean(image: np.ndarray) -> np.ndarray:
    border = _WINDOW // 2
    return cv2.GaussianBlur(image, (_WINDOW, _WINDOW), _SIGMA)[border:-border, border:-border]


def _view_ssim(a: np.ndarray, b: np.ndarray, correction: float) -> float:
    mean_a, mean_b = _local_mean(a), _local_mean(b)
    product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
    covariance = correction * (_local_mean(a * b) - product)
    variances = correction * (_local_mean(a * a + b * b) - squares)
    return float(np.mean((2 * product + _C1) * (2 * covariance + _C2) / ((squares + _C1) * (variances + _C2))))


def _errors(output: Tensor, truth: Tensor) -> Tensor:
    """Where the true disparity is known."""
    if truth.isnan().all():
        raise ValueError("A scene's true disparity is unknown in all of the part that is scored.")
    return (output.double() - truth.double())[~truth.isnan()].abs()


def _mse(output: Tensor, truth: Tensor) -> float:
    return 100 * _errors(output, truth).square().mean().item()


def _bad_pixels(output: Tensor, truth: Tensor) -> float:
    return 100 * (_errors(output, truth) > 0.07).double().mean().item()


PSNR = Metric("psnr", "PSNR", psnr, unit="dB")
SSIM = Metric("ssim", "SSIM", ssim, digits=5)
POPULATION_SSIM = Metric("ssim", "SSIM", _population_ssim, digits=5)
MSE = Metric("mse_x100", "MSE x100", _mse, digits=3, is_error=True)
BAD_PIXELS = Metric("badpix_0.07", "BadPix 0.07", _bad_pixels, digits=2, is_error=True)

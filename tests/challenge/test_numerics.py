import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from skimage.color import rgb2ycbcr
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from challenge.data import colour, store
from challenge.data.bicubic import enlarge, shrink
from challenge.data.datasets import require_scenes
from challenge.data.scene import Layout
from challenge.evaluation.metrics import psnr, ssim


def matlab_matrix(length, factor):
    """imresize along one axis, from its definition."""
    width, matrix = min(factor, 1), np.zeros((round(length * factor), length))
    for row in range(len(matrix)):
        centre = (row + 0.5) / factor - 0.5
        for source in range(int(centre) - 10, int(centre) + 11):
            x = abs(centre - source) * width
            weight = 1.5 * x**3 - 2.5 * x**2 + 1 if x <= 1 else (-0.5 * x**3 + 2.5 * x**2 - 4 * x + 2) * (x <= 2)
            folded = source % (2 * length)
            matrix[row, min(folded, 2 * length - 1 - folded)] += weight
    return matrix / matrix.sum(axis=1, keepdims=True)


@given(st.integers(1, 12), st.integers(1, 12))
def test_bicubic_is_matlabs(h, w):
    for resize, factor, size in ((enlarge, 4, (h, w)), (shrink, 0.25, (4 * h, 4 * w))):
        images = torch.rand(2, 3, *size, dtype=torch.float64)
        expected = matlab_matrix(size[0], factor) @ images.numpy() @ matlab_matrix(size[1], factor).T
        np.testing.assert_allclose(resize(images), expected, rtol=0, atol=1e-14)


def test_colour_is_bt601_and_converts_back_exactly():
    rgb = torch.rand(9, 7, 3, dtype=torch.float64)
    np.testing.assert_allclose(colour.to_ycbcr(rgb), rgb2ycbcr(rgb.numpy()) / 255, atol=1e-14)
    np.testing.assert_allclose(colour.luma(rgb), rgb2ycbcr(rgb.numpy())[..., 0] / 255, atol=1e-14)
    np.testing.assert_allclose(colour.to_rgb(colour.to_ycbcr(rgb)), rgb, atol=1e-14)


def test_saving_rounds_and_clips():
    assert colour.to_bytes(torch.tensor([-9, 0.4, 0.6, 254.6, 300]) / 255).tolist() == [0, 0, 1, 255, 255]


def test_metrics_are_scikit_images_averaged_over_views():
    truth = torch.rand(2, 3, 19, 30)
    output = truth + torch.randn_like(truth) * torch.rand(2, 3, 1, 1) * 0.3
    pairs = list(zip(truth.flatten(0, 1).numpy(), output.flatten(0, 1).numpy(), strict=True))
    assert psnr(output, truth) == pytest.approx(np.mean([peak_signal_noise_ratio(*p, data_range=1) for p in pairs]))
    similarities = [structural_similarity(*pair, gaussian_weights=True, data_range=2) for pair in pairs]
    assert ssim(output, truth) == pytest.approx(np.mean(similarities), abs=1e-6)


def test_bicubic_scores_on_real_scenes_agree_to_the_last_digit(samples):
    scenes = require_scenes(samples / "datasets", "test", Layout())
    pairs = {scene.name: store.validation_pair(scene) for scene in scenes}
    scores = {name: f"{psnr(enlarge(low), hr):.4f}/{ssim(enlarge(low), hr):.5f}" for name, (low, hr) in pairs.items()}
    assert scores == {
        "bicycle": "25.3672/0.80266",
        "ISO_Chart_1__Decoded": "21.4693/0.79514",
        "bottle": "32.4507/0.96231",
        "dragons": "29.1347/0.89831",
    }
    low, truth = pairs["bicycle"]
    assert f"{ssim(enlarge(low[2:3, 2]), truth[2:3, 2]):.6f}" == "0.803925"

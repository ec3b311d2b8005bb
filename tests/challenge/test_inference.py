from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from fvcore.nn import FlopCountAnalysis
from hypothesis import given
from hypothesis import strategies as st
from skimage.color import rgb2ycbcr
from torch.testing import assert_close

from challenge.data.bicubic import enlarge, shrink
from challenge.data.geometry import orient
from challenge.inference.predict import Inference, predict
from challenge.inference.projection import project, projection_flops
from challenge.inference.tiling import TILINGS, Tiling, plan_tiles
from challenge.inference.views import add_colour
from challenge.runtime import Runtime
from models import Network, Signature

FP32 = Runtime(torch.device("cpu"))
SIDES = st.integers(1, 75)


class Nearest(Network):
    def __init__(self, views=1):
        super().__init__(SimpleNamespace(signature=Signature("upscale", views, views, 4)))

    def forward(self, luma):
        return luma.repeat_interleave(4, -2).repeat_interleave(4, -1)


class TileBound(Nearest):
    """Its output depends on the whole tile, and on the place in it."""

    def forward(self, luma):
        output = super().forward(luma)
        return output * luma[..., :1, :1] + torch.linspace(0, 1, output.shape[-1], device=luma.device)


@given(
    st.sampled_from(list(TILINGS)), st.integers(1, 12), st.data(), st.integers(1, 20), st.integers(1, 20), st.booleans()
)
def test_any_tiling_reassembles_any_scene(scheme, size, data, h, w, self_ensemble):
    tiling = Tiling(scheme=scheme, size=size, overlap=data.draw(st.integers(0, size - 1)))
    low = torch.rand(2, 2, h, w)
    assert_close(predict(Nearest(2), low, Inference(tiling=tiling, self_ensemble=self_ensemble), FP32), Nearest()(low))


@given(SIDES, SIDES)
def test_basiclfsr_tiling_abuts_the_centres_of_mirrored_tiles(h, w):
    low = torch.rand(1, 1, h, w)
    padded = torch.from_numpy(np.pad(low, [(0, 0), (0, 0), (8, 23), (8, 23)], mode="symmetric"))
    rows = [
        torch.cat([TileBound()(padded[..., y : y + 32, x : x + 32])[..., 32:96, 32:96] for x in range(0, w, 16)], -1)
        for y in range(0, h, 16)
    ]
    output = predict(TileBound(), low, Inference(tiling=TILINGS["basiclfsr"]), FP32)
    assert_close(output, torch.cat(rows, -2)[..., : 4 * h, : 4 * w])


@given(st.integers(32, 60), st.integers(32, 60))
def test_epsw_uses_clamped_tiles_only_where_no_other_reaches(h, w):
    low, grid = torch.rand(1, 1, h, w), torch.arange(128)
    gaussian = torch.exp(-((grid[:, None] - 64) ** 2 + (grid - 64) ** 2) / (2 * 25**2))
    sums, weights = torch.zeros(2, 2, 4 * h, 4 * w)
    for top, left in product(range(0, h, 8), range(0, w, 8)):
        y, x = min(top, h - 32), min(left, w - 32)
        kind, weight = (0, gaussian) if (y, x) == (top, left) else (1, 1)
        sums[kind, 4 * y : 4 * y + 128, 4 * x : 4 * x + 128] += weight * TileBound()(low[0, 0, y : y + 32, x : x + 32])
        weights[kind, 4 * y : 4 * y + 128, 4 * x : 4 * x + 128] += weight
    output = predict(TileBound(), low, Inference(tiling=TILINGS["epsw"]), FP32)
    assert_close(output[0, 0], torch.where(weights[0] > 0, sums[0] / weights[0], sums[1] / weights[1]))


@given(st.integers(1, 2000))
def test_even_tiles_stay_inside_overlap_enough_and_are_few(length):
    plan = plan_tiles(Tiling(), length, 1)
    origins, size = np.array([y for y, _ in plan.weights]), plan.size[0]
    assert (origins[0], origins[-1] + size, plan.padding) == (0, length, (0, 0))
    assert size <= 32
    assert (np.diff(origins) <= size - 4).all()
    assert len(origins) == 1 or 28 * (len(origins) - 1) + 4 < length


@given(st.integers(1, 4), st.integers(1, 9), st.integers(9, 50), st.integers(9, 50))
def test_centres_tiling_is_exact_for_a_network_that_sees_half_its_overlap(reach, stride, h, w):
    class Blur(Nearest):
        def forward(self, luma):
            return super().forward(torch.nn.functional.avg_pool2d(luma[:, 0], 2 * reach + 1, 1, reach)[:, None])

    low, tiling = torch.rand(1, 1, 1, h, w), Tiling(scheme="centres", size=9 + 2 * reach + stride, overlap=2 * reach)
    assert_close(predict(Blur(), low[0], Inference(tiling=tiling), FP32), Blur()(low)[0])


def test_the_self_ensemble_commutes_with_every_orientation():
    low, inference = torch.rand(3, 3, 6, 9), Inference(self_ensemble=True)
    output = predict(TileBound(3), low, inference, FP32)
    for turn in range(8):
        assert_close(predict(TileBound(3), orient(low, turn), inference, FP32), orient(output, turn))


def test_non_finite_output_is_refused():
    with pytest.raises(ValueError, match="NaN"):
        predict(Nearest(), torch.full((1, 1, 4, 4), torch.nan), Inference(), FP32)


def test_saved_views_have_the_given_luma_and_bicubic_chroma():
    low, luma = 0.45 + 0.1 * torch.rand(2, 3, 5, 7, 3).double(), 0.3 + 0.4 * torch.rand(2, 3, 20, 28)
    saved = rgb2ycbcr(add_colour(luma, low))
    chroma = enlarge(torch.from_numpy(rgb2ycbcr(low.numpy())[..., 1:]).movedim(-1, 0)).movedim(0, -1)
    np.testing.assert_allclose(saved[..., 0], 255 * luma, atol=0.5)
    np.testing.assert_allclose(saved[..., 1:], chroma, atol=0.5)


@given(st.integers(1, 6), st.integers(1, 6))
def test_projection_is_the_least_change_that_shrinks_to_the_input(h, w):
    low, large = torch.rand(h, w), torch.rand(4 * h, 4 * w)
    matrix = shrink(torch.eye(16 * h * w, dtype=torch.float64).unflatten(1, large.shape)).flatten(1).T
    change = np.linalg.lstsq(matrix.numpy(), (low - shrink(large)).flatten().numpy())[0]
    np.testing.assert_allclose(project(large, low).flatten(), large.flatten().numpy() + change, atol=1e-5)


def test_the_projections_flops_are_fvcores():
    class Projection(torch.nn.Module):
        forward = staticmethod(project)

    inputs = torch.rand(5, 5, 12, 28), torch.rand(5, 5, 3, 7)
    assert FlopCountAnalysis(Projection(), inputs).total() == projection_flops(3, 7)

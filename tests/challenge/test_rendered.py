import numpy as np
import pytest
import torch
from scipy.ndimage import center_of_mass

from challenge.data.colour import luma
from challenge.data.parallax import parallax_fault
from challenge.data.rendered import random_layers, render, render_scene
from challenge.data.rendered.camera import photograph
from challenge.data.rendered.layers import SAMPLES, Layer

RED, GREEN = (255, 0, 0, 255), (0, 255, 0, 255)


def plain(colour, h, w):
    return np.full((SAMPLES * h, SAMPLES * w, 4), colour, np.uint8)


def layer(picture, *, centre=(20, 24), angle=0.0, disparity=0.0, slant=(0, 0)):
    return Layer(picture=picture, centre=np.array(centre), angle=angle, disparity=disparity, slant=np.array(slant))


@pytest.mark.parametrize("angle", [0, 0.7])
def test_a_point_of_a_slanted_plane_moves_by_its_disparity(angle):
    picture = plain(0, 24, 30)
    picture[6:14, 44:52] = 255
    lf = render([layer(picture, angle=angle, disparity=0.6, slant=(0.03, -0.05))], 5, 40, 48).views[..., 0].numpy()
    point = np.array(center_of_mass(lf[2, 2]))
    assert np.hypot(*(point - (20, 24))) == pytest.approx(np.hypot(7, 9), abs=0.02)
    disparity = 0.6 + (point - (20, 24)) @ (0.03, -0.05)
    for u, v in np.ndindex(5, 5):
        assert center_of_mass(lf[u, v]) == pytest.approx(point - disparity * np.array([u - 2, v - 2]), abs=0.03)


def test_the_nearer_layer_hides_the_farther_and_uncovers_it_in_other_views():
    lf = render([layer(plain(RED, 5, 5), disparity=2), layer(plain(GREEN, 60, 60), disparity=-1)], 5, 40, 48).views
    expected = torch.tensor([0.0, 1, 0]).repeat(40, 48, 1)
    expected[22:27, 18:23] = torch.tensor([1.0, 0, 0])
    assert torch.equal(lf[0, 4], expected)


def test_planes_that_cross_each_hide_the_other_on_one_side():
    lf = render(
        [layer(plain(RED, 80, 80), disparity=0.5, slant=(0, 0.1)), layer(plain(GREEN, 80, 80))], 5, 40, 48
    ).views
    assert (lf[..., :19, 1] == 1).all()  # they cross at x = 19, where neither has any disparity
    assert (lf[..., 20:, 0] == 1).all()


def test_the_backdrop_fills_the_outermost_views():
    for seed in range(10):
        backdrop, *_ = random_layers(np.random.default_rng(seed), 9, 30)
        backdrop.picture[:] = 255
        assert (render([backdrop], 9, 9, 30).views == 1).all()


def test_the_camera_moves_nothing():
    ideal = torch.full((3, 3, 20, 24, 3), 0.2)
    ideal[:, :, 7, 15] = 0.8
    for seed in range(5):
        views = photograph(np.random.default_rng(seed), ideal).mean(-1).flatten(-2)
        assert (views.argmax(-1) == 7 * 24 + 15).all()


@pytest.mark.parametrize("size", [(5, 33, 47), (9, 8, 8), (1, 1, 3)])
def test_a_scene_depends_only_on_its_arguments(size):
    lf = render_scene(3, *size).views
    assert (lf.shape, lf.dtype) == ((size[0], *size, 3), torch.float32)
    assert 0 <= lf.min() <= lf.max() <= 1
    assert not torch.equal(lf, render_scene(4, *size).views)
    assert torch.equal(lf, render_scene(3, *size).views)


@pytest.mark.parametrize("seed", range(6))
def test_a_scene_has_the_parallax_of_a_true_light_field(seed):
    views = luma(render_scene(seed, 5, 96, 112).views).numpy()
    assert parallax_fault(views) is None
    assert parallax_fault(views[::-1])


def test_the_true_disparity_is_that_of_the_nearest_layer_in_the_central_view():
    layers = [layer(plain(RED, 5, 5), disparity=2), layer(plain(GREEN, 80, 80), disparity=-1, slant=(0.01, -0.02))]
    y, x = np.indices((40, 48))
    expected = -1 + 0.01 * (y - 20) - 0.02 * (x - 24)
    expected[18:23, 22:27] = 2
    np.testing.assert_allclose(render(layers, 9, 40, 48).disparity, expected, atol=1e-5)

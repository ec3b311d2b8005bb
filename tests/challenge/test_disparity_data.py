"""Disparity maps on disk, and the patches that DistgDisp trains on."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from challenge.data.disparity_maps import read_pfm, write_pfm
from challenge.data.mat import write_mat
from challenge.data.patches import Sampling
from challenge.data.scene import Scene
from challenge.tasks import DISPARITY
from tests.scenes import write_hci


@given(st.integers(1, 9), st.integers(1, 9))
def test_opencv_and_we_read_each_others_maps(tmp_path_factory, h, w):
    path, values = tmp_path_factory.mktemp("pfm") / "a.pfm", torch.randn(h, w).numpy()
    write_pfm(path, values)
    np.testing.assert_array_equal(cv2.imread(str(path), cv2.IMREAD_UNCHANGED), values)
    cv2.imwrite(str(path), -values)
    np.testing.assert_array_equal(read_pfm(path), -values)


@pytest.mark.parametrize(
    ("header", "order", "scale"), [(b"Pf\n2 2\n2.0\n", ">", 2), (b"Pf\r\n2 2\r\n-5e-1\r\n", "<", 0.5)]
)
def test_a_map_is_scaled_and_has_its_bottom_row_first(header, order, scale, tmp_path):
    values = np.frombuffer(b"\n \n " * 4, f"{order}f4") * np.float32([1, 2, 3, 4])  # its first bytes look like spaces
    (tmp_path / "a.pfm").write_bytes(header + values.astype(f"{order}f4").tobytes())
    np.testing.assert_array_equal(read_pfm(tmp_path / "a.pfm"), scale * values[[[2, 3], [0, 1]]])


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "no PFM"), (b"PF\n1 1\n-1\n" + bytes(12), "one channel"), (b"Pf\n99999 99999\n-1\nabcd", "has 4 bytes")],
)
def test_a_damaged_map_is_refused(content, message, tmp_path):
    (tmp_path / "a.pfm").write_bytes(content)
    with pytest.raises(ValueError, match=f"a.pfm.*{message}"):
        read_pfm(tmp_path / "a.pfm")


def plane(disparity, side):
    """A random picture at one whole disparity."""
    picture = np.random.default_rng(0).integers(256, size=(side, side, 3), dtype=np.uint8)
    return np.array(
        [[np.roll(picture, (-disparity * u, -disparity * v), (0, 1)) for v in range(-4, 5)] for u in range(-4, 5)]
    )


def test_every_augmentation_keeps_the_views_and_their_disparity_in_step(tmp_path):
    write_mat(tmp_path / "a.mat", plane(6, 80))
    write_pfm(tmp_path / "a.pfm", np.full((80, 80), 6))
    sampler, exact, noisy = DISPARITY.sampler([Scene(tmp_path / "a.mat")], Sampling(patch=20), 0), set(), 0
    for views, truth in (sampler[index] for index in range(200)):
        (d,) = truth.unique().int().tolist()
        ours, theirs = views[4, 4, 6:14, 6:14], views[5, 3, 6 - d : 14 - d, 6 + d : 14 + d]
        matches = torch.allclose(ours, theirs)
        exact, noisy = exact | {d} if matches else exact, noisy + (not matches)
    assert {6, 3, 2, 0} <= exact <= {6, *range(-3, 4)}  # as it is, thinned out, and refocused
    assert 10 <= noisy <= 30


def test_patches_avoid_what_is_masked_or_flat_and_masked_scenes_are_rarer(tmp_path):
    views, truth, mask = plane(0, 24), np.zeros((24, 24)), np.full((24, 24), 255, np.uint8)
    views[:, :, 12:], truth[16:], truth[:, :8], mask[:, :8] = 7, 99, 99, 0
    folder = write_hci(tmp_path / "kitchen", views, truth)
    assert DISPARITY.sampler([Scene(folder)], Sampling(patch=4), 0).epoch == 4
    cv2.imwrite(str(folder / "valid_mask.png"), mask)
    sampler = DISPARITY.sampler([Scene(folder)], Sampling(patch=2), 0)
    assert sampler.epoch == 1
    assert max(sampler[index][1].max() for index in range(60)) == 0


def test_scenes_without_texture_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("challenge.data.disparity_patches._TRIES", 3)
    folder = write_hci(tmp_path / "wall", np.zeros((9, 9, 8, 8, 3), np.uint8), np.zeros((8, 8)))
    with pytest.raises(ValueError, match="no patch with texture"):
        DISPARITY.sampler([Scene(folder)], Sampling(patch=4), 0)[0]

import numpy as np
import pytest
import torch
from einops import rearrange
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter, shift

from challenge.data import store
from challenge.data.geometry import orient, restore
from challenge.data.mat import write_mat
from challenge.data.patches import Sampling
from challenge.data.scene import Scene
from challenge.data.variations import occlude
from challenge.tasks import UPSCALE


@given(st.tuples(*[st.integers(2, 5)] * 4))
def test_orientations_are_the_mosaics_eight_symmetries_and_invert(shape):
    def mosaic(lf):
        return rearrange(lf, "u v h w -> (u h) (v w)")

    lf = torch.rand(shape)
    expected = [side.rot90(turns).tolist() for side in (mosaic(lf), mosaic(lf).T) for turns in range(4)]
    assert sorted(mosaic(orient(lf, index)).tolist() for index in range(8)) == sorted(expected)
    assert all(torch.equal(restore(orient(lf, index), index), lf) for index in range(8))


def grey_scene(path, grey):
    write_mat(path, np.repeat(grey[..., None], 3, axis=-1))
    return Scene(path, "Mine")


def test_patches_are_oriented_crops_of_the_chosen_views_and_depend_only_on_their_index(tmp_path):
    u, v, y, x = np.indices((9, 9, 10, 9))
    scene = grey_scene(tmp_path / "s.mat", (((u * 9 + v) * 10 + y) * 9 + x) / 7290)
    sampler = UPSCALE.sampler([scene], Sampling(patch=2, selections=("central", "spread")), seed=3)
    luma = torch.tensor(store.training_luma(scene).astype(np.float32)) / 65535
    crops = {
        (views.start, top, left, turn): orient(luma[views, views, top : top + 8, left : left + 8], turn)
        for views in (slice(2, 7), slice(0, 9, 2))
        for top, left, turn in np.ndindex(3, 2, 8)
    }
    _, targets = next(sampler.batches(0, 200, torch.device("cpu")))
    drawn = [next(key for key, crop in crops.items() if torch.equal(crop, target)) for target in targets]
    assert [len(set(choices)) for choices in zip(*drawn, strict=True)] == [2, 3, 2, 8]
    assert torch.equal(next(sampler.batches(150, 2, torch.device("cpu")))[1], targets[150:152])


@pytest.mark.parametrize(
    ("selection", "places", "side", "most"),
    [("central", [0, 1, 2, 3, 4], 40, 3), ("spread", [0, 1, 2, 3, 4], 13, 1), ("outer", [0, 1, 4, 7, 8], 24, 2)],
)
def test_refocusing_gives_a_flat_picture_one_disparity_on_both_axes(selection, places, side, most, tmp_path):
    """As far as the scene has room for it."""
    scene = grey_scene(tmp_path / "s.mat", np.broadcast_to(torch.rand(side, side).numpy(), (9, 9, side, side)))
    sampler = UPSCALE.sampler([scene], Sampling(patch=2, selections=(selection,), refocus=3), seed=0)
    picture = torch.tensor(store.training_luma(scene)[0, 0].astype(np.float32)) / 65535
    turned = [orient(picture[None, None], turn)[0, 0].unfold(0, 8, 1).unfold(1, 8, 1) for turn in range(8)]
    disparities = set()
    for patch in (sampler[index][0] for index in range(40)):
        windows = next(one for one in turned if (one == patch[0, 0]).all(dim=(2, 3)).any())
        corners = torch.cat([(windows == view).all(dim=(2, 3)).nonzero() for view in patch.flatten(0, 1)])
        disparities.add(step := int(corners[1, 1] - corners[0, 1]))
        assert (corners - corners[0]).tolist() == [[step * u, step * v] for u in places for v in places]
    assert disparities == set(range(-most, most + 1))


@pytest.mark.parametrize("candidates", [1, 2, 3])
def test_a_patch_is_flat_only_where_all_its_candidates_are(candidates, tmp_path):
    greys = np.zeros((5, 5, 8, 8)), np.random.default_rng(0).random((5, 5, 8, 8))
    scenes = [grey_scene(tmp_path / f"{n}.mat", grey) for n, grey in enumerate(greys)]
    sampler = UPSCALE.sampler(scenes, Sampling(patch=2, candidates=candidates), seed=0)
    assert np.mean([sampler[index][0].std() < 1e-6 for index in range(400)]) == pytest.approx(0.5**candidates, abs=0.06)


@pytest.mark.parametrize("places", [[-2, -1, 0, 1, 2], [-4, -3, 0, 3, 4]])
@pytest.mark.parametrize("seed", range(4))
def test_an_occluder_has_one_disparity_on_both_axes(places, seed):
    white = np.ones((40, 40), np.float32)
    views = occlude(np.zeros((5, 5, 40, 40), np.float32), white, np.array(places), np.random.default_rng(seed))

    def error(d):
        moved = [shift(views[u, v], (d * places[u], d * places[v]), order=1) for u, v in np.ndindex(5, 5)]
        return np.abs(moved - views[2, 2])[:, 9:-9, 9:-9].mean()

    assert 0 < views[2, 2].mean() < 1
    assert min(map(error, np.arange(-8, 9) / 4)) < 0.02


def test_varied_patches_stay_in_range_and_keep_a_flat_pictures_views_alike(tmp_path):
    picture = gaussian_filter(np.random.default_rng(0).random((14, 14)), 1)
    scene = grey_scene(tmp_path / "s.mat", np.broadcast_to(picture, (5, 5, 14, 14)))
    sampler = UPSCALE.sampler([scene], Sampling(patch=2, varied=True), seed=0)
    _, patches = next(sampler.batches(0, 200, torch.device("cpu")))
    assert (patches.shape, patches.dtype) == ((200, 5, 5, 8, 8), torch.float32)
    assert 0 <= patches.min() < 0.05 < 0.95 < patches.max() <= 1
    assert (patches.std((1, 2)).amax((1, 2)) > 1e-5).float().mean() == pytest.approx(0.27, abs=0.08)  # the occluded
    assert torch.equal(sampler[150][0], patches[150])


def test_an_epoch_counts_the_published_crops(tmp_path):
    scenes = [grey_scene(tmp_path / f"{n}.mat", np.zeros((n, n, 200, 130), np.uint8)) for n in (5, 9)]
    assert UPSCALE.sampler(scenes, Sampling(), 0).epoch == 2 + 2
    assert UPSCALE.sampler(scenes, Sampling(epoch_stride=32, selections=("central", "outer")), 0).epoch == 3 + 2 * 3


def test_the_store_decodes_once_and_notices_a_changed_file(tmp_path, monkeypatch):
    scene = grey_scene(tmp_path / "s.mat", np.zeros((5, 5, 4, 4), np.uint8))
    store.training_luma(scene)
    with monkeypatch.context() as patch:
        patch.delattr(store, "read_views")
        assert (store.training_luma(scene) == 16 * 257).all()
    assert (store.training_luma(grey_scene(scene.path, np.full((5, 5, 4, 4), 255, np.uint8))) == 235 * 257).all()

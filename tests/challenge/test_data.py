from dataclasses import replace

import h5py
import numpy as np
import pytest
import scipy.io
import torch
from einops import rearrange
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from challenge.data import store
from challenge.data.datasets import OFFICIAL_SETS, Scene, find_challenge_inputs, find_training_data
from challenge.data.geometry import orient, restore
from challenge.data.mat import read_rgb, write_mat
from challenge.data.patches import PatchSampler, Sampling
from challenge.data.rendered import random_layers, render


def write_v73(path, lf):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["LF"] = lf.T


@given(
    write=st.sampled_from([write_mat, write_v73]),
    kind=st.sampled_from([("uint8", 1), ("uint16", 257), ("float32", 1 / 255), ("float64", 1 / 255)]),
    shape=st.tuples(st.integers(5, 10), st.integers(5, 10), st.integers(1, 7), st.integers(1, 7), st.integers(3, 4)),
)
def test_every_version_and_type_reads_as_the_same_central_views(write, kind, shape, tmp_path_factory):
    path, levels = tmp_path_factory.mktemp("mat") / "s.mat", np.random.default_rng(0).integers(0, 256, shape)
    write(path, (levels * kind[1]).astype(kind[0]))
    u, v = (shape[0] - 5) // 2, (shape[1] - 5) // 2
    np.testing.assert_allclose(read_rgb(path), levels[u : u + 5, v : v + 5, ..., :3] / 255, atol=1e-7)


def test_overshoot_in_floats_is_kept(tmp_path):
    write_mat(tmp_path / "s.mat", np.full((5, 5, 2, 2, 3), -0.05))
    assert (read_rgb(tmp_path / "s.mat") == -0.05).all()


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"data": np.zeros((5, 5, 4, 4, 3))}, "no variable named LF"),
        ({"LF": np.zeros((3, 5, 4, 4, 3))}, "3x5 views"),
        ({"LF": np.zeros((64, 64, 3))}, "shape"),
        ({"LF": np.zeros((64, 64, 5, 5, 3))}, "shape"),
        ({"LF": np.full((5, 5, 4, 4, 3), np.nan)}, "NaN"),
        ({"LF": np.full((5, 5, 4, 4, 3), 200.0)}, "floats up to 200"),
        ({"LF": np.zeros((5, 5, 4, 4, 3), np.int32)}, "int32"),
    ],
)
def test_a_file_that_is_no_light_field_is_named_with_the_cause(variables, message, tmp_path):
    scipy.io.savemat(tmp_path / "odd.mat", variables)
    with pytest.raises(ValueError, match=f"odd.mat.*{message}"):
        read_rgb(tmp_path / "odd.mat")


@given(write=st.sampled_from([write_mat, write_v73]), share=st.floats(0, 0.99))
def test_a_truncated_file_is_named(write, share, tmp_path_factory):
    path = tmp_path_factory.mktemp("mat") / "cut.mat"
    write(path, np.ones((5, 5, 8, 8, 3), np.uint8))
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match=r"cut\.mat"):
        read_rgb(path)


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def test_beside_the_official_five_any_other_set_is_external(tmp_path):
    touch(tmp_path, *(f"{name}/{split}/s.mat" for name in [*OFFICIAL_SETS, "Mine"] for split in ("training", "test")))
    data = find_training_data(tmp_path)
    assert data.official
    assert {scene.set for scene in data.training + data.validation} == OFFICIAL_SETS
    assert [scene.label for scene in data.external] == ["Mine/s"]


def test_without_test_scenes_some_training_scenes_are_held_out(tmp_path):
    data = find_training_data(
        touch(tmp_path, *(f"Mine/training/s.{n}.MAT" for n in range(12)), "Mine/training/._s.mat")
    )
    assert (len(data.training), len(data.validation), data.official) == (10, 2, False)
    assert len({scene.name for scene in data.training + data.validation}) == 12


def test_challenge_inputs_are_sorted_into_phases_and_never_skipped(tmp_path):
    touch(tmp_path, "NTIRE_Val_Real/inference/1.mat", "NTIRE_Test_Synth/inference/1.mat")
    groups = {phase: [scene.group for scene in scenes] for phase, scenes in find_challenge_inputs(tmp_path).items()}
    assert groups == {"val": ["Real"], "test": ["Synth"]}
    with pytest.raises(ValueError, match="Other"):
        find_challenge_inputs(touch(tmp_path, "Other/inference/1.mat"))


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
    sampler = PatchSampler([scene], Sampling(patch=2, selections=("central", "spread")), seed=3)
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


def test_an_epoch_counts_the_published_crops(tmp_path):
    scenes = [grey_scene(tmp_path / f"{n}.mat", np.zeros((n, n, 200, 130), np.uint8)) for n in (5, 9)]
    assert PatchSampler(scenes, Sampling(), 0).epoch == 2 + 2
    assert PatchSampler(scenes, Sampling(epoch_stride=32, selections=("central", "outer")), 0).epoch == 3 + 2 * 3


def test_the_store_decodes_once_and_notices_a_changed_file(tmp_path, monkeypatch):
    scene = grey_scene(tmp_path / "s.mat", np.zeros((5, 5, 4, 4), np.uint8))
    store.training_luma(scene)
    with monkeypatch.context() as patch:
        patch.delattr(store, "read_views")
        assert (store.training_luma(scene) == 16 * 257).all()
    assert (store.training_luma(grey_scene(scene.path, np.full((5, 5, 4, 4), 255, np.uint8))) == 235 * 257).all()


def test_rendered_layers_move_by_their_disparity_and_occlude():
    backdrop, shape = random_layers(np.random.default_rng(1), 20, 20)
    lf = render([replace(backdrop, disparity=0.5)], 5, 20, 24)
    assert_close(lf[4, 0, :-1, 1:], lf[2, 2, 1:, :-1])
    assert not torch.allclose(lf[3, 2], lf[2, 2], atol=1e-3)
    disc = replace(shape, disparity=2.0, centre=(10, 12), half_sides=(3, 3), round=True, tint=torch.zeros(3))
    covered = render([replace(backdrop, disparity=0.5), disc], 5, 20, 24)
    assert_close(covered[0, 4, 14, 8], disc.colour)
    assert_close(covered[0, 4, 10, 12], lf[0, 4, 10, 12])

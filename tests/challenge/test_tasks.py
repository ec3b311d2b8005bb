"""Densifying and disparity, through the commands."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from skimage.color import rgb2ycbcr
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

import models
from challenge.data.colour import to_bytes
from challenge.data.mat import write_mat
from challenge.data.rendered import render_scene
from challenge.tasks import Task
from tests.models.test_networks import SMALL
from tests.scenes import SMALL_DEEP_DEMO, write_hci, write_scenes

SIZES = {name: " ".join(f"{key}={value}" for key, value in SMALL[name].items()) for name in SMALL}


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tasks")
    for seed, name in enumerate("ab"):
        views, truth = render_scene(seed, 9, 56, 60)
        write_hci(folder / "hci" / name, to_bytes(views).numpy(), truth)
    write_scenes(folder / "hci", ["small"], first_seed=5, height=16, width=16)
    for name in ("distg_asr", "distg_disp", "parallax"):
        torch.manual_seed(0)
        models.save(models.build(name, **SMALL[name]), folder / f"{name}.safetensors")
    return folder


@pytest.fixture(autouse=True)
def _at_home(home, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(home, tmp_path / "home"))


def read_views(paths, side):
    images = np.array([cv2.imread(str(path), cv2.IMREAD_COLOR_RGB) for path in paths])
    return images.reshape(side, side, *images.shape[1:])


def views_of(name):
    return read_views(sorted(Path("hci", name).glob("input_Cam*")), 9)


def output_of(weights, views):
    with torch.no_grad():
        return models.load(weights)(torch.from_numpy(views).float()[None])[0].double().numpy()


def blended(corners):
    shares = np.stack([np.linspace(1, 0, 7), np.linspace(0, 1, 7)], 1)
    return np.einsum("ui,vj,ij...->uv...", shares, shares, corners)


def test_new_views_are_scored_as_their_authors_do(lfsr):
    rows = lfsr("evaluate --weights distg_asr.safetensors --data hci")["scenes"]
    truth = rgb2ycbcr(views_of("a")[1:8, 1:8])[..., 0] / 255
    outputs = blended(truth[::6, ::6]), output_of("distg_asr.safetensors", truth[::6, ::6])
    assert [(row["scene"], row["method"]) for row in rows[:2]] == [
        ("a", "blended corners"),
        ("a", "distg_asr.safetensors"),
    ]
    for row, output in zip(rows, outputs, strict=False):
        places = [(u, v, slice(22, -22), slice(22, -22)) for u, v in np.ndindex(7, 7) if u % 6 or v % 6]
        window = {"gaussian_weights": True, "use_sample_covariance": False, "data_range": 2}
        psnr = np.mean([peak_signal_noise_ratio(truth[at], output[at], data_range=1) for at in places])
        ssim = np.mean([structural_similarity(truth[at], output[at], **window) for at in places])
        assert (row["psnr"], row["ssim"]) == pytest.approx((psnr, ssim), abs=1e-5)


def test_densify_takes_corners_or_a_whole_grid_and_writes_49_colour_views(lfsr):
    network = models.build("distg_asr", **SMALL["distg_asr"], adds_blend=True)
    models.save(network, "blends.safetensors")
    corners = views_of("a")[1:8:6, 1:8:6] // 2 + 64  # so that nothing is clipped
    np.save("corners.npy", corners)
    write_mat(Path("whole.mat"), views_of("a") // 2 + 64)
    results = []
    for name in ("corners.npy", "whole.mat"):
        lfsr(f"densify {name} --weights blends.safetensors --out {name}-views")
        results.append(read_views(sorted(Path(f"{name}-views").iterdir()), 7))
    np.testing.assert_array_equal(*results)
    given, saved = rgb2ycbcr(corners), rgb2ycbcr(results[0])
    np.testing.assert_allclose(saved[..., 0], 255 * output_of("blends.safetensors", given[..., 0] / 255), atol=0.5)
    np.testing.assert_allclose(saved[..., 1:], blended(given[..., 1:]), atol=0.5)


def test_disparity_is_saved_and_scored_by_the_benchmarks_rules(lfsr):
    lfsr("disparity hci/a --weights distg_disp.safetensors --out depth")
    saved, truth = (cv2.imread(path, -1) for path in ("depth/disparity.pfm", "hci/a/gt_disp_lowres.pfm"))
    np.testing.assert_allclose(
        saved, output_of("distg_disp.safetensors", views_of("a").mean(-1) / 255)[0, 0], atol=1e-5
    )
    assert np.ptp(cv2.imread("depth/disparity.png"), axis=-1).any()

    constant, ours, *_ = lfsr("evaluate --weights distg_disp.safetensors --data hci")["scenes"]
    errors = (saved - truth)[15:-15, 15:-15]
    assert ours["mse_x100"] == pytest.approx(100 * np.mean(errors**2), rel=1e-4)
    assert ours["badpix_0.07"] == pytest.approx(100 * np.mean(np.abs(errors) > 0.07))
    assert constant["mse_x100"] == pytest.approx(100 * truth[15:-15, 15:-15].var(), rel=1e-4)
    assert "hci BadPix 0.07" in lfsr("evaluate --weights distg_disp.safetensors --data hci --format csv", text=True)


@pytest.mark.parametrize(("model", "preset"), [("distg_asr", "quick"), ("distg_disp", "paper")])
def test_training_takes_the_scenes_that_suit_it_and_holds_one_out(lfsr, model, preset):
    lfsr(f"train --model {model} --preset {preset} --batch 1 --data hci --run run --steps 2 --set {SIZES[model]}")
    rows = lfsr("evaluate --weights run/weights.safetensors --data hci")["scenes"]
    assert [(row["scene"], row["trained"], row["tuned"]) for row in rows[1::2]] == [
        ("a", True, False),
        ("b", False, True),
    ]


@pytest.mark.parametrize("model", ["distg_asr", "distg_disp"])
def test_without_data_training_renders_scenes(lfsr, model, monkeypatch):
    monkeypatch.setattr(Task, "demo", SMALL_DEEP_DEMO)
    monkeypatch.setattr("challenge.data.store.DEEP_SIZE", (9, 50, 50))
    weights = lfsr(f"train --model {model} --run run --steps 2 --pretrain 0.5 --set {SIZES[model]}")["weights"]
    assert models.load_with_provenance(weights)[1].training_sets == ["Rendered_deep", "external/Rendered"]
    assert "holds other scenes" in lfsr("run --track 1 --run run", fails=True)


def test_the_least_disparity_error_chooses_the_weights_and_a_changed_truth_is_other_data(lfsr, monkeypatch):
    errors = iter([5.0, 3.0])
    monkeypatch.setattr("challenge.training.loop.validate", lambda *_: next(errors))
    command = "train --start distg_disp.safetensors --data hci --run run --steps 1"
    assert lfsr(command) == {"weights": "run/weights.safetensors", "step": 1, "validation_mse_x100": 3}
    start, kept = (models.load(path).last_weight for path in ("distg_disp.safetensors", "run/weights.safetensors"))
    assert not torch.equal(start, kept)
    shutil.copy("hci/b/gt_disp_lowres.pfm", "hci/a")
    assert "hci/a has changed" in lfsr(command, fails=True)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("densify hci/small.mat --weights distg_asr.safetensors --out x", "found 5x5 views. Give the 2x2"),
        ("disparity hci/small.mat --weights distg_disp.safetensors --out x", "found 5x5 views, but 9x9"),
        ("disparity hci --weights distg_disp.safetensors --out x", "found 5x5 views, but 9x9"),
        ("densify hci/a --weights distg_disp.safetensors --out x", "for `lfsr disparity` (distg_disp)"),
        ("disparity hci/a --weights parallax.safetensors --out x", "for `lfsr upscale` (parallax)"),
        ("upscale hci/a --weights distg_asr.safetensors --out x", "for `lfsr densify`"),
        ("budget --model distg_asr", "for `lfsr densify`"),
        ("run --track 3 --data data --run x --weights distg_disp.safetensors", "for `lfsr disparity`"),
        ("run --track 1 --data data --run x --model distg_asr", "for `lfsr densify`"),
        ("evaluate --data hci --weights parallax.safetensors distg_asr.safetensors", "for `lfsr densify`"),
        ("evaluate --data hci --weights distg_asr.safetensors --project", "--project"),
        ("evaluate --data data --weights distg_asr.safetensors", "has 5x5 views, where 7x7"),
        ("train --model distg_asr --data hci --run x --teacher parallax.safetensors", "for `lfsr upscale`"),
        ("bench --model distg_asr --against epit", "for `lfsr upscale`"),
    ],
)
def test_the_wrong_views_or_weights_are_refused_before_anything_is_written(lfsr, command, message, small_data):
    Path("data").symlink_to(small_data)
    assert message in lfsr(command, fails=True)
    assert not Path("x").exists()


def test_a_truth_of_another_size_or_none_is_named(lfsr):
    command = "train --model distg_disp --data hci --run run"
    cv2.imwrite("hci/a/gt_disp_lowres.pfm", np.zeros((4, 6), np.float32))
    assert "6x4 pixels, but its scene's views have 60x56" in lfsr(command, fails=True)
    for name in "ab":
        Path("hci", name, "gt_disp_lowres.pfm").unlink()
    assert "no true disparity, which would be hci/a/gt_disp_lowres.pfm" in lfsr(command, fails=True)

"""Data folders as users have them, through the commands."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import models
from challenge.data.colour import luma, to_bytes
from challenge.data.datasets import OFFICIAL_SETS, find_challenge_inputs, find_training_data, require_scenes
from challenge.data.mat import write_mat
from challenge.data.parallax import parallax_fault
from challenge.data.readers import read_input
from challenge.data.scene import Layout, Scene
from tests import forms
from tests.challenge.test_readers import CONTENTS, Trap
from tests.models.test_foreign import K6, synthetic_state
from tests.scenes import rendered

PLAIN = Layout()
TRAIN = "train --model epit --preset quick --steps 2 --set channels=8 depth=1 heads=1"


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def labels(scenes):
    return [scene.label for scene in scenes]


def test_beside_the_official_five_any_other_set_is_external(tmp_path):
    touch(tmp_path, *(f"{name}/{split}/s.mat" for name in [*OFFICIAL_SETS, "Mine"] for split in ("training", "test")))
    data = find_training_data(tmp_path, PLAIN)
    assert data.official
    assert {scene.set for scene in data.training + data.validation} == OFFICIAL_SETS
    assert labels(data.external) == ["Mine/s"]
    assert "EPFL has 1, not 70" in data.odd_counts()


@pytest.mark.parametrize("folder", ["Mine/training", "Mine", "."])
def test_without_test_scenes_some_training_scenes_are_held_out(folder, tmp_path):
    touch(tmp_path, *(f"{folder}/{name}" for name in [*(f"s.{n}.MAT" for n in range(12)), "._s.mat", "Thumbs.db"]))
    data = find_training_data(tmp_path, PLAIN)
    assert (len(data.training), len(data.validation), data.official) == (10, 2, False)
    assert len({scene.name for scene in data.training + data.validation}) == 12


def test_challenge_inputs_are_sorted_into_phases_and_never_skipped(tmp_path):
    touch(tmp_path, "NTIRE_Val_Real/inference/1.mat", "NTIRE_Test_Synth/1.mat")
    inputs = find_challenge_inputs(tmp_path, PLAIN)
    assert {phase: [scene.group for scene in inputs[phase]] for phase in inputs} == {"val": ["Real"], "test": ["Synth"]}
    with pytest.raises(ValueError, match="Other"):
        find_challenge_inputs(touch(tmp_path, "Other/inference/1.mat"), PLAIN)


@pytest.mark.parametrize("given", ["top", "top/data", "top/data/A", "link"])
def test_a_folder_one_level_off_gives_the_same_scenes(given, tmp_path):
    names = ["A/Training/a.mat", "A/Training/b/View_0_0.png", "A/test/c.npy", "NTIRE_Val_Real/inference/1.mat"]
    touch(tmp_path / "top/data", *names, "__MACOSX/A/test/d.mat", "A/test/c.png")
    (tmp_path / "link").symlink_to("top/data")
    (tmp_path / "top/data/NTIRE_Val_Real/inference/loop").symlink_to("..")
    data = find_training_data(tmp_path / given, PLAIN)
    assert (labels(data.training), labels(data.validation)) == (["A/a", "A/b"], ["A/c"])
    assert labels(find_challenge_inputs(tmp_path / given, PLAIN)["val"]) == ["NTIRE_Val_Real/1"]


def test_a_test_folder_is_scored_and_never_trained_on(tmp_path):
    folder = touch(tmp_path / "A/test", "a.mat", "b.mat")
    assert labels(require_scenes(folder, "test", PLAIN)) == ["A/a", "A/b"]
    with pytest.raises(ValueError, match="no training scenes"):
        find_training_data(folder, PLAIN)


def test_two_files_for_one_scene_are_an_error(tmp_path):
    with pytest.raises(ValueError, match="both the scene A/a"):
        find_training_data(touch(tmp_path, "A/training/a.mat", "A/training/a.npy"), PLAIN)


@pytest.fixture
def results_of(lfsr, tmp_path, monkeypatch):
    """What training, scoring and upscaling make of three scenes in one form."""
    monkeypatch.chdir(tmp_path)

    def results(form):
        (writer, words), root = forms.FORMS[form], form.replace(" ", "-")
        for seed, name in enumerate(["training/a", "training/a b", "test/ü & v1.2"]):
            Path(root, "set", name).parent.mkdir(parents=True, exist_ok=True)
            writer(Path(root, "set", name), to_bytes(rendered(seed, 45, 42)).numpy())
        layout = f"--layout {words.format(u=5, v=5)}" * bool(words)
        weights = lfsr(f"{TRAIN} --data {root} --run {root}-run {layout}")["weights"]
        scores = lfsr(f"evaluate --weights {weights} --data {root} {layout}")["scenes"]
        lfsr(f"upscale {root}/set/test --weights {weights} --out {root}-out {layout}")
        learned = torch.nn.utils.parameters_to_vector(models.load(weights).parameters()).tolist()
        return learned, [row["psnr"] for row in scores], Path(f"{root}-out/ü & v1.2/View_1_3.png").read_bytes()

    return results


@pytest.mark.parametrize("form", ["HCI", "ESLF"])
def test_another_form_trains_scores_and_upscales_as_the_mat_does(form, results_of):
    assert results_of(form) == results_of("version 5")


@pytest.fixture
def weights(untrained):
    models.save(models.build("epit", channels=8, depth=1, heads=1), "w.safetensors")
    return "--weights w.safetensors"


def test_upscaling_never_overwrites_its_input_nor_takes_its_results_for_inputs(weights, lfsr):
    Path("in").mkdir()
    forms.views(lambda u, v, _: f"View_{u}_{v}.png")(Path("in/a"), to_bytes(rendered(0, 8, 8)).numpy())
    assert "would be overwritten" in lfsr(f"upscale in/a {weights} --out in/a", fails=True)
    assert "would be overwritten" in lfsr(f"upscale in {weights} --out in", fails=True)
    assert [lfsr(f"upscale in {weights} --out in/large")["written"] for _ in range(2)] == [{"in/a": "in/large/a"}] * 2
    write_mat(Path("in/a.mat"), np.zeros((5, 5, 2, 2, 3)))
    assert "both be written" in lfsr(f"upscale in {weights} --out in/large", fails=True)


def test_one_bad_scene_stops_upscaling_before_any_is_written(weights, lfsr):
    Path("data/NTIRE_Val_Synth/inference/99.mat").symlink_to("gone.mat")
    assert "99.mat: this link to gone.mat is broken" in lfsr(f"upscale data {weights} --out out", fails=True)
    assert not Path("out").exists()


@pytest.mark.parametrize("suffix", ["pth", "safetensors"])
@pytest.mark.parametrize("cause", CONTENTS)
def test_a_failed_download_of_weights_is_named(cause, suffix, untrained, lfsr):
    Path(f"w.{suffix}").write_bytes(CONTENTS[cause])
    message = lfsr(f"evaluate --data data --weights w.{suffix}", fails=True)
    assert f"w.{suffix}" in message
    assert cause in message


def test_weights_for_another_scale_or_with_code_are_refused(untrained, lfsr):
    state = synthetic_state(K6)
    torch.save(state | {"upsampling.0.weight": state["upsampling.0.weight"][:128]}, "twice.pth")
    assert "not that of a 4x" in lfsr("evaluate --data data --weights twice.pth", fails=True)
    torch.save({"state_dict": state, "extra": Trap(Path("ran"))}, "trap.pth")
    assert "could run code" in lfsr("evaluate --data data --weights trap.pth", fails=True)
    assert not Path("ran").exists()


TEST_SCENE = Scene(Path("data/Lytro/test/real.mat"))


@pytest.mark.parametrize(
    "disguise",
    [
        lambda stem, lf: forms.npy(stem, lf[:, ::-1, :, ::-1].transpose(1, 0, 3, 2, 4)),
        lambda stem, lf: forms.version_5(stem, lf / 255),
        forms.views(
            lambda u, v, _: f"View_{u}_{v}.jpg", lambda path, x: forms.Image.fromarray(x).save(path, quality=95)
        ),
    ],
)
def test_a_validation_scene_in_disguise_is_never_trained_on(disguise, untrained, lfsr):
    disguise(Path("data/HCI_new/training/other"), to_bytes(read_input(TEST_SCENE)).numpy())
    assert "is the validation scene data/Lytro/test/real.mat" in lfsr(f"{TRAIN} --data data --run r", fails=True)


@pytest.mark.parametrize("command", [f"{TRAIN} --run r", "run --track 1"])
def test_the_original_of_a_challenge_input_is_never_trained_on(command, untrained, lfsr):
    write_mat(Path("data/Lytro/training/other.mat"), to_bytes(rendered(4)).numpy())
    assert "is the challenge input data/NTIRE_Val_Real/inference/01.mat" in lfsr(f"{command} --data data", fails=True)


@pytest.mark.parametrize(
    ("reorder", "fault"),
    [
        (lambda lf: lf, None),
        (lambda lf: lf[::-1, ::-1], None),
        (lambda lf: lf[:1, :1].repeat(5, 0).repeat(5, 1), None),
        (lambda lf: lf[::-1], "reversed"),
        (lambda lf: lf[:, ::-1], "reversed"),
        (lambda lf: lf.swapaxes(0, 1), "are transposed"),
        (lambda lf: lf.swapaxes(0, 1)[::-1], "transposed and reversed"),
    ],
)
def test_parallax_tells_a_wrong_order_of_views(reorder, fault):
    for seed in range(3):
        found = parallax_fault(reorder(luma(rendered(seed)).numpy()))
        assert found.endswith(fault) if fault else found is None


@pytest.mark.slow
def test_parallax_does_so_on_real_scenes(samples):
    for path in samples.glob("datasets/*/*/*.mat"):
        views = luma(read_input(Scene(path))).numpy()
        assert parallax_fault(views) is None, path
        assert all(map(parallax_fault, [views[::-1], views.swapaxes(0, 1)])), path


def test_the_inventory_lists_counts_and_names_every_fault(untrained, lfsr):
    clean = lfsr("data data")
    assert (clean["faults"], clean["warnings"], clean["official"]) == ([], [], False)
    assert {"set": "HCI_new", "split": "test", "scenes": 1, "official": 4, "grids": "5x5"} in clean["sets"]
    assert {(row["grid"], row["size"]) for row in clean["scenes"]} == {("5x5", "80x64"), ("5x5", "20x16")}

    forms.npy(Path("data/Lytro/training/flipped"), rendered(9).numpy()[::-1])
    shutil.copy(TEST_SCENE.path, "data/Lytro/training/copy.mat")
    Path("data/Lytro/training/empty.mat").touch()
    report = lfsr("data data", status=1)
    assert [Path(fault.split()[0]).name for fault in report["faults"]] == ["empty.mat:", "copy.mat"]
    assert "flipped.npy: its parallax runs opposite ways" in report["warnings"][0]

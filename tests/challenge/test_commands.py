import json
import re
import shutil
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

import models
from challenge import commands, ensemble, zips
from challenge.cli import main
from challenge.console import Report
from challenge.data.datasets import OFFICIAL_SETS
from challenge.options import VERBS
from challenge.training.job import Job
from tests.models.test_foreign import synthetic_state
from tests.scenes import SMALL_DATA, write_scenes

TRACK_1 = "run --track 1 --data data --preset quick --steps 3"
RUN = Path("runs/data-quick")
ZIP = RUN / "submissions/track1-val.zip"
PAGE = "track1-report.html"


@pytest.fixture(scope="module")
def trained_once(tmp_path_factory, small_data):
    folder = tmp_path_factory.mktemp("trained")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        shutil.copytree(small_data, "data")
        assert main(TRACK_1.split()) == 0
    return folder


@pytest.fixture
def trained(trained_once, tmp_path, monkeypatch):
    """A copy of a finished Track 1 run, in which any further training fails."""
    monkeypatch.chdir(shutil.copytree(trained_once, tmp_path / "copy"))
    monkeypatch.delattr(Job, "run")


def written_by(lfsr, command):
    """Its result, and the weights, outputs and zips that it wrote."""

    def times():
        paths = (path for path in RUN.rglob("[!.]*.*") if path.suffix not in (".json", ".toml"))
        return {(path.relative_to(RUN).as_posix(), path.stat().st_mtime_ns) for path in paths}

    before, result = times(), lfsr(command)
    return result, {name for name, _ in times() - before}


def test_a_second_run_redoes_nothing(trained, lfsr):
    result, written = written_by(lfsr, TRACK_1)
    assert not written
    assert list(result["psnr"]) == ["bicubic", "gtf", "lf_det", "lftransmamba", "plain_mean", "fitted", "leave_one_out"]
    assert (result["zips"], result["official"], result["demo"]) == ([str(ZIP)], False, False)
    assert lfsr(f"check {ZIP} --data data")["faults"] == []


def test_a_lost_or_damaged_zip_is_rebuilt_byte_for_byte(trained, lfsr):
    original = ZIP.read_bytes()
    ZIP.write_bytes(original[:-9])
    for outputs in RUN.glob("members/*/outputs"):
        shutil.rmtree(outputs)
    lfsr("pack --track 1")
    assert ZIP.read_bytes() == original


def test_the_zip_holds_the_weighted_members_as_upscale_gives_them(trained, lfsr, monkeypatch):
    search, mix = ensemble.search, {"gtf": 0.7, "lf_det": 0.0, "lftransmamba": 0.3}
    monkeypatch.setattr(ensemble, "search", lambda *x: replace(search(*x), weights=np.array([*mix.values()])))
    expected = 0
    for name, weight in mix.items():
        path = RUN / f"members/{name}/weights.safetensors"
        network, provenance = models.load_with_provenance(path)
        network.head.taps.weight.data.normal_(std=0.05)  # so that the members differ visibly
        models.save(network, path, provenance)
        lfsr(f"upscale data/NTIRE_Val_Synth --weights {path} --out {name} --project")
        expected += weight * cv2.imread(f"{name}/inference/01/View_0_3.png")
    lfsr(f"{TRACK_1} --overlap 4 --project")
    packed = cv2.imdecode(np.frombuffer(zipfile.Path(ZIP, "Synth/01/View_0_3.bmp").read_bytes(), np.uint8), 1)
    assert np.quantile(abs(packed - expected), 0.98) <= 1  # the rest is clipping


def test_late_test_inputs_get_their_own_zip_without_training(trained, lfsr):
    write_scenes(Path("data"), ["NTIRE_Test_Real/inference/01", "NTIRE_Test_Synth/inference/01"], first_seed=50)
    result, written = written_by(lfsr, TRACK_1)
    assert [Path(path).name for path in result["zips"]] == ["track1-val.zip", "track1-test.zip"]
    assert {name for name in written if "/NTIRE_Test_" not in name} == {"submissions/track1-test.zip", PAGE}
    assert len(lfsr(f"check {ZIP} --data data --phase test", status=1)["faults"]) == 2


def test_other_inference_settings_redo_the_outputs_and_no_weights(trained, lfsr):
    _, written = written_by(lfsr, f"{TRACK_1} --tile 12")
    assert {Path(name).suffix for name in written} == {".npy", ".npz", ".zip", ".html"}
    assert sum("/test/" in name for name in written) == 3 * 2 * 2  # members, scenes, overlaps


def test_a_new_member_is_all_that_trains_and_validates(trained_once, tmp_path, monkeypatch, lfsr):
    monkeypatch.chdir(shutil.copytree(trained_once, tmp_path / "copy"))
    _, written = written_by(lfsr, f"{TRACK_1} --model gtf lf_det lftransmamba parallax")
    assert "members/parallax/weights.safetensors" in written
    others = {name for name in written if "parallax" not in name and "/inference/" not in name}
    assert others <= {"track1-validation.npz", "submissions/track1-val.zip", PAGE}


def test_a_zip_that_fails_its_check_never_gets_its_name(trained, lfsr, monkeypatch):
    add_colour = zips.add_colour
    monkeypatch.setattr(zips, "add_colour", lambda *inputs: add_colour(*inputs)[..., ::-1].copy())
    assert "order BGR" in lfsr("pack --track 3", fails=True)
    assert [path.name for path in ZIP.parent.glob("*.zip")] == [ZIP.name]


def test_track_3_reuses_track_1_and_prefers_real_data_to_a_later_demo(trained, lfsr):
    demo = shutil.copytree(RUN, Path("runs/demo"))
    shutil.copytree("data", demo / "data")
    (demo / "track1.json").write_text(json.dumps(json.loads((demo / "track1.json").read_text()) | {"data": None}))
    assert lfsr("pack --track 3")["zips"] == [str(RUN / "submissions/track3-val.zip")]
    assert list(lfsr("run --track 3 --data data --preset quick --pretrain 0")["weights"]) == [
        "gtf",
        "lf_det",
        "lftransmamba",
    ]
    with zipfile.ZipFile(lfsr("pack --track 3 --run runs/demo")["zips"][0]) as archive:
        assert archive.comment.startswith(b"DEMO")
    assert "make track2" in lfsr("pack --track 2", fails=True)


def test_track_3_never_reuses_members_on_other_data(trained, lfsr):
    assert "holds a run on real data" in lfsr(f"run --track 3 --run {RUN}", fails=True)
    assert not (RUN / "data").exists()
    write_scenes(Path("data"), ["Lytro/training/new"], first_seed=40)
    assert "trained with other data" in lfsr("run --track 3 --data data --preset quick --pretrain 0", fails=True)


def test_packing_remembers_where_the_data_went(trained, lfsr):
    Path("data").rename("moved")
    lfsr("pack --track 1 --data moved")
    assert json.loads((RUN / "track1.json").read_text())["data"] == str(Path("moved").resolve())


def test_half_of_the_inputs_never_passes_in_silence(trained, lfsr):
    Path("data/NTIRE_Val_Synth/inference").rename("data/NTIRE_Val_Synth/test")
    assert "01.mat is a challenge input" in lfsr(TRACK_1, fails=True)
    shutil.rmtree("data/NTIRE_Val_Synth")
    assert "none for Synth" in lfsr(TRACK_1)["warnings"][0]


def test_a_foreign_checkpoint_joins_track_3_and_other_tracks_only_when_declared(trained, lfsr):
    state = {key: value for key, value in synthetic_state("epit").items() if not re.match(r"altblock\.[1-9]", key)}
    torch.save(state | {"upsampling.3.weight": state["upsampling.3.weight"] / 1000}, "theirs.pth")
    options = "--data data --preset quick --weights theirs.pth"
    assert len(lfsr(f"run --track 3 --pretrain 0 {options}")["weights"]) == 4
    assert "count as pretrained" in lfsr(f"run --track 1 {options}", fails=True)
    assert "external data (DLFD)" in lfsr(f"run --track 1 {options} --trained-on EPFL DLFD", fails=True)
    assert len(lfsr(f"run --track 2 {options} --trained-on EPFL")["weights"]) == 1


@pytest.mark.parametrize(
    ("changes", "track", "message"),
    [
        (lambda origin: {"teacher": "big"}, 1, "pretrained"),
        (lambda origin: {"starting_weights": "big"}, 1, "pretrained"),
        (lambda origin: {"training_sets": ["Rendered"]}, 1, "external data"),
        (lambda origin: {"training_sets": ["NTIRE_Val_Real"]}, 3, "no track allows"),
        (lambda origin: {"training_scenes": origin.selection_scenes}, 3, "no track allows"),
    ],
)
def test_packing_refuses_weights_that_the_track_forbids(changes, track, message, trained, lfsr):
    path = RUN / "members/gtf/weights.safetensors"
    network, origin = models.load_with_provenance(path)
    models.save(network, path, replace(origin, **changes(origin)))
    assert message in lfsr(f"pack --track {track}", fails=True)


@pytest.mark.parametrize(
    "victim",
    [f"data/{SMALL_DATA[index]}.mat" for index in (0, 2, 5)] + [f"{RUN}/members/lf_det/weights.safetensors"],
)
def test_a_damaged_file_stops_the_run_by_name_and_changes_nothing(victim, trained, lfsr):
    Path(victim).write_bytes(Path(victim).read_bytes()[:999])
    before = {path: path.read_bytes() for path in RUN.rglob("*") if path.is_file()}
    assert victim in lfsr(TRACK_1, fails=True)
    assert {path: path.read_bytes() for path in RUN.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("lost", ["data", "data/*/training", "data/*/inference"])
def test_incomplete_data_is_an_error_that_shows_the_layout(lost, untrained, lfsr):
    for folder in Path().glob(lost):
        shutil.rmtree(folder)
    assert "data/<set>/training/<scene>.mat" in lfsr(TRACK_1, fails=True)
    assert not Path("runs").exists()


def test_packing_before_training_names_the_command(untrained, lfsr):
    assert "make track3" in lfsr("pack --track 3", fails=True)


@pytest.mark.parametrize(
    "options", ["--tta 8", pytest.param("--model gtf_tiny lftransmamba_k6", marks=pytest.mark.slow)]
)
def test_track_2_refuses_an_entry_over_budget_before_training(options, untrained, lfsr):
    assert "Over budget" in lfsr(f"run --track 2 --data data --preset quick {options}", fails=True)
    assert not Path("runs").exists()


def test_track_2_checks_the_budget_again_when_it_packs(untrained, lfsr):
    lfsr("run --track 2 --data data --preset quick --steps 1 --model parallax")
    path = RUN / "members/parallax/weights.safetensors"
    origin = models.load_with_provenance(path)[1]
    models.save(models.build("gtf_tiny"), path, origin)
    assert lfsr(f"budget --weights {path}")["params"] == 915_000
    models.save(models.build("parallax", depth=9), path, origin)
    assert "Over budget" in lfsr("pack --track 2", fails=True)


def test_only_track_3_trains_on_sets_beside_the_official_five(untrained, lfsr):
    write_scenes(Path("data"), [f"{name}/training/s" for name in sorted(OFFICIAL_SETS)], first_seed=20)
    write_scenes(Path("more"), ["EPFL/training/s"], first_seed=30)
    options = "--data data --preset quick --steps 1 --model gtf"
    assert lfsr(f"run --track 1 {options}")["official"]
    assert "forbids external" in lfsr(f"run --track 1 {options} --external more", fails=True)
    members = lfsr(f"run --track 3 --pretrain 0 {options} --external more")["weights"]
    sets = [
        set(models.load_with_provenance(RUN / f"members/{m}/weights.safetensors")[1].training_sets) for m in members
    ]
    assert sets == [OFFICIAL_SETS, OFFICIAL_SETS | {"Lytro", "external/EPFL"}]


def test_training_learns_and_evaluation_marks_the_score_as_tuned(untrained, lfsr):
    weights = lfsr("train --model parallax --data data --run one --preset quick --steps 100 --set depth=1")["weights"]
    assert models.load(weights).config.depth == 1
    bicubic, ours = lfsr(f"evaluate --weights {weights} --data data")["means"]
    assert ours["psnr"] > bicubic["psnr"] + 0.2
    assert (bicubic["tuned"], ours["tuned"], ours["trained"]) == (False, True, False)


def test_a_setting_that_is_a_word_stays_one(untrained, lfsr):
    weights = lfsr("train --model gtf --data data --run one --preset quick --steps 1 --set diagonal=true")["weights"]
    assert models.load(weights).config.diagonal == "true"


def test_the_budgets_status_follows_the_verdict(lfsr):
    alone, eightfold = lfsr("budget"), lfsr("budget --tta 8", status=1)
    assert (alone["within_budget"], eightfold["within_budget"]) == (True, False)
    assert (eightfold["flops"], eightfold["params"]) == (8 * alone["flops"], alone["params"])


@pytest.mark.parametrize("name", ["checkpoint-activations", "compile"])
@pytest.mark.parametrize(("flag", "expected"), [("", None), ("--{}", True), ("--no-{}", False)])
def test_a_switch_can_be_left_to_the_preset_or_turned_either_way(name, flag, expected, lfsr, monkeypatch):
    monkeypatch.setattr(commands, "run", lambda options: Report("", {"set": getattr(options, name.replace("-", "_"))}))
    assert lfsr(f"run --track 1 {flag.format(name)}")["set"] is expected


@pytest.mark.parametrize("verb", [verb.__name__.lower() for verb in VERBS])
def test_help_has_an_example(verb, capsys):
    with pytest.raises(SystemExit):
        main([verb, "--help"])
    assert f"Example: lfsr {verb}" in capsys.readouterr().out


@pytest.mark.parametrize("module", ["challenge", "challenge.pack"])
def test_help_does_not_wait_for_torch(module):
    command = [sys.executable, "-X", "importtime", "-m", module, "--help"]
    assert "torch" not in subprocess.run(command, capture_output=True, text=True, check=True).stderr

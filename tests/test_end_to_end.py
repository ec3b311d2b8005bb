"""The long tests: whole commands, most of them in processes of their own."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from challenge.cli import main
from challenge.training.presets import preset_recipe
from tests.scenes import write_scenes

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]


def run(*command, cwd=ROOT, **variables):
    result = subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result.stdout


def lfsr(*arguments):
    return json.loads(run(sys.executable, "-m", "challenge", *arguments, "--json"))


def test_the_demo_beats_bicubic_and_serves_track_3(tmp_path):
    folder = tmp_path / "it's a run"
    result = json.loads(run("make", "-s", "track1", f"RUN={folder}", "PRESET=quick", "STEPS=300", "OPTIONS=--json"))
    assert result["demo"]
    assert result["psnr"]["leave_one_out"]["mean"] > result["psnr"]["bicubic"]["mean"] + 1
    run(sys.executable, "-m", "challenge.pack", "--track", "3", "--run", folder)
    assert lfsr("check", folder / "submissions/track3-val.zip", "--data", folder / "data")["valid"]


def test_a_wheel_runs_away_from_the_checkout(tmp_path):
    source = shutil.copytree(
        ROOT, tmp_path / "source", ignore=shutil.ignore_patterns(".*", "runs", "datasets", "build")
    )
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path / "site", source)
    elsewhere = {"cwd": tmp_path, "PYTHONPATH": str(tmp_path / "site")}
    assert run(sys.executable, "-c", "import models; print(models.__file__)", **elsewhere).startswith(str(tmp_path))
    run(tmp_path / "site/bin/lfsr", "run", "--track", "1", "--steps", "2", "--model", "parallax", **elsewhere)
    assert (tmp_path / "runs/demo/submissions/track1-val.zip").exists()
    run(
        tmp_path / "site/bin/lfsr",
        "upscale",
        "runs/demo/data/NTIRE_Val_Real/inference/01.mat",
        "--out",
        "views",
        **elsewhere,
    )
    assert len(list(tmp_path.glob("views/*.png"))) == 25


def test_every_full_size_member_trains_and_upscales(tmp_path, monkeypatch, capsys):
    def with_small_patches(*arguments, **keywords):
        recipe = preset_recipe(*arguments, **keywords)
        return replace(recipe, sampling=replace(recipe.sampling, patch=6))

    monkeypatch.setattr("challenge.settings.preset_recipe", with_small_patches)
    monkeypatch.chdir(tmp_path)
    names = ["Lytro/training/a", "Lytro/test/b", "NTIRE_Val_Real/inference/01"]
    write_scenes(tmp_path / "data", names, height=24, width=32)
    assert main(["run", "--track", "1", "--data", "data", "--preset", "paper", "--steps", "1", "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert list(result["weights"]) == ["gtf", "lf_det", "lftransmamba"]
    assert Path(result["zips"][0]).exists()


def published_scores(samples, data, *options):
    result = lfsr("evaluate", "--weights", samples / "weights/LF_DET_0312.pth", "--data", data, *options)
    return {row["scene"]: (row["psnr"], row["ssim"]) for row in result["scenes"] if row["method"] != "bicubic"}


def test_a_published_checkpoint_scores_as_it_does_in_basiclfsr(samples, tmp_path):
    (tmp_path / "Lytro/test").mkdir(parents=True)
    shutil.copy(next(samples.glob("datasets/*/test/bottle.mat")), tmp_path / "Lytro/test")
    scores = published_scores(samples, tmp_path, "--tiling", "basiclfsr", "--precision", "fp32")
    assert scores == {"bottle": pytest.approx((38.4902, 0.98821), abs=1e-4)}


def test_the_default_inference_scores_no_lower_on_average_and_little_lower_on_any_scene(samples):
    in_basiclfsr = {"bicycle": 29.4447, "ISO_Chart_1__Decoded": 27.6504, "bottle": 38.4902, "dragons": 34.2447}
    gains = [psnr - in_basiclfsr[scene] for scene, (psnr, _) in published_scores(samples, samples / "datasets").items()]
    assert len(gains) == 4
    assert sum(gains) >= 0
    assert min(gains) >= -0.05

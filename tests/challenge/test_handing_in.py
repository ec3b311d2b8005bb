"""The report and the bundle of one small run."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from challenge.bundle.manifest import read_manifest
from challenge.cli import main
from challenge.training.curves import Curves, read_curve
from tests.challenge.test_entries import EXAMPLES
from tests.forms import mosaic_of
from tests.scenes import write_scenes

ODD_SCENE = "<img src=x onerror=alert(1)> & $a$ 光"
TEAM = 'name = "R&D_100%"\n[[members]]\nname = "Example Leader"\nemail = "a_b@example.org"\n'


@pytest.fixture(scope="module")
def packed_once(tmp_path_factory, small_data):
    folder = tmp_path_factory.mktemp("packed")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        write_scenes(shutil.copytree(small_data, Path("data")), [f"MIT/test/{ODD_SCENE}"], first_seed=60)
        assert (
            main(["run", "--config", str(EXAMPLES / "entry.toml"), "--data", "data", "--run", "run", "--steps", "9"])
            == 0
        )
    return folder


@pytest.fixture
def packed(packed_once, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(packed_once, tmp_path / "copy"))


def test_the_report_is_rebuilt_as_it_was(packed, lfsr):
    page = Path("run/track1-report.html")
    before, written = page.read_text(), page.stat().st_mtime_ns
    assert lfsr("report --run run")["report"] == str(page)
    assert page.stat().st_mtime_ns != written
    assert page.read_text() == before
    assert "<img src=x" not in before


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_report_shows_its_figures_in_a_browser_without_a_network(packed, lfsr):
    from playwright.sync_api import sync_playwright

    result, requests, errors = lfsr("report --run run"), [], []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(offline=True, viewport={"width": 420, "height": 800})
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: errors.append(message.text))
        page.goto(url := Path(result["report"]).resolve().as_uri())
        assert ([one for one in requests if not one.startswith("data:")], errors) == ([url], [])
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 420
        assert f"MIT/{ODD_SCENE}" in page.locator("#pictures h3").all_inner_texts()
        assert page.locator("#pictures figure").count() == 3 * 7  # bicubic, three members, ensemble, truth, parallax
        views = [float(cell) for cell in page.locator("#views td").all_inner_texts()]
        assert (len(views), np.mean(views)) == (25, pytest.approx(result["psnr"]["fitted"]["mean"], abs=0.005))
        assert page.locator("#weights td:last-child").all_inner_texts() == [
            f"{x:.3f}" for x in result["weights"].values()
        ]
        assert "passed its check" in page.inner_text("#zips")
        place = "getComputedStyle(document.querySelector('.parallax')).backgroundPositionX"
        page.wait_for_function(f"first => {place} != first", arg=page.evaluate(place))


def test_tensorboard_reads_the_curves(packed):
    events = EventAccumulator("run/members/row-mixer/tensorboard").Reload()
    (row,) = json.loads(Path("run/members/row-mixer/training.json").read_text())["history"]
    assert [(x.step, x.value) for x in events.Scalars("validation_psnr")] == [(9, pytest.approx(row["psnr"]))]
    assert events.Scalars("loss")[-1].step == 9


def test_a_resumed_curve_forgets_the_steps_that_were_lost(tmp_path):
    for first, steps in [(0, [1, 2, 3, 4]), (2, [3])]:
        curves = Curves(tmp_path, first)
        for step in steps:
            curves.add(step, {"loss": first})
    assert read_curve(tmp_path, "loss") == [(1, 0), (2, 0), (3, 2)]


def test_a_bundle_names_only_whom_the_user_names_and_is_never_overwritten(packed, lfsr):
    Path("team.toml").write_text(TEAM)
    result = lfsr("bundle --track 1 --run run --team team.toml")
    sheet = Path(result["bundle"], "factsheet.tex").read_text()
    assert r"\author{R\&D\_100\%}" in sheet
    assert r"Example Leader (leader), {[}TO BE FILLED IN], a\_b@example.org" in sheet
    assert "members.affiliation" in result["warnings"][-1]
    assert "exists already" in lfsr("bundle --track 1 --run run", fails=True)
    Path("team.toml").write_text(TEAM.replace("email", "mail"))
    assert "Did you mean email?" in lfsr("bundle --track 1 --run run --team team.toml", fails=True)


def test_reproducing_tells_other_weights_and_other_inputs(packed, lfsr):
    lfsr("bundle --track 1 --run run --out bundle")
    assert lfsr("reproduce bundle --data data")["identical"]
    manifest = json.loads(Path("bundle/entry.json").read_text())
    Path("bundle/entry.json").write_text(json.dumps(manifest | {"project": not manifest["project"]}))
    assert not lfsr("reproduce bundle --data data", status=1)["identical"]
    Path("data/NTIRE_Val_Real/inference/01.mat").rename("data/NTIRE_Val_Real/inference/02.mat")
    assert "differ in Real/01" in lfsr("reproduce bundle --data data", fails=True)


@pytest.mark.slow
def test_a_bundle_works_with_its_own_code_and_the_inputs_alone(packed, lfsr, tmp_path):
    entry = 'data = "data"\nsteps = 3\ntta = 8\n[members.own]\nmodel = "own.py"'
    Path("entry.toml").write_text(entry)
    shutil.copy(EXAMPLES / "row_mixer.py", "own.py")
    write_scenes(Path("data"), ["NTIRE_Test_Real/inference/07"], first_seed=70)
    lfsr("run --track 3 --config entry.toml --run other --preset quick --project")
    away = tmp_path / "far away"
    lfsr("bundle --track 3 --run other --out bundle")
    shutil.copytree("data/NTIRE_Test_Real", away / "inputs/NTIRE_Test_Real")
    bundle = shutil.move("bundle", away)
    shutil.rmtree("other"), Path("own.py").unlink()

    def output(*command):
        environment = os.environ | {"PYTHON": sys.executable}
        return subprocess.run(command, cwd=away, env=environment, capture_output=True, text=True, check=True).stdout

    with Path(bundle, "code/models/__init__.py").open("a") as file:
        file.write("print('the bundled code')\n")
    said = output("sh", "bundle/reproduce.sh", "inputs")
    assert "the bundled code" in said
    assert (away / "reproduced.zip").read_bytes() == Path(bundle, "track3-test.zip").read_bytes()
    pinned = Path(bundle, "requirements.txt").read_text().splitlines()
    assert {"torch", "einops", "llvmlite", "pydantic"} <= {line.split("==")[0] for line in pinned}

    *_, params, _, flops, _ = output(sys.executable, "bundle/basiclfsr_model.py").split()
    assert f"Entry & & & {int(params):,} & {int(flops) / 1e9:.2f} &" in Path(bundle, "factsheet.tex").read_text()
    if shutil.which("pdflatex"):
        assert "Output written" in output("pdflatex", "-halt-on-error", "bundle/factsheet.tex")


def test_the_wrapper_upscales_a_mosaic_as_the_entry_does(packed, lfsr):
    lfsr("bundle --track 1 --run run --out bundle")
    low, search_path = torch.rand(5, 5, 6, 9), list(sys.path)
    network = runpy.run_path("bundle/basiclfsr_model.py")["get_model"](None)
    sys.path[:] = search_path
    with torch.no_grad():
        output = network(torch.from_numpy(mosaic_of(low.numpy()))[None, None], [5, 5])
    np.testing.assert_allclose(
        output[0, 0], mosaic_of(read_manifest(Path("bundle"))[0].upscale(low).numpy()), atol=2e-3
    )

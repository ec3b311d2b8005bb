"""Score tables, other tools' outputs, ablations, and the same from Python."""

import csv
import io
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
from markdown_it import MarkdownIt
from PIL import Image
from scipy.stats import ttest_1samp
from skimage.color import rgb2ycbcr
from skimage.metrics import peak_signal_noise_ratio

import models
from challenge import api
from challenge.data.datasets import OFFICIAL_COUNTS
from challenge.evaluation.published import PUBLISHED_PSNR
from challenge.training.job import Job
from tests.scenes import write_scenes

pytestmark = pytest.mark.usefixtures("untrained")
SCENES = "Lytro/test/real", "HCI_new/test/synthetic"
ODD_SET, ODD_SCENE = "=1+1", r"[a] <b>&_$x^2$ \input|50%"


def save_noisy(folder, file_name):
    """Another tool's outputs for the test scenes, and their PSNR by scikit-image."""
    expected = {}
    for scene in map(Path, SCENES):
        truth = api.read(f"data/{scene}.mat")
        noisy = (255 * truth + np.random.default_rng(0).normal(0, 5, truth.shape)).clip(0, 255).astype(np.uint8)
        for u, v in np.ndindex(5, 5):
            path = Path(folder, file_name.format(set=scene.parts[0], scene=scene.name, u=u, v=v))
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(noisy[u, v]).save(path)
        pairs = zip(*(rgb2ycbcr(lf)[..., 0].reshape(25, -1) for lf in (truth, noisy)), strict=True)
        expected[scene.name] = np.mean([peak_signal_noise_ratio(*pair, data_range=255) for pair in pairs])
    return expected


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("name", ["{scene}/View_{u}_{v}.png", "TEST/{set}/{scene}/views/{scene}_{u}_{v}.bmp"])
def test_another_tools_outputs_score_as_scikit_image_scores_them(name, zipped, lfsr):
    expected = save_noisy("theirs", name)
    path = Path(shutil.make_archive("theirs", "zip", ".", "theirs")).name if zipped else "theirs"
    rows = lfsr(f"evaluate --data data --outputs {path}")["scenes"]
    assert {row["scene"]: row["psnr"] for row in rows if row["method"] == path} == pytest.approx(expected, abs=1e-4)


def test_outputs_that_do_not_fit_are_named(lfsr):
    save_noisy("theirs", "{scene}/View_{u}_{v}.png")
    command = "evaluate --data data --outputs theirs"
    write_scenes(Path("data"), SCENES[:1], height=32)
    assert "have 80x64 pixels, but Lytro/real has 80x32" in lfsr(command, fails=True)
    write_scenes(Path("data"), ["EPFL/test/real"])
    assert "has no EPFL/real" in lfsr(command, fails=True)
    with zipfile.ZipFile("huge.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("real/View_0_0.png", bytes(40_000_000))
    assert "huge.zip: it expands past the limit" in lfsr("evaluate --data data --outputs huge.zip", fails=True)


@pytest.fixture
def odd_table(lfsr):
    write_scenes(Path("odd"), [f"{ODD_SET}/test/{ODD_SCENE}"], height=16, width=16)
    models.save(models.build("epit", channels=4, depth=1), "@w_1.safetensors")
    return lambda options, text=True: lfsr(f"evaluate --data odd --weights @w_1.safetensors {options}", text=text)


def test_a_csv_has_the_figures_and_the_protocol_and_no_formula(odd_table, lfsr):
    _, row = csv.DictReader(io.StringIO(odd_table("--format csv --by scene")))
    counts = lfsr("budget --weights @w_1.safetensors")
    assert row["Method"] == "'@w_1.safetensors"
    assert row[f"'{ODD_SET}/{ODD_SCENE} PSNR"] == f"{odd_table('', text=False)['means'][1]['psnr']:.4f}"
    assert (row["Params (M)"], row["FLOPs (G)"]) == (f"{counts['params'] / 1e6:.3f}", f"{counts['flops'] / 1e9:.2f}")
    assert "even tiling" in row["protocol"]


def test_names_stay_text_in_markdown(odd_table):
    tokens = MarkdownIt().enable("table").parse(odd_table("--format markdown --by scene"))
    cells = [[(part.type, part.content) for part in token.children] for token in tokens if token.children]
    assert [("text", f"{ODD_SET}/{ODD_SCENE}")] in cells


@pytest.mark.slow
@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs TeX and poppler")
def test_names_stay_text_in_latex(odd_table):
    table = odd_table("--format latex --by scene")
    Path("t.tex").write_text(rf"\documentclass[landscape]{{article}}\begin{{document}}{table}\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], check=True, capture_output=True)
    text = subprocess.check_output(["pdftotext", "t.pdf", "-"], text=True)
    assert all(part in text for part in ["[a] <b>&", "$x", r"\input|50%"])


def test_the_five_benchmarks_get_the_published_rows_and_a_check_of_bicubic(lfsr, monkeypatch):
    names = [f"{name}/test/{n}" for name, counts in OFFICIAL_COUNTS.items() for n in range(counts["test"])]
    write_scenes(Path("five"), names, height=12, width=12)
    text = lfsr("evaluate --data five --by set", text=True)
    assert "GTF (published) 29.82 31.75 38.01 31.73 32.57 32.78" in " ".join(text.split())
    assert "DIFFERS" in text
    ours = {row["set"]: f"{row['psnr']:.3f}" for row in lfsr("evaluate --data five")["sets"]}
    monkeypatch.setitem(PUBLISHED_PSNR, "Bicubic", ours)
    assert "matches the published" in lfsr("evaluate --data five", text=True)
    Path(f"five/{names[0]}.mat").unlink()
    assert "published" not in lfsr("evaluate --data five", text=True)


def test_an_ablation_pairs_its_seeds_and_resumes(lfsr, monkeypatch):
    command = "ablate --data data --run run --preset quick --steps 2 --study loss --seeds 2 --crop 8"
    (result,) = lfsr(command)["comparisons"]
    interval = ttest_1samp(result["gains"], 0).confidence_interval()
    assert (result["gain"] - result["margin"], result["gain"] + result["margin"]) == pytest.approx(interval)
    assert (result["verdict"] == "within noise") == (interval.low < 0 < interval.high)
    recipes = [models.load_with_provenance(path)[1].recipe for path in Path("run").rglob("*.safetensors")]
    assert sorted((one["loss"], one["seed"]) for one in recipes) == [("l1", 0), ("l1", 1), ("ohem", 0), ("ohem", 1)]
    monkeypatch.delattr(Job, "run")
    assert lfsr(command)["comparisons"] == [result]
    assert "+0.13" in lfsr(command, text=True)


def test_an_ablation_never_compares_across_budgets(lfsr):
    command = "ablate --data data --preset quick --seeds 1 --crop 4 --study loss --minutes"
    assert "for 0.002 minutes" in lfsr(f"{command} 0.002")["protocol"]
    assert "had 0.002 minutes" in lfsr(f"{command} 0.001", fails=True)


def test_python_gives_what_the_commands_do(lfsr):
    models.save(models.build("epit", channels=4, depth=1), "w.safetensors")
    truth = api.read("data/Lytro/test/real.mat")
    np.save("real.npy", api.shrink(truth))
    views = api.upscale(api.load("w.safetensors"), api.shrink(truth), tta=8)
    lfsr("upscale real.npy --weights w.safetensors --out views/real --tta 8")
    np.testing.assert_array_equal(views[1, 3], Image.open("views/real/View_1_3.png"))
    saved = lfsr("evaluate --data data/Lytro --outputs views")["means"][1]
    assert api.score(views, truth) == pytest.approx((saved["psnr"], saved["ssim"]))
    with pytest.raises(ValueError, match="as if white were 255"):
        api.score(views.astype(float), truth)
    with pytest.raises(ValueError, match="at least 5x5"):
        api.shrink(truth[0, 0])
    with pytest.raises(ValueError, match="4 is none of"):
        api.upscale(api.load("w.safetensors"), truth, tta=4)

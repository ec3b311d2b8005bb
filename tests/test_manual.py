"""Run what each page shows, in order, in a folder that has the files that the pages speak of."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch

import models
from challenge import commands
from challenge.cli import main
from challenge.console import Report
from challenge.data.colour import to_bytes
from challenge.data.rendered import render_scene
from challenge.data.rendered.demo import Folder
from challenge.tasks import UPSCALE, Task
from challenge.training.presets import preset_recipe
from tests.model_files import BASICLFSR_STYLE
from tests.models.test_foreign import K6, synthetic_state
from tests.scenes import SMALL_DEEP_DEMO, write_hci, write_scenes

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
SCENES = ["HCI_new/training/a", "HCI_new/test/bicycle", "NTIRE_Val_Real/inference/01", "NTIRE_Val_Synth/inference/01"]
NEEDS_MORE = (
    "make test",
    "make gpu-check",
    "make default-weights",
    ".ci/run",
    "python -m benchmarks",
)  # other tests run these
OVER_BUDGET = "MODEL=gtf", "--weights a.safetensors --tta 8"
TINY = {"channels": 12, "heads": 1, "depth": 1, "groups": 1, "cost_channels": 4}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings]


def with_tiny_networks(patch):
    """And scenes: the commands' words are tested here, and their results elsewhere."""

    def tiny(preset, model, **options):
        recipe = preset_recipe(preset, model, **options)
        sizes = {name: value for name, value in TINY.items() if hasattr(recipe.network, name)}
        return replace(recipe.changed(patch=4, rendered_scenes=1), network=models.configure(recipe.network, **sizes))

    patch.setattr("challenge.settings.preset_recipe", tiny)
    patch.setattr(type(UPSCALE), "demo", [Folder(name.rsplit("/", 1)[0], 1, (5, 64, 64)) for name in SCENES])
    patch.setattr(Task, "demo", SMALL_DEEP_DEMO)


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("manual")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        with_tiny_networks(patch)
        write_scenes(Path("datasets"), SCENES, height=64, width=64)
        shutil.copy(f"datasets/{SCENES[2]}.mat", "scene.mat")
        shutil.copy(shutil.copytree(ROOT / "examples", Path("examples")) / "row_mixer.py", "mine.py")
        Path("BasicLFSR/model/SR").mkdir(parents=True)
        Path("BasicLFSR/model/SR/Mine.py").write_text(BASICLFSR_STYLE)
        torch.save({"state_dict": models.build("BasicLFSR/model/SR/Mine.py").module.state_dict()}, "Mine.pth")
        models.save(models.build("gtf_tiny"), "a.safetensors")
        torch.save(their_checkpoint(), "theirs.pth")
        for seed, name in enumerate(["boxes", "cotton"]):
            views, truth = render_scene(seed, 9, 56, 56)
            write_hci(Path("hci", name), to_bytes(views).numpy(), truth)
        Path("team.toml").write_text('name = "Example"')
        assert main(["run", "--track", "1", "--steps", "1"]) == 0
        upscale = f"upscale datasets/{SCENES[2]}.mat --weights a.safetensors --out their-results/bicycle"
        assert main(upscale.split()) == 0
        shutil.make_archive("their-results", "zip", "their-results")
    return folder


def their_checkpoint():
    state = synthetic_state(K6)
    return state | {"upsampling.3.weight": state["upsampling.3.weight"] / 1000}


def lfsr_words(line):
    """The arguments that the line gives to lfsr, if it calls it."""
    words = shlex.split(line, comments=True)
    if words[0] == "make":
        recipe = subprocess.check_output(
            ["make", "--dry-run", "--no-print-directory", *words[1:]], cwd=ROOT, text=True
        ).replace("\\\n", "")
        variables = dict(word.split("=", 1) for word in words[2:])
        words = shlex.split(re.sub(r"\$(\w+)", lambda name: variables[name[1]], recipe[recipe.rindex(" -m ") :]))
    if "challenge.pack" in words:
        return ["pack", *words[words.index("challenge.pack") + 1 :]]
    start = next((words.index(name) for name in ("lfsr", "challenge") if name in words), None)
    given = [] if start is None else [word for word in words[start + 1 :] if word != "&"]
    return [str(path) for word in given for path in (sorted(Path().glob(word)) if "*" in word else [word])]


def run_line(line, monkeypatch):
    if line.startswith("sh "):
        subprocess.run(line, shell=True, check=True, env=os.environ | {"PYTHON": sys.executable})
    elif words := not line.startswith(NEEDS_MORE) and lfsr_words(line):
        monkeypatch.setattr(commands, "bench", lambda _: Report("", {}))  # its own test runs it
        words += ["--steps", "1"] * (words[0] in ("run", "train", "ablate")) + ["--gpus", "1"] * ("--gpus" in words)
        assert main(words) == any(part in line for part in OVER_BUDGET), line


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_pages_commands_run(page, home, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(home, tmp_path / "home"))
    with_tiny_networks(monkeypatch)
    for kind, name, text in re.findall(r"^```(\w*) ?(.*?)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL):
        if kind == "toml":
            Path(name).write_text(text)
        elif kind == "python":
            exec(text, {})
        elif kind == "sh":
            subprocess.run(["bash", "-n"], input=text, text=True, check=True)
            for line in text.replace("\\\n", "").splitlines():
                if line and not line.startswith("#"):
                    run_line(line, monkeypatch)

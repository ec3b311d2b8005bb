"""Entries that a TOML file describes."""

import shutil
import tomllib
from pathlib import Path

import pytest
import torch

import models
from challenge.cli import main
from challenge.config import with_config
from challenge.options import Run
from challenge.plan import make_plan
from challenge.tracks import count_members
from challenge.training.job import Job
from tests.processes import assert_same_training
from tests.scenes import write_scenes

pytestmark = pytest.mark.usefixtures("untrained")
EXAMPLES = Path(__file__).parents[2] / "examples"
TINY = 'model = "gtf"\nset = { channels = 6, heads = 1, depth = 1, reach = "null" }\n'
ENTRY = f'track = 1\ndata = "data"\npreset = "quick"\nsteps = 2\n[members.a]\n{TINY}'
OWN = """
from torch import nn
from parts import SHIFT

class Net(nn.Linear):
    def forward(self, luma):
        return luma.repeat_interleave(4, -1).repeat_interleave(4, -2) + SHIFT + 0 * self.bias

def build():
    return Net(1, 1)
"""


def write(text, name="entry.toml"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(text, encoding="utf-8")
    return name


def recipes(text, **options):
    plan = make_plan(with_config(Run(config=Path(write(text)), **options), set(options)))
    return {job.name: job.recipe for job in plan.jobs}


def test_the_example_runs_and_its_resolved_config_reruns_it_without_the_originals(lfsr):
    shutil.copytree(EXAMPLES, "examples")
    first = lfsr("run --config examples/entry.toml --data data --steps 2")
    assert (first["run"], list(first["weights"])) == (
        "runs/data-quick-entry",
        ["narrow-gtf", "row-mixer@32", "row-mixer@48"],
    )
    shutil.rmtree("examples")
    shutil.move(first["run"], "moved")
    again = lfsr("run --config moved/track1-resolved.toml --run again")
    for name in ("narrow-gtf", "row-mixer"):
        assert_same_training(f"moved/members/{name}", f"again/members/{name}")
    assert Path(again["zips"][0]).read_bytes() == Path("moved/submissions/track1-val.zip").read_bytes()
    assert lfsr("run --config moved/track1-resolved.toml")["run"] == "moved"
    assert lfsr("run --track 3 --data data --run moved --pretrain 0")["psnr"] == first["psnr"]


def test_a_member_overrides_the_file_and_the_command_line_overrides_both():
    text = f"seed = 3\nbatch = 2\n{ENTRY}minutes = 1\nseed = 5\npatch = 6\n[members.lf_det]\n"
    a, b = recipes(text).values()
    assert (a.steps, a.minutes, a.seed, a.batch, a.sampling.patch, a.network.reach) == (None, 1, 5, 2, 6, None)
    assert (b.steps, b.minutes, b.seed, b.batch, b.sampling.patch) == (2, None, 3, 2, 10)
    for one in recipes(text, minutes=8, seed=0).values():
        assert (one.steps, one.minutes, one.seed, one.batch) == (None, 4, 0, 2)
    assert list(recipes(text, model=("a", "epit"))) == ["a", "epit"]
    assert recipes(text.replace("steps = 2", "minutes = 6") + "[members.gtf]", model=("gtf",))["gtf"].minutes == 3


def test_an_option_overrides_the_file_even_with_its_default_value(lfsr):
    write(f"seed = 3\nproject = true\n{ENTRY}")
    lfsr("run --config entry.toml --seed=0 --no-project --run run")
    resolved = tomllib.loads(Path("run/track1-resolved.toml").read_text())
    assert (resolved["members"]["a"]["seed"], resolved["project"]) == (0, False)


def test_a_file_as_windows_saves_it_means_the_same():
    assert recipes("\ufeff" + f"{ENTRY}learning-rate = 1".replace("\n", "\r\n")) == recipes(
        f"{ENTRY}learning_rate = 1.0"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (f"stpes = 1\n{ENTRY}", "stpes is an unknown key. Did you mean steps?"),
        (f"{ENTRY}learning_rat = 1", "members.a.learning_rat is an unknown key. Did you mean learning_rate?"),
        (ENTRY.replace("members", "member"), "Did you mean members?"),
        (ENTRY.replace("channels", "chanels"), "Did you mean channels?"),
        (ENTRY.replace("steps = 2", 'steps = "2"'), "steps: Input should be a valid integer, not '2'"),
        (f"{ENTRY}loss = 'l2'", "members.a.loss: Input should be 'l1' or 'ohem'"),
        (f"{ENTRY}batch = 0", "members.a: batch must be above zero"),
        (f"{ENTRY}weights = 'w.pth'", "finished weights take no recipe"),
        (f"{ENTRY}external = true", "needs Track 3"),
        (f"{ENTRY}batch =", "not valid TOML"),
        (ENTRY.replace("members.a", "members.'../a'"), "cannot be called"),
        (f"{ENTRY}[members.A]\n{TINY}", "Two members"),
        (f"overlaps = [4, 32]\n{ENTRY}", "cannot overlap"),
        (ENTRY.replace("track = 1", ""), "Which track?"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(text, message, lfsr):
    assert message in lfsr(f"run --config {write(text)}", fails=True)
    assert not Path("runs").exists()


def test_finished_weights_join_without_training_and_never_replace_a_trained_member(lfsr, monkeypatch):
    lfsr(f"run --config {write(ENTRY)} --run run")
    monkeypatch.delattr(Job, "run")
    trained = Path("run/members/a/weights.safetensors").read_bytes()
    models.save(models.build("epit", channels=4, depth=1), "w.safetensors")
    other = 'weights = "w.safetensors"\ntrained_on = "EPFL"\n'
    write(f"{ENTRY}[members.b]\n{other}")
    assert list(lfsr("run --config entry.toml --run run")["weights"]) == ["a", "b"]
    Path("w.safetensors").rename("gone")
    assert list(lfsr("run --config run/track1-resolved.toml")["weights"]) == ["a", "b"]
    Path("gone").rename("w.safetensors")
    assert "holds a trained member" in lfsr(f"run --config {write(ENTRY.replace(TINY, other))} --run run", fails=True)
    assert Path("run/members/a/weights.safetensors").read_bytes() == trained


def test_model_files_keep_their_own_neighbours_and_outlive_edits_of_them(lfsr):
    for name, shift in [("one", 0), ("two", 1)]:
        write(OWN, f"{name}/{name}.py"), write(f"SHIFT = {shift}", f"{name}/parts.py")
    assert [models.build(f"{name}/{name}.py")(torch.zeros(1, 5, 5, 1, 1)).max() for name in ("one", "two")] == [0, 1]
    command = "run --track 1 --data data --preset quick --steps 1 --no-project --model one/one.py two/two.py"
    before = lfsr(command)
    assert before["weights"] == {"one": 1, "two": 0}
    write("SHIFT = 0.25", "one/parts.py")
    assert "another recipe" in lfsr(command, fails=True)
    shutil.rmtree("runs/data-quick/members/one/outputs")
    assert lfsr("pack --track 3")["psnr"] == before["psnr"]


def test_track_2_counts_overlap_in_a_scene_and_projects_only_within_its_budget(lfsr, monkeypatch):
    command = f"run --config {write(ENTRY)} --track 2 --run run --tile 12 --overlap 4"
    result = lfsr(f"{command} --no-project")
    weights = "--weights run/members/a/weights.safetensors"
    flops = lfsr(f"budget {weights}")["flops"]
    # The inputs have 20x16 pixels, which takes two by two tiles of 12x10.
    assert result["flops_per_scene"] == {"20x16": pytest.approx(4 * flops * 12 * 10 / 32**2, rel=1e-3)}
    assert [one["chosen"] for one in lfsr(command)["settings"]] == [False, True]
    monkeypatch.setattr("challenge.tracks.projection_flops", lambda *_: 20e9 - flops)
    assert [one["project"] for one in lfsr(command)["settings"]] == [False]
    assert "Over budget" in lfsr(f"{command} --project", fails=True)


@pytest.mark.slow
def test_a_dry_run_writes_nothing_and_knows_what_is_done(lfsr):
    def undone(options=""):
        stages = lfsr(f"run --config entry.toml --dry-run {options}")["stages"]
        return {stage["stage"]: stage for stage in stages if stage["state"] != "done"}

    write(entry := f"overlap = 4\n{ENTRY}")
    stages = undone()
    assert not Path("runs").exists()
    assert main(["run", "--config", "entry.toml"]) == 0
    used = sum(path.stat().st_size for path in Path("runs").rglob("*.npy"))
    assert sum(stages[name]["disk_bytes"] for name in ("validate a", "upscale the inputs with a")) == pytest.approx(
        used, rel=0.01
    )
    assert min(stages["train a"][figure] for figure in ("seconds", "memory_bytes", "disk_bytes")) > 0
    assert not undone()
    assert undone("--steps 8")["train a"]["state"] == "25% done"
    for depth in (1, 2):
        models.save(models.build("epit", channels=4, depth=depth), "w.safetensors")
        write(f'{entry}[members.w]\nweights = "w.safetensors"\ntrained_on = "EPFL"')
        assert "validate w" in undone()
        lfsr("run --config entry.toml")
        assert not undone()
    write(f"{entry}[members.b]\n{TINY}")
    assert list(undone()) == [
        "train b",
        "validate b",
        "upscale the inputs with b",
        "fit the ensemble",
        "pack track1-val.zip",
    ]


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("import torch\nSHIFT = torch.load('{}/shift.pth')", "pretrained weights that own.py loads"),
        ("SHIFT = float(open(__file__.replace('.py', '.txt')).read())", "fails when copied"),
        ("from models.shift import SHIFT", "the name of a package of lfsr"),
    ],
)
def test_a_model_file_that_cannot_enter_is_refused_before_training(code, message, lfsr):
    write(OWN, "own.py"), write(code.format(Path.cwd()), "parts.py"), write("0", "parts.txt")
    torch.save(torch.zeros(()), "shift.pth"), write("SHIFT = 0", "models/shift.py")
    assert message in lfsr("run --track 1 --data data --preset quick --steps 1 --model own.py", fails=True)
    assert not Path("runs").exists()


def test_own_weights_go_with_the_code_that_trained_them_and_no_other(lfsr):
    for name, shift in [("one", 0), ("two", 0.5)]:
        write(OWN, f"{name}/own.py"), write(f"SHIFT = {shift}", f"{name}/parts.py")
        lfsr(f"train --data data --preset quick --steps 1 --model {name}/own.py --run {name}/run")
    weights = "--data data --weights one/run/weights.safetensors"
    means = lfsr(f"evaluate {weights} two/run/weights.safetensors --model two/own.py one/own.py")["means"]
    assert means[1]["psnr"] > 20 > 7 > means[2]["psnr"]
    write("SHIFT = 0.25", "one/parts.py")
    assert "trained with other code" in lfsr(f"evaluate {weights} --model one/own.py", fails=True)
    assert len(lfsr(f"run --track 1 --preset quick {weights} --model one/run/code/own.py")["weights"]) == 1


def test_a_configs_declaration_covers_only_its_own_weights(lfsr):
    for name in ("mine", "theirs"):
        models.save(models.build("epit", channels=4, depth=1), f"{name}.safetensors")
    write('track = 1\ndata = "data"\nweights = "mine.safetensors"\ntrained_on = "EPFL"')
    assert "count as pretrained" in lfsr("run --config entry.toml --weights theirs.safetensors", fails=True)


def test_track_3_adds_a_round_on_external_data_to_the_members_of_track_1():
    write_scenes(Path("more"), ["DLFD/training/s"], first_seed=30)
    text = f"{ENTRY}[members.b]\n{TINY}external = true\n[members.lf_det]\nexternal = false"
    assert list(recipes(text, track=3, external=Path("more"))) == ["a", "lf_det", "b", "a-external"]


def test_the_resolved_config_has_the_minutes_that_a_member_got(lfsr):
    entry = ENTRY.replace("steps = 2", "minutes = 0.002")
    for text in (entry, f"{entry}[members.b]\n{TINY}"):
        lfsr(f"run --config {write(text)} --run run")
    members = tomllib.loads(Path("run/track1-resolved.toml").read_text())["members"]
    assert (members["a"]["minutes"], members["b"]["minutes"]) == (0.002, 0.001)


def test_a_network_at_two_tile_sizes_has_twice_the_flops_and_the_same_parameters():
    config = models.configure("epit", channels=4, depth=1)
    one, again, other = count_members([("a", config), ("a", config), ("b", config)], 1)
    assert (again.params, again.flops, other) == (0, one.flops, one)

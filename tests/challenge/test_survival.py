"""Kills, signals, full disks and rival processes."""

import os
import random
import resource
import shlex
import shutil
import signal
import time
from pathlib import Path

import pytest

from challenge.files import claim
from challenge.training.checkpoints import LATEST
from models.weights import read_checkpoint
from tests.processes import assert_same_training, finished, started, wait_for

TRAIN = "train --model epit --data data --run run --preset quick --set channels=8 depth=1 heads=1"
TRACK_1 = "run --track 1 --data data --preset quick --steps 30 --tta 8"
MEMBERS = ["gtf", "lf_det", "lftransmamba"]
# What lies in the run folder while each stage is at work. A partial file is one that is being written.
STAGES = [
    "../cache/*/.partial-*",
    *(f"members/{name}/{file}" for name in MEMBERS for file in ["training.json", ".partial-*.pt", ".partial-*.safe*"]),
    ".partial-*.json",
    "members/*/outputs/*/*/test/.partial-*",
    ".partial-*.npz",
    "members/*/outputs/*/*/inference/.partial-*",
    "submissions/.partial-*.zip",
]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.slow
def test_a_run_that_is_killed_again_and_again_ends_as_an_unbroken_one(untrained, monkeypatch):
    """LFSR_KILLS sets their number. Each comes as a stage shows itself, or at a random time after that."""
    kills, chance = int(os.environ.get("LFSR_KILLS", "4")), random.Random(0)
    finished(f"{TRACK_1} --run unbroken")
    monkeypatch.setenv("LFSR_CACHE", "cache")
    order = [*range(len(STAGES))] * (kills // len(STAGES)) + chance.sample(range(len(STAGES) - 1), kills % len(STAGES))
    Path("run").mkdir()
    for stage in (STAGES[index] for index in sorted([*order[:-1], len(STAGES) - 1])):
        stale = set(Path("run").glob(stage)) if "partial" in stage else set()
        with started(f"{TRACK_1} --run run", "log") as process:
            if not wait_for(lambda: set(Path("run").glob(stage)) - stale, process):  # noqa: B023
                assert process.returncode == 0, Path("log").read_text()
                break
            time.sleep(0 if "partial" in stage else chance.uniform(0, 2))
        print(f"Killed at {stage}")
    finished(f"{TRACK_1} --run run")
    for name in MEMBERS:
        assert_same_training(f"run/members/{name}", f"unbroken/members/{name}")
    assert (
        Path("run/submissions/track1-val.zip").read_bytes() == Path("unbroken/submissions/track1-val.zip").read_bytes()
    )
    assert not [*Path().rglob(".partial-*")]


@pytest.mark.slow
def test_sigterm_saves_and_prints_a_command_that_resumes(untrained):
    command = f"{TRAIN} --steps 401"
    with started(command, "log") as process:
        assert wait_for(Path("run", LATEST).exists, process)
        process.terminate()
        assert process.wait() == 128 + signal.SIGTERM
    step = read_checkpoint(Path("run", LATEST))["step"]
    assert step < 401
    again = shlex.split(Path("log").read_text().split("To resume, run: ")[1])
    assert f"resuming at step {step}." in finished("", prefix=again)[1]


def test_a_full_disk_gets_a_message_and_leaves_the_run_whole(untrained, lfsr):
    lfsr(f"{TRAIN} --steps 2")
    before, limits = contents("run"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(
        resource.RLIMIT_FSIZE, (20_000, limits[1])
    )  # writes then fail part of the way, as on a full disk
    try:
        message = lfsr(f"{TRAIN} --steps 4", fails=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert f"cannot write run/{LATEST}" in message
    assert {path for path, data in before.items() if path.read_bytes() != data} == {Path("run/training.json")}
    assert not [*Path("run").rglob(".partial-*")]
    lfsr(f"{TRAIN} --steps 4")
    assert read_checkpoint(Path("run", LATEST))["step"] == 4


def test_the_data_folder_is_only_read(untrained, lfsr):
    before = contents("data")
    lfsr(f"{TRAIN} --steps 1")
    assert contents("data") == before


@pytest.mark.parametrize(
    ("folder", "command"),
    [("run", f"{TRAIN} --steps 1"), ("run", f"{TRACK_1} --run run"), ("run/members/gtf", f"{TRACK_1} --run run")],
)
def test_a_second_process_on_a_run_is_turned_away(folder, command, untrained, lfsr):
    with claim(Path(folder)):
        assert f"{folder} is in use by another lfsr process" in lfsr(command, fails=True)
    assert not [*Path("run").rglob("*.pt")]


def test_members_trained_as_separate_jobs_are_packed_from_another_place(untrained, lfsr, monkeypatch):
    command = "run --track 1 --data data --run run --preset quick --steps 1 --model gtf lftransmamba"
    with claim(Path("run/members/gtf")):  # as if that job were under way
        assert lfsr(f"{command} --only lftransmamba")["trained"] == ["lftransmamba"]
    lfsr(f"{command} --only gtf")
    assert "--only names epit" in lfsr(f"{command} --only epit", fails=True)

    Path("elsewhere").mkdir()
    for folder in ("data", "run"):
        shutil.move(folder, "elsewhere")
    monkeypatch.chdir("elsewhere")
    monkeypatch.setenv("LFSR_CACHE", "cache")
    monkeypatch.delattr("challenge.training.job.Job.run")
    assert list(lfsr(command)["weights"]) == ["gtf", "lftransmamba"]

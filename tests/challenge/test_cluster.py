"""Several processes, over gloo."""

import os
import signal
import socket
import sys
from pathlib import Path

import pytest

from challenge.training.checkpoints import LATEST
from models.weights import read_checkpoint
from tests.processes import assert_same_training, finished, started, wait_for
from tests.scenes import write_scenes

pytestmark = pytest.mark.slow
TRAIN = "train --model lftransmamba --data data --preset quick --precision fp32 --set channels=12 states=2"


def test_two_processes_learn_what_one_does_from_the_same_batch(untrained):
    """Three patches divide unevenly. The masks and the stochastic depth are random, by the patch."""
    command = f"{TRAIN} drop_path=0.3 mask_ratio=0.3 --batch 3 --micro-batch 1 --steps 5"
    finished(f"{command} --run one")
    finished(f"{command} --run two --gpus 2")
    assert_same_training("one", "two", tolerance=2e-5)


def test_a_track_raises_a_small_batch_shares_out_the_scenes_and_goes_on_with_one_process(untrained):
    write_scenes(Path("data"), ["NTIRE_Val_Real/inference/02"], first_seed=9)
    command = "run --track 1 --data data --preset quick --model gtf"
    result, said = finished(f"{command} --run two --steps 6 --gpus 2")
    assert "batch rises from 1 to 2" in said
    assert said.count("Track 1 in two") == 1

    # By the rule, that was three steps of two patches at 1.41 times the rate.
    assert read_checkpoint(Path("two/members/gtf", LATEST))["Adam"]["state"][0]["step"] == 3
    packed = Path(result["zips"][0]).read_bytes()
    for derived in [*Path("two").rglob("*.stamp")]:
        derived.unlink()
    assert finished("pack --track 1 --run two")[0]["psnr"] == result["psnr"]
    assert Path(result["zips"][0]).read_bytes() == packed
    assert "resuming at step 6" in finished(f"{command} --run two --steps 7")[1]


def test_a_mistake_is_told_once(untrained):
    assert finished(f"{TRAIN} --run run --gpus 2 --data nowhere", status=2)[1].count("no such folder") == 1


def test_two_nodes_end_as_if_unbroken_after_one_is_killed_and_both_are_stopped(untrained):
    def node(rank, port, run):
        torchrun = (
            f"-m torch.distributed.run --nnodes 2 --node-rank {rank} --master-addr 127.0.0.1 --master-port {port}"
        )
        command = f"{torchrun} -m -- challenge {TRAIN} --batch 2 --steps 401 --run {run}"
        return started(command, f"node-{rank}.log", prefix=[sys.executable])

    def on_two_nodes(run, disturb=None):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        checkpoint = Path(run, LATEST)
        before = checkpoint.exists() and checkpoint.stat().st_ino
        with node(0, port, run) as first, node(1, port, run) as second:
            if disturb:
                assert wait_for(lambda: saved_anew(checkpoint, before), first), Path("node-0.log").read_text()
                disturb(first, second)
            return first.wait(600), second.wait(600), Path("node-0.log").read_text()

    assert on_two_nodes("unbroken")[:2] == (0, 0)
    *statuses, said = on_two_nodes("run", lambda _, second: os.killpg(second.pid, signal.SIGKILL))
    assert all(statuses)
    assert "resume" in said
    *statuses, said = on_two_nodes("run", lambda *nodes: [one.terminate() for one in nodes])
    assert "To resume, run: the same torchrun command" in said
    *statuses, said = on_two_nodes("run")
    assert statuses == [0, 0]
    assert "resuming at step" in said
    assert_same_training("run", "unbroken")


def saved_anew(checkpoint, before):
    try:
        return checkpoint.stat().st_ino != before
    except FileNotFoundError:
        return False

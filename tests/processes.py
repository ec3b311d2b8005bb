"""Run lfsr in processes of its own."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from torch.testing import assert_close

from challenge.training.checkpoints import LATEST
from models.weights import read_checkpoint

LFSR = [sys.executable, "-m", "challenge"]
_PATIENCE = 600  # seconds; only a hang takes that long


@contextmanager
def started(command, log, prefix=LFSR, **options):
    """In a process group that ends with the block. Standard error goes to the file `log`."""
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    with Path(log).open("w") as errors:
        process = subprocess.Popen(
            [*prefix, *command.split()],
            stdout=subprocess.PIPE,
            stderr=errors,
            env=environment,
            start_new_session=True,
            **options,
        )
    with process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def finished(command, status=0, **options):
    """Its JSON, and what it said."""
    with started(f"{command} --json", "finished.log", **options) as process:
        output = process.communicate(timeout=_PATIENCE)[0]
    said = Path("finished.log").read_text()
    assert process.returncode == status, said
    assert "Traceback" not in said
    return json.loads(output or "null"), said


def wait_for(condition, process):
    """False if the process ends first."""
    end = time.monotonic() + _PATIENCE
    while not condition():
        if process.poll() is not None:
            return False
        assert time.monotonic() < end
        time.sleep(0.0005)
    return True


def assert_same_training(folder, other, tolerance=0):
    ours, theirs = (read_checkpoint(Path(one, LATEST)) for one in (folder, other))
    for part in ("step", "network", "average", "best"):
        assert_close(ours[part], theirs[part], rtol=0, atol=tolerance)
    assert_close(ours["Adam"]["state"], theirs["Adam"]["state"], rtol=0, atol=tolerance)
    assert_close(*([row["psnr"] for row in one["history"]] for one in (ours, theirs)), rtol=0, atol=tolerance)

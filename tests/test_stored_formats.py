"""Files in `stored/` were written by released versions, and every later one must open them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import models
from challenge.cli import main
from challenge.data.mat import write_mat
from models.registry import ARCHITECTURES

STORED = Path(__file__).parent / "stored" / "format_1"
TRAIN = ["train", "--model", "lftransmamba", "--data", "data", "--run", "run/members/lftransmamba", "--preset", "quick"]
TRAIN += ["--steps", "2", "--set", "channels=4", "states=1", "--json"]


def write_data():
    """Integer arithmetic, so that the files are the same on every machine."""
    u, v, y, x, c = np.indices((5, 5, 40, 40, 3))
    for n, name in enumerate(["A/training/a", "A/test/b", "NTIRE_Val_Real/inference/c"]):
        write_mat(Path(f"data/{name}.mat"), (abs((u + v + 2 * y + (n + 1) * x) % 64 - 32) * 6 + 20 * c).astype("uint8"))


@pytest.mark.parametrize("name", sorted(ARCHITECTURES.keys() - {"user"}))
def test_stored_weights_compute_what_they_did(name):
    network = models.load(STORED / f"{name}.safetensors")
    side = network.config.signature.views_in
    with torch.no_grad():
        output = network(torch.arange(side**2 * 6).reshape(1, side, side, 2, 3).sin() / 2 + 0.5)
    np.testing.assert_allclose(
        output.flatten()[:: 17 if output.numel() > 17 else 1], np.load(STORED / f"{name}.npy"), atol=1e-5
    )


def test_a_stored_run_resumes_and_packs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(STORED / "run", "run")
    write_data()
    Path("run/members/lftransmamba/weights.safetensors").unlink()  # so that the checkpoint must supply them
    assert main(TRAIN) == 0
    assert "resuming at step 2" in capsys.readouterr().err
    assert main(["pack", "--track", "3", "--run", "run", "--data", "data", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["weights"] == {"lftransmamba": 1}

from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import models
from challenge.inference.predict import Inference, predict
from challenge.runtime import Runtime
from tests.model_files import BASICLFSR_STYLE, OUR_STYLE

pytestmark = pytest.mark.usefixtures("untrained")
TRAIN = "train --model net.py --data data --run run --preset quick --steps 3"
WEIGHTS = "--weights run/weights.safetensors"


def write_model(code, name="net.py"):
    Path(name).write_text(code)
    return name


def test_a_file_in_our_layout_trains_scores_upscales_and_is_counted(lfsr):
    write_model(OUR_STYLE)
    lfsr(TRAIN)
    assert models.load("run/weights.safetensors", "net.py").module.body[1].num_batches_tracked == 3
    assert len(lfsr(f"evaluate --model net.py {WEIGHTS} --data data")["scenes"]) == 4
    lfsr(f"upscale data/NTIRE_Val_Real/inference/01.mat --model net.py {WEIGHTS} --out views")
    assert len(list(Path("views").glob("View_*.png"))) == 25
    assert lfsr("budget --model net.py")["flops"] == 32 * 32 * (25 * 32 * 9 + 2 * 32 + 32 * 400 + 400)


def test_weights_never_bring_their_code(lfsr):
    write_model(OUR_STYLE)
    lfsr(TRAIN)
    assert "--model" in lfsr(f"evaluate {WEIGHTS} --data data", fails=True)
    write_model(OUR_STYLE.replace("32", "16"))
    assert "do not fit" in lfsr(f"evaluate --model net.py {WEIGHTS} --data data", fails=True)


def test_a_run_survives_a_new_comment_but_not_new_code(lfsr):
    write_model(OUR_STYLE)
    lfsr(TRAIN)
    before = Path("run/weights.safetensors").read_bytes()
    write_model("\ufeff# a remark\r\n" + OUR_STYLE.replace("\n", "\r\n"))
    lfsr(TRAIN)
    write_model(OUR_STYLE.replace("4) + F", "4) - F"))
    assert "run" in lfsr(TRAIN, fails=True)
    assert Path("run/weights.safetensors").read_bytes() == before


@pytest.mark.parametrize(("h", "w"), [(3, 5), (33, 40)])
def test_a_basiclfsr_file_gets_mosaics_of_whole_tiles(h, w):
    network, low, seen = models.build(write_model(BASICLFSR_STYLE)).eval(), torch.rand(5, 5, h, w), []
    network.module.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0][0, 0]))
    large = predict(network, low, Inference(), Runtime(torch.device("cpu")))
    assert_close(large, low.repeat_interleave(4, 2).repeat_interleave(4, 3) / 2)
    assert {mosaic.shape for mosaic in seen} == {(160, 160)}
    assert seen[0][1 * 32 + 2, 3 * 32 + 4] == low[1, 3, 2, 4]


def test_a_basiclfsr_checkpoint_loads_into_its_file():
    state = {"module.conv.weight": torch.full((1, 1, 1, 1), 2.0), "module.conv.bias": torch.ones(1)}
    torch.save({"epoch": 3, "state_dict": state}, "theirs.pth")
    assert (models.load("theirs.pth", write_model(BASICLFSR_STYLE))(torch.ones(1, 5, 5, 2, 2)) == 3).all()


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def build(:", "SyntaxError"),
        ("\nimport no_such_library", "line 2: ModuleNotFoundError"),
        ("x = 1", "must define build()"),
        (OUR_STYLE.replace(".unflatten(1, (5, 5))", ""), "expected (1, 5, 5, 128, 128)"),
        (OUR_STYLE.replace("Conv2d(25", "Conv2d(24"), "line 14: RuntimeError"),
    ],
)
def test_a_faulty_file_is_explained(lfsr, code, message):
    error = lfsr(f"budget --model {write_model(code)}", fails=True)
    assert "net.py" in error
    assert message in error


def test_a_missing_file_is_named(lfsr):
    assert "absent.py: there is no such model file" in lfsr("budget --model absent.py", fails=True)

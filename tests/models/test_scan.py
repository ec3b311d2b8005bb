import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

from benchmarks.recurrence import plain_recurrence, scan_inputs
from models.kernels import scan
from models.kernels.scan import selective_scan


@pytest.mark.parametrize(
    "sizes", [(1, 1, 1, 1, 1), (2, 32, 16, 16, 1), (3, 33, 20, 5, 2), (1, 150, 80, 16, 5), (2, 70, 32, 4, 2, 30.0)]
)
def test_outputs_and_gradients_match_the_plain_recurrence(sizes):
    assert_matches_plain_recurrence(sizes, "cpu")


@pytest.mark.gpu
@pytest.mark.parametrize("sizes", [(1, 70, 4, 2, 2), pytest.param((2, 33, 36, 3, 1, 30.0), marks=pytest.mark.slow)])
def test_the_triton_kernels_match_it_too(sizes, monkeypatch):
    kernels = pytest.importorskip("models.kernels.scan_gpu")
    device = "cuda" if torch.cuda.is_available() else "cpu"
    if device == "cpu":  # Triton's interpreter is slow, so pad the channels no more than these kernels need
        monkeypatch.setattr(scan, "WIDTH", 4)
        monkeypatch.setattr(scan, "_kernels", lambda signal: (kernels.forward, kernels.backward, signal.device))
    # The steps' gradient is a running sum, whose rounding follows a chunk's largest term.
    assert_matches_plain_recurrence(sizes, device, share_of_largest=5e-5)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
def test_they_do_at_the_published_width():
    assert_matches_plain_recurrence((3, 1000, 80, 16, 5), "cuda")


def assert_matches_plain_recurrence(sizes, device, share_of_largest=1e-5):
    floats, orders = scan_inputs(*sizes)
    fast = selective_scan(*(x.to(device) for x in (*floats, orders))).cpu()
    plain = plain_recurrence(*(x.double() for x in floats), orders).float()
    upstream = torch.randn_like(fast)
    results = [(output, *torch.autograd.grad(output, floats, upstream)) for output in (fast, plain)]
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected, rtol=1e-4, atol=share_of_largest * expected.abs().max().item())


@pytest.mark.slow
def test_the_triton_kernels_compile_for_a100_and_h100(monkeypatch):
    pytest.importorskip("triton")
    monkeypatch.delenv("TRITON_INTERPRET", raising=False)
    output = subprocess.check_output(
        [sys.executable, "-m", "tests.models.compile_triton"], cwd=Path(__file__).parents[2]
    )
    assert output.count(b"bytes of cubin") == 4 * 2


@pytest.mark.parametrize("index", range(5))
def test_a_nan_in_any_input_reaches_the_output(index):
    floats, orders = scan_inputs(1, 4, 16, 2, 1)
    floats[index].data.view(-1)[0] = torch.nan
    assert selective_scan(*floats, orders).isnan().any()


def test_training_keeps_a_small_share_of_the_states():
    floats, orders = scan_inputs(1, 1024, 32, 16, 2)
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.numel()) or x, lambda x: x):
        selective_scan(*floats, orders)
    assert sum(saved) < 4 * 1024 * 32 * 16 / 7


def test_the_operator_is_registered_consistently():
    floats, orders = scan_inputs(2, 40, 20, 4, 2)
    assert set(torch.library.opcheck(torch.ops.lfsr.selective_scan.default, (*floats, orders)).values()) == {"SUCCESS"}

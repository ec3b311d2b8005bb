"""The GPU against the CPU. `make gpu-check` runs these."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

import models
from challenge.inference.predict import Inference, predict
from challenge.inference.tiling import Tiling
from challenge.runtime import Runtime
from challenge.training.learner import Learner
from challenge.training.recipe import Memory
from tests.challenge.test_devices import CPU, patches, small_recipe
from tests.models.test_networks import SMALL, shapes

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")]


@pytest.mark.parametrize("name", SMALL)
def test_upscaling_gives_the_cpus_result(name):
    network, low = models.build(name, **SMALL[name]).eval(), torch.rand(shapes(name, 1, 11, 14)[0])[0]
    inference = Inference(tiling=Tiling(size=8))
    expected = predict(network, low, inference, Runtime(CPU))
    for precision, tolerance in [("fp32", 1e-4), ("auto", 3e-2)]:
        actual = predict(network, low, inference, Runtime.choose(precision))
        assert_close(actual, expected, rtol=0, atol=tolerance * expected.abs().max().item())


@pytest.mark.parametrize("name", SMALL)
def test_a_step_never_waits_for_the_device(name):
    learner = Learner(small_recipe(name), Runtime.choose())
    batch = patches(name, learner.runtime.device)
    learner.learn(*batch, 1e-3)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = learner.learn(*batch, 1e-3)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


def test_cuda_graphs_with_accumulation_learn_what_eager_steps_do():
    recipe, runtime = replace(small_recipe("epit"), memory=Memory(micro_batch=1)), Runtime.choose("fp32")
    learners, batch = (
        [Learner(recipe, runtime, compile=compile) for compile in (True, False)],
        patches("epit", runtime.device),
    )
    losses = [[learner.learn(*batch, 1e-3).item() for _ in range(5)] for learner in learners]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)


def test_a_track_runs_from_the_command_line(untrained, lfsr):
    assert lfsr("run --track 1 --data data --preset quick --steps 3")["zips"]

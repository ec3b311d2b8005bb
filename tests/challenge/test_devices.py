"""The GPU's path, as far as a CPU can check it. The tests on a real one are in `test_gpu.py`."""

import sys
from dataclasses import replace

import pytest
import torch
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves

import models
from challenge.inference.predict import Inference, blend_tiles
from challenge.runtime import Runtime
from challenge.training.learner import Learner
from challenge.training.presets import preset_recipe
from models.kernels.launch import lacking_to_compile
from tests.models.test_networks import SMALL, shapes

CPU, META = torch.device("cpu"), torch.device("meta")


def small_recipe(name, preset="paper"):
    recipe = preset_recipe(preset, name)
    return replace(recipe, network=models.configure(recipe.network, **SMALL[name]), batch=2)


def patches(name, device=CPU):
    generator = torch.Generator().manual_seed(0)
    return [torch.rand(shape, generator=generator).to(device) for shape in shapes(name, 2, 4, 4)]


class OneDevice(TorchFunctionMode):
    """CUDA refuses to mix its tensors with the CPU's, or copies them and waits. The meta device is more lenient."""

    def __torch_function__(self, function, types, arguments=(), keywords=None):
        tensors = [x for x in tree_leaves((arguments, keywords)) if isinstance(x, torch.Tensor) and x.ndim]
        assert len({x.device for x in tensors}) <= 1, f"{function} mixes devices"
        return function(*arguments, **keywords or {})


def test_the_watch_for_mixed_devices_sees_an_index_on_the_cpu():
    with OneDevice(), pytest.raises(AssertionError, match="mixes devices"):
        torch.ones(3, device=META)[torch.arange(2)]


@pytest.mark.parametrize(("name", "preset"), [*((name, "paper") for name in SMALL), ("gtf_tiny", "quick")])
def test_a_step_and_an_upscale_leave_nothing_on_the_cpu_and_never_wait_for_a_value(name, preset, monkeypatch):
    """A meta tensor has no values, so reading one raises an error."""
    monkeypatch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", lambda _: None)
    learner = Learner(small_recipe(name, preset), Runtime(META))
    given, expected = shapes(name, 1, 3, 40)
    with OneDevice():
        loss = learner.learn(*patches(name, META), 1e-3)
        large = blend_tiles(learner.average.eval(), torch.rand(given, device=META)[0], Inference(), Runtime(META))
    assert loss.device == large.device == META
    assert large.shape == expected[1:]


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALL)
def test_every_network_compiles_to_one_graph_on_the_path_of_gpus(name):
    learner = Learner(small_recipe(name), Runtime(META))
    torch.compiler.reset()
    output = torch.compile(learner.network, backend="eager", fullgraph=True)(patches(name, META)[0])
    output.sum().backward()
    assert all(parameter.grad is not None for parameter in learner.network.parameters())


def test_without_a_compiler_only_asking_to_compile_fails(monkeypatch):
    monkeypatch.setenv("CC", "no-such-compiler")
    monkeypatch.setenv("CXX", "no-such-compiler")
    monkeypatch.setattr("challenge.runtime.lacking_to_compile", lacking_to_compile.__wrapped__)
    assert not Runtime(torch.device("cuda")).compiles(long_run=True)
    with pytest.raises(ValueError, match="needs a compiler"):
        Runtime.choose(compile=True)


def flat_weights(learner):
    return torch.nn.utils.parameters_to_vector(learner.network.parameters()).detach()


@pytest.mark.parametrize("preset", ["paper", "quick"])
def test_in_fp16_a_step_that_overflows_changes_nothing_and_lowers_the_scale(preset):
    recipe = replace(small_recipe("epit", preset), zero_head=False)
    learner, exact = Learner(recipe, Runtime(CPU, "fp16")), Learner(recipe, Runtime(CPU))
    start = flat_weights(learner)
    learner.scaler = torch.GradScaler("cpu", init_scale=2.0**60, backoff_factor=2.0**-48)
    learner.learn(*patches("epit"), 1e-3)
    assert torch.equal(flat_weights(learner), start)
    assert learner.scaler.get_scale() == 2**12
    assert_close(learner.learn(*patches("epit"), 1e-3), exact.learn(*patches("epit"), 1e-3), rtol=1e-2, atol=0)
    assert torch.cosine_similarity(flat_weights(learner) - start, flat_weights(exact) - start, dim=0) > 0.9

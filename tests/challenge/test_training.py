import copy
import math
import re
import signal
from dataclasses import replace
from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import models
from challenge.data.datasets import find_training_data, require_scenes
from challenge.data.patches import Sampling
from challenge.data.scene import Layout
from challenge.files import read_record
from challenge.runtime import Runtime
from challenge.stopping import Stopped, handling_signals
from challenge.tasks import UPSCALE
from challenge.training import loop
from challenge.training.checkpoints import LATEST, PREVIOUS
from challenge.training.job import RECORD, WEIGHTS, Job
from challenge.training.learner import Learner
from challenge.training.losses import ohem_charbonnier
from challenge.training.optimisers import Muon
from challenge.training.presets import preset_recipe
from challenge.training.recipe import Memory, Recipe
from models.weights import read_checkpoint
from tests.model_files import BATCH_NORMED
from tests.scenes import SMALL_DATA, write_scenes

FP32 = Runtime(torch.device("cpu"))
RECIPE = Recipe(
    network=models.configure("lftransmamba_k6", channels=16, groups=1, states=2),
    sampling=Sampling(patch=4),
    batch=3,
    optimiser="muon",
    ema_decay=0.9,
    steps=6,
    validations=3,
)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return find_training_data(write_scenes(tmp_path_factory.mktemp("data"), SMALL_DATA[:3]), Layout())


@pytest.fixture
def job(data, tmp_path):
    return Job("member", tmp_path / "member", RECIPE, data.training, data.validation)


def batch():
    return torch.rand(3, 5, 5, 4, 4), torch.rand(3, 5, 5, 16, 16)


def test_ohem_averages_each_patchs_hardest_pixels():
    output = torch.randn(2, 1, 1, 3, 5) * torch.tensor([1, 0.001]).reshape(2, 1, 1, 1, 1)
    hardest = np.sort(np.sqrt(output.flatten(1).numpy() ** 2 + 1e-6))[:, -7:]
    assert ohem_charbonnier(output, torch.zeros_like(output), 0.5).item() == pytest.approx(hardest.mean())


def test_muon_agrees_with_pytorchs_on_flattened_convolutions():
    ours = [torch.full(shape, 0.1, requires_grad=True) for shape in [(16, 4, 3, 3), (16, 4, 3, 3), (40, 12)]]
    theirs = [weight.detach().flatten(1).clone().requires_grad_() for weight in ours]
    reference = torch.optim.Muon(theirs, 0.1, weight_decay=2, momentum=0.9, adjust_lr_fn="match_rms_adamw")
    muon = Muon(ours, 0.1, 0.9, 2, torch.float32)
    for _ in range(3):
        for a, b in zip(ours, theirs, strict=True):
            a.grad = torch.randn_like(a)
            b.grad = a.grad.flatten(1).clone()
        muon.step()
        reference.step()
    for a, b in zip(ours, theirs, strict=True):
        assert (a.flatten(1) - b).norm() < 0.03 * b.norm()  # PyTorch's iterates in bf16


def test_the_published_schedule_converts_to_steps():
    recipe = preset_recipe("paper", "gtf_tiny")
    assert recipe.total_steps(epoch=800) == 18_000
    rates = [recipe.rate(step, recipe.progress(step, 0, 800)) for step in (0, 7_999, 8_001, 17_999)]
    assert rates == [4e-4, 4e-4, 2e-4, 1e-4]


@pytest.mark.parametrize("model", ["gtf", "gtf_tiny", "lf_det", "lftransmamba"])
def test_fast_trains_the_published_size_on_a_fifth_of_the_patches(model, tmp_path):
    (scene,) = require_scenes(
        write_scenes(tmp_path, ["A/training/a"], views=9, height=128, width=128), "training", Layout()
    )
    paper, fast = (preset_recipe(preset, model) for preset in ("paper", "fast"))
    patches = [one.epochs * UPSCALE.sampler([scene], one.sampling, 0).epoch for one in (paper, fast)]
    assert patches[0] == 5 * patches[1]
    with torch.device("meta"):
        sizes = [[weight.shape for weight in models.build(one.network).parameters()] for one in (paper, fast)]
    assert sizes[0] == sizes[1]


def test_the_first_budget_to_run_out_ends_training():
    recipe = replace(RECIPE, steps=100, minutes=1.0)
    assert [recipe.progress(*spent, 1) for spent in [(50, 6), (10, 45), (10, 99)]] == [0.5, 0.75, 1]


@pytest.mark.parametrize(
    ("memory", "randomness"), [(Memory(micro_batch=2), 0.0), (Memory(checkpoint_activations=True), 0.3)]
)
def test_saving_memory_leaves_the_gradients_alone(memory, randomness):
    recipe = replace(RECIPE, network=replace(RECIPE.network, drop_path=randomness, mask_ratio=randomness), loss="ohem")
    plain, frugal, patches = Learner(recipe, FP32), Learner(replace(recipe, memory=memory), FP32), batch()
    assert_close(frugal.learn(*patches, 0), plain.learn(*patches, 0))
    for ours, theirs in zip(frugal.optimisers, plain.optimisers, strict=True):  # their averages hold the gradients
        assert_close(ours.state_dict()["state"], theirs.state_dict()["state"], rtol=1e-3, atol=1e-9)


def test_checkpointing_keeps_fewer_activations():
    def saved(memory):
        learner, sizes = Learner(replace(RECIPE, memory=memory), FP32), []
        with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()) or x, lambda x: x):
            learner.network(batch()[0])
        return sum(sizes)

    assert saved(Memory(checkpoint_activations=True)) < saved(Memory()) / 2


def test_after_their_steps_batch_norms_keep_their_statistics_and_still_learn():
    network = models.configure("distg_disp", channels=2, feature_units=0, cost_channels=2, cost_units=0)
    learner, changed = Learner(Recipe(network=network, batch=1, norm_steps=2), FP32), []
    norm = learner.network.features[1]
    for _ in range(4):
        before = norm.running_mean.clone(), norm.bias.clone()
        learner.network.train()  # as after a validation
        learner.learn(torch.rand(1, 9, 9, 3, 3), torch.rand(1, 1, 1, 3, 3), 0.1)
        changed.append([not torch.equal(*pair) for pair in zip(before, (norm.running_mean, norm.bias), strict=True)])
    assert changed == [[True, True]] * 2 + [[False, True]] * 2


def test_the_average_trails_the_weights_by_the_decay():
    learner = Learner(RECIPE, FP32)
    learner.patches, start = 3000, learner.network.head.taps.weight.clone()
    learner.learn(*batch(), 0.1)
    assert_close(learner.average.head.taps.weight, 0.9 * start + 0.1 * learner.network.head.taps.weight)


def test_the_weights_file_has_the_best_validated_weights(job, monkeypatch):
    scores, seen = iter([30.0, 31.0, 29.0]), []

    def validate(learner, _):
        seen.append(learner.average.head.taps.weight.cpu().clone())
        return next(scores)

    monkeypatch.setattr(loop, "validate", validate)
    job.run(FP32)
    assert [torch.equal(models.load(job.folder / WEIGHTS).head.taps.weight, x) for x in seen] == [False, True, False]


def interrupt(job, monkeypatch, step):
    learn = Learner.learn

    def learn_until(learner, *arguments):
        if learner.step == step:
            raise KeyboardInterrupt
        return learn(learner, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(Learner, "learn", learn_until)
        with pytest.raises(KeyboardInterrupt):
            job.run(FP32)


DAMAGES = [lambda path: path.write_bytes(path.read_bytes()[:-99]), lambda path: path.unlink()]


def learned(job):
    return {part: read_checkpoint(job.folder / LATEST)[part] for part in ("network", "average", "best")}


@pytest.fixture(scope="module")
def unbroken(data, tmp_path_factory):
    job = Job("member", tmp_path_factory.mktemp("unbroken"), RECIPE, data.training, data.validation)
    job.run(FP32)
    return learned(job)


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(job, damage, unbroken, monkeypatch, capsys):
    interrupt(job, monkeypatch, step=5)
    damage(job.folder / LATEST)
    interrupt(job, monkeypatch, step=5)
    assert re.search(f"{LATEST}.*Falling back.*resuming at step 2", capsys.readouterr().err, re.DOTALL)
    assert read_checkpoint(job.folder / PREVIOUS)["step"] == 2  # the damaged one has not taken its place
    job.run(FP32)
    assert_close(learned(job), unbroken, rtol=0, atol=0)


@pytest.mark.parametrize("damage", DAMAGES)
def test_without_a_usable_checkpoint_training_never_restarts_over_weights(job, damage, monkeypatch):
    interrupt(job, monkeypatch, step=5)
    for name in (LATEST, PREVIOUS):
        damage(job.folder / name)
    with pytest.raises(ValueError, match=f"{LATEST}.*never restarts"):
        job.run(FP32)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
@pytest.mark.parametrize(("place", "call", "step"), [((Learner, "learn"), 3, 3), ((loop, "validate"), 2, 4)])
def test_a_signal_saves_the_step_and_any_validation_owed(number, place, call, step, job, unbroken, monkeypatch):
    original, calls = getattr(*place), count(1)

    def signalled(*arguments):
        if next(calls) == call:
            signal.raise_signal(number)
        return original(*arguments)

    monkeypatch.setattr(*place, signalled)
    with pytest.raises(Stopped) as stop, handling_signals():
        job.run(FP32)
    assert (stop.value.status, read_checkpoint(job.folder / LATEST)["step"]) == (128 + number, step)
    job.run(FP32)
    assert [row["step"] for row in read_record(job.folder / RECORD)["history"]] == [2, 4, 6]
    assert_close(learned(job), unbroken, rtol=0, atol=0)


def test_a_finished_job_goes_on_when_given_more_steps(job, capsys):
    job.run(FP32)
    longer = replace(job, recipe=replace(RECIPE, steps=9), may_extend=True)
    longer.run(FP32)
    assert "resuming at step 6" in capsys.readouterr().err
    assert [row["step"] for row in read_record(job.folder / RECORD)["history"]] == [2, 4, 6, 9]
    assert longer.is_finished()
    with pytest.raises(ValueError, match="steps was 9, now 6"):
        replace(job, may_extend=True).is_finished()


def test_a_smaller_share_of_the_minutes_leaves_a_finished_member_alone(job):
    replace(job, recipe=replace(RECIPE, steps=None, minutes=0.004)).run(FP32)
    assert replace(job, recipe=replace(RECIPE, steps=None, minutes=0.003)).is_finished()


def test_other_data_or_another_recipe_needs_a_new_folder(job):
    job.run(FP32)
    assert replace(job, recipe=replace(RECIPE, memory=Memory(micro_batch=1))).is_finished()
    with pytest.raises(ValueError, match=r"steps was 6, now 7.*new folder"):
        replace(job, recipe=replace(RECIPE, steps=7)).is_finished()
    with pytest.raises(ValueError, match="architecture was lftransmamba, now gtf"):
        replace(job, recipe=replace(RECIPE, network=models.configure("gtf", channels=16, heads=4))).is_finished()
    with pytest.raises(ValueError, match=r"HCI_new/v1\.2 is gone"):
        replace(job, training=job.training[1:]).is_finished()


def test_a_time_budget_ends_with_a_validation(job):
    replace(job, recipe=replace(RECIPE, steps=None, minutes=0.005)).run(FP32)
    assert read_record(job.folder / RECORD)["history"][-1]["seconds"] >= 0.3


def test_slow_validation_does_not_eat_a_time_budget(job, monkeypatch):
    clock = SimpleNamespace(now=1.0)

    def taking(seconds, result):
        def advance(learner, *_):
            clock.now += seconds
            learner.patches += RECIPE.batch * (seconds == 1)
            return result

        return advance

    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(Learner, "learn", taking(1, torch.zeros(())))
    monkeypatch.setattr(loop, "validate", taking(10, 30.0))
    replace(job, recipe=replace(RECIPE, steps=None, minutes=3.0, validations=30)).run(FP32)
    assert read_record(job.folder / RECORD)["history"][-1]["step"] >= 150


@pytest.mark.parametrize("poison", [math.nan, math.inf])
def test_a_step_with_a_non_finite_loss_changes_nothing(poison, tmp_path):
    (tmp_path / "normed.py").write_text(BATCH_NORMED)
    recipe = replace(RECIPE, network=models.configure(str(tmp_path / "normed.py")), ema_decay=None)
    learner, (low, target) = Learner(recipe, FP32), batch()
    learner.learn(low, target, 0.01)

    def state():
        optimisers = [optimiser.state_dict()["state"] for optimiser in learner.optimisers]
        return copy.deepcopy([learner.network.state_dict(), *optimisers])

    before = state()
    assert len(before) == 3
    for patches in [(low + poison, target), (low, target + poison)]:
        assert not learner.learn(*patches, 0.01).isfinite()
        assert_close(state(), before, rtol=0, atol=0)


@pytest.mark.parametrize("rate", [30.0, 1e30])
def test_a_run_that_keeps_diverging_stops_and_says_what_to_change(rate, job, monkeypatch):
    monkeypatch.setattr(loop, "_REPORT_SECONDS", 0)
    with pytest.raises(ValueError, match=r"keeps diverging.*--learning-rate"):
        replace(job, recipe=replace(RECIPE, learning_rate=rate, steps=60, validations=1)).run(FP32)
    assert [path.name for path in job.folder.glob("[!.]*.*")] == [RECORD]

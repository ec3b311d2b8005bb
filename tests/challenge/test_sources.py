"""Pretraining on rendered scenes, fine-tuning and distillation, and what they mean for the track rules."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close

import models
from challenge.data import store
from challenge.data.rendered.layers import Rendering
from challenge.runtime import Runtime
from challenge.training.learner import Learner
from challenge.training.presets import preset_recipe
from challenge.training.sources import Source, taught_targets

SMALL = {"channels": 12, "depth": 1}
TRAIN = "train --model parallax --data data"


@pytest.fixture(autouse=True)
def _small(untrained, monkeypatch):
    def small(*arguments, **options):
        recipe = preset_recipe(*arguments, **options).changed(patch=4, rendered_scenes=2)
        sizes = {
            name: size for name, size in (SMALL | {"groups": 1, "heads": 1}).items() if hasattr(recipe.network, name)
        }
        return replace(recipe, network=models.configure(recipe.network, **sizes))

    monkeypatch.setattr("challenge.settings.preset_recipe", small)
    monkeypatch.setattr(store, "render_scene", lambda seed, *_: Rendering(torch.ones(5, 5, 40, 40, 3), None))


@pytest.fixture
def targets(monkeypatch):
    """Of every step."""
    seen, learn = [], Learner.learn
    monkeypatch.setattr(Learner, "learn", lambda self, *step: seen.append(step[1]) or learn(self, *step))
    return seen


def origin(path):
    return models.load_with_provenance(path)[1]


@pytest.mark.parametrize(("share", "rendered"), [(0.5, [True, True, False, False]), (1, [True] * 4)])
def test_rendered_patches_take_their_share_of_the_budget_first(lfsr, targets, share, rendered):
    weights = lfsr(f"{TRAIN} --run run --steps 4 --pretrain {share}")["weights"]
    assert [bool(one.std() < 1e-6) for one in targets] == rendered
    assert bool(origin(weights).training_scenes) == (share < 1)
    assert "external data (external/Rendered)" in lfsr(f"run --track 2 --data data --weights {weights}", fails=True)


def test_track_3_pretrains_beside_track_1s_members_and_the_others_refuse_to(lfsr):
    run = "run --data data --run run --steps 1"
    assert "Use Track 3" in lfsr(f"{run} --track 1 --pretrain 0.5", fails=True)
    assert not Path("run/members").exists()
    lfsr(f"{run} --track 1 --model parallax")
    members = lfsr(f"{run} --track 3")["weights"]
    assert origin("run/members/gtf-pretrained/weights.safetensors").recipe["pretrain"] == 0.5
    assert list(members) == ["parallax", "gtf-pretrained", "lf_det-pretrained", "lftransmamba-pretrained"]


def test_fine_tuning_starts_from_the_checkpoint_and_inherits_what_it_saw(lfsr):
    network = models.build("epit", channels=8, depth=1, heads=1)
    models.save(network, "old.safetensors", models.Provenance(training_sets=["Theirs"], training_scenes=["abc"]))
    command = "--data data --start old.safetensors --steps 1 --learning-rate 1e-9"
    weights = lfsr(f"train --run tuned {command}")["weights"]
    assert_close(models.load(weights).state_dict(), network.state_dict())
    assert "Theirs" in origin(weights).training_sets
    assert "abc" in origin(weights).training_scenes

    assert "pretrained weights old.safetensors" in lfsr(f"run --track 1 {command}", fails=True)
    (member,) = lfsr(f"run --track 3 --run run {command}")["weights"]
    assert list(lfsr("run --config run/track3-resolved.toml")["weights"]) == [member]
    assert "cannot change" in lfsr(f"train --run other {command} --set depth=2", fails=True)
    assert "holds epit" in lfsr(f"train --run other {command} --model gtf", fails=True)
    models.save(models.build(network.config), "old.safetensors")
    assert "its start is another" in lfsr(f"train --run tuned {command}", fails=True)


def test_fine_tuning_that_only_harms_keeps_the_start(lfsr, monkeypatch):
    models.save(network := models.build("parallax", **SMALL), "start.safetensors")
    monkeypatch.setattr("challenge.training.loop.validate", lambda learner, _: 30.0 - learner.step)
    tuned = lfsr("train --data data --run run --start start.safetensors --steps 2 --learning-rate 0.1")
    assert_close(models.load(tuned["weights"]).state_dict(), network.state_dict(), rtol=0, atol=0)


def test_targets_lie_halfway_between_the_truth_and_the_teachers_mean():
    teachers = [Source("", "", models.build("parallax", **SMALL), models.Provenance()) for _ in range(2)]
    low, truth = torch.rand(1, 5, 5, 3, 4), torch.rand(1, 5, 5, 12, 16)
    expected = truth / 2 + teachers[0].network(low) / 4 + teachers[1].network(low) / 4
    assert_close(taught_targets(teachers, low, truth, Runtime(torch.device("cpu"))), expected)


def test_track_2_may_distil_the_runs_own_ensemble(lfsr, targets):
    run = "run --data data --run run --steps 1 --model parallax"
    assert "no trained Track 1" in lfsr(f"{run} --track 2 --teacher data", fails=True)
    lfsr(f"{run} --track 1")
    assert "replace its teacher" in lfsr(f"{run} --track 1 --teacher run", fails=True)
    assert list(lfsr(f"{run} --track 2 --teacher run")["weights"]) == ["parallax-distilled"]
    assert origin("run/members/parallax-distilled/weights.safetensors").teacher.startswith("parallax (SHA-256")
    assert not torch.equal(*targets)


@pytest.mark.parametrize(
    ("teacher", "message"),
    [
        ({}, "pretrained weights teacher"),
        ({"training_sets": ["EPFL"], "starting_weights": "theirs"}, "pretrained weights teacher"),
        ({"training_sets": ["EPFL"], "teacher": "theirs"}, "pretrained weights teacher"),
        ({"training_sets": ["Theirs"]}, "external data (Theirs)"),
        ({"training_sets": ["NTIRE_Val_Real"]}, "no track allows"),
    ],
)
def test_a_teacher_cannot_bring_in_what_the_track_forbids(lfsr, teacher, message):
    models.save(models.build("parallax", **SMALL), "teacher.safetensors", models.Provenance(**teacher))
    assert message in lfsr("run --track 2 --data data --teacher teacher.safetensors", fails=True)

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from challenge.ensemble import challenge_mean, error_gram, search
from challenge.evaluation.metrics import psnr

TRUTH = torch.zeros(2, 2, 64, 64)


def noisy(*deviations):
    return [deviation * torch.randn_like(TRUTH) for deviation in deviations]


def test_independent_errors_get_inverse_variance_weights_and_the_true_score():
    outputs = noisy(0.01, 0.02)
    found = search(np.array([error_gram(outputs, TRUTH)]), ["Real"])
    assert found.weights == pytest.approx([0.8, 0.2], abs=0.01)
    assert found.fitted[0] == pytest.approx(psnr(found.weights[0] * outputs[0] + found.weights[1] * outputs[1], TRUTH))
    assert found.plain_mean[0] == pytest.approx(psnr(sum(outputs) / 2, TRUTH))
    assert found.left_out is None


@given(st.lists(st.floats(0, 0.3), min_size=1, max_size=4), st.floats(0, 0.3))
def test_the_fit_is_never_below_the_best_member(deviations, shared):
    groups = ["Real", "Real", "Synth"]
    commons = noisy(*[shared] * 3)
    found = search(
        np.array([error_gram([x + common for x in noisy(*deviations)], TRUTH) for common in commons]), groups
    )
    assert found.weights.sum() == pytest.approx(1)
    assert challenge_mean(found.fitted, groups) >= max(challenge_mean(row, groups) for row in found.members)


def test_a_left_out_scene_has_no_say_in_its_weights():
    scenes = [noisy(0.001, 0.1), noisy(0.1, 0.001)]
    found = search(np.array([error_gram(outputs, TRUTH) for outputs in scenes]), ["Real", "Real"])
    assert found.left_out == pytest.approx([20, 20], abs=0.2)


def test_one_synthetic_scene_weighs_as_much_as_all_real_ones():
    assert challenge_mean(np.array([30, 31, 32, 41]), ["Real"] * 3 + ["Synth"]) == pytest.approx(36)

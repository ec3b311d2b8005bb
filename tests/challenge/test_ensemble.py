import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import bootstrap

from challenge.ensemble import challenge_mean, error_gram, gain_over_best, search
from challenge.evaluation.metrics import psnr

TRUTH = torch.zeros(2, 2, 64, 64)


def noisy(*deviations):
    return [deviation * torch.randn_like(TRUTH) for deviation in deviations]


def test_independent_errors_get_inverse_variance_weights_and_the_true_score():
    outputs = noisy(0.01, 0.02)
    found = search(np.array([[error_gram(outputs, TRUTH)]]), ["Real"])
    assert found.weights == pytest.approx([0.8, 0.2], abs=0.01)
    assert found.fitted[0] == pytest.approx(psnr(found.weights[0] * outputs[0] + found.weights[1] * outputs[1], TRUTH))
    assert found.plain_mean[0] == pytest.approx(psnr(sum(outputs) / 2, TRUTH))
    assert found.left_out is None


@given(st.lists(st.floats(0, 0.3), min_size=1, max_size=4), st.floats(0, 0.3))
def test_the_fit_is_never_below_the_best_member(deviations, shared):
    groups = ["Real", "Real", "Synth"]
    commons = noisy(*[shared] * 3)
    found = search(
        np.array([[error_gram([x + common for x in noisy(*deviations)], TRUTH) for common in commons]]), groups
    )
    assert found.weights.sum() == pytest.approx(1)
    assert challenge_mean(found.fitted, groups) >= max(challenge_mean(row, groups) for row in found.members)


def test_a_left_out_scene_has_no_say_in_its_weights():
    scenes = [noisy(0.001, 0.1), noisy(0.1, 0.001)]
    found = search(np.array([[error_gram(outputs, TRUTH) for outputs in scenes]]), ["Real", "Real"])
    assert found.left_out == pytest.approx([20, 20], abs=0.2)


def test_one_synthetic_scene_weighs_as_much_as_all_real_ones():
    assert challenge_mean(np.array([30, 31, 32, 41]), ["Real"] * 3 + ["Synth"]) == pytest.approx(36)


def test_a_costlier_setting_must_win_and_a_left_out_scene_has_no_say_in_that():
    def found(*settings):
        return search(np.array(settings)[..., None, None, None], ["Real", "Real"])

    assert found([0.01, 0.01], [0.009999, 0.01]).setting == 0
    second = found([0.01, 0.01], [0.0001, 0.1])
    assert (second.setting, second.by_setting) == (1, pytest.approx([20, 25]))
    assert second.left_out == pytest.approx([20, 10])


def test_the_gains_interval_is_scipys_bootstrap():
    groups, deviations = ["Real"] * 12, np.random.default_rng(0).uniform(0.01, 0.02, (12, 2)) * [1.2, 1]
    found = search(np.array([[error_gram(noisy(*pair), TRUTH) for pair in deviations]]), groups)
    gain, gains = gain_over_best(found, groups), found.left_out - found.members[1]
    expected = bootstrap([gains], np.mean, method="percentile", rng=1).confidence_interval
    assert gain == pytest.approx((1, gains.mean(), *expected), abs=0.03)

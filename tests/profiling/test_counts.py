import pytest
import torch
from fvcore.nn import FlopCountAnalysis
from torch import nn

import models
from challenge.tracks import EFFICIENCY_BUDGET, count_network
from profiling import Budget, count


@pytest.mark.parametrize(
    ("name", "params", "deciding", "complete"),
    [
        ("gtf_tiny", 915_000, 19.83, 27.38),
        pytest.param("lf_det", 1_686_668, 51.197 - 11.49, 51.197, marks=pytest.mark.slow),
        pytest.param("lf_det_0312", 942_252, 48.023 - 23.71, 48.023, marks=pytest.mark.slow),
        ("lftransmamba_k6", 460_352, 19.33, 19.33),
        pytest.param("epit", 1_470_080, 71.148, 81.63, marks=pytest.mark.slow),
        pytest.param("distg_ssr", 3_581_568, 65.264, 65.264, marks=pytest.mark.slow),
        pytest.param("gtf", 16_263_680, 463.83, 504.10, marks=pytest.mark.slow),
        pytest.param("lftransmamba", 9_314_720, 294.09, 445.08, marks=pytest.mark.slow),
        pytest.param("lftransmamba_k24", 12_326_720, 389.66, 590.99, marks=pytest.mark.slow),
    ],
)
def test_counts_match_the_specifications(name, params, deciding, complete):
    counts = count_network(models.PUBLISHED[name])
    assert counts.params == params
    assert (counts.flops / 1e9, counts.flops_complete / 1e9) == pytest.approx((deciding, complete), abs=0.006)
    assert counts.unknown == []
    skip = 4 * 640**2 * (name == "distg_ssr")  # its bilinear enlargement is counted, and lies in no module
    assert sum(part["flops"] for part in counts.modules.values()) + skip == counts.flops


def test_stock_fvcore_on_a_real_device_gives_the_deciding_count():
    stock = FlopCountAnalysis(models.build("gtf_tiny").eval(), torch.rand(1, 5, 5, 32, 32))
    with torch.no_grad():
        assert stock.total() == count_network(models.PUBLISHED["gtf_tiny"]).flops


def test_passes_multiply_the_flops_and_the_module_is_left_alone():
    layer = nn.Sequential(nn.Linear(10, 7))
    counts = count(layer, (3, 10), passes=8)
    assert (counts.params, counts.flops, counts.flops_complete, counts.flops_thop) == (77, 1680, 1680, 1680)
    assert layer.training
    assert list(layer.state_dict()) == ["0.weight", "0.bias"]


def test_an_operator_that_could_hide_work_means_no_pass():
    counts = count(nn.Sequential(nn.Conv2d(1, 1, 3, padding="same")), (1, 1, 8, 8))
    verdict = EFFICIENCY_BUDGET.judge([counts])
    assert not verdict.within_budget
    assert "_convolution_mode" in verdict.reason


def test_members_count_in_total_and_the_limit_itself_is_over():
    counts = count(nn.Linear(10, 10, bias=False), (1, 10))
    assert Budget(params=201, flops=201).judge([counts, counts]).within_budget
    assert not Budget(params=200, flops=201).judge([counts, counts]).within_budget
    assert not Budget(params=201, flops=200).judge([counts, counts]).within_budget


def test_the_verdict_admits_uncounted_attention():
    tiny, mamba = (
        EFFICIENCY_BUDGET.judge([count_network(models.PUBLISHED[n])]) for n in ("gtf_tiny", "lftransmamba_k6")
    )
    assert tiny.within_budget
    assert mamba.within_budget
    assert "attention" in tiny.reason
    assert "attention" not in mamba.reason

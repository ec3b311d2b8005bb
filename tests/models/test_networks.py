import pytest
import torch
from torch.testing import assert_close

import models
from models.gtf import shear
from models.layers import DropPath
from models.lf_det import in_windows
from models.lftransmamba import mask_features

SMALL = {
    "parallax": {"channels": 8, "depth": 2},
    "gtf": {"channels": 16, "depth": 2},
    "gtf_tiny": {"depth": 2},
    "lf_det": {"channels": 16, "depth": 1},
    "lf_det_0312": {"channels": 16, "depth": 1},
    "lftransmamba": {"channels": 20, "groups": 1},
    "epit": {"channels": 16, "depth": 1},
    "distg_ssr": {"channels": 16, "groups": 1},
    "distg_asr": {"channels": 16, "groups": 2, "group_blocks": 2},
    "distg_disp": {"channels": 4, "feature_units": 1, "cost_channels": 8, "cost_units": 1},
}


def shapes(name, batch, h, w):
    """Of the input and the output."""
    others = {"distg_asr": (2, 7, 1), "distg_disp": (9, 1, 1)}
    views_in, views_out, scale = others.get(name, (5, 5, 4))
    return (batch, views_in, views_in, h, w), (batch, views_out, views_out, scale * h, scale * w)


@pytest.mark.parametrize("name", SMALL)
@pytest.mark.parametrize(("h", "w"), [(1, 2), (7, 5)])
def test_any_view_size_works_and_the_samples_of_a_batch_stay_apart(name, h, w):
    network, luma = models.build(name, **SMALL[name]).eval(), torch.rand(shapes(name, 2, h, w)[0])
    output = network(luma)
    assert output.shape == shapes(name, 2, h, w)[1]
    assert_close(output[1:], network(luma[1:]))


@pytest.mark.parametrize("name", SMALL)
def test_every_parameter_learns_in_bf16_and_the_output_stays_fp32(name):
    network = models.build(name, **SMALL[name])
    with torch.autocast("cpu", torch.bfloat16):
        output = network(torch.rand(shapes(name, 2, 6, 7)[0]))
    output.square().mean().backward()
    assert output.dtype == torch.float32
    assert [key for key, parameter in network.named_parameters() if not parameter.grad.abs().sum() > 0] == []


@pytest.mark.parametrize(
    ("changes", "parameters"),
    [({"channels": 64}, 4_097_280), ({"channels": 96}, 9_171_840), ({"ffn": "mlp"}, 16_169_472)],
)
def test_gtf_ablations_have_the_sizes_of_the_specification(changes, parameters):
    with torch.device("meta"):
        assert sum(parameter.numel() for parameter in models.build("gtf", **changes).parameters()) == parameters


@pytest.mark.parametrize("name", SMALL)
def test_chunks_change_neither_outputs_nor_gradients(name, monkeypatch):
    network, luma, results = models.build(name, **SMALL[name]).eval(), torch.rand(shapes(name, 1, 3, 4)[0]), []
    for tokens in (10**6, 100):
        monkeypatch.setattr(models.layers, "_CHUNK_TOKENS", tokens)
        output = network(luma)
        results.append([output, *torch.autograd.grad(output.square().mean(), network.parameters(), allow_unused=True)])
    assert_close(*results, rtol=1e-3, atol=1e-5)
    with torch.no_grad():
        assert_close(network(luma), results[0][0], rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(("name", "parameters"), [("distg_asr", 2_675_840), ("distg_disp", 5_096_848)])
def test_the_distg_networks_have_their_published_sizes(name, parameters):
    assert sum(parameter.numel() for parameter in models.build(name).parameters()) == parameters


def test_true_diagonals_keep_a_point_in_one_column():
    diagonals = torch.zeros(1, 2, 5, 12, 11, 1)
    for i in range(5):  # a point of disparity 2, in the views (i, i) and (i, 4 - i)
        diagonals[0, 0, i, 6 - 2 * (i - 2), 5 - 2 * (i - 2)] = diagonals[0, 1, i, 6 - 2 * (i - 2), 5 + 2 * (i - 2)] = 1
    sheared = shear(diagonals, 1)
    assert sheared.sum(dim=(2, 3)).amax(dim=2).flatten().tolist() == [5, 5]
    assert_close(shear(sheared, -1), diagonals)


def test_overlapping_windows_are_averaged():
    features = torch.rand(1, 2, 2, 4, 5, 1)
    total, count = torch.zeros_like(features), torch.zeros_like(features)
    for y, x in [(0, 0), (0, 2), (1, 0), (1, 2)]:
        window = (..., slice(y, y + 3), slice(x, x + 3), slice(None))
        total[window] += features[window] - features[window].mean()
        count[window] += 1
    assert_close(in_windows(lambda grid: grid - grid.mean(dim=(-3, -2), keepdim=True), features, 3), total / count)


def test_masking_keeps_an_exact_share_of_each_view_and_views_draw_apart():
    kept = mask_features(torch.ones(2, 5, 5, 32, 32, 3), torch.zeros(3), 0.35)
    assert (kept.sum(dim=(3, 4)) == 665).all()
    assert len(kept.flatten(0, 2).unique(dim=0)) == 50


def test_lftransmamba_masks_only_in_training():
    network, luma = models.build("lftransmamba_k6", groups=1, drop_path=0.0), torch.rand(1, 5, 5, 4, 4)
    assert not torch.equal(network(luma), network(luma))
    assert torch.equal(network.eval()(luma), network(luma))


def test_stochastic_depth_drops_whole_grids_and_keeps_the_mean():
    dropped = DropPath(0.2)(torch.ones(50, 100, 2, 3, 4)).flatten(2)
    assert set(dropped.sum(-1).unique().tolist()) == {0, 24 * 1.25}
    assert dropped.mean().item() == pytest.approx(1, abs=0.03)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"chanels": 3}, "Did you mean channels"),
        ({"ffn": "MLP"}, "one of tp, mlp"),
        ({"depth": 0}, "at least 1"),
        ({"depth": 1.5}, "must be int"),
        ({"drop_path": 1}, "below 1"),
        ({"heads": 3}, "do not divide"),
    ],
)
def test_a_wrong_setting_is_explained(changes, message):
    with pytest.raises(ValueError, match=message):
        models.build("gtf_tiny", **changes)

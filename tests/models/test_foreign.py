from pathlib import Path

import numpy as np
import pytest
import torch
from einops import rearrange

import models
from models.foreign import detect_config

REFERENCE = Path(__file__).parent / "reference"
K6, K18 = "lftransmamba_D16_R1_K6_C32_T0", "lftransmamba_D16_R1_K18_C80_T2"


def synthetic_state(name):
    """The weights that the reference outputs were computed with, under the authors' keys."""
    state = {}
    for index, line in enumerate((REFERENCE / f"{name}.tsv").read_text().splitlines()):
        key, sizes = line.split("\t")
        if sizes == "scalar":
            state[key] = torch.tensor(0)
            continue
        shape = [int(size) for size in sizes.split("x")]
        z = np.random.RandomState(index).standard_normal(shape)
        centre = 0 if key.endswith(("bias", "running_mean")) else 1
        value = 0.8 * z / np.sqrt(np.prod(shape[1:])) if len(shape) > 1 else centre + 0.1 * z
        state[key] = torch.from_numpy(value).float()
    return state


@pytest.mark.parametrize(
    ("name", "h", "w", "stride"),
    [
        ("lf_det", 32, 32, 7),
        ("lf_det_0312", 32, 32, 7),
        (K6, 8, 8, 3),
        (K18, 6, 6, 3),
        ("epit", 14, 12, 3),
        ("distg_ssr", 9, 7, 3),
        ("distg_asr", 14, 12, 1),
        ("distg_disp", 24, 20, 1),
    ],
)
def test_an_authors_checkpoint_reproduces_the_reference_output(name, h, w, stride, tmp_path):
    torch.save({"epoch": 1, "state_dict": synthetic_state(name)}, tmp_path / "model.pth")
    network = models.load(tmp_path / "model.pth")
    side = network.config.signature.views_in
    mosaic = torch.from_numpy(np.random.RandomState(12345).rand(1, side * h, side * w)).float()
    with torch.no_grad():
        output = network(rearrange(mosaic, "b (u h) (v w) -> b u v h w", u=side, v=side))
    sampled = rearrange(output, "1 u v h w -> (u h) (v w)")[::stride, ::stride]
    np.testing.assert_allclose(sampled, np.load(REFERENCE / f"{name}.npy"), rtol=0, atol=2e-5)


@pytest.mark.parametrize(
    ("name", "model"),
    [("lf_det", "lf_det"), ("lf_det_0312", "lf_det_0312"), (K6, "lftransmamba_k6"), (K18, "lftransmamba")]
    + [(name, name) for name in ("distg_ssr", "distg_asr", "distg_disp")],
)
def test_the_keys_reveal_the_published_configuration(name, model):
    assert detect_config(synthetic_state(name)) == models.PUBLISHED[model]


def test_data_parallel_prefixes_and_thop_counters_change_nothing(tmp_path):
    state = synthetic_state(K6)
    torch.save(state, tmp_path / "bare.pth")
    wrapped = {f"module.{key}": value for key, value in (state | {"mla.total_ops": torch.zeros(1)}).items()}
    torch.save({"state_dict": wrapped, "optimizer": {}}, tmp_path / "wrapped.pth.tar")
    bare, loaded = models.load(tmp_path / "bare.pth"), models.load(tmp_path / "wrapped.pth.tar")
    torch.testing.assert_close(loaded.state_dict(), bare.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: state | {"upsampling.0.weight": torch.zeros(128, 32, 1, 1)}, "not that of a 4x"),
        (lambda state: state | {"extra.weight": torch.zeros(1)}, "unknown tensor, extra.weight"),
        (lambda state: {key: state[key] for key in state if key != "mask_token"}, "no tensor for mask_token"),
        (lambda state: {"body.weight": torch.zeros(1)}, "not those of LF-DET"),
        (lambda state: state | {"mask_token": torch.full((32,), torch.nan)}, "NaN"),
        (lambda state: {"state_dict": state, "args": Path("an object")}, "could run code"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused_with_the_cause(change, message, tmp_path):
    torch.save(change(synthetic_state(K6)), tmp_path / "other.pth")
    with pytest.raises(ValueError, match=f"other.pth.*{message}"):
        models.load(tmp_path / "other.pth")

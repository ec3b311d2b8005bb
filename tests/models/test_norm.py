import pytest
import torch
from torch.testing import assert_close

from challenge.runtime import best_device


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(1, 1), (3, 7, 48), (2, 5, 9, 80), (3, 2500)])
def test_the_triton_norm_matches_pytorchs(shape):
    normalise = pytest.importorskip("models.kernels.norm_gpu").normalise
    with best_device(), torch.no_grad():
        norm, tokens = torch.nn.LayerNorm(shape[-1]), 3 + torch.randn(shape).transpose(0, -2)
        for parameter in norm.parameters():
            parameter.normal_()
        assert_close(normalise(tokens, norm, torch.float32), norm(tokens))
        assert_close(normalise(tokens.half(), norm, torch.float16), norm(tokens.half().float()).half())

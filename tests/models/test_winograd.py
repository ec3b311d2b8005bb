import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from models.kernels.winograd import convolve, pays
from models.layers import GridConv

sides, widths = st.integers(1, 23), st.sampled_from([8, 24, 40, 64])


@given(st.integers(1, 5), sides, sides, widths, widths)
def test_outputs_and_gradients_match_a_direct_convolution(n, h, w, c, k):
    inputs = torch.randn(n, h, w, c, requires_grad=True), torch.randn(k, c, 3, 3, requires_grad=True)
    fast = convolve(*inputs)
    plain = F.conv2d(inputs[0].movedim(-1, 1).double(), inputs[1].double(), padding=1).movedim(1, -1).float()
    upstream = torch.randn_like(fast)
    results = [(output, *torch.autograd.grad(output, inputs, upstream)) for output in (fast, plain)]
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected, rtol=0, atol=1e-5 * expected.abs().max().item())


@pytest.mark.parametrize(
    "change", [{}, {"bias": True}, {"stride": 2}, {"groups": 2}, {"size": (1, 3)}, {"outputs": 60}]
)
def test_a_layer_large_enough_for_it_still_computes_its_own_convolution(change):
    images, layer = torch.randn(4, 32, 32, 64), GridConv(64, **{"outputs": 64} | change)
    assert change or pays(images, layer.conv.weight)
    assert_close(layer(images), layer.conv(images.movedim(-1, 1)).movedim(1, -1), rtol=0, atol=1e-4)


def test_the_operator_is_registered_consistently():
    inputs = torch.randn(2, 5, 6, 8, requires_grad=True), torch.randn(16, 8, 3, 3, requires_grad=True)
    assert set(torch.library.opcheck(torch.ops.lfsr.winograd.default, inputs).values()) == {"SUCCESS"}

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.testing import assert_close

from models.kernels.winograd import convolve, pays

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
    "change", [{"bias": True}, {"stride": 2}, {"groups": 2}, {"kernel_size": (1, 3)}, {"out_channels": 60}]
)
def test_it_takes_only_the_convolutions_that_it_computes(change):
    images, plain = torch.empty(25, 32, 32, 64), {"out_channels": 64, "kernel_size": 3, "bias": False}
    assert pays(images, nn.Conv2d(64, **plain))
    assert not pays(images, nn.Conv2d(64, **plain | change))


def test_the_operator_is_registered_consistently():
    inputs = torch.randn(2, 5, 6, 8, requires_grad=True), torch.randn(16, 8, 3, 3, requires_grad=True)
    assert set(torch.library.opcheck(torch.ops.lfsr.winograd.default, inputs).values()) == {"SUCCESS"}

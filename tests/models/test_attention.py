import pytest
import torch
from torch.testing import assert_close

from models.kernels.attention import attend


def plain_attention(query, key_value, mask):
    key, value = key_value.unbind(2)
    scores = torch.einsum("nqhc,nkhc->nhqk", query, key) / query.shape[-1] ** 0.5
    if mask is not None:
        scores = scores.masked_fill(~mask, -torch.inf)
    return torch.einsum("nhqk,nkhc->nqhc", scores.softmax(-1), value)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize(
    ("queries", "keys", "heads", "c", "spread"),
    [(1, 2, 1, 1, 1), (25, 25, 4, 12, 1), (64, 130, 2, 16, 1), (70, 301, 3, 21, 1), (33, 260, 1, 7, 30)],
)
def test_outputs_and_gradients_match_plain_attention(queries, keys, heads, c, spread, masked):
    inputs = (
        (spread * torch.randn(3, queries, heads, c)).requires_grad_(),
        torch.randn(3, keys, 2, heads, c).requires_grad_(),
    )
    band = (torch.arange(queries)[:, None] * keys // queries - torch.arange(keys)).abs() <= 5
    mask = band if masked else None
    fast, plain = attend(*inputs, mask), plain_attention(*(x.double() for x in inputs), mask).float()
    upstream = torch.randn_like(fast)
    results = [(output, *torch.autograd.grad(output, inputs, upstream)) for output in (fast, plain)]
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected, rtol=1e-4, atol=1e-5 * expected.abs().max().item())


@pytest.mark.parametrize(("heads", "c"), [(1, 1), (4, 12), (3, 21)])
def test_bf16_is_read_exactly_and_rounded_as_pytorch_rounds(heads, c):
    narrow = torch.randn(3, 37, heads, c).bfloat16(), torch.randn(3, 41, 2, heads, c).bfloat16()
    upstream, results = torch.randn_like(narrow[0]), []
    for dtype in (torch.bfloat16, torch.float32):
        inputs = [x.to(dtype, copy=True).requires_grad_() for x in narrow]
        output = attend(*inputs)
        results.append([output, *torch.autograd.grad(output, inputs, upstream.to(dtype))])
    assert all(torch.equal(actual, wide.bfloat16()) for actual, wide in zip(*results, strict=True))


def test_the_path_of_other_devices_matches_plain_attention():
    inputs = torch.randn(2, 9, 3, 4).double(), torch.randn(2, 9, 2, 3, 4).double(), torch.ones(9, 9).tril().bool()
    assert_close(attend(*inputs), plain_attention(*inputs))


def test_the_operator_is_registered_consistently():
    inputs = torch.randn(2, 9, 3, 4, requires_grad=True), torch.randn(2, 5, 2, 3, 4, requires_grad=True), None
    assert set(torch.library.opcheck(torch.ops.lfsr.attend.default, inputs).values()) == {"SUCCESS"}

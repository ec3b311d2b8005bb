"""GTF has no published outputs, so its oracle is the paper's equations, slice by slice, in the usual NCHW layout."""

from itertools import product

import pytest
import torch
import torch.nn.functional as F
from einops import rearrange
from torch.testing import assert_close

import models


def act(x):
    return F.leaky_relu(x, 0.2)


def convs(stack, views):
    for index, layer in enumerate(stack[::2]):
        views = F.conv2d(act(views) if index else views, layer.conv.weight, padding=1)
    return views


def epi_branch(branch, epi, config):
    """(views, c, positions) to the same."""
    views, _, length = epi.shape
    x = branch.widen(rearrange(epi, "a c l -> (a l) c"))
    position = torch.tensor([p for _ in range(views) for p in range(length)])
    hidden = (position[:, None] - position).abs() > (length if config.reach is None else config.reach)
    normed, weights = branch.attention_norm(x), branch.attention
    q, k, v = (t.chunk(config.heads, dim=1) for t in (weights.query(normed), *weights.key_value(normed).chunk(2, 1)))
    scores = [(a @ b.T / a.shape[1] ** 0.5).masked_fill(hidden, -torch.inf) for a, b in zip(q, k, strict=True)]
    x = x + branch.attention_scale * weights.out(
        torch.cat([s.softmax(1) @ c for s, c in zip(scores, v, strict=True)], 1)
    )
    inner = branch.feed_forward[0](branch.feed_forward_norm(x))
    if config.ffn == "tp":
        inner = F.gelu(branch.feed_forward[1].conv(inner.T.reshape(-1, views, length).mT)).mT.flatten(1).T
    x = x + branch.feed_forward_scale * branch.feed_forward[-1](inner if config.ffn == "tp" else inner.relu())
    return rearrange(branch.narrow(x), "(a l) c -> a c l", a=views)


def plain_block(block, f, config):
    """(u, v, c, h, w) to the same."""
    _, _, c, h, w = f.shape
    f_h, f_v, z = torch.zeros_like(f), torch.zeros_like(f), torch.zeros_like(f)
    for v, x in product(range(5), range(w)):
        f_h[:, v, :, :, x] = epi_branch(block.axes[0], f[:, v, :, :, x], config)
    for u, y in product(range(5), range(h)):
        f_v[u, :, :, y] = epi_branch(block.axes[-1], f[u, :, :, y], config)
    branches = [f_h, f_v]
    if config.diagonal != "none":
        for slope, x in product((1, -1), range(w)):
            u, y = torch.arange(5)[:, None], torch.arange(h)
            line = (u, u if slope == 1 else 4 - u, slice(None), y, (x + slope * y * (config.diagonal == "true")) % w)
            z[line] += epi_branch(block.diagonal.transformer, f[line].mT, config).mT
        z[2, 2] /= 2
        branches.append(f + convs(block.diagonal.convs, z.flatten(0, 1)).reshape(f.shape))
    gates = torch.full((len(branches), c), 1 / len(branches))
    if config.fusion != "mean":
        logits = block.fusion.gate[2](act(block.fusion.gate[0](sum(branches).mean(dim=(0, 1, 3, 4))))).reshape(-1, c)
        gates = logits.softmax(0) if config.fusion == "softmax" else logits.sigmoid()
    fused = sum(gate[:, None, None] * branch for gate, branch in zip(gates, branches, strict=True))
    return f + convs(block.convs, fused.flatten(0, 1)).reshape(f.shape)


def plain_gtf(network, luma):
    config, views = network.config, luma.flatten(0, 1)[:, None]
    f = network.stem.lift.conv(views)
    f = (f + act(convs(network.stem.refine, f))).unflatten(0, (5, 5))
    if config.macro_pixel_prior:
        macro_pixels = rearrange(luma, "u v h w -> 1 (h u) (w v)")
        prior = F.conv2d(macro_pixels, network.prior.lift.conv.weight, padding=5, dilation=5)
        both = torch.cat([f, rearrange(prior, "c (h u) (w v) -> u v c h w", u=5, v=5)], dim=2)
        f = network.prior.mix(both.movedim(2, -1)).movedim(-1, 2)
    if config.angular_embedding:
        f = f + network.view_embedding.movedim(-1, 2)
    outputs = [f]
    for block in network.blocks:
        outputs.append(plain_block(block, outputs[-1], config))
    if config.aggregate:
        outputs.append(network.aggregation(torch.cat(outputs[2::2], dim=2).movedim(2, -1)).movedim(-1, 2))
    mosaic = rearrange(f + outputs[-1], "u v c h w -> c (u h) (v w)")
    expand = rearrange(network.head.expand.weight, "(subpixel c) i -> (c subpixel) i 1 1", subpixel=16)
    last = rearrange(network.head.taps.weight.flip(0), "(y x) c -> 1 c y x", y=3)
    residual = F.conv2d(act(F.pixel_shuffle(F.conv2d(mosaic, expand), 4)), last, padding=1)
    bicubic = F.interpolate(luma, scale_factor=4, mode="bicubic")
    return bicubic + rearrange(residual, "1 (u h) (v w) -> u v h w", u=5, v=5)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("gtf_tiny", {"channels": 8}),
        ("gtf", {"channels": 16, "depth": 2}),
        ("gtf", {"channels": 16, "depth": 1, "diagonal": "true", "reach": 2}),
        ("gtf", {"channels": 16, "depth": 1, "diagonal": "none", "fusion": "mean", "ffn": "mlp"}),
        ("gtf", {"channels": 16, "depth": 1, "diagonal": "none", "macro_pixel_prior": False, "share_axes": False}),
    ],
)
@torch.no_grad()
def test_the_network_follows_the_papers_equations(name, changes):
    network, luma = models.build(name, **changes).eval(), torch.rand(5, 5, 8, 7)
    for parameter in network.parameters():  # large enough for every layer to show in the output
        parameter.normal_(std=parameter[0].numel() ** -0.5)
    assert_close(network(luma[None])[0], plain_gtf(network, luma), rtol=1e-4, atol=1e-4)

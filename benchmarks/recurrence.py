"""The selective scan as its equations state it: the kernels' oracle, and their yardstick."""

import torch
import torch.nn.functional as F
from torch import Tensor


def plain_recurrence(
    signal: Tensor, selection: Tensor, step_weight: Tensor, step_bias: Tensor, decay: Tensor, orders: Tensor
) -> Tensor:
    """To be fair to it, the directions advance together, and all that can be is computed before the loop."""
    rank, states, directions = step_weight.shape[-1], decay.shape[-1], torch.arange(len(orders), device=orders.device)
    low_rank, writes, reads = selection[:, orders.T, directions].split([rank, states, states], dim=-1)
    steps = F.softplus(torch.einsum("slkr,ker->slke", low_rank, step_weight) + step_bias)
    by_time = steps[..., None], (steps * signal[:, orders.T])[..., None], writes[..., None, :], reads[..., None, :]
    state, results = torch.zeros_like(decay), []
    for step, stepped_signal, write, read in zip(*(x.unbind(1) for x in by_time), strict=True):
        state = torch.exp(step * decay) * state + stepped_signal * write
        results.append((state * read).sum(-1))
    return torch.stack(results, dim=1)[:, orders.argsort().T, directions].sum(2)


def scan_inputs(
    sequences: int, length: int, channels: int, states: int, rank: int, spread: float = 1.0
) -> tuple[list[Tensor], Tensor]:
    floats = [
        torch.randn(sequences, length, channels),
        torch.randn(sequences, length, 4, rank + 2 * states),
        torch.randn(4, channels, rank) * spread,
        torch.randn(4, channels) * spread - 2,
        -torch.randn(4, channels, states).exp(),
    ]
    return [x.requires_grad_() for x in floats], torch.stack([torch.randperm(length) for _ in range(4)])

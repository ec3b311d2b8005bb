"""Losses on (b, u, v, h, w). Each is a mean over the batch, so gradients can accumulate over its parts."""

import math

from torch import Tensor

_EPSILON = 1e-3


def ohem_charbonnier(output: Tensor, target: Tensor, hard_fraction: float) -> Tensor:
    """The mean Charbonnier penalty of each patch's hardest pixels."""
    penalty = ((output - target).square() + _EPSILON**2).sqrt().flatten(1)
    return penalty.topk(math.floor(hard_fraction * penalty.shape[1]), sorted=False).values.mean()

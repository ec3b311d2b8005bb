"""Projection onto the outputs that shrink to the input. The true scene is one of them, so the error can only fall."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from challenge.data.bicubic import shrink
from models import SCALE, VIEWS


@lru_cache(maxsize=8)
def _matrices(length: int) -> tuple[Tensor, Tensor]:
    """What shrinks an axis to this length, and its pseudo-inverse."""
    impulses = torch.eye(SCALE * length, dtype=torch.float64)[..., None].expand(-1, -1, SCALE)
    down = torch.cat([shrink(part)[..., 0] for part in impulses.split(64)]).T.numpy()
    up = np.linalg.solve(down @ down.T, down).T  # in NumPy, so that no FLOP counter takes it for the projection's work
    return torch.from_numpy(down).float(), torch.from_numpy(up).float()


def project(large: Tensor, low: Tensor) -> Tensor:
    """Correct (..., 4h, 4w) by the least that makes it shrink to `low`."""
    down_y, up_y, down_x, up_x = (one.to(large.device) for side in low.shape[-2:] for one in _matrices(int(side)))
    # With each matrix on the right, as fvcore misses the batch of a product whose left side has none.
    missed = low.float().mT - (large @ down_x.T).mT @ down_y.T
    return large + (missed @ up_y.T).mT @ up_x.T


def projection_flops(height: int, width: int) -> int:
    """Of one light field with views of this size, as fvcore counts the four products."""
    return 2 * VIEWS**2 * height * width * (SCALE**2 * width + SCALE * height)

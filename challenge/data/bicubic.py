"""MATLAB's `imresize` by 4, on the last two axes."""

import torch
import torch.nn.functional as F
from torch import Tensor

from models import SCALE

_REACH = 2  # of the cubic kernel, in low-resolution pixels


def pad_symmetric(images: Tensor, before: int, after: int) -> Tensor:
    """Mirror with the edge pixel repeated, which none of PyTorch's padding modes does."""
    for dim in (-2, -1):
        length = images.shape[dim]
        phase = torch.arange(-before, length + after, device=images.device) % (2 * length)
        images = images.index_select(dim, phase.minimum(2 * length - 1 - phase))
    return images


def _resize(images: Tensor, factor: float, padding: int) -> Tensor:
    padded = pad_symmetric(images, padding, padding)
    # Antialiasing also selects MATLAB's coefficient, -0.5, when enlarging.
    resized = F.interpolate(padded.reshape(1, -1, *padded.shape[-2:]), None, factor, "bicubic", antialias=True)
    margin = round(padding * factor)
    cropped = resized[..., margin:-margin, margin:-margin]
    return cropped.reshape(*images.shape[:-2], *cropped.shape[-2:])


def shrink(images: Tensor) -> Tensor:
    """Both sides must be multiples of 4."""
    return _resize(images, 1 / SCALE, _REACH * SCALE)


def enlarge(images: Tensor) -> Tensor:
    return _resize(images, SCALE, _REACH)


def shrink_colour(images: Tensor) -> Tensor:
    """`shrink` for (..., h, w, colour)."""
    return shrink(images.movedim(-1, -3)).movedim(-3, -1)

"""BT.601 studio-range YCbCr, as BasicLFSR defines it. Colour is the last axis, and values are in [0, 1]."""

import torch
from torch import Tensor

_MATRIX = torch.tensor(
    [[65.481, 128.553, 24.966], [-37.797, -74.203, 112.0], [112.0, -93.786, -18.214]], dtype=torch.float64
).div(255)
_OFFSET = torch.tensor([16, 128, 128], dtype=torch.float64) / 255


def luma(rgb: Tensor) -> Tensor:
    """Channel by channel, which is quick however they lie in memory."""
    (red, green, blue), weights = rgb.double().unbind(-1), _MATRIX[0].tolist()
    return red.mul(weights[0]).add_(green, alpha=weights[1]).add_(blue, alpha=weights[2]).add_(_OFFSET[0])


def grey(rgb: Tensor) -> Tensor:
    """What DistgDisp takes."""
    return rgb.mean(-1)


def to_ycbcr(rgb: Tensor) -> Tensor:
    return rgb.double() @ _MATRIX.T.to(rgb.device) + _OFFSET.to(rgb.device)


def to_rgb(ycbcr: Tensor) -> Tensor:
    return (ycbcr.double() - _OFFSET.to(ycbcr.device)) @ _MATRIX.inverse().T.to(ycbcr.device)


def to_bytes(rgb: Tensor) -> Tensor:
    """Rounds, where BasicLFSR truncates and loses up to 0.09 dB."""
    return rgb.mul(255).round_().clamp_(0, 255).to(torch.uint8)

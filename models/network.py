"""What every network shares: luma in, luma out, as a learned residual over bicubic."""

from dataclasses import dataclass, fields
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

SCALE = 4
VIEWS = 5  # per side of the view grid


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    """The defaults are the published networks'. Other values speed up short training."""

    input_centre: float = 0.0  # subtracted from the luma that the layers see
    input_gain: float = 1.0  # multiplies it after that
    output_gain: float = 1.0  # multiplies the residual

    def settings(self) -> dict[str, Any]:
        """What weight files and run folders store: all that decides the network's function."""
        return {field.name: getattr(self, field.name) for field in fields(self) if field.compare}


class Network(nn.Module):
    """Maps luma (b, u, v, h, w) in [0, 1] to (b, u, v, 4h, 4w)."""

    blocks: nn.ModuleList
    loads_weights = False  # as it is built, so training starts from pretrained ones
    in_basiclfsr_convention = False  # such networks expect whole 32x32 tiles, and some take nothing else

    def __init__(self, config: NetworkConfig) -> None:
        super().__init__()
        self.config = config

    @property
    def last_weight(self) -> Tensor:
        """The weight that, at zero, makes the residual zero."""
        return self.get_parameter("head.taps.weight")

    def checkpointed_blocks(self) -> list[nn.Module]:
        """The units that activation checkpointing recomputes."""
        return list(self.blocks)

    def residual(self, luma: Tensor) -> Tensor:
        """What interpolation misses: (b, u, v, h, w, 1) to (b, u, v, 4h, 4w)."""
        raise NotImplementedError

    def interpolate(self, luma: Tensor) -> Tensor:
        return F.interpolate(luma.flatten(1, 2), scale_factor=SCALE, mode="bicubic").unflatten(1, luma.shape[1:3])

    def forward(self, luma: Tensor) -> Tensor:
        scaled = (luma - self.config.input_centre) * self.config.input_gain
        return self.interpolate(luma).add(self.residual(scaled.unsqueeze(-1)), alpha=self.config.output_gain)

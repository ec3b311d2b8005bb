"""What every network shares: views in, views out, and as a rule a learned residual over an interpolation."""

from dataclasses import dataclass, fields
from typing import Any, ClassVar, NamedTuple

import torch.nn.functional as F
from torch import Tensor, nn

SCALE = 4
VIEWS = 5  # per side of the view grid


class Signature(NamedTuple):
    """A network maps (b, views_in, views_in, h, w) to (b, views_out, views_out, scale h, scale w)."""

    task: str  # the verb that applies it
    views_in: int
    views_out: int
    scale: int

    def shapes(self, batch: int, height: int, width: int) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Of an input, and of its output."""
        output = batch, self.views_out, self.views_out, self.scale * height, self.scale * width
        return (batch, self.views_in, self.views_in, height, width), output


@dataclass(frozen=True, kw_only=True)
class NetworkConfig:
    """The defaults are the published networks'. Other values speed up short training."""

    signature: ClassVar[Signature] = Signature("upscale", VIEWS, VIEWS, SCALE)

    input_centre: float = 0.0  # subtracted from the luma that the layers see
    input_gain: float = 1.0  # multiplies it after that
    output_gain: float = 1.0  # multiplies the residual

    @property
    def needs_fp32(self) -> bool:
        """Whether 16 bits may cost whole dB. Most of our networks keep their sensitive parts in fp32 themselves."""
        return False

    def settings(self) -> dict[str, Any]:
        """What weight files and run folders store: all that decides the network's function."""
        return {field.name: getattr(self, field.name) for field in fields(self) if field.compare}


class Network(nn.Module):
    """Maps luma (b, u, v, h, w) in [0, 1] to (b, u, v, 4h, 4w), unless its config has another signature."""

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
        """What interpolation misses: from (b, u, v, h, w, 1) to the output's shape."""
        raise NotImplementedError

    def interpolate(self, luma: Tensor) -> Tensor:
        return F.interpolate(luma.flatten(1, 2), scale_factor=SCALE, mode="bicubic").unflatten(1, luma.shape[1:3])

    def conditioned(self, luma: Tensor) -> Tensor:
        """What the layers see: (b, u, v, h, w, 1)."""
        return ((luma - self.config.input_centre) * self.config.input_gain).unsqueeze(-1)

    def forward(self, luma: Tensor) -> Tensor:
        return self.interpolate(luma).add(self.residual(self.conditioned(luma)), alpha=self.config.output_gain)

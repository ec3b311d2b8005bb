"""Upscale the luma of a whole light field, tile by tile."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from challenge.data.bicubic import pad_symmetric
from challenge.data.geometry import ORIENTATIONS, orient, restore
from challenge.inference.tiling import Tiling, plan_tiles
from challenge.runtime import Runtime
from models import SCALE, Network


@dataclass(frozen=True, kw_only=True)
class Inference:
    tiling: Tiling = field(default_factory=Tiling)
    self_ensemble: bool = False  # average over the eight orientations

    @property
    def passes(self) -> int:
        return ORIENTATIONS if self.self_ensemble else 1

    def __str__(self) -> str:
        return f"{self.tiling.scheme} tiling" + (" and the 8-fold self-ensemble" if self.self_ensemble else "")


class NotFinite(ValueError):
    pass


def _window(images: Tensor, origin: Sequence[int], size: Sequence[int], scale: int = 1) -> Tensor:
    return images.narrow(-2, scale * origin[0], scale * size[0]).narrow(-1, scale * origin[1], scale * size[1])


def upscale_luma(network: nn.Module, low: Tensor, inference: Inference, runtime: Runtime) -> Tensor:
    """Luma (u, v, h, w) to float32 (u, v, 4h, 4w) on the CPU. The network must be in eval mode."""
    result = blend_tiles(network.to(runtime.device), low.to(runtime.device, torch.float32), inference, runtime)
    if not result.isfinite().all():
        advice = " Try --precision fp32, as fp16 may have overflowed." * (runtime.precision == "fp16")
        raise NotFinite(f"The network gave NaN or infinite values. Its weights have diverged, or are damaged.{advice}")
    return result.cpu()


@torch.no_grad()
def blend_tiles(network: nn.Module, low: Tensor, inference: Inference, runtime: Runtime) -> Tensor:
    """The part of `upscale_luma` that runs on the device, and never waits for it."""
    plan = plan_tiles(
        inference.tiling, *low.shape[2:], whole=isinstance(network, Network) and network.in_basiclfsr_convention
    )
    padded = pad_symmetric(low, *plan.padding)
    coverage = padded.new_zeros([SCALE * side for side in padded.shape[2:]])
    blend = padded.new_zeros((*low.shape[:2], *coverage.shape))

    origins = list(plan.weights)
    batch = runtime.tiles_at_once(network, _window(padded, origins[0], plan.size))
    for start in range(0, len(origins), batch):
        chosen = origins[start : start + batch]
        weights = torch.stack([plan.weights[origin] for origin in chosen]).to(low.device, non_blocking=True)
        tiles = torch.stack([_window(padded, origin, plan.size) for origin in chosen])
        passes = [restore(runtime.apply(network, orient(tiles, turn)), turn) for turn in range(inference.passes)]
        for origin, tile, weight in zip(chosen, torch.stack(passes).mean(0), weights, strict=True):
            _window(blend, origin, plan.size, SCALE).addcmul_(tile, weight)
            _window(coverage, origin, plan.size, SCALE).add_(weight)
    return _window(blend.div_(coverage), [plan.padding[0]] * 2, low.shape[2:], SCALE)

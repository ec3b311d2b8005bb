"""Upscale a whole light field: luma by a network, chroma by bicubic."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from challenge.data import colour
from challenge.data.bicubic import enlarge, pad_symmetric
from challenge.data.geometry import ORIENTATIONS, orient, restore
from challenge.inference.tiling import Tiling, plan_tiles
from challenge.runtime import Runtime
from models import SCALE

# Low-resolution pixels per view in a batch of tiles. The CPU is fastest while a batch stays in its cache.
_BATCH_PIXELS = {"cpu": 32 * 32, "cuda": 8 * 32 * 32}


@dataclass(frozen=True, kw_only=True)
class Inference:
    tiling: Tiling = field(default_factory=Tiling)
    self_ensemble: bool = False  # average over the eight orientations

    @property
    def passes(self) -> int:
        return ORIENTATIONS if self.self_ensemble else 1

    def __str__(self) -> str:
        return f"{self.tiling.scheme} tiling" + (" and the 8-fold self-ensemble" if self.self_ensemble else "")


def _window(images: Tensor, origin: Sequence[int], size: Sequence[int], scale: int = 1) -> Tensor:
    return images.narrow(-2, scale * origin[0], scale * size[0]).narrow(-1, scale * origin[1], scale * size[1])


@torch.no_grad()
def upscale_luma(network: nn.Module, low: Tensor, inference: Inference, runtime: Runtime) -> Tensor:
    """Luma (u, v, h, w) to float32 (u, v, 4h, 4w) on the CPU. The network must be in eval mode."""
    network.to(runtime.device)
    plan = plan_tiles(inference.tiling, *low.shape[2:])
    padded = pad_symmetric(low.to(runtime.device, torch.float32), *plan.padding)
    coverage = padded.new_zeros([SCALE * side for side in padded.shape[2:]])
    blend = padded.new_zeros((*low.shape[:2], *coverage.shape))

    origins = list(plan.weights)
    batch = max(_BATCH_PIXELS[runtime.device.type] // (plan.size[0] * plan.size[1]), 1)
    for start in range(0, len(origins), batch):
        chosen = origins[start : start + batch]
        tiles = torch.stack([_window(padded, origin, plan.size) for origin in chosen])
        passes = [restore(runtime.apply(network, orient(tiles, turn)), turn) for turn in range(inference.passes)]
        for origin, tile in zip(chosen, torch.stack(passes).mean(0), strict=True):
            weight = plan.weights[origin].to(runtime.device)
            _window(blend, origin, plan.size, SCALE).addcmul_(tile, weight)
            _window(coverage, origin, plan.size, SCALE).add_(weight)

    result = _window(blend.div_(coverage), [plan.padding[0]] * 2, low.shape[2:], SCALE).cpu()
    if not result.isfinite().all():
        raise ValueError("The network gave NaN or infinite values. Its weights have diverged, or are damaged.")
    return result


def add_colour(luma: Tensor, low_rgb: Tensor) -> np.ndarray:
    """8-bit RGB (u, v, 4h, 4w, 3) from upscaled luma and the chroma of the input (u, v, h, w, 3)."""
    views = np.empty((*luma.shape, 3), np.uint8)
    for view in np.ndindex(*luma.shape[:2]):
        chroma = enlarge(colour.to_ycbcr(low_rgb[view]).movedim(-1, 0)[1:])
        views[view] = colour.to_bytes(colour.to_rgb(torch.stack([luma[view].double(), *chroma], dim=-1))).numpy()
    return views

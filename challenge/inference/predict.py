"""Apply a network to a whole light field, tile by tile."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from challenge.data.bicubic import pad_symmetric
from challenge.data.geometry import ORIENTATIONS, orient, restore
from challenge.inference.projection import project
from challenge.inference.tiling import Plan, Tiling, plan_tiles
from challenge.runtime import Forward, Runtime
from models import Network


@dataclass(frozen=True, kw_only=True)
class Inference:
    tiling: Tiling = field(default_factory=Tiling)
    self_ensemble: bool = False  # average over the eight orientations
    project: bool = False  # onto the outputs that shrink to the input

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Inference":
        return replace(cls(**record), tiling=Tiling(**record["tiling"]))

    @property
    def passes(self) -> int:
        return ORIENTATIONS if self.self_ensemble else 1

    def __str__(self) -> str:
        extras = ["the 8-fold self-ensemble"] * self.self_ensemble + ["projection onto the input"] * self.project
        return ", ".join([str(self.tiling), *extras])

    def at_tile(self, size: int) -> "Inference":
        return replace(self, tiling=self.tiling.resized(size))

    def tiles(self, network: Network, height: int, width: int) -> Plan:
        scale = network.config.signature.scale
        return plan_tiles(self.tiling, height, width, scale, whole=network.in_basiclfsr_convention)


class NotFinite(ValueError):
    pass


def _window(images: Tensor, origin: Sequence[int], size: Sequence[int], scale: int = 1) -> Tensor:
    return images.narrow(-2, scale * origin[0], scale * size[0]).narrow(-1, scale * origin[1], scale * size[1])


def self_ensemble(forward: Forward, tiles: Tensor, passes: int) -> Tensor:
    return torch.stack([restore(forward(orient(tiles, turn)), turn) for turn in range(passes)]).mean(0)


def predict(network: Network, given: Tensor, inference: Inference, runtime: Runtime) -> Tensor:
    """From views (u, v, h, w) to its output, as float32 on the CPU. The network must be in eval mode."""
    result = blend_tiles(network.to(runtime.device), given.to(runtime.device, torch.float32), inference, runtime)
    if not result.isfinite().all():
        advice = " Try --precision fp32, as fp16 may have overflowed." * (runtime.precision == "fp16")
        raise NotFinite(f"The network gave NaN or infinite values. Its weights have diverged, or are damaged.{advice}")
    return project(result.cpu(), given.cpu()) if inference.project else result.cpu()


@torch.no_grad()
def blend_tiles(network: Network, given: Tensor, inference: Inference, runtime: Runtime) -> Tensor:
    """The part of `predict` that runs on the device, and never waits for it."""
    plan = inference.tiles(network, *given.shape[2:])
    padded = pad_symmetric(given, *plan.padding) if any(plan.padding) else given
    _, _, views, scale = network.config.signature
    coverage = padded.new_zeros([scale * side for side in padded.shape[2:]])
    blend = padded.new_zeros((views, views, *coverage.shape))

    origins = list(plan.weights)
    batch = runtime.tiles_at_once(network, _window(padded, origins[0], plan.size))
    for start in range(0, len(origins), batch):
        chosen = origins[start : start + batch]
        weights = torch.stack([plan.weights[origin] for origin in chosen]).to(given.device, non_blocking=True)
        tiles = torch.stack([_window(padded, origin, plan.size) for origin in chosen])
        outputs = self_ensemble(partial(runtime.apply, network), tiles, inference.passes)
        for origin, tile, weight in zip(chosen, outputs, weights, strict=True):
            _window(blend, origin, plan.size, scale).addcmul_(tile, weight)
            _window(coverage, origin, plan.size, scale).add_(weight)
    return _window(blend.div_(coverage), [plan.padding[0]] * 2, given.shape[2:], scale)

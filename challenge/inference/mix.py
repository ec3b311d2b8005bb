"""An ensemble: a weighted sum of members' outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from challenge import cluster
from challenge.console import progress
from challenge.data.scene import Scene
from challenge.inference.member import Member
from challenge.inference.projection import project, projection_flops
from challenge.tracks import count_network


@dataclass(frozen=True)
class Mix:
    members: Sequence[Member]
    weights: Sequence[float]
    project: bool

    @property
    def fingerprint(self) -> list[object]:
        return [[member.fingerprint for member in self.members], list(self.weights), self.project]

    def combine(self, outputs: Sequence[Tensor], low: Tensor) -> Tensor:
        luma = torch.stack([weight * one for weight, one in zip(self.weights, outputs, strict=True)]).sum(0)
        return project(luma, low) if self.project else luma

    def output(self, scene: Scene, low: Tensor) -> Tensor:
        """From the outputs that the members keep."""
        return self.combine([member.output(scene, low) for member in self.members], low)

    def upscale(self, low: Tensor) -> Tensor:
        """Afresh, and keeping nothing."""
        return self.combine([member.upscale(low) for member in self.members], low)

    def scene_flops(self, height: int, width: int) -> int:
        """The deciding count of a whole scene: every tile, with its overlap, in every pass."""
        total = projection_flops(height, width) * self.project
        for member in self.members:
            plan = member.inference.tiles(member.network, height, width)
            total += len(plan.weights) * count_network(member.network.config, member.inference.passes, plan.size).flops
        return total


def share_upscaling(members: Sequence[Member], scenes: Sequence[Scene], low_of: Callable[[Scene], Tensor]) -> None:
    """Several processes each compute some scenes' outputs, which the first then finds in the run folder."""

    def upscale(scene: Scene) -> None:
        for member in members:
            member.output(scene, low_of(scene))

    if cluster.size() > 1:
        cluster.share_out(upscale, scenes, partial(progress, desc="Upscaling", unit="scene"))

"""Finished weights that a training learns from: its start, and its teachers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

import models
from challenge.files import file_digest
from challenge.runtime import Runtime

_TEACHERS_SHARE = 0.5  # of each target; the rest is the truth


@dataclass(frozen=True)
class Source:
    label: str
    digest: str
    network: models.Network
    origin: models.Provenance

    @classmethod
    def load(cls, name: str, weights: Path, code: Path | str | None) -> "Source":
        network, origin = models.load_with_provenance(weights, code)
        digest = file_digest(weights)
        return cls(f"{name} (SHA-256 {digest[:12]})", digest, network, origin)


@torch.no_grad()
def taught_targets(teachers: Sequence[Source], low: Tensor, truth: Tensor, runtime: Runtime) -> Tensor:
    """Between the truth and the teachers' mean, which lacks the detail that no network could infer."""

    def answer(network: models.Network) -> Tensor:
        own = replace(runtime, precision="fp32") if network.config.needs_fp32 else runtime
        return own.apply(network.to(runtime.device), low)

    return truth.lerp(torch.stack([answer(teacher.network) for teacher in teachers]).mean(0), _TEACHERS_SHARE)


def inherit(own: models.Provenance, start: Source | None, teachers: Sequence[Source]) -> models.Provenance:
    """Whatever a source has seen, its student has seen too."""
    origins = [own, *(source.origin for source in [start, *teachers] if source)]

    def together(field: str) -> list[str]:
        return list(dict.fromkeys(one for origin in origins for one in getattr(origin, field) or []))

    return replace(
        own,
        training_sets=sorted(together("training_sets")),
        training_scenes=together("training_scenes"),
        selection_scenes=together("selection_scenes"),
        starting_weights=start.label if start else own.starting_weights,
        teacher=", ".join(teacher.label for teacher in teachers) or None,
        teacher_from_scratch=bool(teachers) and all(teacher.origin.is_from_scratch for teacher in teachers),
    )

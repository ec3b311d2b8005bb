"""What each track allows, and its members."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache

import models
from challenge.allocator import returning_freed_memory
from challenge.data.datasets import OFFICIAL_SETS, TrainingData
from challenge.data.survey import is_challenge_set
from challenge.inference.projection import projection_flops
from models.kernels import scan
from profiling import Budget, Counts, Verdict, count

EFFICIENCY_BUDGET = Budget(params=1_000_000, flops=20_000_000_000)
BUDGET_SIZE = 32, 32  # of a view

type Named = tuple[str, models.NetworkConfig]  # a member, listed once for each of its tile sizes


@dataclass(frozen=True, kw_only=True)
class Track:
    number: int
    members: tuple[str, ...]
    budget: Budget | None = None
    unrestricted: bool = False  # external data and pretrained weights are allowed
    reuses: int | None = None  # the track whose trained members also serve this one

    def judge(self, networks: Sequence[Named], passes: int, *, project: bool) -> Verdict | None:
        """On the networks together, if this track has a budget."""
        if not self.budget:
            return None
        return self.budget.judge(count_members(networks, passes), projection_flops(*BUDGET_SIZE) * project)

    def check_budget(self, networks: Sequence[Named], passes: int, *, project: bool) -> str | None:
        """The verdict in words. Raises unless it is a pass."""
        verdict = self.judge(networks, passes, project=project)
        if verdict and not verdict.within_budget:
            raise ValueError(
                f"Track {self.number} cannot take this entry. {verdict.reason} `lfsr budget` has the details."
            )
        return verdict.reason if verdict else None

    def check_provenance(
        self, name: object, origin: models.Provenance, data: TrainingData, held: Collection[str]
    ) -> None:
        """Raises unless such weights may enter. `held` has the digests of the validation and challenge scenes."""
        if set(held) & set(origin.training_scenes) or any(map(is_challenge_set, origin.training_sets or [])):
            raise ValueError(
                f"{name} was trained on scenes that this run validates on or submits, which no track allows."
            )
        if self.unrestricted:
            return
        refusal = f"Track {self.number} refuses {name}"
        if origin.training_sets is None:
            raise ValueError(
                f"{refusal}: weights of unknown origin count as pretrained. Use Track 3 or, if they were trained from "
                "scratch on the permitted sets, name those with --trained-on."
            )
        if source := origin.pretrained_source:
            raise ValueError(f"{refusal}: it learned from the pretrained weights {source}. Use Track 3.")
        if external := set(origin.training_sets) - OFFICIAL_SETS - {scene.set for scene in data.training}:
            raise ValueError(
                f"{refusal}: it was trained on external data ({', '.join(sorted(external))}). Use Track 3."
            )


ENSEMBLE = ("gtf", "lf_det", "lftransmamba")
TRACKS = {
    1: Track(number=1, members=ENSEMBLE),
    2: Track(number=2, members=("gtf_tiny",), budget=EFFICIENCY_BUDGET),
    3: Track(number=3, members=ENSEMBLE, unrestricted=True, reuses=1),
}


def count_members(networks: Sequence[Named], passes: int) -> list[Counts]:
    """A member's FLOPs count each time that it runs, and its parameters once."""
    counts = [count_network(network, passes) for _, network in networks]
    return [replace(one, params=0) if networks[i] in networks[:i] else one for i, one in enumerate(counts)]


def count_network(config: models.NetworkConfig, passes: int = 1, size: tuple[int, int] = BUDGET_SIZE) -> Counts:
    return _count(config, passes, size)  # which caches by the arguments as they are given


@cache
@returning_freed_memory()
def _count(config: models.NetworkConfig, passes: int, size: tuple[int, int]) -> Counts:
    ours = not isinstance(config, models.UserConfig)
    shape, _ = config.signature.shapes(1, *size)
    return count(models.build(config), shape, {scan.OPERATOR: scan.scan_flops}, passes, runs_on_meta=ours)

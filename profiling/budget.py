"""Judge counts against limits."""

from collections.abc import Sequence
from dataclasses import dataclass

from profiling.counts import Counts


@dataclass(frozen=True)
class Verdict:
    within_budget: bool
    reason: str


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Counts must stay below both limits."""

    params: int
    flops: int

    def judge(self, members: Sequence[Counts], other_flops: int = 0) -> Verdict:
        """The verdict on the members' total, with any work outside them."""
        params, flops = sum(one.params for one in members), sum(one.flops for one in members) + other_flops
        measures = [(params / 1e6, self.params / 1e6, "M parameters"), (flops / 1e9, self.flops / 1e9, " GFLOPs")]
        over = [
            f"{value:.3f}{unit} is {value - limit:.3f} over the limit of {limit:g} ({value / limit:.2f}x)"
            for value, limit, unit in measures
            if value >= limit
        ]
        if over:
            return Verdict(False, f"Over budget: {'; '.join(over)}.")
        if unknown := sorted({name for member in members for name in member.unknown}):
            return Verdict(False, f"No pass: no rule counts {', '.join(unknown)}, which could hide real work.")
        reason = f"Within budget: {', '.join(f'{value:.3f} of {limit:g}{unit}' for value, limit, unit in measures)}."
        if (complete := sum(member.flops_complete for member in members) + other_flops) >= self.flops:
            reason += f" It passes only because attention is uncounted: in full it is {complete / 1e9:.2f} G."
        return Verdict(True, reason)

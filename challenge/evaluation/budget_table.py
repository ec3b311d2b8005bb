"""Parameters and FLOPs as a table for people, and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict

import pandas as pd

from challenge.console import Report
from profiling import Counts, Verdict

_TOTALS = "params", "flops", "flops_complete", "flops_thop"


def budget_report(counts: Sequence[tuple[str, Counts]], verdict: Verdict, passes: int) -> Report:
    totals = {key: sum(getattr(one, key) for _, one in counts) for key in _TOTALS}
    members = [{"name": name} | asdict(one) for name, one in counts]
    figures = totals | asdict(verdict) | {"tta": passes, "members": members}
    sections = [_counts_text(name, one, passes) for name, one in counts]
    return Report("\n\n".join([*sections, verdict.reason]), figures, verdict.within_budget)


def module_table(counts: Counts) -> pd.DataFrame:
    modules = pd.DataFrame(counts.modules or {"all": {key: getattr(counts, key) for key in _TOTALS}}).T
    return pd.DataFrame(
        {
            "parameters": modules["params"].map("{:,}".format),
            "deciding G": modules["flops"] / 1e9,
            "complete G": modules["flops_complete"] / 1e9,
        }
    )


def _counts_text(name: str, counts: Counts, passes: int) -> str:
    missed = [f"  {operator}: {flops / 1e9:.3f} G" for operator, flops in counts.missed.items()]
    missed += [f"  {operator}: unknown cost" for operator in counts.unknown]
    cheap = ", ".join(operator.removeprefix("aten::") for operator in counts.cheap)
    return "\n".join(
        [
            f"{name} on one 5x5x32x32 input" + f", {passes} passes" * (passes > 1),
            module_table(counts).to_string(float_format="{:.3f}".format),
            "",
            "Operators that stock fvcore misses:",
            *missed,
            f"  element-wise, in no count: {cheap}",
            "",
            f"Parameters      {counts.params / 1e6:9.3f} M  ({counts.params:,})",
            f"Deciding count  {counts.flops / 1e9:9.3f} G  (stock fvcore, plus the published rule for scans)",
            f"Complete count  {counts.flops_complete / 1e9:9.3f} G  (with attention)",
            f"thop            {counts.flops_thop / 1e9:9.3f} G",
        ]
    )

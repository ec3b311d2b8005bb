"""Scores and counts as tables for people, and as JSON."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pandas as pd

from challenge.console import Report
from challenge.data.scene import Scene
from challenge.ensemble import Search, challenge_mean
from profiling import Counts, Verdict


def ensemble_report(members: Sequence[str], scenes: Sequence[Scene], bicubic: np.ndarray, search: Search) -> Report:
    groups = np.array([scene.group for scene in scenes])

    def summary(scores: np.ndarray) -> dict[str, float]:
        by_group = {str(group): float(scores[groups == group].mean()) for group in np.unique(groups)}
        return by_group | {"mean": challenge_mean(scores, groups.tolist())}

    weights = dict(zip(members, search.weights.tolist(), strict=True))
    rows = {"bicubic": bicubic, **dict(zip(members, search.members, strict=True))}
    combined = {"plain_mean": search.plain_mean, "fitted": search.fitted, "leave_one_out": search.left_out}
    scores = {name: summary(row) for name, row in (rows | combined).items() if row is not None}

    table = pd.DataFrame(scores).T.assign(weight=pd.Series(weights))
    if len(members) == 1:
        table = table.drop(index=list(combined), columns="weight", errors="ignore")
    titles = {"plain_mean": "plain mean", "fitted": "fitted weights", "leave_one_out": "leave one scene out"}
    text = (
        f"{table.rename(index=titles).to_string(float_format='{:.3f}'.format, na_rep='')}\n"
        f"Y PSNR in dB on {len(scenes)} validation scenes. Tuned: these scenes chose the checkpoints and the weights."
    )
    return Report(text, {"weights": weights, "psnr": scores})


def score_report(rows: Sequence[Mapping[str, Any]], protocol: str) -> Report:
    """From a row for each method and scene: method, set, scene, psnr, ssim, seconds, tuned, trained."""
    scenes = pd.DataFrame(rows)
    summary = {"psnr": "mean", "ssim": "mean", "seconds": "sum", "tuned": "any", "trained": "any"}
    sets = scenes.groupby(["method", "set"], sort=False).agg(summary).reset_index()
    means = sets.groupby("method", sort=False).agg(summary).reset_index()

    several = scenes.groupby(["method", "set"], sort=False).size().to_numpy() > 1
    lines = pd.concat([scenes, sets[several].assign(scene="(mean)")]).sort_values("set", kind="stable")
    lines = pd.concat([lines, means.assign(set="Mean of sets", scene="")])
    cells: dict[str, dict[tuple[Any, Any], str]] = {}
    for line in lines.to_dict("records"):
        mark = "!" if line["trained"] else "*" if line["tuned"] else ""
        cells.setdefault(line["method"], {})[line["set"], line["scene"]] = (
            f"{line['psnr']:.4f}/{line['ssim']:.5f}{mark}"
        )
    notes = [f"Y PSNR/SSIM over 25 views; {protocol}."]
    notes += ["* Tuned: the scene helped to choose these weights."] * bool(scenes["tuned"].any())
    notes += ["! The weights were trained on this scene."] * bool(scenes["trained"].any())
    figures = {
        name: frame.to_dict("records") for name, frame in {"scenes": scenes, "sets": sets, "means": means}.items()
    }
    return Report("\n".join([pd.DataFrame(cells).to_string(), *notes]), {"protocol": protocol} | figures)


def budget_report(counts: Sequence[tuple[str, Counts]], verdict: Verdict, passes: int) -> Report:
    keys = ("params", "flops", "flops_complete", "flops_thop")
    totals = {key: sum(getattr(one, key) for _, one in counts) for key in keys}
    members = [{"name": name} | asdict(one) for name, one in counts]
    figures = totals | asdict(verdict) | {"tta": passes, "members": members}
    sections = [_counts_text(name, one, passes) for name, one in counts]
    return Report("\n\n".join([*sections, verdict.reason]), figures, verdict.within_budget)


def _counts_text(name: str, counts: Counts, passes: int) -> str:
    modules = pd.DataFrame(counts.modules or {"all": asdict(counts)}).T
    table = pd.DataFrame(
        {
            "parameters": modules["params"].map("{:,}".format),
            "deciding G": modules["flops"] / 1e9,
            "complete G": modules["flops_complete"] / 1e9,
        }
    )
    missed = [f"  {operator}: {flops / 1e9:.3f} G" for operator, flops in counts.missed.items()]
    missed += [f"  {operator}: unknown cost" for operator in counts.unknown]
    cheap = ", ".join(operator.removeprefix("aten::") for operator in counts.cheap)
    return "\n".join(
        [
            f"{name} on one 5x5x32x32 input" + f", {passes} passes" * (passes > 1),
            table.to_string(float_format="{:.3f}".format),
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

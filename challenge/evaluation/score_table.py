"""Scores by scene and by set, laid out as papers do."""

from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any

import pandas as pd

from challenge.console import Report
from challenge.evaluation.markup import render
from challenge.evaluation.metrics import Metric
from challenge.evaluation.published import PUBLISHED_PSNR, bicubic_mismatches, is_benchmark
from challenge.options import Markup
from challenge.tasks import Task
from profiling import Counts

_SUMMARY = {"seconds": "sum", "tuned": "any", "trained": "any"}
_MEAN = "Mean of sets"


def score_report(
    task: Task,
    rows: Sequence[Mapping[str, Any]],
    counts: Mapping[str, Counts],
    protocol: Sequence[str],
    markup: Markup,
    by: str | None,
) -> Report:
    """From a row for each method and scene: method, set, scene, the metrics, seconds, tuned, trained."""
    scenes, summary = pd.DataFrame(rows), {metric.key: "mean" for metric in task.metrics} | _SUMMARY
    sets = scenes.groupby(["method", "set"], sort=False).agg(summary).reset_index()
    means = sets.groupby("method", sort=False).agg(summary).reset_index()
    for key in ("params", "flops"):
        means[key] = pd.Series([getattr(counts.get(name), key, None) for name in means["method"]], dtype=object)

    stated = "; ".join([task.protocol, *protocol]) + "."
    side = task.signature.views_in
    notes = [
        stated,
        *[f"FLOPs are the deciding count for one {side}x{side}x32x32 input, in all passes."] * bool(counts),
    ]
    notes += ["* Tuned: the scene helped to choose these weights."] * bool(scenes["tuned"].any())
    notes += ["! The weights were trained on this scene."] * bool(scenes["trained"].any())
    figures = {"scenes": scenes.to_dict("records"), "sets": sets.to_dict("records"), "means": means.to_dict("records")}

    published, verdict = _beside_published(scenes, sets)
    by_scene = scenes.assign(set=scenes["set"] + "/" + scenes["scene"])
    lines = pd.concat([by_scene if by == "scene" else sets, means.assign(set=_MEAN)])
    table = _table(task.metrics, lines, counts, {} if by == "scene" else published, numeric=markup == "csv")
    text = render(table, [*notes, *verdict], markup)
    if markup == "text" and not by:
        listing = _table(task.metrics, by_scene, {}, {}).set_index("Method").T.rename_axis(columns=None)
        text = f"{listing.to_string()}\n\n{text}"
    return Report(text, {"protocol": stated, "published": published, "notes": notes[1:] + verdict} | figures)


def _beside_published(scenes: pd.DataFrame, sets: pd.DataFrame) -> tuple[dict[str, dict[str, str]], list[str]]:
    """On the five benchmarks: the published rows, and what our bicubic row says about comparing with them."""
    sizes = scenes[scenes["method"] == "bicubic"]["set"].value_counts().to_dict()
    if not is_benchmark(sizes):
        return {}, []
    rows = {
        f"{name} (published)": row
        | ({_MEAN: f"{fmean(map(float, row.values())):.2f}"} if len(row) == len(sizes) else {})
        for name, row in PUBLISHED_PSNR.items()
    }
    wrong = bicubic_mismatches(sets[sets["method"] == "bicubic"].set_index("set")["psnr"].to_dict())
    verdict = "Our bicubic row matches the published one."
    if wrong:
        verdict = f"Our bicubic row DIFFERS from the published one ({'; '.join(wrong)}), so these rows do not compare."
    return rows, ["Published rows give PSNR, with BasicLFSR's tiling unless they name another.", verdict]


def _table(
    metrics: Sequence[Metric],
    lines: pd.DataFrame,
    counts: Mapping[str, Counts],
    published: Mapping[str, Mapping[str, str]],
    *,
    numeric: bool = False,
) -> pd.DataFrame:
    """A row for each method. For a spreadsheet, `numeric` gives each figure a cell of its own."""
    rows: dict[str, dict[str, str]] = {}
    for line in lines.to_dict("records"):
        row, own = rows.setdefault(line["method"], {"Method": line["method"]}), counts.get(line["method"])
        if counts:
            row["Params (M)"], row["FLOPs (G)"] = (
                (f"{own.params / 1e6:.3f}", f"{own.flops / 1e9:.2f}") if own else ("", "")
            )
        mark = "!" if line["trained"] else "*" * line["tuned"]
        figures = {f" {metric.label}": f"{line[metric.key]:.{metric.digits}f}" for metric in metrics}
        cells = figures | {" mark": mark} if numeric else {"": "/".join(figures.values()) + mark}
        row |= {line["set"] + kind: cell for kind, cell in cells.items()}
    others = [{"Method": name} | {one + " PSNR" * numeric: row[one] for one in row} for name, row in published.items()]
    return pd.DataFrame([*rows.values(), *others]).fillna("")

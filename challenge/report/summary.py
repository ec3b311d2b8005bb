"""A packed track's figures, and their text."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from challenge.console import Report
from challenge.data import store
from challenge.ensemble import challenge_mean, gain_over_best
from challenge.pack import Packed, all_of
from challenge.tuning import Tuned

_COMBINED = {"plain_mean": "plain mean", "fitted": "fitted weights", "leave_one_out": "leave one scene out"}


def summarise(packed: Packed) -> Report:
    tuned, search = packed.tuned, packed.tuned.search
    gain = gain_over_best(search, tuned.groups)
    figures: dict[str, Any] = {
        "track": packed.track.number,
        "run": str(packed.run.path),
        "demo": packed.entry.data is None,
        "official": packed.data.official,
        "zips": [str(path) for path in packed.zips.values()],
        "warnings": packed.warnings,
        "weights": {member.label: float(one) for member, one in zip(tuned.members, search.weights, strict=True)},
        "psnr": {name: _by_group(row, tuned.groups) for name, row in scene_scores(tuned).items()},
        "gain": gain and gain._asdict() | {"over": tuned.members[gain.over].label},
        "settings": [
            {"overlap": one.tiling.overlap, "project": one.project, "psnr": psnr, "chosen": one == tuned.inference}
            for one, psnr in zip(tuned.settings, search.by_setting, strict=True)
        ],
    }
    if packed.track.budget:
        sizes = sorted({store.input_centre(scene).shape for scene in all_of(packed.inputs)})
        figures["flops_per_scene"] = {f"{w}x{h}": tuned.mix.scene_flops(h, w) for h, w in sizes}
    lines = [f"Track {packed.track.number} of the run {packed.run.path}, with {tuned.method}", ""]
    lines += [score_table(figures).to_string(float_format="{:.3f}".format, na_rep=""), *score_notes(tuned, figures), ""]
    lines += [*budget_notes(packed, figures), *(f"Packed and checked {path}" for path in figures["zips"])]
    return Report("\n".join([*lines, *packed.warnings, *filter(None, [packed.label])]), figures)


def scene_scores(tuned: Tuned) -> dict[str, np.ndarray]:
    search = tuned.search
    rows = {"bicubic": tuned.bicubic} | {one.label: row for one, row in zip(tuned.members, search.members, strict=True)}
    combined = zip(_COMBINED, [search.plain_mean, search.fitted, search.left_out], strict=True)
    return rows | {name: row for name, row in combined if row is not None}


def _by_group(scores: np.ndarray, groups: list[str]) -> dict[str, float]:
    means = {group: float(scores[np.array(groups) == group].mean()) for group in sorted(set(groups))}
    return means | {"mean": challenge_mean(scores, groups)}


def titled(table: pd.DataFrame, members: int) -> pd.DataFrame:
    """Rows of `scene_scores` for people. A single member is its own ensemble."""
    return table.rename(index=_COMBINED) if members > 1 else table.drop(index=list(_COMBINED), errors="ignore")


def score_table(figures: dict[str, Any]) -> pd.DataFrame:
    table, weights = pd.DataFrame(figures["psnr"]).T, figures["weights"]
    return titled(table.assign(weight=pd.Series(weights)) if len(weights) > 1 else table, len(weights))


def score_notes(tuned: Tuned, figures: dict[str, Any]) -> Iterator[str]:
    yield (
        f"Y PSNR in dB on {len(tuned.scenes)} validation scenes. "
        "Tuned: these scenes chose the checkpoints, the inference settings and the weights."
    )
    if gain := figures["gain"]:
        yield (
            f"Leaving one scene out, the gain over {gain['over']} is {gain['mean']:+.3f} dB "
            f"(95% bootstrap interval over scenes: {gain['low']:+.3f} to {gain['high']:+.3f})."
        )
    if len(figures["settings"]) > 1:
        tried = (f"overlap {x['overlap']}{', projected' * x['project']}: {x['psnr']:.3f}" for x in figures["settings"])
        yield f"Settings tried: {'; '.join(tried)}."


def budget_notes(packed: Packed, figures: dict[str, Any]) -> Iterator[str]:
    if packed.verdict:
        yield packed.verdict
        scenes = (f"{flops / 1e9:.1f} G for {size}" for size, flops in figures["flops_per_scene"].items())
        yield f"A whole scene, overlap included, takes {' and '.join(scenes)} input pixels."

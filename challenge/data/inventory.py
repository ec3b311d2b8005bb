"""`lfsr data`: what a folder holds, how that compares with the official data, and what is wrong with it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from challenge.console import Report
from challenge.data.colour import luma
from challenge.data.datasets import OFFICIAL_COUNTS
from challenge.data.leaks import find_leaks, likenesses
from challenge.data.parallax import parallax_fault
from challenge.data.readers import read_views, shape_of
from challenge.data.scene import Layout, Scene
from challenge.data.survey import CHALLENGE_SET, layout_error, survey
from challenge.data.threads import for_each

_OFFICIAL_INPUTS = 16  # in each of the challenge's sets
_SOURCE = (
    "The five official sets and the challenge's inputs are linked from https://github.com/ZhengyuLiang24/BasicLFSR "
    "and from the NTIRE challenge's page on Codabench."
)


def take_inventory(root: Path, layout: Layout) -> Report:
    scenes = survey(root, layout)
    if not scenes:
        raise ValueError(f"{layout_error(root, 'found no scenes')}\n{_SOURCE}")
    rows, images = zip(*for_each(_inspect, scenes), strict=True)
    seen = {scene: one for scene, one in zip(scenes, images, strict=True) if scene.split in ("training", None)}
    held = {scene: one for scene, one in zip(scenes, images, strict=True) if scene not in seen}
    faults = [*(row["fault"] for row in rows if row["fault"]), *find_leaks(seen, held)]
    warnings = [f"{row['path']}: {row['parallax']}." for row in rows if row["parallax"]]
    sets = _summarise(rows)

    table = pd.DataFrame(sets, dtype=object).fillna("").to_string(index=False)
    listing = pd.DataFrame(rows, columns=["set", "split", "scene", "grid", "size"]).fillna("").to_string(index=False)
    whole = all(one["scenes"] == one["official"] for one in sets if one["set"] in OFFICIAL_COUNTS)
    verdict = f"The counts {'match' if whole else 'differ from'} those of the five official sets. {_SOURCE}"
    notes = "\n".join([*faults, *warnings]) or "Every scene reads, and none looks out of order."
    figures = {"sets": sets, "scenes": rows, "official": whole, "faults": faults, "warnings": warnings}
    return Report("\n\n".join([listing, table, verdict, notes]), figures, passed=not faults)


def _inspect(scene: Scene) -> tuple[dict[str, Any], list[np.ndarray]]:
    row: dict[str, Any] = {"set": scene.set, "split": scene.split, "scene": scene.name, "path": str(scene.path)}
    row |= dict.fromkeys(["grid", "size", "parallax", "fault"])
    try:
        u, v, h, w = shape_of(scene, as_input=scene.split == "inference")
        views = read_views(scene, luma, np.float32, as_input=scene.split == "inference")
    except (ValueError, OSError) as error:
        return row | {"fault": str(error)}, []
    row |= {"grid": f"{u}x{v}", "size": f"{w}x{h}", "parallax": parallax_fault(views)}
    return row, likenesses(scene, views[2, 2])


def _summarise(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """A row for each split of each set, the absent official ones included."""
    official = {(name, split): n for name, counts in OFFICIAL_COUNTS.items() for split, n in counts.items()}
    official |= {(row["set"], "inference"): _OFFICIAL_INPUTS for row in rows if CHALLENGE_SET.fullmatch(row["set"])}
    summary = []
    for name, split in dict.fromkeys([*official, *((row["set"], row["split"]) for row in rows)]):
        own = [row for row in rows if (row["set"], row["split"]) == (name, split)]
        grids = ", ".join(sorted({row["grid"] for row in own if row["grid"]}))
        counts = {"scenes": len(own), "official": official.get((name, split))}
        summary.append({"set": name, "split": split, **counts, "grids": grids})
    return summary

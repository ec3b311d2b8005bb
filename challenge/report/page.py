"""A track's report: one HTML file that needs nothing beside it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from challenge.console import Report
from challenge.data.scene import Scene
from challenge.ensemble import challenge_mean
from challenge.evaluation.budget_table import module_table
from challenge.files import derive, file_digest
from challenge.pack import Packed
from challenge.report.summary import budget_notes, scene_scores, score_notes, score_table, titled
from challenge.tracks import count_network
from challenge.training.job import RECORD
from models import VIEWS

_PICTURED_SCENES = 5


def write_page(packed: Packed, summary: Report, *, again: bool) -> Path:
    def write(path: Path) -> None:
        templates = Environment(loader=PackageLoader("challenge.report"), autoescape=True, undefined=StrictUndefined)
        page = templates.get_template("report.html").render(_contents(packed, summary.figures))
        path.write_text(page, encoding="utf-8", errors="replace")

    members = [member.fingerprint for member in packed.tuned.members]
    inputs = [summary.figures, members, [packed.zip_inputs(phase) for phase in packed.inputs]]
    return derive(packed.run.file(packed.track, "-report.html"), inputs, write, again=again)


def _contents(packed: Packed, figures: dict[str, Any]) -> dict[str, Any]:
    from challenge.report import pictures  # matplotlib is slow to import

    tuned, members = packed.tuned, packed.tuned.members
    trained = {one.folder.name: one.folder for one in members if (one.folder / RECORD).exists()}
    by_view = np.apply_along_axis(challenge_mean, 0, tuned.search.fitted_views, tuned.groups).reshape(VIEWS, VIEWS)
    by_scene = pd.DataFrame(scene_scores(tuned), index=[scene.label for scene in tuned.scenes]).T
    counts = {one.folder.name: count_network(one.network.config, one.inference.passes) for one in members}
    return {
        "packed": packed,
        "figures": figures,
        "scores": score_table(figures),
        "score_notes": list(score_notes(tuned, figures)),
        "by_scene": titled(by_scene, len(members)).T,
        "by_view": by_view,
        "view_colours": pictures.heat(0.5 * (by_view - by_view.min()) / (np.ptp(by_view) or 1), "Blues"),
        "curves": pictures.training_curves(trained) if trained else None,
        "comparisons": [(scene, *pictures.compare(scene, tuned)) for scene in _to_picture(tuned.scenes)],
        "error_scale": (pictures.error_scale(), pictures.LARGEST_ERROR),
        "budget_notes": list(budget_notes(packed, figures)),
        "budgets": [(name, one, module_table(one)) for name, one in counts.items()],
        "zips": [(path, packed.inputs[phase], file_digest(path)) for phase, path in packed.zips.items()],
    }


def _to_picture(scenes: Sequence[Scene]) -> list[Scene]:
    """The first of each set, then the second of each, and so on."""
    places = pd.Series([scene.set for scene in scenes]).to_frame().groupby(0).cumcount()
    return [scenes[index] for index in np.argsort(places.to_numpy(), kind="stable")[:_PICTURED_SCENES]]

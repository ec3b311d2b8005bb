"""The report's pictures, each as a data URL."""

import base64
import io
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from torch import Tensor

from challenge.data import colour, store
from challenge.data.bicubic import enlarge, shrink_colour
from challenge.data.readers import read_views
from challenge.data.scene import Scene
from challenge.evaluation.metrics import psnr
from challenge.files import read_record
from challenge.inference.projection import project
from challenge.inference.views import add_colour
from challenge.training.curves import read_curve
from challenge.training.job import RECORD
from challenge.tuning import Tuned
from models import SCALE, VIEWS
from submission import encode_view

LARGEST_ERROR = 0.1  # of the maps' scale
_CROP = 96  # pixels a side
_LOSS_POINTS = 60
_CENTRE = VIEWS // 2
_STYLE = {"svg.fonttype": "none", "svg.hashsalt": "lfsr", "text.parse_math": False, "font.size": 9}


def _url(kind: str, data: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _png(rgb: np.ndarray) -> str:
    return _url("png", encode_view(np.ascontiguousarray(rgb), ".png"))


def heat(shares: np.ndarray, name: str = "magma") -> np.ndarray:
    """8-bit RGB for values from 0 to 1."""
    return matplotlib.colormaps[name](shares.clip(0, 1), bytes=True)[..., :3]


def error_scale() -> str:
    return _png(heat(np.linspace(0, 1, 256)[None]))


def training_curves(folders: Mapping[str, Path]) -> str:
    # The browser draws the text, so it does not matter which letters matplotlib's font lacks.
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):  # type: ignore[arg-type]
        figure = Figure(figsize=(10, 3.2), layout="constrained")
        loss, validation = figure.subplots(1, 2)
        for folder in folders.values():
            history = read_record(folder / RECORD)["history"]
            points = np.array(read_curve(folder, "loss") or [(row["step"], row["loss"]) for row in history])
            parts = np.array_split(points, min(len(points), _LOSS_POINTS))
            loss.plot(*np.transpose([part.mean(axis=0) for part in parts]), marker="." * (len(parts) < 3))
            validation.plot([row["step"] for row in history], [row["psnr"] for row in history], marker="o")
        for axes, title in [(loss, "Training loss"), (validation, "Validation PSNR, dB")]:
            axes.set(title=title, xlabel="step")
            axes.set_xlim(left=0)
            axes.grid(alpha=0.25)
            axes.spines[["top", "right"]].set_visible(False)
        validation.legend(validation.lines, folders, frameon=False)
        figure.savefig(file := io.BytesIO(), format="svg", metadata={"Date": None})
    return _url("svg+xml", file.getvalue())


@dataclass(frozen=True)
class Panel:
    title: str
    view: str
    epipolar: str
    error: str
    psnr: float | None  # of the crop, over all views


def compare(scene: Scene, tuned: Tuned) -> tuple[list[Panel], str]:
    """A crop by each method, and the ensemble's views of it side by side, in an order that moves smoothly."""
    low, truth = store.validation_pair(scene)
    bicubic = enlarge(low)
    crop = (slice(None), slice(None), *_hardest_place((bicubic - truth)[_CENTRE, _CENTRE]))
    true_rgb = read_views(scene, colour.to_bytes, np.uint8)[crop]
    low_rgb = shrink_colour(torch.from_numpy(true_rgb) / 255)

    def panel(title: str, luma: Tensor, rgb: np.ndarray) -> Panel:
        error = (luma - truth[crop])[_CENTRE, _CENTRE].abs().numpy() / LARGEST_ERROR
        view, epipolar = _png(rgb[_CENTRE, _CENTRE]), _png(rgb[_CENTRE, :, rgb.shape[2] // 2])
        return Panel(title, view, epipolar, _png(heat(error)), None if rgb is true_rgb else psnr(luma, truth[crop]))

    lumas = [("bicubic", bicubic[crop])]
    for member in tuned.members if len(tuned.members) > 1 else []:
        output = member.output(scene, low)
        lumas.append((member.label, (project(output, low) if tuned.inference.project else output)[crop].clone()))
    lumas.append(("ensemble" if len(lumas) > 1 else tuned.members[0].label, tuned.mix.output(scene, low)[crop]))
    rgbs = [add_colour(luma, low_rgb) for _, luma in lumas]
    panels = [panel(title, luma, rgb) for (title, luma), rgb in zip(lumas, rgbs, strict=True)]
    frames = [view for u, row in enumerate(rgbs[-1]) for view in row[:: -1 if u % 2 else 1]]
    return [*panels, panel("truth", truth[crop], true_rgb)], _png(np.concatenate(frames, axis=1))


def _hardest_place(error: Tensor) -> tuple[slice, slice]:
    """The square where bicubic errs most."""
    side = min(_CROP, *error.shape)
    means = F.avg_pool2d(F.avg_pool2d(error.square()[None], SCALE), side // SCALE, stride=1)[0]
    y, x = (SCALE * place for place in divmod(int(means.argmax()), means.shape[1]))
    return slice(y, y + side), slice(x, x + side)

"""lfsr from Python. A light field is an array (u, v, h, w, 3) of RGB: floats from 0 to 1, uint8 or uint16."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple, get_args

import numpy as np
from torch import Tensor

from challenge.data import colour
from challenge.data.bicubic import shrink_colour
from challenge.data.geometry import central
from challenge.data.readers import read_views, to_rgb
from challenge.data.scene import Layout, Scene
from challenge.evaluation.metrics import psnr, ssim
from challenge.inference.predict import predict
from challenge.inference.views import add_colour
from challenge.options import InferenceOptions, Precision, Scheme
from challenge.runtime import Runtime
from challenge.settings import make_inference
from challenge.tasks import UPSCALE
from models import SCALE, VIEWS, Network, load

__all__ = ["Score", "load", "read", "score", "shrink", "upscale"]

_LEAST_TO_SCORE = 11  # SSIM's window


class Score(NamedTuple):
    psnr: float
    ssim: float


def read(path: Path | str, layout: Sequence[str] = ()) -> np.ndarray:
    """The central 5x5 views of a file or folder, as float64. `layout` has the words of --layout."""
    words = layout.split() if isinstance(layout, str) else layout
    return read_views(Scene(Path(path), layout=Layout.parse(words)), lambda rgb: rgb, np.float64)


def shrink(light_field: np.ndarray) -> np.ndarray:
    """The challenge's input for this ground truth: its central views by MATLAB's bicubic, as float64."""
    return shrink_colour(_in_whole_blocks(_views(light_field, "light_field"))).numpy()


def upscale(
    network: Network,
    light_field: np.ndarray,
    *,
    tiling: Scheme = "even",
    tta: Literal[1, 8] = 1,
    project: bool = False,
    precision: Precision = "auto",
) -> np.ndarray:
    """The central 5x5 views at 4x, as uint8: what `lfsr upscale` saves. It moves the network to the best device."""
    if not isinstance(network, Network):
        raise ValueError(f"network must come from `load`, and not be a {type(network).__name__}.")
    UPSCALE.require("This", network.config)
    for value, choices in [(tiling, get_args(Scheme)), (tta, (1, 8)), (precision, get_args(Precision))]:
        if value not in choices:
            raise ValueError(f"{value!r} is none of {choices}.")
    inference = make_inference(InferenceOptions(tiling=tiling, tta=tta, project=project), UPSCALE)
    rgb, runtime = _views(light_field, "light_field"), Runtime.of(network.config, precision)
    return add_colour(predict(network.eval(), colour.luma(rgb), inference, runtime), rgb)


def score(output: np.ndarray, truth: np.ndarray) -> Score:
    """Of the luma, as the mean over the central 5x5 views."""
    ours, true = (colour.luma(_in_whole_blocks(_views(*named))) for named in [(output, "output"), (truth, "truth")])
    if ours.shape != true.shape or min(true.shape[2:]) < _LEAST_TO_SCORE:
        raise ValueError(f"Scores need views of one size, 12x12 or more, not {output.shape} and {truth.shape}.")
    return Score(psnr(ours, true), ssim(ours, true))


def _views(light_field: np.ndarray, name: str) -> Tensor:
    values = np.asarray(light_field)
    values = values[..., None] if values.ndim == 4 else values
    if values.ndim != 5 or min(values.shape[:2]) < VIEWS or not 1 <= values.shape[4] <= 4 or not values.size:
        raise ValueError(f"{name}: expected (u, v, h, w, 3) with at least 5x5 views, not {np.shape(light_field)}.")
    return to_rgb(values[central(values.shape[0], VIEWS), central(values.shape[1], VIEWS)], Path(name))


def _in_whole_blocks(views: Tensor) -> Tensor:
    h, w = (side - side % SCALE for side in views.shape[2:4])
    if not h * w:
        raise ValueError(f"Views need at least {SCALE}x{SCALE} pixels.")
    return views[:, :, :h, :w]

"""Angular super-resolution: from the corners of 7x7 views to all of them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from challenge.data import colour, store
from challenge.data.geometry import corners
from challenge.data.patches import CornerSampler, Sampling
from challenge.data.readers import read_input, shape_of
from challenge.data.scene import Scene
from challenge.evaluation.metrics import POPULATION_SSIM, PSNR
from challenge.inference.views import add_blended_colour, write_views
from challenge.tasks.task import Predict, Task
from models.distg_asr import CORNERS, DENSE, DistgASRConfig, blend_corners


class Densify(Task):
    signature = DistgASRConfig.signature
    metrics = PSNR, POPULATION_SSIM
    border = 22
    protocol = f"Y PSNR in dB/SSIM as DistgASR computes them, over the 45 new views, less a border of {border} pixels"
    baseline_name = "blended corners"

    def prepare(self, training: Sequence[Scene], validation: Sequence[Scene], inputs: Sequence[Scene] = ()) -> None:
        def centre(scene: Scene) -> np.ndarray:
            return store.luma_levels(scene, DENSE)[DENSE // 2, DENSE // 2] / store.WHITE

        store.prepare(training, validation, inputs, centre)

    def sampler(self, scenes: Sequence[Scene], sampling: Sampling, seed: int) -> CornerSampler:
        return CornerSampler(((scene.path, store.luma_levels(scene, DENSE)) for scene in scenes), sampling, seed)

    def pair(self, scene: Scene) -> store.Pair:
        truth = store.exact_views(scene, colour.luma, DENSE)
        return store.Pair(corners(truth), truth)

    def baseline(self, pair: store.Pair) -> Tensor:
        return blend_corners(pair.given)

    def scored(self, views: Tensor) -> Tensor:
        is_new = torch.ones(DENSE, DENSE, 1, 1, dtype=torch.bool)
        corners(is_new).fill_(False)
        return super().scored(views)[is_new[..., 0, 0]]

    def read(self, scene: Scene) -> Tensor:
        u, v = shape_of(scene, as_input=True)[:2]
        if (u, v) != (CORNERS, CORNERS) and min(u, v) < DENSE:
            raise ValueError(
                f"{scene.path}: found {u}x{v} views. Give the 2x2 corner views, or 7x7 or more to take them from."
            )
        rgb = read_input(scene, CORNERS if u == CORNERS else DENSE)
        return corners(rgb.movedim(-1, 0)).movedim(0, -1).clone()

    def convert(self, scene: Scene, predict: Predict, folder: Path) -> None:
        views = self.read(scene)
        write_views(add_blended_colour(predict(colour.luma(views)), views), folder)

"""Disparity: from 9x9 grey views to one map, which is held as a grid of 1x1 views."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from challenge.data import colour, store
from challenge.data.disparity_maps import read_truth, truth_files, write_pfm
from challenge.data.disparity_patches import DisparitySampler
from challenge.data.patches import Sampling
from challenge.data.readers import read_views
from challenge.data.scene import Scene
from challenge.evaluation.metrics import BAD_PIXELS, MSE
from challenge.files import atomic, file_digest, fingerprint
from challenge.tasks.task import Predict, Task
from models.distg_disp import GRID, DistgDispConfig


class Disparity(Task):
    signature = DistgDispConfig.signature
    metrics = MSE, BAD_PIXELS
    border = 15
    protocol = f"MSE x100/BadPix 0.07 in % by the HCI benchmark's rules, less a border of {border} pixels"
    baseline_name = "best constant"

    def lack(self, scene: Scene) -> str | None:
        truth, _ = truth_files(scene)
        return super().lack(scene) or (None if truth.exists() else f"has no true disparity, which would be {truth}")

    def digest(self, scene: Scene) -> str:
        return fingerprint([store.digest(scene), *(file_digest(one) for one in truth_files(scene) if one.exists())])

    def prepare(self, training: Sequence[Scene], validation: Sequence[Scene], inputs: Sequence[Scene] = ()) -> None:
        def centre(scene: Scene) -> np.ndarray:
            rgb = store.colour_levels(scene)[GRID // 2, GRID // 2] / store.WHITE
            read_truth(scene, rgb.shape[:2], masked=True)  # a damaged one should stop the run now too
            return colour.luma(torch.from_numpy(rgb)).numpy()

        store.prepare(training, validation, inputs, centre)

    def sampler(self, scenes: Sequence[Scene], sampling: Sampling, seed: int) -> DisparitySampler:
        return DisparitySampler(scenes, sampling, seed)

    def pair(self, scene: Scene) -> store.Pair:
        grey = store.exact_views(scene, colour.grey, GRID)
        return store.Pair(grey, torch.from_numpy(read_truth(scene, grey.shape[2:]))[None, None])

    def baseline(self, pair: store.Pair) -> Tensor:
        return self.scored(pair.truth).nanmean().expand_as(pair.truth)

    def read(self, scene: Scene) -> Tensor:
        return torch.from_numpy(read_views(scene, colour.grey, np.float32, GRID, as_input=True))

    def convert(self, scene: Scene, predict: Predict, folder: Path) -> None:
        disparity = predict(self.read(scene))[0, 0].numpy()
        write_pfm(folder / "disparity.pfm", disparity)
        _write_picture(folder / "disparity.png", disparity)


def _write_picture(path: Path, disparity: np.ndarray) -> None:
    from matplotlib.figure import Figure  # slow to import

    figure = Figure(figsize=(7.5, 6), dpi=150, layout="compressed")
    axes = figure.subplots()
    figure.colorbar(axes.imshow(disparity, interpolation="nearest"), label="Pixels a view step; higher is nearer")
    with atomic(path) as temporary:
        figure.savefig(temporary, bbox_inches="tight")

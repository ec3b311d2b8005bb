"""The challenge's task: 5x5 views, enlarged 4x."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from torch import Tensor

from challenge.data import colour, store
from challenge.data.bicubic import enlarge
from challenge.data.datasets import require_scenes
from challenge.data.patches import Sampling, UpscalingSampler
from challenge.data.readers import read_input
from challenge.data.rendered.demo import CHALLENGE_DEMO
from challenge.data.scene import Layout, Scene
from challenge.data.survey import survey
from challenge.evaluation.metrics import PSNR, SSIM
from challenge.inference.tiling import TILINGS
from challenge.inference.views import add_colour, write_views
from challenge.tasks.task import Predict, Task
from models import NetworkConfig


class Upscale(Task):
    """It leaves no scene out: one that cannot be used stops the command when it is read."""

    signature = NetworkConfig.signature
    metrics = PSNR, SSIM
    protocol = "Y PSNR in dB/SSIM as BasicLFSR computes them, at 4x, over 25 views"
    border = 0
    baseline_name = "bicubic"
    tilings, scheme = TILINGS, "even"
    demo = CHALLENGE_DEMO

    def usable(self, root: Path, layout: Layout) -> list[Scene]:
        return survey(root, layout)

    def scenes_to_score(self, root: Path, layout: Layout) -> list[Scene]:
        return require_scenes(root, "test", layout)

    def prepare(self, training: Sequence[Scene], validation: Sequence[Scene], inputs: Sequence[Scene] = ()) -> None:
        store.prepare(training, validation, inputs)

    def sampler(self, scenes: Sequence[Scene], sampling: Sampling, seed: int) -> UpscalingSampler:
        return UpscalingSampler(((scene.path, store.training_luma(scene)) for scene in scenes), sampling, seed)

    def rendered_sampler(self, scenes: int, sampling: Sampling, seed: int) -> UpscalingSampler:
        lumas = (("A rendered scene", luma) for luma in store.rendered_lumas(scenes))
        plain = replace(sampling, selections=("central",), refocus=min(sampling.refocus, 1), varied=False)
        return UpscalingSampler(lumas, plain, seed)  # as these scenes vary widely already

    def pair(self, scene: Scene) -> store.Pair:
        return store.validation_pair(scene)

    def baseline(self, pair: store.Pair) -> Tensor:
        return enlarge(pair.given)

    def read(self, scene: Scene) -> Tensor:
        return read_input(scene)

    def convert(self, scene: Scene, predict: Predict, folder: Path) -> None:
        views = self.read(scene)
        write_views(add_colour(predict(colour.luma(views)), views), folder)

"""All that differs between tasks. The store, the training loop, tiling, scoring and the benchmark ask it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from torch import Tensor

from challenge.console import say
from challenge.data import store
from challenge.data.patches import Sampler, Sampling
from challenge.data.readers import shape_of
from challenge.data.rendered.demo import DEEP_DEMO, Demo
from challenge.data.scene import Layout, Scene
from challenge.data.survey import layout_error, survey
from challenge.evaluation.metrics import Metric
from challenge.inference.predict import Inference
from challenge.inference.tiling import TILINGS, Tiling
from challenge.options import Scheme
from models import NetworkConfig, Signature
from models.registry import architecture_of

Predict = Callable[[Tensor], Tensor]  # a network, on a whole scene

# The Distg papers' tiles have 128 pixels. Ours share as many with their neighbours, and are as large as 3 GB allow.
_DISTG_TILINGS: dict[Scheme, Tiling] = {scheme: tiling.resized(128) for scheme, tiling in TILINGS.items()}
_DISTG_TILINGS["centres"] = Tiling(scheme="centres", size=288, overlap=64)


class Task(ABC):
    """The defaults are those that densifying and disparity share."""

    signature: ClassVar[Signature]
    metrics: ClassVar[tuple[Metric, ...]]  # the first chooses the weights
    protocol: ClassVar[str]  # of the scores
    border: ClassVar[int]  # pixels that the scores leave out
    baseline_name: ClassVar[str]
    tilings: ClassVar[Mapping[Scheme, Tiling]] = _DISTG_TILINGS
    scheme: ClassVar[Scheme] = "centres"
    demo: ClassVar[Demo] = DEEP_DEMO

    @property
    def inference(self) -> Inference:
        return Inference(tiling=self.tilings[self.scheme])

    def require(self, name: object, config: NetworkConfig) -> None:
        if config.signature != self.signature:
            theirs = config.signature.task
            raise ValueError(
                f"{name} is a network for `lfsr {theirs}` ({architecture_of(config)}), "
                f"but this needs one for `lfsr {self.signature.task}`."
            )

    def lack(self, scene: Scene) -> str | None:
        """Why the scene cannot give this task an input and its truth."""
        (u, v, h, w), side = shape_of(scene), max(self.signature.views_in, self.signature.views_out)
        if min(u, v) < side:
            return f"has {u}x{v} views, where {side}x{side} are needed"
        if min(h, w) < (least := 2 * self.border + 11):  # SSIM's window
            return f"has views of {w}x{h} pixels, where {least}x{least} are needed"
        return None

    def usable(self, root: Path, layout: Layout) -> list[Scene]:
        """A folder may serve several tasks, so its other scenes are named and left out."""
        lacks = {scene: self.lack(scene) for scene in survey(root, layout) if scene.split != "inference"}
        causes = [f"{scene.path} {lack}" for scene, lack in lacks.items() if lack]
        if not lacks:
            raise layout_error(root, "found no scenes")
        if len(causes) == len(lacks):
            raise ValueError(f"No scene in {root} suits this network. {causes[0]}.")
        if causes:
            say(f"Leaving out {len(causes)} of {len(lacks)} scenes. For example, {causes[0]}.")
        return [scene for scene, lack in lacks.items() if not lack]

    def scenes_to_score(self, root: Path, layout: Layout) -> list[Scene]:
        """The HCI benchmark keeps its test scenes' truth to itself, so without usable ones the others count."""
        scenes = self.usable(root, layout)
        return [scene for scene in scenes if scene.split == "test"] or scenes

    def digest(self, scene: Scene) -> str:
        return store.digest(scene)

    def rendered_sampler(self, scenes: int, sampling: Sampling, seed: int) -> Sampler:
        return self.sampler(store.deep_scenes(scenes), sampling, seed)

    def scores(self, output: Tensor, truth: Tensor) -> dict[str, float]:
        ours, true = self.scored(output), self.scored(truth)
        return {metric.key: metric.measure(ours, true) for metric in self.metrics}

    def scored(self, views: Tensor) -> Tensor:
        """The part of an output that the metrics see."""
        return views[..., self.border : views.shape[-2] - self.border, self.border : views.shape[-1] - self.border]

    @abstractmethod
    def prepare(self, training: Sequence[Scene], validation: Sequence[Scene], inputs: Sequence[Scene] = ()) -> None:
        """See `store.prepare`."""

    @abstractmethod
    def sampler(self, scenes: Sequence[Scene], sampling: Sampling, seed: int) -> Sampler: ...

    @abstractmethod
    def pair(self, scene: Scene) -> store.Pair:
        """The whole input, and its truth."""

    @abstractmethod
    def baseline(self, pair: store.Pair) -> Tensor:
        """The output of a method that learns nothing."""

    @abstractmethod
    def read(self, scene: Scene) -> Tensor:
        """A user's input. Raises unless it suits this task."""

    @abstractmethod
    def convert(self, scene: Scene, predict: Predict, folder: Path) -> None:
        """From a user's input to the files of its result."""

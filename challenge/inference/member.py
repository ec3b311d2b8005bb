"""A trained member in its folder. Each of its outputs is computed once, and kept there for every track."""

from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

import models
from challenge.data import store
from challenge.data.scene import Scene
from challenge.files import derive, file_digest, fingerprint, is_derived
from challenge.inference.predict import Inference, predict
from challenge.model_code import model_file
from challenge.options import Precision
from challenge.runtime import Runtime
from challenge.training.job import WEIGHTS


@dataclass(frozen=True)
class Member:
    label: str
    folder: Path
    network: models.Network
    provenance: models.Provenance
    digest: str  # of the weights and any code
    inference: Inference
    precision: Precision

    @classmethod
    def load(cls, label: str, folder: Path, inference: Inference, precision: Precision) -> "Member":
        network, provenance = models.load_with_provenance(folder / WEIGHTS, model_file(folder))
        digest = fingerprint([file_digest(folder / WEIGHTS), network.config.settings()])
        return cls(label, folder, network, provenance, digest, replace(inference, project=False), precision)

    @property
    def named(self) -> tuple[str, models.NetworkConfig]:
        return self.folder.name, self.network.config

    @cached_property
    def runtime(self) -> Runtime:
        return Runtime.of(self.network.config, self.precision)

    @property
    def fingerprint(self) -> str:
        return fingerprint([self.digest, asdict(self.inference), self.precision])

    def _stored(self, scene: Scene) -> tuple[Path, Any]:
        tiling = self.inference.tiling
        settings = f"{tiling.scheme}-{tiling.size}-{tiling.overlap}-x{self.inference.passes}"
        path = self.folder / "outputs" / settings / scene.set / (scene.split or "") / f"{scene.name}.npy"
        return path, [self.fingerprint, store.digest(scene)]

    def has_output(self, scene: Scene) -> bool:
        return is_derived(*self._stored(scene))

    def upscale(self, low: Tensor) -> Tensor:
        return predict(self.network, low, self.inference, self.runtime)

    def output(self, scene: Scene, low: Tensor) -> Tensor:
        """The upscaled luma of the scene, whose input is `low`."""
        path = derive(*self._stored(scene), lambda temporary: np.save(temporary, self.upscale(low).numpy()))
        return torch.from_numpy(np.load(path))

"""A trained member's outputs. Each is computed once, and kept in the run for every track that needs it."""

from dataclasses import asdict
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import models
from challenge.data import store
from challenge.data.scene import Scene
from challenge.files import derive, file_digest, fingerprint
from challenge.inference.upscale import Inference, upscale_luma
from challenge.options import Precision
from challenge.runtime import Runtime


class Member:
    def __init__(self, weights: Path, inference: Inference, precision: Precision) -> None:
        self.weights, self.inference, self.runtime = weights, inference, Runtime.choose(precision)
        self.name = weights.parent.name
        self.network, self.provenance = models.load_with_provenance(weights)
        self.fingerprint = fingerprint([file_digest(weights), asdict(inference), precision])

    def output(self, scene: Scene, low: Tensor) -> Tensor:
        """The upscaled luma of the scene, whose input is `low`."""

        def write(path: Path) -> None:
            np.save(path, upscale_luma(self.network, low, self.inference, self.runtime).numpy())

        path = self.weights.parent / "outputs" / scene.set / (scene.split or "") / f"{scene.name}.npy"
        return torch.from_numpy(np.load(derive(path, [self.fingerprint, store.digest(scene)], write)))

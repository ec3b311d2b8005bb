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
from challenge.files import atomic, derive, file_digest, fingerprint, is_derived, read_record, write_record
from challenge.inference.upscale import Inference, upscale_luma
from challenge.options import Precision
from challenge.runtime import Runtime
from challenge.settings import choose_runtime
from challenge.training.job import WEIGHTS
from models.neighbours import import_folders, source_files

_CODE = "code.json"


def model_file(folder: Path) -> Path | None:
    """The member's own copy of the user's model file, if it has one."""
    return folder / read_record(folder / _CODE)["file"] if (folder / _CODE).exists() else None


def keep_code(folder: Path, config: models.NetworkConfig) -> None:
    """Copy a user's model file and what it imports, so that the member outlives later edits of them."""
    if not isinstance(config, models.UserConfig):
        (folder / _CODE).unlink(missing_ok=True)
        return
    home = import_folders(config.path)[-1]
    copies = {source: Path("code", source.relative_to(home)) for source in source_files(config.path)}
    for source, copy in copies.items():
        with atomic(folder / copy) as temporary:
            temporary.write_bytes(source.read_bytes())
    write_record(folder / _CODE, {"file": copies[config.path].as_posix()})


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

    @cached_property
    def runtime(self) -> Runtime:
        return choose_runtime(self.precision, self.network.config)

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
        return upscale_luma(self.network, low, self.inference, self.runtime)

    def output(self, scene: Scene, low: Tensor) -> Tensor:
        """The upscaled luma of the scene, whose input is `low`."""
        path = derive(*self._stored(scene), lambda temporary: np.save(temporary, self.upscale(low).numpy()))
        return torch.from_numpy(np.load(path))

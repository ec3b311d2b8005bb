"""Choose an entry's overlap, projection and ensemble weights on the validation scenes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from challenge import cluster, ensemble
from challenge.console import progress
from challenge.data import store
from challenge.data.bicubic import enlarge
from challenge.data.scene import Scene
from challenge.evaluation.metrics import psnr
from challenge.files import derive, is_derived
from challenge.inference.member import Member
from challenge.inference.mix import Mix, share_upscaling
from challenge.inference.predict import Inference
from challenge.inference.projection import project
from challenge.runs import Entry, RunFolder
from challenge.tracks import Track


@dataclass(frozen=True)
class Tuned:
    scenes: Sequence[Scene]
    settings: Sequence[Inference]  # that were tried
    members: Sequence[Member]  # all, under the chosen one
    search: ensemble.Search
    bicubic: np.ndarray  # PSNR by scene

    @property
    def inference(self) -> Inference:
        return self.settings[self.search.setting]

    @property
    def method(self) -> str:
        tiles = {one.folder.name for one in self.members if one.inference.tiling != self.inference.tiling}
        return str(self.inference) + f"; other tile sizes for {', '.join(sorted(tiles))}" * bool(tiles)

    @property
    def groups(self) -> list[str]:
        return [scene.group for scene in self.scenes]

    @property
    def mix(self) -> Mix:
        used = np.flatnonzero(self.search.weights).tolist()
        return Mix([self.members[i] for i in used], self.search.weights[used].tolist(), self.inference.project)


@dataclass(frozen=True)
class Tuning:
    track: Track
    run: RunFolder
    entry: Entry
    scenes: Sequence[Scene]

    @cached_property
    def members(self) -> list[Member]:
        entry = self.entry
        return [
            Member.load(label, self.run.member(name), entry.inference.at_tile(size), entry.precision)
            for label, name, size in entry.variants()
        ]

    @cached_property
    def settings(self) -> list[Inference]:
        """The cheaper first. Projection is tried only where the budget has room for it."""
        projections = [self.entry.inference.project]
        if self.entry.may_project:
            networks = [member.named for member in self.members]
            verdict = self.track.judge(networks, self.entry.inference.passes, project=True)
            projections = [False] if verdict and not verdict.within_budget else [False, True]
        return [replace(one, project=choice) for one, choice in product(self.entry.inferences(), projections)]

    def _under(self, setting: Inference) -> list[Member]:
        plain = replace(setting, project=False)
        return [replace(member, inference=plain.at_tile(member.inference.tiling.size)) for member in self.members]

    def _stored(self) -> tuple[Path, Any]:
        tried = [[one.project, *(member.fingerprint for member in self._under(one))] for one in self.settings]
        return self.run.file(self.track, "-validation.npz"), [tried, [store.digest(one) for one in self.scenes]]

    def is_done(self) -> bool:
        return is_derived(*self._stored())

    def tune(self) -> Tuned:
        members = [member for inference in self.entry.inferences() for member in self._under(inference)]
        share_upscaling(members, self.scenes, lambda scene: store.validation_pair(scene).given)
        with np.load(cluster.on_leader(lambda: derive(*self._stored(), self._validate))) as saved:
            search = ensemble.search(saved["grams"], [scene.group for scene in self.scenes])
            chosen = self._under(self.settings[search.setting])
            return Tuned(self.scenes, self.settings, chosen, search, saved["bicubic"])

    def _validate(self, path: Path) -> None:
        """Projection is linear and the weights sum to one, so projecting each member is projecting their mix."""
        grams: list[list[np.ndarray]] = [[] for _ in self.settings]
        bicubic = []
        for scene in progress(self.scenes, desc="Validating", unit="scene"):
            low, truth = store.validation_pair(scene)
            for found, setting in zip(grams, self.settings, strict=True):
                outputs = [member.output(scene, low) for member in self._under(setting)]
                found.append(ensemble.error_gram([project(x, low) if setting.project else x for x in outputs], truth))
            bicubic.append(psnr(enlarge(low), truth))
        np.savez(path, grams=np.array(grams), bicubic=bicubic)

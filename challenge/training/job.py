"""One network's training as a folder, which resumes and is never trained over."""

import io
import json
import math
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import torch

import models
from challenge.console import say
from challenge.data import store
from challenge.data.datasets import Scene
from challenge.data.patches import PatchSampler
from challenge.files import FORMAT_VERSION, atomic, read_record, without_version, write_record
from challenge.runtime import Runtime
from challenge.training.learner import Learner
from challenge.training.loop import train
from challenge.training.recipe import Recipe
from models.registry import architecture_of
from models.weights import read_checkpoint

WEIGHTS = "weights.safetensors"  # the best so far
CHECKPOINT = "checkpoint.pt"
RECORD = "training.json"
_STEPS_TO_COMPILE, _MINUTES_TO_COMPILE = 10_000, 30


@dataclass(frozen=True)
class Job:
    name: str
    folder: Path
    recipe: Recipe
    training: Sequence[Scene]
    validation: Sequence[Scene]

    @cached_property
    def sampler(self) -> PatchSampler:
        return PatchSampler(self.training, self.recipe.sampling, self.recipe.seed)

    @cached_property
    def identity(self) -> dict[str, Any]:
        """What makes two jobs the same: no paths, commit, hardware or challenge inputs."""
        settings = asdict(self.recipe) | {"network": self.recipe.network.settings()}
        recipe = {"architecture": architecture_of(self.recipe.network)} | json.loads(json.dumps(settings))
        del recipe["memory"]
        scenes = {"training": self.training, "validation": self.validation}
        return {"recipe": recipe} | {use: store.digests(scenes[use]) for use in scenes}

    def is_finished(self) -> bool:
        """Raises where the folder holds another job, or files that cannot be resumed from."""
        weights, checkpoint, record_path = (self.folder / name for name in (WEIGHTS, CHECKPOINT, RECORD))
        if not record_path.exists():
            if weights.exists() or checkpoint.exists():
                raise ValueError(f"{self.folder} holds weights but no {RECORD}. Choose a new run folder.")
            return False
        record = read_record(record_path)
        if not weights.exists() and not checkpoint.exists():
            return False  # nothing was trained, so nothing can be lost
        if changes := list(_differences(record, self.identity)):
            shown = "; ".join(changes[:4]) + ("; ..." if len(changes) > 4 else "")
            raise ValueError(
                f"{self.folder} was trained with other data or another recipe ({shown}). "
                "Repeat the original options, or choose a new folder with RUN= or --run."
            )
        if record["finished"] and weights.exists():
            # Damage should stop a run now, not after other members have trained.
            models.load(weights, getattr(self.recipe.network, "path", None))
            return True
        self._read_checkpoint()
        return False

    def run(self, runtime: Runtime) -> None:
        """Train an unfinished job, from its checkpoint if it has one."""
        compile = runtime.compiles(long_run=self._repays_compilation())
        if compile:
            say(f"{self.name}: compiling, so the first steps take minutes. --no-compile skips that.")
        learner = Learner(self.recipe, runtime, compile=compile)
        if (self.folder / CHECKPOINT).exists():
            learner.load_state_dict(self._read_checkpoint())
            say(f"{self.name}: resuming at step {learner.step}.")
        self._write_record(learner, finished=False)
        train(self.name, learner, self.sampler, self.validation, save=lambda: self._save(learner))
        self._save(learner)
        self._write_record(learner, finished=True)

    def _repays_compilation(self) -> bool:
        """Compiling and launching both cost by the operator, so the break-even is in steps, for any network."""
        steps, minutes = self.recipe.total_steps(self.sampler.epoch) or math.inf, self.recipe.minutes or math.inf
        ours = not isinstance(self.recipe.network, models.UserConfig)
        return ours and steps >= _STEPS_TO_COMPILE and minutes >= _MINUTES_TO_COMPILE

    def _read_checkpoint(self) -> dict[str, Any]:
        path = self.folder / CHECKPOINT
        advice = "Restore it from a copy, or choose a new run folder. Nothing was changed."
        if not path.exists():
            raise ValueError(f"{path} is missing, and training will not restart over {WEIGHTS}. {advice}")
        try:
            checkpoint = read_checkpoint(path)
        except ValueError as error:
            raise ValueError(f"{path}: {error}. {advice}") from error
        return without_version(checkpoint, path)

    def _save(self, learner: Learner) -> None:
        buffer = io.BytesIO()  # torch.save would report a full disk as an internal error
        torch.save({"format_version": FORMAT_VERSION} | learner.state_dict(), buffer)
        with atomic(self.folder / CHECKPOINT) as temporary:
            temporary.write_bytes(buffer.getbuffer())
        if learner.history:
            with atomic(self.folder / WEIGHTS) as temporary:
                models.save(learner.best, temporary, self.provenance())

    def _write_record(self, learner: Learner, *, finished: bool) -> None:
        write_record(self.folder / RECORD, {"finished": finished, "history": learner.history} | self.identity)

    def provenance(self) -> models.Provenance:
        return models.Provenance(
            training_sets=sorted({scene.set for scene in self.training}),
            training_scenes=list(self.identity["training"].values()),
            selection_scenes=list(self.identity["validation"].values()),
            recipe=self.identity["recipe"],
            commit=_commit(),
        )


def _differences(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    yield from _changed_settings(old["recipe"], new["recipe"])
    for use in ("training", "validation"):
        before, now = set(old[use].values()), set(new[use].values())
        for label in sorted(old[use].keys() | new[use].keys()):
            if old[use].get(label, "") in before - now or new[use].get(label, "") in now - before:
                state = "is new" if label not in old[use] else "has changed" if label in new[use] else "is gone"
                yield f"the {use} scene {label}.mat {state}"


def _changed_settings(old: dict[str, Any], new: dict[str, Any]) -> Iterator[str]:
    for key in (key for key in new if key in old and old[key] != new[key]):
        if isinstance(new[key], dict):
            yield from _changed_settings(old[key], new[key])
        else:
            yield f"{key} was {old[key]}, now {new[key]}"


def _commit() -> str | None:
    """The checkout's commit. An installed copy has none, even if it lies inside somebody's repository."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists() or not shutil.which("git"):
        return None
    command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=40"]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None

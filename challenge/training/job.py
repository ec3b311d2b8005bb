"""One network's training as a folder, which resumes and is never trained over."""

import json
import math
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from torch import Tensor

import models
from challenge import cluster
from challenge.console import say
from challenge.data.patches import Sampler
from challenge.data.scene import Scene
from challenge.files import atomic, claim, read_record, write_record
from challenge.model_code import keep_code
from challenge.runtime import Runtime
from challenge.tasks import Task, task_of
from challenge.training.checkpoints import Checkpoints
from challenge.training.curves import Curves
from challenge.training.identity import changed_settings, differences
from challenge.training.learner import Learner
from challenge.training.loop import train
from challenge.training.recipe import Recipe
from challenge.training.sources import Source, inherit, taught_targets
from models.registry import architecture_of

WEIGHTS = "weights.safetensors"  # the best so far
RECORD = "training.json"
_RENDERED_SET = "external/Rendered"  # a name that no folder of training data has
_STEPS_FOR_A_SCENE = 10  # at least, so that a short run is not mostly rendering
_STEPS_TO_COMPILE, _MINUTES_TO_COMPILE = 10_000, 30


@dataclass(frozen=True)
class Job:
    name: str
    folder: Path
    recipe: Recipe
    training: Sequence[Scene]
    validation: Sequence[Scene]
    may_extend: bool = False  # the user chose the budget, so one larger than the folder's is meant
    start: Source | None = None
    teachers: Sequence[Source] = ()

    def __post_init__(self) -> None:
        for teacher in self.teachers:
            self.task.require(f"The teacher {teacher.label}", teacher.network.config)

    @property
    def task(self) -> Task:
        return task_of(self.recipe.network)

    @cached_property
    def sampler(self) -> Sampler:
        return self.task.sampler(self.training, self.recipe.sampling, self.recipe.seed)

    @cached_property
    def identity(self) -> dict[str, Any]:
        """What makes two jobs the same: no paths, commit, hardware or challenge inputs."""
        settings = asdict(self.recipe) | {"network": self.recipe.network.settings()}
        recipe = {"architecture": architecture_of(self.recipe.network)} | json.loads(json.dumps(settings))
        del recipe["memory"]
        recipe |= {"start": self.start and self.start.digest, "teacher": sorted(one.digest for one in self.teachers)}
        scenes = {"training": self.training, "validation": self.validation}
        return {"recipe": recipe} | {
            use: {scene.label: self.task.digest(scene) for scene in scenes[use]} for use in scenes
        }

    @cached_property
    def _starting_weights(self) -> str | None:
        network = self.recipe.network
        if isinstance(network, models.UserConfig) and models.build(network).loads_weights:
            return f"that {network.path.name} loads"
        return None

    def is_finished(self) -> bool:
        """Raises where the folder holds another job, or files that cannot be resumed from."""
        weights, checkpoints = self.folder / WEIGHTS, Checkpoints(self.folder)
        trained = weights.exists() or checkpoints.exist()
        if trained and not (self.folder / RECORD).exists():
            raise ValueError(f"{self.folder} holds weights but no {RECORD}. Choose a new run folder.")
        if not trained:
            return False  # so nothing can be lost
        record = read_record(self.folder / RECORD)
        self._refuse(list(differences(record, self.identity)))
        finished = record["finished"] and weights.exists()
        if finished and not self._extends(record["recipe"], record["history"][-1]):
            self._require_sound_weights()
            return True
        self._extends(record["recipe"], checkpoints.read())
        return False

    def minutes_given(self) -> float | None:
        """A finished job keeps the minutes that it had, although a new member leaves it a smaller share."""
        if not self.is_finished():
            return self.recipe.minutes
        return read_record(self.folder / RECORD)["recipe"]["minutes"]

    def spent(self) -> float:
        """The share of the budget that the checkpoint has behind it."""
        checkpoints = Checkpoints(self.folder)
        reached = checkpoints.read() if checkpoints.exist() else {"step": 0, "seconds": 0}
        return self.recipe.progress(reached["step"], reached["seconds"], self.sampler.epoch)

    def _extends(self, old: dict[str, Any], reached: dict[str, Any]) -> bool:
        """Whether the budget has grown past the step and seconds `reached`. Raises at other changes to it."""
        steps, minutes = self.recipe.steps, self.recipe.minutes
        # Members share the minutes, so a new member leaves the others fewer.
        if steps == old["steps"] and (minutes == old["minutes"] or (minutes or math.inf) < (old["minutes"] or 0)):
            return False
        if not (self.may_extend and self.recipe.progress(reached["step"], reached["seconds"], self.sampler.epoch) < 1):
            changes = changed_settings(old, {"steps": steps, "minutes": minutes})
            self._refuse(list(changes), f" To train on, give more than {reached['step']:.0f} with STEPS= or --steps.")
        return True

    def _refuse(self, changes: Sequence[str], advice: str = "") -> None:
        if changes:
            shown = "; ".join(changes[:4]) + ("; ..." if len(changes) > 4 else "")
            raise ValueError(
                f"{self.folder} was trained with other data or another recipe ({shown}). "
                f"Repeat the original options, or choose a new folder with RUN= or --run.{advice}"
            )

    def _require_sound_weights(self) -> None:
        """Damage should stop a run now, not after other members have trained."""
        network = self.recipe.network
        try:
            models.load(self.folder / WEIGHTS, network.path if isinstance(network, models.UserConfig) else None)
        except ValueError as error:
            raise ValueError(
                f"{error} Delete that file, and the same command restores it from the checkpoint."
            ) from error

    def run(self, runtime: Runtime) -> None:
        """Train, from the checkpoint if there is one."""
        with claim(self.folder, "code/**") if cluster.leads() else nullcontext():
            if cluster.on_leader(self.is_finished):  # another job may have done it since the run began
                return
            compile = runtime.compiles(long_run=self._repays_compilation())
            if compile:
                say(f"{self.name}: compiling, so the first steps take minutes. --no-compile skips that.")
            learner = Learner(self.recipe, runtime, compile=compile, start=self.start.network if self.start else None)
            checkpoints = Checkpoints(self.folder)
            self._resume(learner, checkpoints)
            if learner.growth > 1:
                say(
                    f"{self.name}: the batch rises from {self.recipe.batch} to {learner.batch}, a patch for each "
                    f"process. The rate is multiplied by {learner.rate_factor:.3g}, and each update counts as "
                    f"{learner.growth:.3g} steps of the schedule."
                )
            self._write_record(learner, finished=False)
            if cluster.leads() and isinstance(self.recipe.network, models.UserConfig):
                keep_code(self.folder, self.recipe.network)
            save, curves = partial(self._save, learner, checkpoints), Curves(self.folder, learner.step)
            train(self.name, learner, self._batches(learner), self.sampler.epoch, self.validation, save, curves.add)
            self._save_weights(learner)
            self._write_record(learner, finished=True)
        cluster.gather(None)  # the others may now read the weights

    def _batches(self, learner: Learner) -> Iterator[tuple[Tensor, Tensor]]:
        """Rendered patches until their share of the budget is spent, then real ones."""
        recipe, runtime, epoch = self.recipe, learner.runtime, self.sampler.epoch
        stages = {1.0: self.sampler}
        if learner.spent(epoch) < recipe.pretrain:
            scenes = min(recipe.rendered_scenes, math.ceil((recipe.steps or sys.maxsize) / _STEPS_FOR_A_SCENE))
            stages[recipe.pretrain] = self.task.rendered_sampler(scenes, recipe.sampling, recipe.seed)
        for until, sampler in sorted(stages.items()):
            batches = sampler.batches(learner.patches, learner.batch, runtime.device, learner.own_patches)
            while learner.spent(epoch) < until:
                low, truth = next(batches)
                yield low, taught_targets(self.teachers, low, truth, runtime) if self.teachers else truth

    def _resume(self, learner: Learner, checkpoints: Checkpoints) -> None:
        if checkpoints.exist():
            learner.load_state_dict(checkpoints.read())
            if checkpoints.fault:
                say(f"{checkpoints.fault} Falling back to the checkpoint before it.")
            say(f"{self.name}: resuming at step {learner.step:.0f}.")
        if len(set(cluster.gather(learner.patches))) > 1:
            raise ValueError(f"The nodes see different checkpoints in {self.folder}. Put the run on a shared disk.")

    def _repays_compilation(self) -> bool:
        """Compiling and launching both cost by the operator, so the break-even is in steps, for any network."""
        steps, minutes = self.recipe.total_steps(self.sampler.epoch) or math.inf, self.recipe.minutes or math.inf
        ours = not isinstance(self.recipe.network, models.UserConfig)
        return ours and steps >= _STEPS_TO_COMPILE and minutes >= _MINUTES_TO_COMPILE

    def _save(self, learner: Learner, checkpoints: Checkpoints) -> None:
        if cluster.leads():
            checkpoints.write(learner.state_dict())
        self._save_weights(learner)

    def _save_weights(self, learner: Learner) -> None:
        if cluster.leads() and learner.history:
            with atomic(self.folder / WEIGHTS) as temporary:
                models.save(learner.best, temporary, self.provenance())

    def _write_record(self, learner: Learner, *, finished: bool) -> None:
        if cluster.leads():
            device = f"{cluster.size()} x " * (cluster.size() > 1) + str(learner.runtime)
            state = {"finished": finished, "history": learner.history, "device": device}
            write_record(self.folder / RECORD, state | self.identity)

    def provenance(self) -> models.Provenance:
        real = self.training if self.recipe.pretrain < 1 else []
        own = models.Provenance(
            training_sets=[scene.set for scene in real] + [_RENDERED_SET] * (self.recipe.pretrain > 0),
            training_scenes=[self.identity["training"][scene.label] for scene in real],
            selection_scenes=list(self.identity["validation"].values()),
            starting_weights=self._starting_weights,
            recipe=self.identity["recipe"],
            commit=_commit(),
        )
        return inherit(own, self.start, self.teachers)


def _commit() -> str | None:
    """The checkout's commit. An installed copy has none, even if it lies inside somebody's repository."""
    root = Path(__file__).parents[2]
    if not (root / ".git").exists() or not shutil.which("git"):
        return None
    command = ["git", "-C", str(root), "describe", "--always", "--dirty", "--abbrev=40"]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip() or None

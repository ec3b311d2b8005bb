"""Which scenes of a data folder train, which validate, and which go into each zip."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from challenge.data.scene import Layout, Scene, Split
from challenge.data.survey import CHALLENGE_SET, layout_error, survey

OFFICIAL_COUNTS: dict[str, dict[Split, int]] = {
    "EPFL": {"training": 70, "test": 10},
    "HCI_new": {"training": 20, "test": 4},
    "HCI_old": {"training": 10, "test": 2},
    "INRIA_Lytro": {"training": 35, "test": 5},
    "Stanford_Gantry": {"training": 9, "test": 2},
}
OFFICIAL_SETS = frozenset(OFFICIAL_COUNTS)
_HOLD_OUT_EVERY = 10


@dataclass(frozen=True)
class TrainingData:
    """What a run trains on, and the scenes with ground truth that choose its weights."""

    training: list[Scene]
    validation: list[Scene]
    external: list[Scene]  # training scenes of other sets, where the official five are present
    official: bool

    def odd_counts(self) -> list[str]:
        """The official sets that have more or fewer training scenes than they should."""
        found = Counter(scene.set for scene in self.training + self.validation if scene.split != "test")
        expected = {name: counts["training"] for name, counts in OFFICIAL_COUNTS.items()}
        return [f"{name} has {found[name]}, not {count}" for name, count in expected.items() if found[name] != count]


def _of_split(scenes: list[Scene], split: Split, root: Path) -> list[Scene]:
    """Scenes in no split serve for training or for scoring, whichever is asked."""
    if chosen := [scene for scene in scenes if scene.split in (split, None)]:
        return chosen
    raise layout_error(root, f"found no {split} scenes")


def require_scenes(root: Path, split: Split, layout: Layout) -> list[Scene]:
    return _of_split(survey(root, layout), split, root)


def find_training_data(
    root: Path, layout: Layout, find: Callable[[Path, Layout], list[Scene]] = survey
) -> TrainingData:
    scenes, external = find(root, layout), []
    training, validation = _of_split(scenes, "training", root), [scene for scene in scenes if scene.split == "test"]
    official = {scene.set for scene in training} >= OFFICIAL_SETS
    if official:
        external = [scene for scene in training if scene.set not in OFFICIAL_SETS]
        training = [scene for scene in training if scene.set in OFFICIAL_SETS]
        validation = [scene for scene in validation if scene.set in OFFICIAL_SETS]
    if not validation:
        if len(training) == 1:
            raise layout_error(root, "found no test scenes, and too few training scenes to hold one out")
        validation = training[1::_HOLD_OUT_EVERY]
        training = [scene for scene in training if scene not in validation]
    return TrainingData(training, validation, external, official)


def inference_scenes(root: Path, layout: Layout) -> list[Scene]:
    """Where the folder is a single set, they lie beside it."""
    scenes = survey(root, layout)
    if scenes and all(scene.split in ("training", "test") and scene.path.parent.parent == root for scene in scenes):
        beside = (path for path in sorted(root.resolve().parent.iterdir()) if CHALLENGE_SET.fullmatch(path.name))
        scenes = [scene for folder in beside for scene in survey(folder, layout)]
    return [scene for scene in scenes if scene.split == "inference"]


def find_challenge_inputs(root: Path, layout: Layout) -> dict[str, list[Scene]]:
    """The low-resolution inputs of each phase that has any: "val", "test" or both."""
    phases: dict[str, dict[tuple[str, str], Scene]] = {}
    for scene in inference_scenes(root, layout):
        match = CHALLENGE_SET.fullmatch(scene.set)
        if not match:
            raise layout_error(root, f"cannot tell which zip the inputs in {scene.set} belong to")
        twin = phases.setdefault(match[1].lower(), {}).setdefault((scene.group, scene.name), scene)
        if twin != scene:
            raise ValueError(f"{twin.path} and {scene.path} would have the same name in the zip.")
    if not phases:
        raise layout_error(root, "found no challenge inputs")
    return {phase: list(phases[phase].values()) for phase in sorted(phases, reverse=True)}

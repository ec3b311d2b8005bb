"""Find the scenes in a folder with the official layout, `<set>/<split>/<scene>.mat`."""

import re
from dataclasses import dataclass
from pathlib import Path

OFFICIAL_SETS = frozenset({"EPFL", "HCI_new", "HCI_old", "INRIA_Lytro", "Stanford_Gantry"})
_CHALLENGE_SET = re.compile(r"NTIRE_(Val|Test)_(Real|Synth)", re.IGNORECASE)
_HOLD_OUT_EVERY = 10

_LAYOUT = """Expected:
  {root}/<set>/training/<scene>.mat
  {root}/<set>/test/<scene>.mat
  {root}/NTIRE_{{Val,Test}}_{{Real,Synth}}/inference/<scene>.mat"""


@dataclass(frozen=True)
class Scene:
    path: Path
    set: str

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def label(self) -> str:
        return f"{self.set}/{self.name}"

    @property
    def group(self) -> str:
        """Real or Synth: the two halves of the challenge's score, and the top folders of its zip."""
        return "Synth" if re.search(r"synth|^hci|^mit$|^rendered", self.set, re.IGNORECASE) else "Real"


@dataclass(frozen=True)
class TrainingData:
    """What a run trains on, and the scenes with ground truth that choose its weights."""

    training: list[Scene]
    validation: list[Scene]
    external: list[Scene]  # training scenes of other sets, where the official five are present
    official: bool


def mat_files(folder: Path, *, nested: bool = False) -> list[Path]:
    paths = (folder.rglob if nested else folder.glob)("*.[mM][aA][tT]")
    return sorted(path for path in paths if not path.name.startswith("."))


def is_challenge_set(name: str) -> bool:
    return bool(_CHALLENGE_SET.search(name))


def find_scenes(root: Path, split: str) -> list[Scene]:
    if not root.is_dir():
        raise _layout_error(root, "there is no such folder")
    folders = sorted(folder for folder in root.iterdir() if not folder.name.startswith("."))
    for folder in folders:
        if is_challenge_set(folder.name):  # a misplaced input must neither drop out of the zip nor be trained on
            for stray in set(mat_files(folder, nested=True)) - set(mat_files(folder / "inference")):
                raise _layout_error(root, f"{stray} is a challenge input, and belongs in {folder / 'inference'}")
    return [Scene(path, folder.name) for folder in folders for path in mat_files(folder / split)]


def require_scenes(root: Path, split: str) -> list[Scene]:
    if scenes := find_scenes(root, split):
        return scenes
    raise _layout_error(root, "found no challenge inputs" if split == "inference" else f"found no {split} scenes")


def _layout_error(root: Path, problem: str) -> ValueError:
    return ValueError(f"{root}: {problem}. {_LAYOUT.format(root=root)}")


def find_training_data(root: Path) -> TrainingData:
    training, validation, external = require_scenes(root, "training"), find_scenes(root, "test"), []
    official = {scene.set for scene in training} >= OFFICIAL_SETS
    if official:
        external = [scene for scene in training if scene.set not in OFFICIAL_SETS]
        training = [scene for scene in training if scene.set in OFFICIAL_SETS]
        validation = [scene for scene in validation if scene.set in OFFICIAL_SETS]
    if not validation:
        if len(training) == 1:
            raise _layout_error(root, "found no test scenes, and too few training scenes to hold one out")
        validation = training[1::_HOLD_OUT_EVERY]
        training = [scene for scene in training if scene not in validation]
    return TrainingData(training, validation, external, official)


def find_challenge_inputs(root: Path) -> dict[str, list[Scene]]:
    """The low-resolution inputs of each phase that has any: "val", "test" or both."""
    phases: dict[str, dict[tuple[str, str], Scene]] = {}
    for scene in require_scenes(root, "inference"):
        match = _CHALLENGE_SET.fullmatch(scene.set)
        if not match:
            raise _layout_error(root, f"cannot tell which zip the inputs in {scene.set} belong to")
        twin = phases.setdefault(match[1].lower(), {}).setdefault((scene.group, scene.name), scene)
        if twin != scene:
            raise ValueError(f"{twin.path} and {scene.path} would have the same name in the zip.")
    return {phase: list(phases[phase].values()) for phase in sorted(phases, reverse=True)}

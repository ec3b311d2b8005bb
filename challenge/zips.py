"""Join the challenge's inputs to the `submission` package, which knows only names and arrays."""

from collections.abc import Sequence
from pathlib import Path

import torch

from challenge.data.bicubic import shrink_colour
from challenge.data.readers import read_input
from challenge.data.scene import Scene
from submission import check_zip


def name_in_zip(scene: Scene) -> str:
    return f"{scene.group}/{scene.name}"


def missing_halves(scenes: Sequence[Scene]) -> list[str]:
    """A warning where the inputs cannot make a whole entry."""
    absent = {"Real", "Synth"} - {scene.group for scene in scenes}
    return [
        f"INCOMPLETE: there are inputs in {scenes[0].set}, but none for {group}. An entry needs both."
        for group in absent
    ]


def zip_faults(path: Path, scenes: Sequence[Scene]) -> list[str]:
    inputs = {name_in_zip(scene): read_input(scene).float().numpy() for scene in scenes}
    return check_zip(path, inputs, lambda images: shrink_colour(torch.from_numpy(images)).numpy())

"""Join the challenge's inputs to the `submission` package, which knows only names and arrays."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from challenge.console import progress
from challenge.data import colour
from challenge.data.bicubic import shrink_colour
from challenge.data.readers import read_input
from challenge.data.scene import Scene
from challenge.inference.views import add_colour
from submission import check_zip, write_zip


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


def write_checked_zip(
    path: Path, name: Path, scenes: Sequence[Scene], upscale: Callable[[Scene, Tensor], Tensor], label: str
) -> None:
    """Write to `path` what is to be called `name`. `upscale` gets each scene with its luma."""

    def upscaled(scene: Scene) -> tuple[str, np.ndarray]:
        rgb = read_input(scene)
        return name_in_zip(scene), add_colour(upscale(scene, colour.luma(rgb)), rgb)

    with progress(scenes, desc=name.name, unit="scene") as watched:
        write_zip(path, map(upscaled, watched), label)
    if faults := zip_faults(path, scenes):
        raise ValueError("\n  ".join([f"{name} was not written, because it failed its check:", *faults]))

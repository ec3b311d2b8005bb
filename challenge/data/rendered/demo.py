"""Data folders of rendered scenes, for a run that is given no data."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from challenge.data.bicubic import shrink_colour
from challenge.data.colour import to_bytes
from challenge.data.disparity_maps import write_pfm
from challenge.data.geometry import FULL_GRID
from challenge.data.mat import write_mat
from challenge.data.rendered.scene import render_scene
from challenge.data.threads import for_each


class Folder(NamedTuple):
    name: str
    scenes: int
    size: tuple[int, int, int]  # views a side, height, width


type Demo = Sequence[Folder]

DEEP_SIZE = FULL_GRID, 144, 144  # the least that holds each of DistgDisp's crops
DEEP_DEMO = [Folder("Rendered_deep/training", 32, DEEP_SIZE), Folder("Rendered_deep/test", 4, DEEP_SIZE)]
CHALLENGE_DEMO = [
    Folder("Rendered/training", 14, (5, 192, 192)),
    Folder("Rendered_9x9/training", 2, (9, 160, 160)),
    Folder("Rendered/test", 4, (5, 128, 160)),
    Folder("NTIRE_Val_Real/inference", 2, (5, 108, 156)),
    Folder("NTIRE_Val_Synth/inference", 2, (5, 124, 124)),
]


def write_scene(path: Path, seed: int, size: tuple[int, int, int]) -> None:
    """Unless it is there already. With 9x9 views, its true disparity goes beside it."""
    if not path.exists():
        views, disparity = render_scene(seed, *size)
        if len(views) == FULL_GRID:
            write_pfm(path.with_suffix(".pfm"), disparity)
        write_mat(path, (shrink_colour(views) if path.parent.name == "inference" else to_bytes(views)).numpy())


def write_demo(root: Path, demo: Demo) -> None:
    """Fill a folder in the official layout."""
    if any(root.glob("*/*/*.mat")) and not any((root / folder.name).exists() for folder in demo):
        raise ValueError(f"{root} holds other scenes than this run's. Choose a new folder with RUN= or --run.")
    scenes = [(root / one.name / f"{n + 1:02}.mat", one.size) for one in demo for n in range(one.scenes)]
    for_each(lambda seed: write_scene(scenes[seed][0], seed, scenes[seed][1]), range(len(scenes)), "Rendering")

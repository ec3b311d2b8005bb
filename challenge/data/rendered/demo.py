"""The demo's data folder."""

from pathlib import Path

from challenge.console import progress
from challenge.data.bicubic import shrink_colour
from challenge.data.colour import to_bytes
from challenge.data.mat import write_mat
from challenge.data.rendered.scene import render_scene

# Folder, scenes, views a side, height, width.
_DEMO = [
    ("Rendered/training", 14, 5, 192, 192),
    ("Rendered_9x9/training", 2, 9, 160, 160),
    ("Rendered/test", 4, 5, 128, 160),
    ("NTIRE_Val_Real/inference", 2, 5, 108, 156),
    ("NTIRE_Val_Synth/inference", 2, 5, 124, 124),
]


def write_demo(root: Path) -> None:
    """Fill a folder in the official layout. Scenes that are there already stay as they are."""
    scenes = [(root / folder / f"{n + 1:02}.mat", size) for folder, count, *size in _DEMO for n in range(count)]
    for seed, (path, (views, height, width)) in enumerate(progress(scenes, desc="Rendering", unit="scene", delay=1)):
        if not path.exists():
            lf = render_scene(seed, views, height, width)
            write_mat(path, (shrink_colour(lf) if path.parent.name == "inference" else to_bytes(lf)).numpy())

"""The challenge's rules for the zip."""

import numpy as np

SCALE = 4
GRID = (5, 5)


def view_names(scene: str) -> list[str]:
    """A scene's files, row by row."""
    return [f"{scene}/View_{u}_{v}.bmp" for u, v in np.ndindex(GRID)]

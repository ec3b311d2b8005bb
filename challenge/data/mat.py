"""Write a light field in the official format: a MATLAB file whose `LF` has the axes (u, v, h, w, colour)."""

from pathlib import Path

import numpy as np
import scipy.io

from challenge.files import atomic


def write_mat(path: Path, lf: np.ndarray) -> None:
    with atomic(path) as temporary, temporary.open("wb") as file:
        scipy.io.savemat(file, {"LF": lf})
        file.seek(0)
        file.write(b"MATLAB 5.0 MAT-file".ljust(116))  # in place of the date, so that equal scenes are equal files

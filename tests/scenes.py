"""Small light fields and data folders for the tests."""

import cv2
import numpy as np

from challenge.data.bicubic import shrink_colour
from challenge.data.colour import to_bytes
from challenge.data.mat import write_mat
from challenge.data.rendered import random_layers, render
from challenge.data.rendered.demo import Folder


def rendered(seed, height=64, width=80, views=5):
    return render(random_layers(np.random.default_rng(seed), height, width), views, height, width).views


def write_scenes(root, names, first_seed=0, **size):
    """Each name is `set/split/scene`."""
    for seed, name in enumerate(names, first_seed):
        lf = rendered(seed, **size)
        write_mat(root / f"{name}.mat", (shrink_colour(lf) if "/inference/" in name else to_bytes(lf)).numpy())
    return root


SMALL_DATA = [
    "Lytro/training/a & b",
    "HCI_new/training/v1.2",
    "Lytro/test/real",
    "HCI_new/test/synthetic",
    "NTIRE_Val_Real/inference/01",
    "NTIRE_Val_Synth/inference/01",
]
SMALL_DEEP_DEMO = [Folder("Rendered_deep/training", 1, (9, 56, 60)), Folder("Rendered_deep/test", 1, (9, 56, 60))]


def write_hci(folder, views, truth):
    """A scene as the HCI benchmark has it, from 8-bit RGB."""
    folder.mkdir(parents=True)
    for number, view in enumerate(views.reshape(-1, *views.shape[2:])):
        cv2.imwrite(str(folder / f"input_Cam{number:03}.png"), view[..., ::-1])
    cv2.imwrite(str(folder / "gt_disp_lowres.pfm"), truth.astype(np.float32))
    return folder

"""From a network's luma to colour views, and the folders that they are written to."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from challenge.data import colour
from challenge.data.bicubic import enlarge
from challenge.data.readers.folders import holds_views
from challenge.data.scene import Layout, Scene
from challenge.data.survey import pictures_in, scenes_under
from challenge.files import atomic
from challenge.runtime import best_device
from models.distg_asr import blend_corners
from submission import encode_view


def _as_rgb(luma: Tensor, chroma: Tensor) -> Tensor:
    return colour.to_bytes(colour.to_rgb(torch.stack([luma.to(chroma), *chroma], dim=-1)))


def _chroma(rgb: Tensor) -> Tensor:
    return colour.to_ycbcr(rgb).movedim(-1, 0)[1:]


def add_colour(luma: Tensor, low_rgb: Tensor) -> np.ndarray:
    """8-bit RGB (u, v, 4h, 4w, 3) from upscaled luma and the chroma of the input (u, v, h, w, 3)."""
    views, device = torch.empty((*luma.shape, 3), dtype=torch.uint8), best_device()
    at_once = luma.shape[1] if device.type == "cuda" else 1  # views; a CPU's cache holds one
    for result, bright, rgb in zip(*(x.flatten(0, 1).split(at_once) for x in (views, luma, low_rgb)), strict=True):
        result.copy_(_as_rgb(bright, enlarge(_chroma(rgb.to(device)))))
    return views.numpy()


def add_blended_colour(luma: Tensor, corners_rgb: Tensor) -> np.ndarray:
    """The same for 7x7 views, with the chroma of their corners (2, 2, h, w, 3)."""
    chroma = blend_corners(_chroma(corners_rgb).float())
    return np.stack([_as_rgb(row, colours).numpy() for row, colours in zip(luma, chroma.unbind(1), strict=True)])


def write_views(views: np.ndarray, folder: Path) -> None:
    def write(view: tuple[int, ...]) -> None:
        with atomic(folder / "View_{}_{}.png".format(*view)) as temporary:
            temporary.write_bytes(encode_view(views[view], ".png"))

    with ThreadPoolExecutor() as writers:
        list(writers.map(write, np.ndindex(views.shape[:2])))


def output_folders(source: Path, out: Path, layout: Layout) -> dict[Scene, Path]:
    """Each light field at `source`, with its folder. No result lands on an input or on another result."""
    if not source.is_dir() or holds_views(source):
        folders = {Scene(source, layout=layout): out}
    else:
        paths = scenes_under(source, layout, frozenset([out.resolve()])) or pictures_in(source)
        scenes = (Scene(path, layout=layout) for path in paths)
        folders = {scene: out / scene.path.parent.relative_to(source) / scene.name for scene in scenes}
    if not folders:
        raise ValueError(f"{source}: found no light fields in this folder.")
    owners = {scene.path.resolve(): scene for scene in folders}
    for scene, folder in folders.items():
        if (other := owners.get(folder.resolve())) and other.path.resolve() == folder.resolve():
            raise ValueError(f"The views in {other.path} would be overwritten. Choose another --out.")
        if other:
            raise ValueError(f"{other.path} and {scene.path} would both be written to {folder}. Rename one.")
        owners[folder.resolve()] = scene
    return folders

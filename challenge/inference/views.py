"""From upscaled luma to colour views, and from a scene's file to its views' files."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from challenge.data import colour
from challenge.data.bicubic import enlarge
from challenge.data.readers import read_input
from challenge.data.readers.folders import holds_views
from challenge.data.scene import Layout, Scene
from challenge.data.survey import pictures_in, scenes_under
from challenge.files import atomic
from challenge.inference.upscale import Inference, upscale_luma
from challenge.runtime import Runtime
from submission import encode_view


def add_colour(luma: Tensor, low_rgb: Tensor, device: torch.device) -> np.ndarray:
    """8-bit RGB (u, v, 4h, 4w, 3) from upscaled luma and the chroma of the input (u, v, h, w, 3)."""
    views = torch.empty((*luma.shape, 3), dtype=torch.uint8)
    at_once = luma.shape[1] if device.type == "cuda" else 1  # views; a CPU's cache holds one
    for result, bright, rgb in zip(*(x.flatten(0, 1).split(at_once) for x in (views, luma, low_rgb)), strict=True):
        chroma = enlarge(colour.to_ycbcr(rgb.to(device)).movedim(-1, 0)[1:])
        result.copy_(colour.to_bytes(colour.to_rgb(torch.stack([bright.to(device).double(), *chroma], dim=-1))))
    return views.numpy()


def upscale_file(network: nn.Module, scene: Scene, folder: Path, inference: Inference, runtime: Runtime) -> None:
    rgb = read_input(scene)
    views = add_colour(upscale_luma(network, colour.luma(rgb), inference, runtime), rgb, runtime.device)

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

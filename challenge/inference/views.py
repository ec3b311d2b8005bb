"""From upscaled luma to colour views, and from a scene's file to its views' files."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from challenge.data import colour
from challenge.data.bicubic import enlarge
from challenge.data.mat import read_rgb
from challenge.files import atomic
from challenge.inference.upscale import Inference, upscale_luma
from challenge.runtime import Runtime
from submission import encode_view


def add_colour(luma: Tensor, low_rgb: Tensor) -> np.ndarray:
    """8-bit RGB (u, v, 4h, 4w, 3) from upscaled luma and the chroma of the input (u, v, h, w, 3)."""
    views = np.empty((*luma.shape, 3), np.uint8)
    for view in np.ndindex(*luma.shape[:2]):
        chroma = enlarge(colour.to_ycbcr(low_rgb[view]).movedim(-1, 0)[1:])
        views[view] = colour.to_bytes(colour.to_rgb(torch.stack([luma[view].double(), *chroma], dim=-1))).numpy()
    return views


def upscale_file(network: nn.Module, scene: Path, folder: Path, inference: Inference, runtime: Runtime) -> None:
    rgb = read_rgb(scene)
    views = add_colour(upscale_luma(network, colour.luma(rgb), inference, runtime), rgb)
    for u, v in np.ndindex(views.shape[:2]):
        with atomic(folder / f"View_{u}_{v}.png") as temporary:
            temporary.write_bytes(encode_view(views[u, v], ".png"))

"""The .h5 files that BasicLFSR generates: mosaics of the luma at both sizes, and of the enlarged chroma."""

import h5py
import torch
from einops import rearrange
from torch import Tensor

from challenge.data.bicubic import enlarge, shrink
from challenge.data.colour import to_rgb
from challenge.data.readers.field import Field, Unreadable, array_field
from challenge.data.scene import Scene
from models import SCALE, VIEWS

LOW, HIGH, CHROMA = "Lr_SAI_y", "Hr_SAI_y", "Sr_SAI_cbcr"
_ROUNDING = 1e-4  # far above float32's, and below what another grid of views leaves at their borders


def generated_field(scene: Scene, file: h5py.File, *, as_input: bool) -> Field:
    """Such a file holds a scene twice: as an input to upscale, and as its ground truth."""
    if CHROMA not in file:
        raise Unreadable(scene.path, "this is one of BasicLFSR's training patches. Give the whole scenes instead.")
    if file[HIGH].shape != tuple(SCALE * side for side in file[LOW].shape):
        raise Unreadable(scene.path, f"BasicLFSR generated this for another scale than {SCALE}x.")
    given = scene.layout.grid if scene.layout.packing == "mosaic" else None
    u, v = given or (VIEWS, VIEWS)
    other_grid = Unreadable(
        scene.path, f"its mosaics do not look like {u}x{v} views. Give their grid with --layout mosaic:ROWSxCOLUMNS."
    )
    if file[LOW].shape[0] % v or file[LOW].shape[1] % u:
        raise other_grid

    def views(key: str) -> Tensor:
        return rearrange(torch.from_numpy(file[key][()]).double(), "... (v w) (u h) -> ... u v h w", u=u, v=v)

    low, high, chroma = map(views, (LOW, HIGH, CHROMA))
    has_truth = not _agree(enlarge(low), high)  # the files for inference hold the enlarged input in its place
    if has_truth and not given and not _agree(shrink(high), low):
        raise other_grid
    if as_input:
        planes = [low, *(_unenlarge(low.shape[2]) @ chroma @ _unenlarge(low.shape[3]).T)]
    elif has_truth:
        planes = [high, *chroma]
    else:
        raise Unreadable(scene.path, "BasicLFSR generated this for inference, so it holds no ground truth.")
    return array_field(to_rgb(torch.stack(planes, dim=-1)).numpy(), "uvhwc", f"{u}x{v}" if given else "")


def _agree(a: Tensor, b: Tensor) -> bool:
    return not ((a - b).abs() > _ROUNDING).any()


def _unenlarge(length: int) -> Tensor:
    """The matrix (length, 4 length) that undoes `enlarge` along an axis."""
    return torch.linalg.pinv(enlarge(torch.eye(length, dtype=torch.float64)[..., None])[..., 0].T)

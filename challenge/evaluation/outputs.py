"""Upscaled views that any tool has saved, in a folder or a zip, matched to the scenes by name."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

import numpy as np
import torch
from torch import Tensor

from challenge.data import store
from challenge.data.colour import luma
from challenge.data.readers import arrays, images, read_views, shape_of
from challenge.data.scene import Layout, Scene
from challenge.data.survey import scenes_under
from models import SCALE
from submission import open_zip, unpack

_MOST_EXPANSION = 100  # times the truth's values; 9x9 views of float64 RGB take 78 bytes for each


@contextmanager
def saved_outputs(path: Path, scenes: Sequence[Scene]) -> Iterator[Callable[[Scene, store.Pair], Tensor]]:
    """Gives what reads a scene's saved luma. Any scene that is missing, or has another size, is an error now."""
    if not path.exists():
        raise FileNotFoundError(f"{path}: there is no such folder or zip.")
    store.prepare([], scenes)
    with TemporaryDirectory(prefix="lfsr-") as scratch:
        root = path if path.is_dir() else _extract(path, Path(scratch), scenes)
        found = scenes_under(root, Layout())
        try:
            saved = {scene: _match(scene, scenes, root, found) for scene in scenes}
        except ValueError as error:
            raise ValueError(str(error).replace(scratch, str(path))) from error

        def read(scene: Scene, pair: store.Pair) -> Tensor:
            views = torch.from_numpy(read_views(saved[scene], luma, np.float64))
            return views[:, :, : pair.truth.shape[2], : pair.truth.shape[3]]

        yield read


def _extract(path: Path, folder: Path, scenes: Sequence[Scene]) -> Path:
    room = _MOST_EXPANSION * sum(store.validation_pair(scene).truth.numel() for scene in scenes)
    names = {scene.name for scene in scenes}
    try:
        with open_zip(path) as archive:
            for entry in archive.infolist():
                place = PurePosixPath(entry.filename.replace("\\", "/"))
                wanted = (
                    names & {*place.parts, place.stem} and place.suffix.lower() in images.SUFFIXES | arrays.SUFFIXES
                )
                if entry.is_dir() or not wanted:
                    continue
                if (room := room - entry.file_size) < 0:
                    raise ValueError(f"it expands past the limit of {_MOST_EXPANSION} bytes for a pixel of the truth")
                target = folder.joinpath(*(part for part in place.parts if part.strip("./") and ":" not in part))
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_bytes(unpack(archive, entry.filename, entry.file_size))
    except ValueError as fault:
        raise ValueError(f"{path}: {fault}.") from fault
    return folder


def _match(scene: Scene, scenes: Sequence[Scene], root: Path, found: Sequence[Path]) -> Scene:
    """The scene's name is the light field's, or its folder's. Where two have it, the set's name decides."""
    named = [path for path in found if scene.name == (path.parent.name if path.name == "views" else Scene(path).name)]
    if len(named) > 1 or sum(other.name == scene.name for other in scenes) > 1:
        named = [path for path in named if scene.set in (root.name, *path.relative_to(root).parts)]
    if len(named) != 1:
        problem = f"holds {scene.label} twice: {named[0]} and {named[1]}" if named else f"has no {scene.label}"
        raise ValueError(f"{root} {problem}. Each scene needs one folder of views, as in {scene.label}/View_0_0.png.")
    (h, w), wanted = shape_of(Scene(named[0]))[2:], store.validation_pair(scene).truth.shape[2:]
    if (h - h % SCALE, w - w % SCALE) != wanted:
        raise ValueError(f"{named[0]}: its views have {w}x{h} pixels, but {scene.label} has {wanted[1]}x{wanted[0]}.")
    return Scene(named[0])

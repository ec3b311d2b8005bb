"""Find a training scene among the scenes that are held back, whatever its name, format or orientation."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
import torch

from challenge.data.bicubic import shrink
from challenge.data.geometry import ORIENTATIONS, orient
from challenge.data.scene import Scene
from models import SCALE

# Of the difference at a quarter of the size. JPEG stays below both; two captures of one motif do not.
_MOST_ERROR, _MOST_OF_CONTRAST = 0.005, 0.05
_ROUNDING = 1e-4


def likenesses(scene: Scene, centre: np.ndarray) -> list[np.ndarray]:
    """The central view's luma at a quarter of its size. A challenge input may be that already."""
    h, w = (side - side % SCALE for side in centre.shape)
    image = torch.tensor(centre, dtype=torch.float32)
    small = [shrink(image[:h, :w]).numpy()] if h and w else []
    return [*small, image.numpy()] if scene.split == "inference" else small


def find_leaks(seen: Mapping[Scene, list[np.ndarray]], held: Mapping[Scene, list[np.ndarray]]) -> Iterator[str]:
    """Both hold `likenesses`: of the scenes that are trained on, and of those that must not be."""
    by_shape = defaultdict(list)
    for other, images in held.items():
        for image in images:
            for turn in range(ORIENTATIONS):
                turned = orient(torch.from_numpy(image)[None, None], turn)[0, 0].numpy()
                by_shape[turned.shape].append((other, turned))
    for scene, images in seen.items():
        twins = {other for image in images for other, theirs in by_shape[image.shape] if _same(image, theirs)}
        for other in sorted(twins, key=lambda twin: twin.path):
            role = "challenge input" if other.split == "inference" else "validation scene"
            yield f"{scene.path} is the {role} {other.path}, and must not be trained on."


def _same(a: np.ndarray, b: np.ndarray) -> bool:
    error = np.sqrt(np.square(a - b).mean())
    return error < _MOST_ERROR and error < _MOST_OF_CONTRAST * a.std() + _ROUNDING

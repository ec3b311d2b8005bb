"""Patches of 9x9 grey views with their true disparity, augmented as DistgDisp's authors do."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from numpy.random import Generator
from torch import Tensor

from challenge.data import store
from challenge.data.disparity_maps import read_truth
from challenge.data.geometry import ORIENTATIONS, orient
from challenge.data.patches import Sampler, Sampling
from challenge.data.scene import Scene
from models.distg_disp import GRID

_STRIDES = {1: 8, 2: 6, 3: 3}  # every so manyth pixel is kept, with these odds
_PUBLISHED_SHARES, _OUR_SHARES = (0.1, 0.2), (0.0, 0.8)  # of the patches with noise, and of unthinned ones refocused
_MOST_NOISE = math.sqrt(0.2)
_FOCUS_LIMIT, _REFOCUS_MARGIN = 3, 16
_LEAST_TEXTURE = 0.01
_DRAWS, _MASKED_DRAWS = 4, 1  # of a scene in an epoch; masks mark reflections, whose parallax is not the surface's
_TRIES = 100
_VIEWS = np.arange(GRID)


class _Source(NamedTuple):
    scene: Path
    stored: str  # a file name, as each open map would hold a descriptor
    truth: np.ndarray


class DisparitySampler(Sampler):
    def __init__(self, scenes: Sequence[Scene], sampling: Sampling, seed: int) -> None:
        self.size, self.seed = sampling.patch, seed
        self.noisy, self.refocused = _OUR_SHARES if sampling.varied else _PUBLISHED_SHARES
        self.sources: list[_Source] = []
        for scene in scenes:
            rgb = store.colour_levels(scene)
            self.require_room(scene.path, *rgb.shape[2:4])
            truth = read_truth(scene, rgb.shape[2:4], masked=True)
            draws = _MASKED_DRAWS if np.isnan(truth).any() else _DRAWS
            self.sources += [_Source(scene.path, str(rgb.filename), truth)] * draws
        self.epoch = len(self.sources)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        random = np.random.default_rng([self.seed, index])
        for _ in range(_TRIES):
            source = self.sources[random.integers(self.epoch)]
            if found := self._cut(source, random):
                break
        else:
            raise ValueError(f"Found no patch with texture and a known disparity, as in {source.scene}.")
        grey, truth = found
        if random.random() < self.noisy:
            grey = (grey + random.uniform(0, _MOST_NOISE) * random.standard_normal(grey.shape, np.float32)).clip(0, 1)
        turn = int(random.integers(ORIENTATIONS))
        return orient(torch.from_numpy(grey), turn), orient(torch.from_numpy(truth)[None, None], turn)

    def _cut(self, source: _Source, random: Generator) -> tuple[np.ndarray, np.ndarray] | None:
        mix, power = random.uniform(0.05, 1.05, 3).astype(np.float32), random.uniform(0.8, 1.2)

        def grey(rgb: np.ndarray) -> np.ndarray:
            return np.einsum("...cyx,c->...yx", rgb, mix / (mix.sum() * store.WHITE), dtype=np.float32) ** power

        odds = {stride: odds for stride, odds in _STRIDES.items() if stride * self.size <= min(source.truth.shape)}
        stride = int(random.choice(list(odds), p=np.divide(list(odds.values()), sum(odds.values()))))
        truth, rgb = source.truth[::stride, ::stride], np.load(source.stored, mmap_mode="r")[:, :, ::stride, ::stride]
        shift, margin = self._refocus(truth, random) if stride == 1 and random.random() < self.refocused else (0, 0)
        windows, middle = sliding_window_view(rgb, (self.size, self.size), axis=(2, 3)), self.size // 2
        for _ in range(_TRIES):
            y, x = (random.integers(margin, side - self.size - margin + 1) for side in truth.shape)
            centre, known = grey(windows[GRID // 2, GRID // 2, y, x]), truth[y:, x:][: self.size, : self.size]
            if np.abs(centre - centre[middle, middle]).mean() >= _LEAST_TEXTURE and not np.isnan(known).any():
                shifts = shift * (_VIEWS - GRID // 2)
                return grey(windows[_VIEWS[:, None], _VIEWS, y + shifts[:, None], x + shifts]), known / stride + shift
        return None

    def _refocus(self, truth: np.ndarray, random: Generator) -> tuple[int, int]:
        """What to add to the disparity, and how far a crop must then stay from the border."""
        least, most = (np.trunc(extreme.reduce(truth, None)) for extreme in (np.fmin, np.fmax))
        if not most - least <= 2 * _FOCUS_LIMIT:  # also where nothing is known
            return 0, 0
        shift = int(random.integers(-_FOCUS_LIMIT - int(least), _FOCUS_LIMIT - int(most) + 1))
        margin = max(_REFOCUS_MARGIN, GRID // 2 * abs(shift))
        return (shift, margin) if self.size + 2 * margin <= min(truth.shape) else (0, 0)

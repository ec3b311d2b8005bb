"""Rendered light fields: textured shapes that occlude each other, each at a sub-pixel disparity of its own.

Shapes and textures are functions of continuous coordinates, so every view is exact and nothing is resampled.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from einops import rearrange
from torch import Tensor

from challenge.console import progress
from challenge.data.bicubic import shrink_colour
from challenge.data.colour import to_bytes
from challenge.data.mat import write_mat

_PIXELS_PER_SHAPE = 400
_EDGE = 1.5  # pixels over which an outline fades
_WAVES = 48  # in a noise texture


@dataclass(frozen=True, kw_only=True)
class Layer:
    """A point at (y, x) in the centre view lies at (y - d du, x - d dv) in the view that is (du, dv) from it."""

    disparity: float
    centre: tuple[float, float]
    half_sides: tuple[float, float]
    angle: float
    round: bool
    colour: Tensor  # (3,)
    tint: Tensor  # (3,): the texture's share in each channel
    waves: Tensor  # (4, n): frequency along y and x in radians a pixel, phase, amplitude

    def coverage(self, y: Tensor, x: Tensor) -> Tensor:
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        along, across = y[:, None] * cos + x * sin, x * cos - y[:, None] * sin
        if self.round:
            inside = self.half_sides[0] - torch.hypot(along, across)
        else:
            inside = torch.minimum(self.half_sides[0] - along.abs(), self.half_sides[1] - across.abs())
        return (inside / _EDGE + 0.5).clamp(0, 1)

    def paint(self, y: Tensor, x: Tensor) -> Tensor:
        along_y, along_x, phase, amplitude = self.waves
        rows, columns = y[:, None] * along_y + phase, along_x[:, None] * x
        texture = (amplitude * rows.cos()) @ columns.cos() - (amplitude * rows.sin()) @ columns.sin()
        return (self.colour + texture[..., None] * self.tint).clamp(0, 1)


def _random_waves(random: np.random.Generator) -> Tensor:
    stripes = random.random() < 0.25
    count = 1 if stripes else _WAVES
    frequency = np.exp(random.uniform(math.log(0.3 if stripes else 0.03), math.log(1.6), count))
    direction, phase = random.uniform(0, 2 * math.pi, (2, count))
    amplitude = random.uniform(0, 0.2) / math.sqrt(count) * (frequency / 0.3) ** -0.3
    return torch.tensor(
        np.stack([frequency * np.sin(direction), frequency * np.cos(direction), phase, amplitude])
    ).float()


def random_layers(random: np.random.Generator, height: int, width: int) -> list[Layer]:
    """A backdrop, and shapes with power-law sizes in front of it, from far to near."""
    far, near = random.uniform(-1.5, -0.2), random.uniform(0.2, 1.5)
    layers: list[Layer] = []
    for disparity in np.linspace(far, near, height * width // _PIXELS_PER_SHAPE + 1):
        size = min(4 * (1 + random.pareto(1.0)), 40) if layers else 2 * (height + width)
        layers.append(
            Layer(
                disparity=float(disparity),
                centre=(random.uniform(0, height), random.uniform(0, width)),
                half_sides=(size, size * random.uniform(0.1, 1) if layers else size),
                angle=random.uniform(0, math.pi),
                round=random.random() < 0.4,
                colour=torch.tensor(random.uniform(0.15, 0.85) + random.uniform(-0.2, 0.2, 3)).float(),
                tint=torch.tensor(random.uniform(0.6, 1.2, 3)).float(),
                waves=_random_waves(random),
            )
        )
    return layers


def render(layers: list[Layer], views: int, height: int, width: int) -> Tensor:
    """RGB (u, v, h, w, 3) in [0, 1]."""
    lf = torch.zeros(views, views, height, width, 3)
    offsets = torch.arange(views) - (views - 1) / 2
    for layer in layers:
        reach = math.hypot(*layer.half_sides) + abs(layer.disparity) * views / 2 + _EDGE
        rows, columns = (slice(max(int(centre - reach), 0), int(centre + reach) + 1) for centre in layer.centre)
        shifts = layer.disparity * offsets[:, None]
        y = (torch.arange(height)[rows] + shifts).flatten() - layer.centre[0]
        x = (torch.arange(width)[columns] + shifts).flatten() - layer.centre[1]
        paint, coverage = (
            rearrange(mosaic, "(u h) (v w) c -> u v h w c", u=views, v=views)
            for mosaic in (layer.paint(y, x), layer.coverage(y, x)[..., None])
        )
        lf[:, :, rows, columns].lerp_(paint, coverage)
    return lf


# Folder, scenes, views a side, height, width.
_DEMO = [
    ("Rendered/training", 14, 5, 192, 192),
    ("Rendered_9x9/training", 2, 9, 160, 160),
    ("Rendered/test", 4, 5, 128, 160),
    ("NTIRE_Val_Real/inference", 2, 5, 108, 156),
    ("NTIRE_Val_Synth/inference", 2, 5, 124, 124),
]


def write_demo(root: Path) -> None:
    """Fill a folder in the official layout. Scenes that are there already stay as they are."""
    scenes = [(root / folder / f"{n + 1:02}.mat", size) for folder, count, *size in _DEMO for n in range(count)]
    for seed, (path, (views, height, width)) in enumerate(progress(scenes, desc="Rendering", unit="scene", delay=1)):
        if not path.exists():
            lf = render(random_layers(np.random.default_rng(seed), height, width), views, height, width)
            write_mat(path, (shrink_colour(lf) if path.parent.name == "inference" else to_bytes(lf)).numpy())

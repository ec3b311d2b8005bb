"""The geometry: flat layers, and what each view sees of them."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from einops import rearrange
from torch import Tensor

SAMPLES = 2  # along a pixel's side, so that edges and thin lines move by fractions of a pixel
_INVERSE_BILINEAR = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP


@dataclass(frozen=True, kw_only=True)
class Layer:
    """A point at (y, x) in the centre view lies at (y - d du, x - d dv) in the view that is (du, dv) from it.

    Its disparity d is `disparity` plus `slant` times its offset from `centre`. The greater d is the nearer.
    """

    picture: np.ndarray  # (h, w, 4) samples, 8-bit RGBA with the colours multiplied by the coverage
    centre: np.ndarray  # (y, x) in pixels
    angle: float
    disparity: float
    slant: np.ndarray  # per pixel along y and x


class Rendering(NamedTuple):
    views: Tensor  # RGB (u, v, h, w, 3) in [0, 1]
    disparity: np.ndarray  # (h, w), of the central view


def _placement(layer: Layer, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Affine maps of the picture's (x, y, 1): to samples of the views at `offsets` (n, 3, 3), and to disparity (3,)."""
    cos, sin = np.cos(layer.angle), np.sin(layer.angle)
    h, w, _ = layer.picture.shape
    from_centre = np.array([[cos, -sin], [sin, cos]]) @ [[1, 0, (1 - w) / 2], [0, 1, (1 - h) / 2]] / SAMPLES
    to_disparity = layer.slant[::-1] @ from_centre + [0, 0, layer.disparity]
    to_views = SAMPLES * (from_centre - offsets[:, ::-1, None] * to_disparity)
    to_views[..., 2] += SAMPLES * layer.centre[::-1] + (SAMPLES - 1) / 2
    return np.insert(to_views, 2, [0, 0, 1], axis=1), to_disparity


def _paint(layer: Layer, offsets: np.ndarray, images: np.ndarray, disparities: np.ndarray) -> None:
    """Add a layer to the views (n, h, w, 4), where it is nearer than the `disparities` (n, h, w) painted so far."""
    to_views, to_disparity = _placement(layer, offsets)
    h, w, _ = layer.picture.shape
    corners = to_views[:, :2] @ [[-1, w, -1, w], [-1, -1, h, h], [1, 1, 1, 1]]
    bounds = np.clip([corners.min((0, 2)), corners.max((0, 2)) + 1], 0, disparities.shape[:0:-1])
    (left, top), (right, bottom) = bounds.astype(int).tolist()
    if left == right or top == bottom:
        return
    y, x = np.indices((bottom - top, right - left), np.float32, sparse=True)
    for view, to_picture in enumerate(np.linalg.inv(to_views) @ [[1, 0, left], [0, 1, top], [0, 0, 1]]):
        image, nearest = images[view, top:bottom, left:right], disparities[view, top:bottom, left:right]
        seen = cv2.warpAffine(layer.picture, to_picture[:2], (x.size, y.size), flags=_INVERSE_BILINEAR)
        by_x, by_y, origin = (to_disparity @ to_picture).tolist()
        disparity = origin + by_y * y + by_x * x
        in_front, clear = disparity >= nearest, 255 - cv2.extractChannel(seen, 3)
        behind = cv2.multiply(image, cv2.cvtColor(clear, cv2.COLOR_GRAY2RGBA), scale=1 / 255)
        cv2.copyTo(cv2.add(seen, behind), in_front.view(np.uint8), image)
        np.copyto(nearest, disparity, where=in_front & (clear < 128))


def render(layers: list[Layer], views: int, height: int, width: int) -> Rendering:
    """As an ideal camera sees them."""
    offsets = rearrange(np.indices((views, views)), "pair u v -> (u v) pair") - (views - 1) / 2
    images = np.zeros((views**2, SAMPLES * height, SAMPLES * width, 4), np.uint8)
    disparities = np.full(images.shape[:3], -np.inf, np.float32)
    for layer in sorted(layers, key=lambda layer: layer.disparity):  # so that soft edges blend with what is behind
        _paint(layer, offsets, images, disparities)
    colours = (cv2.cvtColor(image, cv2.COLOR_RGBA2RGB).astype(np.float32) for image in images)
    pixels = [cv2.resize(colour, (width, height), interpolation=cv2.INTER_AREA) for colour in colours]
    lf = rearrange(torch.from_numpy(np.stack(pixels) / 255), "(u v) h w c -> u v h w c", u=views)
    samples = disparities[views**2 // 2].reshape(height, SAMPLES, width, SAMPLES)
    return Rendering(lf, np.median(samples, axis=(1, 3)))

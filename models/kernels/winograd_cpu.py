"""3x3 convolution by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016), which takes a quarter of the multiplications.

Each 4x4 tile of the output comes from 6x6 pixels. Along each axis, pixels and filter become values at six points,
where convolving is multiplying; so the channels mix in 36 matrix products. A thread takes a batch of tiles through
all of that while they are in its cache.

Axes: n image, c input channel, k output channel, held as (panel, column) of the products.
"""

from typing import Any

import numpy as np
from numba import njit, prange

from models.kernels.lanes import Floats, loader, scratch, store, zeros
from models.kernels.launch import share_of
from models.kernels.product import COLUMNS, multiply, multiply_add

LANES = 8  # both channel counts must be multiples
POINTS = 36
_TILES = 28  # in a batch; not a power of two, or all 36 planes would compete for the same cache sets
_A, _B = 0.625, 1.5  # the points are 0, ±A, ±B and infinity; these round less than the usual 1 and 2
_load = loader(LANES)


def filter_transform() -> np.ndarray:
    """(36, 9): from a filter's taps to its values at the points."""
    points = np.array([0, _A, -_A, _B, -_B])
    distances = points[:, None] - points + np.eye(5)
    one_axis = np.vstack([np.vander(points, 3, increasing=True) / distances.prod(1, keepdims=True), [0, 0, 1]])
    return np.kron(one_axis, one_axis)


@njit(forceinline=True)
def _pixels_to_points(d0: Any, d1: Any, d2: Any, d3: Any, d4: Any, d5: Any) -> Any:
    even_a, odd_a = d4 - _B**2 * d2, _A * (d3 - _B**2 * d1)
    even_b, odd_b = d4 - _A**2 * d2, _B * (d3 - _A**2 * d1)
    zero = d4 + (_A * _B) ** 2 * d0 - (_A**2 + _B**2) * d2
    infinity = d5 + (_A * _B) ** 2 * d1 - (_A**2 + _B**2) * d3
    return zero, even_a + odd_a, even_a - odd_a, even_b + odd_b, even_b - odd_b, infinity


@njit(forceinline=True)
def _points_to_outputs(m0: Any, m1: Any, m2: Any, m3: Any, m4: Any, m5: Any) -> Any:
    even_a, odd_a, even_b, odd_b = m1 + m2, m1 - m2, m3 + m4, m3 - m4
    return (
        m0 + even_a + even_b,
        _A * odd_a + _B * odd_b,
        _A**2 * even_a + _B**2 * even_b,
        m5 + _A**3 * odd_a + _B**3 * odd_b,
    )


@njit(forceinline=True)
def _outputs_to_points(y0: Any, y1: Any, y2: Any, y3: Any) -> Any:
    """The transpose of the above, for gradients."""
    even_a, odd_a = y0 + _A**2 * y2, _A * y1 + _A**3 * y3
    even_b, odd_b = y0 + _B**2 * y2, _B * y1 + _B**3 * y3
    return y0, even_a + odd_a, even_a - odd_a, even_b + odd_b, even_b - odd_b, y3


@njit(forceinline=True)
def _tile_count(images: Floats) -> int:
    return len(images) * -(-images.shape[1] // 4) * -(-images.shape[2] // 4)


@njit(forceinline=True)
def _corner(images: Floats, tile: int) -> tuple[int, int, int]:
    rows, columns = -(-images.shape[1] // 4), -(-images.shape[2] // 4)
    return tile // (rows * columns), tile // columns % rows * 4, tile % columns * 4


@njit(forceinline=True)
def _pixel(images: Floats, n: int, y: int, x: int, c: int) -> Any:
    inside = np.uintp(y) < np.uintp(images.shape[1]) and np.uintp(x) < np.uintp(images.shape[2])
    return _load(images, (n, y, x, c)) if inside else zeros(LANES)


@njit(forceinline=True)
def _store_six(target: Floats, first: int, step: int, index: Any, six: Any) -> None:
    for place in range(6):
        store(target, (first + place * step, *index), six[place])


@njit(forceinline=True)
def _load_six(source: Floats, first: int, step: int, index: Any) -> Any:
    a, b = _load(source, (first, *index)), _load(source, (first + step, *index))
    c, d = _load(source, (first + 2 * step, *index)), _load(source, (first + 3 * step, *index))
    return a, b, c, d, _load(source, (first + 4 * step, *index)), _load(source, (first + 5 * step, *index))


@njit(forceinline=True)
def _load_four(images: Floats, n: int, y: int, x: int, c: int) -> Any:
    a, b = _pixel(images, n, y, x, c), _pixel(images, n, y, x + 1, c)
    return a, b, _pixel(images, n, y, x + 2, c), _pixel(images, n, y, x + 3, c)


@njit(cache=True)
def _transform_inputs(images: Floats, first: int, count: int, points: Floats, halfway: Floats) -> None:
    """Fill `points` (36, tile, c)."""
    for tile in range(count):
        n, top, x = _corner(images, first + tile)
        for c in range(0, images.shape[3], LANES):
            for i in range(6):
                y = top + i - 1
                row = _pixel(images, n, y, x - 1, c), *_load_four(images, n, y, x, c), _pixel(images, n, y, x + 4, c)
                _store_six(halfway, 6 * i, 1, (0,), _pixels_to_points(*row))
            for j in range(6):
                _store_six(points, j, 6, (tile, c), _pixels_to_points(*_load_six(halfway, j, 6, (0,))))


@njit(forceinline=True)
def _workspace(channels: int, panels: int) -> tuple[Floats, Floats, Floats]:
    inputs = scratch(POINTS * _TILES, channels).reshape(POINTS, _TILES, channels)
    outputs = scratch(POINTS * panels * _TILES, COLUMNS).reshape(POINTS, panels, _TILES, COLUMNS)
    return inputs, outputs, scratch(POINTS, LANES)


@njit(parallel=True, cache=True)
def forward(
    images: Floats,  # (n, h, w, c)
    filters: Floats,  # (36, panel, c, column)
    output: Floats,  # (n, h, w, k)
    parts: int,
) -> None:
    _, panels, channels, _ = filters.shape
    for part in prange(parts):
        inputs, outputs, halfway = _workspace(channels, panels)
        start, stop = share_of(_tile_count(images), part, parts)
        for first in range(start, stop, _TILES):
            count = min(_TILES, stop - first)
            _transform_inputs(images, first, count, inputs, halfway)
            for point in range(POINTS):
                for panel in range(panels):
                    multiply(outputs[point, panel], inputs[point], filters[point, panel], count, channels)
            for tile in range(count):
                n, y, x = _corner(images, first + tile)
                for k in range(0, output.shape[3], LANES):
                    for j in range(6):
                        column = _points_to_outputs(*_load_six(outputs, j, 6, (k // COLUMNS, tile, k % COLUMNS)))
                        for i in range(4):
                            store(halfway, (6 * i + j, 0), column[i])
                    for i in range(min(4, output.shape[1] - y)):
                        row = _points_to_outputs(*_load_six(halfway, 6 * i, 1, (0,)))
                        for j in range(4):
                            if x + j < output.shape[2]:
                                store(output, (n, y + i, x + j, k), row[j])


@njit(parallel=True, cache=True)
def filter_gradient(
    images: Floats,
    d_output: Floats,
    d_filters: Floats,  # (part, 36, panel, c, column), zeroed
) -> None:
    parts, _, panels, channels, _ = d_filters.shape
    for part in prange(parts):
        inputs, d_outputs, halfway = _workspace(channels, panels)
        start, stop = share_of(_tile_count(images), part, parts)
        for first in range(start, stop, _TILES):
            count = min(_TILES, stop - first)
            _transform_inputs(images, first, count, inputs, halfway)
            for tile in range(count):
                n, y, x = _corner(images, first + tile)
                for k in range(0, d_output.shape[3], LANES):
                    for i in range(4):
                        _store_six(halfway, 6 * i, 1, (0,), _outputs_to_points(*_load_four(d_output, n, y + i, x, k)))
                    for j in range(6):
                        column = _outputs_to_points(*_load_six(halfway, j, 6, (0,))[:4])
                        _store_six(d_outputs, j, 6, (k // COLUMNS, tile, k % COLUMNS), column)
            for point in range(POINTS):
                for panel in range(panels):
                    multiply_add(
                        d_filters[part, point, panel], inputs[point].T, d_outputs[point, panel], channels, count
                    )

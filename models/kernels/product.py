"""The small matrix products inside the Numba kernels."""

from collections.abc import Callable

import numpy as np
from llvmlite.binding import get_host_cpu_features
from numba import njit

from models.kernels.lanes import Floats, loader, store, zeros

# The block of a product that stays in registers: eight of them. Buffers are padded to multiples of both.
ROWS, COLUMNS = 4, 32 if get_host_cpu_features().get("avx512f") else 16


def make_product(width: int, *, add: bool) -> Callable[..., None]:
    """Builds out[:rows] = left[:rows, :depth] @ right[:depth], or the same with +=, `width` columns at a time."""
    load = loader(width)

    @njit(forceinline=True)
    def product(out: Floats, left: Floats, right: Floats, rows: int, depth: int) -> None:
        for j in range(0, out.shape[1], width):
            for i in range(0, rows, ROWS):
                a = b = c = d = zeros(width)
                if add:
                    a, b, c, d = load(out, (i, j)), load(out, (i + 1, j)), load(out, (i + 2, j)), load(out, (i + 3, j))
                for k in range(depth):
                    lanes = load(right, (k, j))
                    a += lanes * left[np.uintp(i), k]  # an unsigned index skips the test for a negative one
                    b += lanes * left[np.uintp(i + 1), k]
                    c += lanes * left[np.uintp(i + 2), k]
                    d += lanes * left[np.uintp(i + 3), k]
                store(out, (i, j), a)
                store(out, (i + 1, j), b)
                store(out, (i + 2, j), c)
                store(out, (i + 3, j), d)

    return product


multiply = make_product(COLUMNS, add=False)
multiply_add = make_product(COLUMNS, add=True)


@njit(forceinline=True)
def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple

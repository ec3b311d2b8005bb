"""Tell from the parallax whether a light field's views are in order.

A point with disparity d moves d pixels down from one view row to the next, and d pixels right from one column to the
next. So the derivatives of the luma L obey L_u L_x = L_v L_y everywhere, whatever d is. Each wrong order obeys a
variant of that equation instead.
"""

import numpy as np
from scipy.ndimage import gaussian_filter

_FINE, _COARSE = 2.0, 6.0  # pixels; the band between them holds neither noise nor a lens's vignetting
_CLEARLY = 0.8  # another order's residual, as a share of the stored order's
_LEAST_MOTION = 1e-12


def parallax_fault(luma: np.ndarray) -> str | None:
    """For the central views (5, 5, h, w). Reversing both view axes keeps a light field true, and is no fault."""
    if min(luma.shape[2:]) < 2:
        return None
    cross = luma[[2, 1, 3, 2, 2], [2, 2, 2, 1, 3]]
    centre, up, down, left, right = np.subtract(*(gaussian_filter(cross, s, axes=(1, 2)) for s in (_FINE, _COARSE)))
    (by_y, by_x), by_u, by_v = np.gradient(centre), down - up, right - left
    strength = np.hypot(by_u, by_v) * np.hypot(by_x, by_y)
    if strength.mean() < _LEAST_MOTION:
        return None

    def residual(values: np.ndarray) -> float:
        return float(np.mean(np.abs(values) / (strength + strength.mean())))  # so that no single edge decides

    others = {
        "runs opposite ways on the two axes: the view rows or columns are reversed": by_u * by_x + by_v * by_y,
        "runs across the axes: the view rows and columns are transposed": by_u * by_y - by_v * by_x,
        "runs across the axes, and opposite ways: the views are transposed and reversed": by_u * by_y + by_v * by_x,
    }
    fault = min(others, key=lambda name: residual(others[name]))
    clear = residual(others[fault]) < _CLEARLY * residual(by_u * by_x - by_v * by_y)
    return f"its parallax {fault}" if clear else None

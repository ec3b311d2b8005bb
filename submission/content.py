"""Catch swapped scenes, views and channels.

No threshold on quality could tell a weak model from a mix-up. Instead each shrunken output is compared with its
own input and with the alternatives, and a fault is an alternative that fits clearly better.
"""

from collections.abc import Iterator, Mapping
from itertools import permutations

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from submission.layout import GRID

_CLEARLY = 0.5  # an alternative's error, as a share of the own input's
_CLEARLY_REORDERED = 0.8  # blur adds the same error to every order of the views, so a smaller gap tells
_NOISE = 1e-7  # squared error that rounding to 8 bits leaves after shrinking
_LEAST_CORRELATION, _LEAST_CONTRAST = 0.5, 0.02


def content_faults(scene: str, shrunk: np.ndarray, inputs: Mapping[str, np.ndarray]) -> list[str]:
    own = inputs[scene]
    others = {f"it shows the input of {name}": low for name, low in inputs.items() if low.shape == own.shape}
    orders = {
        f"its channels are in the order {''.join('RGB'[channel] for channel in order)}": own[..., order]
        for order in permutations(range(3))
    }
    alternatives = others | orders
    errors = {fault: _error(shrunk, candidate) for fault, candidate in alternatives.items()}
    likeliest = min(errors, key=errors.__getitem__)
    outputs, lows, rival = (lf.reshape(np.prod(GRID), -1) for lf in (shrunk, own, alternatives[likeliest]))
    # A blank output is also nearer to some inputs than to others.
    if errors[likeliest] < _CLEARLY * _error(shrunk, own) and len(_unlike(outputs, rival)) < len(rival):
        return [f"{scene}: {likeliest}"]
    if unlike := _unlike(outputs, lows):
        views = "all views" if len(unlike) == len(lows) else ", ".join(unlike)
        return [f"{scene}: the output does not resemble the input in {views}"]
    return [f"{scene}: {fault}" for fault in _misplaced(outputs, lows)]


def _error(a: np.ndarray, b: np.ndarray) -> float:
    return float(np.square(a - b).mean()) + _NOISE


def _name(view: int) -> str:
    return "View_{}_{}".format(*divmod(view, GRID[1]))


def _unlike(outputs: np.ndarray, lows: np.ndarray) -> list[str]:
    """Blank, inverted or unrelated views. Each channel is centred, or a colour cast would pass for a likeness."""
    outputs, lows = (x - x.mean(axis=1, keepdims=True) for x in (y.reshape(len(y), -1, 3) for y in (outputs, lows)))
    return [
        _name(view)
        for view, (output, low) in enumerate(zip(outputs, lows, strict=True))
        if low.std() > _LEAST_CONTRAST
        and (output * low).mean() <= _LEAST_CORRELATION * output.std() * low.std() + _NOISE
    ]


def _misplaced(outputs: np.ndarray, lows: np.ndarray) -> Iterator[str]:
    errors = cdist(outputs, lows, "sqeuclidean") / lows.shape[1] + _NOISE
    views, shown = linear_sum_assignment(errors)
    moved = views != shown
    if errors[views, shown][moved].sum() >= _CLEARLY_REORDERED * errors.diagonal()[moved].sum():
        shown = errors.argmin(axis=1)  # no better order; a view may still be a copy of another
        moved = errors[views, shown] < _CLEARLY * errors.diagonal()
    if moved.any():
        examples = ", ".join(f"{_name(view)} fits the input of {_name(shown[view])}" for view in views[moved][:3])
        yield f"{moved.sum()} of the views are out of place: {examples}"

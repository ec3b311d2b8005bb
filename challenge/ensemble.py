"""Search the members' weights on validation scenes.

With weights w that sum to one, a view's squared error is w'Gw, where G is the Gram matrix of the members' errors.
So the outputs are read once, and every weighting after that is scored exactly at no cost.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from challenge.evaluation.metrics import decibels

_MARGIN = 0.001  # dB
_RESAMPLES = 10_000


@dataclass(frozen=True)
class Search:
    """Scores are PSNR by scene."""

    setting: int  # the best of the ways to upscale, for which all else here is
    by_setting: list[float]  # the fitted mean of each
    weights: np.ndarray  # (members,)
    members: np.ndarray  # (members, scenes)
    plain_mean: np.ndarray
    fitted_views: np.ndarray  # (scenes, views)
    left_out: np.ndarray | None  # each scene with all chosen on the others; None with a single scene

    @property
    def fitted(self) -> np.ndarray:
        return self.fitted_views.mean(axis=1)


class Gain(NamedTuple):
    """In dB, with its 95% interval."""

    over: int  # the best member
    mean: float
    low: float
    high: float


def error_gram(outputs: Sequence[Tensor], truth: Tensor) -> np.ndarray:
    """(views, members, members) from each member's output (u, v, h, w) for one scene."""
    errors = torch.stack([(output.double() - truth).flatten(0, 1).flatten(1) for output in outputs], dim=1)
    return (errors @ errors.mT / errors.shape[-1]).numpy()


def challenge_mean(scores: np.ndarray, groups: Sequence[str]) -> float:
    """The mean over scenes in which real and synthetic ones weigh the same, however many there are of each."""
    return float(np.average(scores, weights=_shares(groups)))


def _shares(groups: Sequence[str]) -> np.ndarray:
    sizes = Counter(groups)
    return np.array([1 / sizes[group] for group in groups])


def _scores(weights: np.ndarray, grams: np.ndarray) -> np.ndarray:
    return decibels(grams @ weights @ weights).mean(axis=-1)


def fit(grams: np.ndarray, groups: Sequence[str]) -> np.ndarray:
    """The best non-negative weights for (scenes, views, members, members), never worse than a member alone."""

    def loss(weights: np.ndarray) -> float:
        return -challenge_mean(_scores(weights, grams), groups)

    count = grams.shape[-1]
    plain_mean = np.full(count, 1 / count)
    found = minimize(
        loss,
        plain_mean,
        method="SLSQP",
        bounds=[(0, 1)] * count,
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        options={"ftol": 1e-10},
    ).x.round(6)  # so that a member of no use gets exactly nothing, and is never run
    return min([*np.eye(count), plain_mean, found / found.sum()], key=loss)


def _fit_each(grams: np.ndarray, groups: Sequence[str]) -> tuple[int, np.ndarray, list[float]]:
    """The best setting, its weights, and every setting's score. A later one must win by a margin."""
    fits = [fit(one, groups) for one in grams]
    means = [challenge_mean(_scores(weights, one), groups) for weights, one in zip(fits, grams, strict=True)]
    best = next(index for index, mean in enumerate(means) if mean > max(means) - _MARGIN)
    return best, fits[best], means


def search(grams: np.ndarray, groups: Sequence[str]) -> Search:
    """For (settings, scenes, views, members, members), with the cheaper settings first."""

    def left_out(scene: int) -> np.ndarray:
        setting, weights, _ = _fit_each(np.delete(grams, scene, axis=1), [*groups[:scene], *groups[scene + 1 :]])
        return _scores(weights, grams[setting, scene])

    (setting, weights, means), alone = _fit_each(grams, groups), np.eye(grams.shape[-1])
    return Search(
        setting=setting,
        by_setting=means,
        weights=weights,
        members=np.array([_scores(member, grams[setting]) for member in alone]),
        plain_mean=_scores(alone.mean(axis=0), grams[setting]),
        fitted_views=decibels(grams[setting] @ weights @ weights),
        left_out=np.array([left_out(scene) for scene in range(len(groups))]) if len(groups) > 1 else None,
    )


def gain_over_best(found: Search, groups: Sequence[str]) -> Gain | None:
    """Of the left-out scores. The bootstrap draws scenes, since a scene's views rise and fall together."""
    if found.left_out is None or len(found.members) == 1:
        return None
    best = int(np.argmax([challenge_mean(row, groups) for row in found.members]))
    gains, shares = found.left_out - found.members[best], _shares(groups)
    drawn = np.random.default_rng(0).integers(len(gains), size=(_RESAMPLES, len(gains)))
    low, high = np.quantile(np.average(gains[drawn], axis=1, weights=shares[drawn]), [0.025, 0.975])
    return Gain(best, challenge_mean(gains, groups), float(low), float(high))

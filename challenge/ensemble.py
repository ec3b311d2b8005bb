"""Search the members' weights on validation scenes.

With weights w that sum to one, a view's squared error is w'Gw, where G is the Gram matrix of the members' errors.
So the outputs are read once, and every weighting after that is scored exactly at no cost.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize
from torch import Tensor

from challenge.evaluation.metrics import decibels


@dataclass(frozen=True)
class Search:
    """Scores are PSNR by scene."""

    weights: np.ndarray  # (members,)
    members: np.ndarray  # (members, scenes)
    plain_mean: np.ndarray
    fitted: np.ndarray
    left_out: np.ndarray | None  # each scene with the weights fitted on the others; None with a single scene


def error_gram(outputs: Sequence[Tensor], truth: Tensor) -> np.ndarray:
    """(views, members, members) from each member's output (u, v, h, w) for one scene."""
    errors = torch.stack([(output.double() - truth).flatten(0, 1).flatten(1) for output in outputs], dim=1)
    return (errors @ errors.mT / errors.shape[-1]).numpy()


def challenge_mean(scores: np.ndarray, groups: Sequence[str]) -> float:
    """The mean over scenes in which real and synthetic ones weigh the same, however many there are of each."""
    sizes = Counter(groups)
    return float(np.average(scores, weights=[1 / sizes[group] for group in groups]))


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


def search(grams: np.ndarray, groups: Sequence[str]) -> Search:
    def left_out(scene: int) -> np.ndarray:
        return _scores(fit(np.delete(grams, scene, axis=0), [*groups[:scene], *groups[scene + 1 :]]), grams[scene])

    weights, alone = fit(grams, groups), np.eye(grams.shape[-1])
    return Search(
        weights=weights,
        members=np.array([_scores(member, grams) for member in alone]),
        plain_mean=_scores(alone.mean(axis=0), grams),
        fitted=_scores(weights, grams),
        left_out=np.array([left_out(scene) for scene in range(len(grams))]) if len(grams) > 1 else None,
    )

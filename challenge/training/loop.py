"""The training loop."""

import time
from collections.abc import Callable, Sequence
from statistics import fmean

import torch

from challenge.console import progress
from challenge.data import store
from challenge.data.datasets import Scene
from challenge.data.geometry import central
from challenge.data.patches import PatchSampler
from challenge.evaluation.metrics import psnr
from challenge.inference.upscale import Inference, upscale_luma
from challenge.training.learner import Learner
from models import SCALE

_CHECKPOINT_SECONDS = 120
_TRAINING_PER_VALIDATION = 5  # under a time budget, the least ratio of their times
_REPORT_SECONDS = 0.5  # reading the loss waits for the device, so it is not read at every step


def train(
    name: str, learner: Learner, sampler: PatchSampler, validation: Sequence[Scene], save: Callable[[], None]
) -> None:
    """Spend what is left of the recipe's budget. `save` is called after each validation, and every two minutes."""
    recipe = learner.recipe
    spent = recipe.progress(learner.step, learner.seconds, sampler.epoch)
    batches = sampler.batches(learner.step * recipe.batch, recipe.batch, learner.runtime.device)
    losses, ticked, saved, reported, affordable = [], None, time.monotonic(), 0.0, 0.0
    with progress(desc=name, total=1, initial=spent, bar_format="{l_bar}{bar}| {elapsed}<{remaining}{postfix}") as bar:
        while spent < 1:
            rate = recipe.rate(learner.step, spent)
            losses.append(learner.learn(*next(batches), rate))

            now = time.monotonic()
            learner.seconds += now - (ticked or now)  # the first step compiles kernels, and is not charged
            ticked, before, spent = now, spent, recipe.progress(learner.step, learner.seconds, sampler.epoch)
            due = int(spent * recipe.validations) > int(before * recipe.validations)
            validating = due and (spent == 1 or not recipe.minutes or now >= affordable)
            saving = validating or now - saved > _CHECKPOINT_SECONDS

            if saving or now - reported > _REPORT_SECONDS:
                loss, losses, reported = torch.stack(losses).mean().item(), [], now
                _require_finite(name, learner)
                bar.set_postfix_str(_status(learner, loss, rate), refresh=False)
                bar.update(spent - bar.n)
            if validating:
                learner.record(validate(learner, validation), loss)
                affordable = now + (1 + _TRAINING_PER_VALIDATION) * (time.monotonic() - now)
                bar.set_postfix_str(_status(learner, loss, rate), refresh=False)
            if saving:
                save()
                saved = time.monotonic()


def validate(learner: Learner, scenes: Sequence[Scene]) -> float:
    """The mean PSNR of the averaged weights, on the middle of each scene where the recipe crops."""
    scores, crop = [], learner.recipe.validation_crop
    learner.average.eval()
    for low, truth in map(store.validation_pair, scenes):
        rows, columns = (central(side, crop or side) for side in low.shape[2:])
        target = truth[..., SCALE * rows.start : SCALE * rows.stop, SCALE * columns.start : SCALE * columns.stop]
        scores.append(
            psnr(upscale_luma(learner.average, low[..., rows, columns], Inference(), learner.runtime), target)
        )
    learner.network.train()
    return fmean(scores)


def _require_finite(name: str, learner: Learner) -> None:
    if not torch.nn.utils.get_total_norm(learner.network.parameters()).isfinite():
        raise ValueError(
            f"{name} diverged by step {learner.step}; its saved weights are from before that. "
            "Train in a new folder with --precision fp32 or another --seed."
        )


def _status(learner: Learner, loss: float, rate: float) -> str:
    status = f"step {learner.step}, loss {loss:.4f}, rate {rate:.1e}"
    if learner.seconds:
        status += f", {(learner.step - 1) / learner.seconds:.3g} steps/s"
    if learner.history:
        status += f", validation {learner.history[-1]['psnr']:.2f} dB"
    return status

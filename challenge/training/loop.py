"""The training loop. Its decisions rest on values that all processes agree on."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

import torch
from torch import Tensor

from challenge import cluster, stopping
from challenge.console import progress, say
from challenge.data.scene import Scene
from challenge.inference.predict import NotFinite, predict
from challenge.training.learner import Learner

_CHECKPOINT_SECONDS = 120
_TRAINING_PER_VALIDATION = 5  # under a time budget, the least ratio of their times
_REPORT_SECONDS = 0.5  # reading the loss waits for the device, so it is not read at every step
_BAR = "{l_bar}{bar}| {elapsed}<{remaining}{postfix}"


def train(
    name: str,
    learner: Learner,
    batches: Iterator[tuple[Tensor, Tensor]],
    epoch: int,
    validation: Sequence[Scene],
    save: Callable[[], None],
    log: Callable[[float, dict[str, float]], None],
) -> None:
    """Spend what is left of the budget. `save` is called after each validation, every two minutes, and on a signal."""
    recipe, started = learner.recipe, time.monotonic()
    losses: list[Tensor] = []
    ticked, now, saved, reported, affordable = None, 0.0, 0.0, 0.0, 0.0
    with (
        stopping.deferred(),
        progress(desc=name, total=1, initial=learner.spent(epoch), bar_format=_BAR) as bar,
    ):
        while (spent := learner.spent(epoch)) < 1 or learner.owes_validation(epoch):
            validating = learner.owes_validation(epoch) and (spent == 1 or now >= affordable)
            if validating:
                learner.loss, losses = _sound_loss(name, learner, losses, validating=True), []
                learner.record(score := _validate_or_save(name, learner, validation, save))
                log(learner.step, {f"validation_{learner.task.metrics[0].key}": score})
            else:
                with stopping.deferred(ticked is not None):  # the first step compiles kernels, and has nothing to lose
                    losses.append(learner.learn(*next(batches), recipe.rate(learner.step, spent)))

            before, (now, stop) = now, cluster.mean(time.monotonic() - started, stopping.requested())
            if not validating:
                learner.seconds, ticked = learner.seconds + now - (ticked or now), now  # nor is that step charged
            elif recipe.minutes:
                affordable = now + _TRAINING_PER_VALIDATION * (now - before)

            saving = validating or stop or now - saved > _CHECKPOINT_SECONDS
            if saving or now - reported > _REPORT_SECONDS:
                learner.loss, losses, reported = _sound_loss(name, learner, losses), [], now
                rate = recipe.rate(learner.step, spent) * learner.rate_factor
                log(learner.step, {"loss": learner.loss, "rate": rate})
                bar.set_postfix_str(_status(learner, rate), refresh=False)
                bar.update(learner.spent(epoch) - bar.n)
            if saving:
                save()
                saved = now
            if stop:
                raise stopping.Stopped
    if skipped := int(learner.guard.skipped):
        say(f"{name}: skipped {skipped} steps whose loss or gradient was not finite.")


def _validate_or_save(name: str, learner: Learner, scenes: Sequence[Scene], save: Callable[[], None]) -> float:
    """Validation can take minutes, so a signal cuts it short. The resumed run still owes it."""
    try:
        with stopping.deferred(False):
            return validate(learner, scenes)
    except stopping.Stopped:
        save()
        raise
    except NotFinite as error:
        raise _diverging(name, learner) from error


def validate(learner: Learner, scenes: Sequence[Scene]) -> float:
    """The task's first metric for the averaged weights, on the middle of each scene where the recipe crops."""
    task = learner.task

    def score(scene: Scene) -> float:
        given, truth = task.pair(scene).middle(learner.recipe.validation_crop)
        output = predict(learner.average, given, task.inference, learner.runtime)
        return task.metrics[0].measure(task.scored(output), task.scored(truth))

    learner.average.eval()
    scores = cluster.share_out(score, scenes)
    learner.network.train()
    return fmean(scores)


def _sound_loss(name: str, learner: Learner, losses: Sequence[Tensor], *, validating: bool = False) -> float:
    """The mean of the finite losses, or the last such mean. Raises where training keeps diverging."""
    own = torch.stack(list(losses)).nan_to_num(math.nan, math.nan).nanmean().item() if losses else learner.loss
    loss, trouble = cluster.mean(own, learner.guard.trouble.item())
    # A very short run ends before trouble builds up. In fp16, first steps overflow by design while the scale settles.
    all_skipped = learner.guard.skipped.item() * learner.batch >= learner.patches > 0
    if trouble > 0.5 or (validating and all_skipped and learner.runtime.precision != "fp16"):
        raise _diverging(name, learner)
    return loss if math.isfinite(loss) else learner.loss


def _diverging(name: str, learner: Learner) -> ValueError:
    first = "Resume with --precision fp32, or train" if learner.runtime.precision != "fp32" else "Train"
    return ValueError(
        f"{name} keeps diverging at step {learner.step:.0f}: its loss is NaN, infinite or absurdly large. "
        f"{first} in a new folder with a lower --learning-rate than {learner.recipe.learning_rate:g}."
    )


def _status(learner: Learner, rate: float) -> str:
    status = f"step {learner.step:.0f}, loss {learner.loss:.4f}, rate {rate:.1e}"
    if learner.seconds:
        status += f", {(learner.step - 1) / learner.seconds:.3g} steps/s"
    if learner.history:
        status += f", validation {learner.task.metrics[0].in_words(learner.history[-1], 2)}"
    return status

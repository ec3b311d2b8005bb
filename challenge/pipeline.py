"""The stages of a track, in order."""

from collections.abc import Sequence
from functools import partial

import models
from challenge import cluster
from challenge.config import as_toml
from challenge.console import Report, say
from challenge.estimate import estimate_seconds, in_words
from challenge.files import atomic
from challenge.model_code import keep_code
from challenge.options import TrainingOptions
from challenge.pack import Packed, pack
from challenge.plan import Plan
from challenge.report.page import write_page
from challenge.report.summary import summarise
from challenge.runtime import Runtime
from challenge.training.job import Job

_HEADING = "# Give this to `lfsr run --config`. Its paths start from this folder, and every run rewrites it.\n"


def run_plan(plan: Plan) -> Report:
    if only := plan.options.only:
        train_unfinished([job for job in plan.jobs if job.name in only], plan.options)
        text = f"Trained {', '.join(only)}. The same command without --only trains the others, and packs."
        return Report(text, {"run": str(plan.run.path), "trained": only})
    with plan.run.claim():
        train_unfinished(plan.jobs, plan.options, plan)
        cluster.on_leader(partial(plan.run.save_entry, plan.track, plan.entry))
        return report_on(pack(plan.track, plan.run, plan.entry))


def train_unfinished(jobs: Sequence[Job], options: TrainingOptions, plan: Plan | None = None) -> None:
    """With a `plan`, the estimate covers what the members will upscale afterwards."""
    unfinished = [job for job in jobs if not cluster.on_leader(job.is_finished)]
    runtimes = [Runtime.of(job.recipe.network, options.precision, options.compile) for job in unfinished]
    if unfinished:
        seconds = sum(estimate_seconds(job, one, plan) for job, one in zip(unfinished, runtimes, strict=True))
        say(f"Training {', '.join(job.name for job in unfinished)}. Estimate to the end: {in_words(seconds)}.")
    elif jobs:
        say(f"Already trained: {', '.join(job.name for job in jobs)}.")
    if plan:
        cluster.on_leader(partial(_save_config, plan))
    for job, runtime in zip(unfinished, runtimes, strict=True):
        job.run(runtime)


def _save_config(plan: Plan) -> None:
    """With copies of the finished weights and model files, so that the run needs nothing outside it but the data."""
    for name, (network, provenance) in plan.finished.items():
        if not plan.lies_in_run(name):
            with atomic(plan.run.weights(name)) as temporary:
                models.save(network, temporary, provenance)
    for name, config in plan.networks.items():
        keep_code(plan.run.member(name), config)
    with atomic(plan.run.config(plan.track)) as temporary:
        temporary.write_text(_HEADING + as_toml(plan.resolved(), plan.run.path), encoding="utf-8")


def report_on(packed: Packed, *, again: bool = False) -> Report:
    def write() -> Report:
        summary = summarise(packed)
        page = write_page(packed, summary, again=again)
        return Report(f"{summary.text}\nReport: {page}", summary.figures | {"report": str(page)})

    return cluster.on_leader(write)

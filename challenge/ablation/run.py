"""Train every variant with every seed, score them, and compare them seed by seed."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import fmean, stdev
from typing import Any, get_args

import numpy as np
import pandas as pd
from scipy import stats

from challenge import cluster
from challenge.ablation.studies import STUDIES, Row, Variant
from challenge.console import Report, progress, say
from challenge.data import store
from challenge.data.datasets import TrainingData
from challenge.data.scene import Scene
from challenge.evaluation.markup import render
from challenge.evaluation.metrics import psnr
from challenge.files import derive
from challenge.inference.member import Member
from challenge.inference.predict import Inference
from challenge.inference.tiling import TILINGS
from challenge.member_options import MemberOptions
from challenge.options import Ablate, Preset, Study
from challenge.pipeline import train_unfinished
from challenge.runs import RunFolder, default_run
from challenge.runtime import Runtime
from challenge.settings import choose_preset, make_recipes
from challenge.tasks import UPSCALE
from challenge.training.job import Job
from challenge.training_data import prepare_training_data
from models.gtf import GTFConfig

_QUICK_STEPS, _QUICK_CROP = 300, 48


def run_ablation(options: Ablate) -> Report:
    runtime = Runtime.choose(options.precision, options.compile)
    preset = choose_preset(options)
    if preset == "quick":
        steps = options.steps if options.sets_budget else _QUICK_STEPS
        options = replace(options, steps=steps, crop=options.crop or _QUICK_CROP)
    run = RunFolder(options.run or default_run(options.data, preset, "ablation"))
    say(f"Ablations in {run.path}: preset {preset}, on {runtime}.")
    pairs = [(study, *pair) for study in dict.fromkeys(options.study or get_args(Study)) for pair in STUDIES[study]]
    rows = list(dict.fromkeys(row for _, *pair in pairs for row in pair))
    seeds = range(options.seed, options.seed + options.seeds)

    data = prepare_training_data(options, run, UPSCALE)
    jobs = _jobs(list(dict.fromkeys(row.variant for row in rows)), seeds, preset, options, run, data)
    with run.claim():
        train_unfinished(list(jobs.values()), options)
        scores = {
            row: [_score(jobs[row.variant, seed].folder, row, data.validation, options) for seed in seeds]
            for row in progress(rows, desc="Scoring", unit="row")
        }
    results = [_compare(study, before, after, scores) for study, before, after in pairs]
    protocol = _protocol(next(iter(jobs.values())), preset, options, runtime)
    table = _table(results, numeric=options.format == "csv")
    return Report(render(table, protocol, options.format), {"protocol": " ".join(protocol), "comparisons": results})


def _jobs(
    variants: Sequence[Variant], seeds: range, preset: Preset, options: Ablate, run: RunFolder, data: TrainingData
) -> dict[tuple[Variant, int], Job]:
    """All take GTF's recipe, and keep their last weights: picking the best would flatter the noisier variants."""
    base = make_recipes([MemberOptions(model="gtf")], preset, options)[0]
    assert isinstance(base.network, GTFConfig)
    jobs = {}
    for seed, variant in product(seeds, variants):
        recipe = replace(base, network=variant.network(base.network), loss=variant.loss, seed=seed, validations=1)
        name = f"{variant.name}_seed-{seed}"
        jobs[variant, seed] = Job(name, run.member(name), recipe, data.training, data.validation, options.sets_budget)
    if odd := [job for job in jobs.values() if job.minutes_given() != base.minutes]:
        raise ValueError(f"{odd[0].folder} had {odd[0].minutes_given()} minutes. Give the same, or choose a new --run.")
    return jobs


def _score(folder: Path, row: Row, scenes: Sequence[Scene], options: Ablate) -> float:
    """The mean over sets, as in the paper."""
    inference = Inference(tiling=TILINGS[row.tiling], self_ensemble=row.tta)
    member = Member.load(folder.name, folder, inference, options.precision)

    def score(scene: Scene) -> float:
        low, truth = store.validation_pair(scene).middle(options.crop)
        path = folder / "scores" / f"{row.tiling}-x{inference.passes}" / scene.set / f"{scene.name}.npy"
        inputs = [member.fingerprint, store.digest(scene), options.crop]
        return np.load(derive(path, inputs, lambda new: np.save(new, psnr(member.upscale(low), truth)))).item()

    return pd.Series(cluster.share_out(score, scenes)).groupby([scene.set for scene in scenes]).mean().mean()


def _compare(study: Study, before: Row, after: Row, scores: dict[Row, list[float]]) -> dict[str, Any]:
    """Two variants with one seed saw the same patches, so their scores are paired."""
    gains = np.subtract(scores[after], scores[before]).tolist()
    spread = stdev(gains) if len(gains) > 1 else None
    margin = None if spread is None else float(stats.t.ppf(0.975, len(gains) - 1) * spread / math.sqrt(len(gains)))
    clear = margin is not None and abs(fmean(gains)) > margin
    verdict = (
        ("gain" if fmean(gains) > 0 else "loss") if clear else "within noise" if margin is not None else "one seed"
    )
    return {
        "study": study,
        "change": after.title,
        "over": before.title,
        "psnr": fmean(scores[after]),
        "paper_gain": round(after.paper - before.paper, 3),
        "gain": fmean(gains),
        "spread": spread,
        "margin": margin,
        "verdict": verdict,
        "gains": gains,
    }


def _table(results: Sequence[dict[str, Any]], *, numeric: bool) -> pd.DataFrame:
    table = pd.DataFrame(results).drop(columns="gains")
    if not numeric:
        table["psnr"] = table["psnr"].map("{:.3f}".format)
        for name, style in {"paper_gain": "{:+.2f}", "gain": "{:+.3f}", "spread": "{:.3f}", "margin": "{:.3f}"}.items():
            table[name] = table[name].map(style.format, na_action="ignore").fillna("")
    return table.rename(columns=lambda name: "PSNR" if name == "psnr" else name.replace("_", " ").capitalize())


def _protocol(job: Job, preset: Preset, options: Ablate, runtime: Runtime) -> list[str]:
    recipe = job.recipe
    limits = [f"{steps} steps" for steps in filter(None, [recipe.total_steps(job.sampler.epoch)])]
    limits += [f"{minutes:.3g} minutes" for minutes in filter(None, [recipe.minutes])]
    scope = f"the middle {options.crop}x{options.crop} input pixels of " if options.crop else ""
    return [
        f"Each variant has GTF's {preset} recipe for {' or '.join(limits)}, and {options.seeds} seeds, on {runtime}.",
        f"Y PSNR in dB of the last weights, on {scope}{len(job.validation)} validation scenes, as a mean of sets; "
        "BasicLFSR's tiling unless another is named.",
        "Spread is the gain's standard deviation over seeds. Margin is half of its 95% interval, by Student's t.",
        "The paper's gains are for full-size networks, fully trained on the official data.",
    ]

"""What each verb does. The command line calls the function that has its options' name."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

import models
from challenge import cluster
from challenge import options as verbs
from challenge.ablation.run import run_ablation
from challenge.bench.run import run_benchmarks
from challenge.bundle.reproduce import reproduce_results
from challenge.bundle.team import read_team
from challenge.bundle.write import write_bundle
from challenge.console import Report, say
from challenge.data.datasets import find_challenge_inputs
from challenge.data.inventory import take_inventory
from challenge.data.scene import Layout
from challenge.dry_run import dry_run
from challenge.evaluation.budget_table import budget_report
from challenge.evaluation.run import run_evaluation
from challenge.inference.run import convert_scenes
from challenge.pack import Packed
from challenge.pack import pack as pack_entry
from challenge.pipeline import report_on, run_plan
from challenge.plan import make_plan
from challenge.runs import find_trained
from challenge.settings import change_network, parse_assignments
from challenge.tasks import DENSIFY, DISPARITY, UPSCALE
from challenge.tracks import EFFICIENCY_BUDGET, TRACKS, count_network
from challenge.training.run import run_training
from challenge.weight_files import model_file_for
from challenge.zips import missing_halves, zip_faults

train, evaluate = run_training, run_evaluation
bench, ablate, reproduce = run_benchmarks, run_ablation, reproduce_results


def run(options: verbs.Run) -> Report:
    return dry_run(options) if options.dry_run else run_plan(make_plan(options))


@contextmanager
def _packed(number: int | None, options: verbs.TrainedRun) -> Iterator[Packed]:
    track, folder, entry = find_trained(number, options.run)
    say(f"Packing Track {track.number} from the run {folder.path}.")
    if options.data:
        folder.require_kind(demo=False)
    elif entry.data and not Path(entry.data).is_dir():
        raise ValueError(f"This run's data was in {entry.data}, which is gone. Give its new place with --data.")
    with folder.claim():
        packed = pack_entry(track, folder, replace(entry, data=str(options.data)) if options.data else entry)
        if options.data:
            cluster.on_leader(partial(folder.remember_data, str(options.data.resolve())))
        yield packed


def pack(options: verbs.Pack) -> Report:
    with _packed(options.track, options) as packed:
        return report_on(packed)


def report(options: verbs.Report) -> Report:
    with _packed(options.track, options) as packed:
        return report_on(packed, again=True)


def bundle(options: verbs.Bundle) -> Report:
    team = read_team(options.team) if options.team else None
    with _packed(options.track, options) as packed:
        return cluster.on_leader(partial(write_bundle, packed, team, options.out))


def data(options: verbs.Data) -> Report:
    return take_inventory(options.folder, Layout.parse(options.layout))


def upscale(options: verbs.Upscale) -> Report:
    return convert_scenes(UPSCALE, options.weights or models.DEFAULT_WEIGHTS, options, options.model)


def densify(options: verbs.Densify) -> Report:
    return convert_scenes(DENSIFY, options.weights, options)


def disparity(options: verbs.Disparity) -> Report:
    return convert_scenes(DISPARITY, options.weights, options)


def budget(options: verbs.Budget) -> Report:
    names = options.model or (() if options.weights else TRACKS[2].members)
    configs = [(name, change_network(models.configure(name), parse_assignments(options.set))) for name in names]
    files = [Path(name) for name in names if models.is_model_file(name)]
    loaded = {str(path): models.load(path, model_file_for(path, files)).config for path in options.weights}
    # A model file that has weights among these is counted with them, not again.
    configs = [(name, one) for name, one in configs if not (models.is_model_file(name) and one in loaded.values())]
    configs += loaded.items()
    for name, config in configs:
        UPSCALE.require(name, config)
    counts = [(name, count_network(config, options.tta)) for name, config in configs]
    return budget_report(counts, EFFICIENCY_BUDGET.judge([one for _, one in counts]), options.tta)


def check(options: verbs.Check) -> Report:
    inputs = find_challenge_inputs(options.data, Layout.parse(options.layout))
    named = (
        [options.phase] if options.phase else re.findall(r"\b(val|test)\b", options.zip.stem.lower().replace("_", " "))
    )
    if absent := set(named) - inputs.keys():
        phase = absent.pop()
        raise ValueError(
            f"{options.data} has no NTIRE_{phase.title()}_* inputs to check a {phase} zip against. See --phase."
        )
    by_phase = {phase: zip_faults(options.zip, inputs[phase]) for phase in named or inputs}
    phase, faults = min(by_phase.items(), key=lambda item: len(item[1]))
    summary = f"{options.zip}, against the {len(inputs[phase])} {phase} inputs: {len(faults) or 'no'} fault"
    text = "\n".join([*faults, summary + ("." if len(faults) == 1 else "s."), *missing_halves(inputs[phase])])
    return Report(text, {"valid": not faults, "phase": phase, "faults": faults}, passed=not faults)

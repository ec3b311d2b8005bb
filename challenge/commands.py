"""What each verb does. The command line calls the function that has its options' name."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from torch import Tensor

import models
from challenge import cluster
from challenge import options as verbs
from challenge.ablation.run import run_ablation
from challenge.bench.run import run_benchmarks
from challenge.bundle.reproduce import reproduce_results
from challenge.bundle.team import read_team
from challenge.bundle.write import write_bundle
from challenge.console import Report, progress, say
from challenge.data.bicubic import enlarge
from challenge.data.datasets import find_challenge_inputs, require_scenes
from challenge.data.inventory import take_inventory
from challenge.data.readers import read_input
from challenge.data.scene import Layout, Scene
from challenge.dry_run import dry_run
from challenge.evaluation.budget_table import budget_report
from challenge.evaluation.outputs import saved_outputs
from challenge.evaluation.score_table import score_report
from challenge.evaluation.scoring import Method, score
from challenge.files import read_record
from challenge.inference.upscale import Inference, upscale_luma
from challenge.inference.views import output_folders, upscale_file
from challenge.member_options import MemberOptions
from challenge.pack import Packed
from challenge.pack import pack as pack_entry
from challenge.pipeline import report_on, run_plan, train_unfinished
from challenge.plan import Checkpoint, load_sources, make_plan, prepare_training_data
from challenge.runs import RunFolder, find_trained
from challenge.settings import (
    change_network,
    choose_preset,
    choose_runtime,
    make_inference,
    make_recipes,
    parse_assignments,
)
from challenge.tracks import EFFICIENCY_BUDGET, TRACKS, count_network
from challenge.training.job import RECORD, WEIGHTS, Job
from challenge.zips import missing_halves, zip_faults
from models.registry import architecture_of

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


def train(options: verbs.Train) -> Report:
    member = MemberOptions(
        model=options.model,
        set=parse_assignments(options.set),
        **{name: getattr(options, name) for name in ("loss", "hard_fraction", "pretrain", "start", "teacher")},
    )
    runtime = choose_runtime(options.precision, options.model, options.compile)
    preset = choose_preset(options, runtime)
    (recipe,) = make_recipes([member], preset, options)
    name = options.model or architecture_of(recipe.network)
    say(f"{name} in {options.run}: preset {preset}, on {runtime}.")
    data = prepare_training_data(options, RunFolder(options.run))
    job = Job(name, options.run, recipe, data.training, data.validation, options.sets_budget, *load_sources(member))
    train_unfinished([job], options)

    best, weights = max(read_record(job.folder / RECORD)["history"], key=lambda row: row["psnr"]), job.folder / WEIGHTS
    scope = "the middles of the validation scenes" if recipe.validation_crop else "the validation scenes"
    text = f"{weights} has the weights of step {best['step']:.0f}: {best['psnr']:.3f} dB on {scope}, which chose them."
    return Report(text, {"weights": str(weights), "step": best["step"], "validation_psnr": best["psnr"]})


def evaluate(options: verbs.Evaluate) -> Report:
    scenes = require_scenes(options.data, "test", Layout.parse(options.layout))
    inference, loaded = make_inference(options, Inference()), _load_weights(options.weights, options.model)
    runtimes = {network: choose_runtime(options.precision, network.config) for network, _ in loaded.values()}

    def apply(network: models.Network, _: Scene, low: Tensor) -> Tensor:
        return upscale_luma(network, low, inference, runtimes[network])

    with ExitStack() as stack:
        saved = {str(path): Method(stack.enter_context(saved_outputs(path, scenes))) for path in options.outputs}
        networks = {
            str(path): Method(partial(apply, network), provenance, count_network(network.config, inference.passes))
            for path, (network, provenance) in loaded.items()
        }
        methods = {"bicubic": Method(lambda _, low: enlarge(low))} | networks | saved
        rows = score(methods, scenes)
    devices = " or ".join(dict.fromkeys(map(str, runtimes.values())))
    protocol = [f"networks with {inference}, on {devices}"] * bool(networks)
    protocol += ["saved outputs by the Y of their images, as rounded there"] * bool(saved)
    counts = {name: method.counts for name, method in networks.items() if method.counts}
    return score_report(rows, counts, protocol, options.format, options.by)


def _model_file_for(weights: Path, model_files: Sequence[Path]) -> Path | None:
    """A foreign checkpoint does not say which file it belongs to, so it goes with the first."""
    return models.trained_with(weights, model_files) or next(iter(model_files), None)


def _load_weights(paths: Sequence[Path], model_files: Sequence[Path]) -> dict[Path, Checkpoint]:
    loaded = {path: models.load_with_provenance(path, _model_file_for(path, model_files)) for path in paths}
    if model_files and not any(isinstance(network.config, models.UserConfig) for network, _ in loaded.values()):
        raise ValueError(f"None of the --weights belongs to {model_files[0]}. Give its weights, or leave out --model.")
    return loaded


def upscale(options: verbs.Upscale) -> Report:
    weights = options.weights or models.DEFAULT_WEIGHTS
    network, _ = _load_weights([weights], options.model)[weights]
    inference, runtime = make_inference(options, Inference()), choose_runtime(options.precision, network.config)
    folders = output_folders(options.input, options.out, Layout.parse(options.layout))
    if len(folders) > 1:  # a damaged file should stop the job now, not hours in
        cluster.share_out(lambda scene: read_input(scene).shape, list(folders))

    def write(scene: Scene) -> None:
        upscale_file(network, scene, folders[scene], inference, runtime)

    cluster.share_out(write, list(folders), partial(progress, desc="Upscaling", unit="scene", delay=1))
    written = {str(scene.path): str(folder) for scene, folder in folders.items()}
    return Report("\n".join(f"{path} -> {folder}" for path, folder in written.items()), {"written": written})


def budget(options: verbs.Budget) -> Report:
    names = options.model or (() if options.weights else TRACKS[2].members)
    configs = [(name, change_network(models.configure(name), parse_assignments(options.set))) for name in names]
    files = [Path(name) for name in names if models.is_model_file(name)]
    loaded = {str(path): models.load(path, _model_file_for(path, files)).config for path in options.weights}
    # A model file that has weights among these is counted with them, not again.
    configs = [(name, one) for name, one in configs if not (models.is_model_file(name) and one in loaded.values())]
    configs += loaded.items()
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

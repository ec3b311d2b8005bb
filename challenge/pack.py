"""The last stages of a track: from trained members to ensemble weights and checked zips."""

import sys

if __name__ == "__main__":  # ahead of the slow imports, which help and usage errors do not need
    from challenge.cli import main

    sys.exit(main(["pack", *sys.argv[1:]]))

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from challenge import cluster, ensemble
from challenge.console import Report, progress
from challenge.data import colour, store
from challenge.data.bicubic import enlarge
from challenge.data.datasets import TrainingData, find_challenge_inputs, find_training_data
from challenge.data.readers import read_input
from challenge.data.scene import Layout, Scene
from challenge.evaluation.metrics import psnr
from challenge.evaluation.tables import ensemble_report
from challenge.files import derive
from challenge.inference.member import Member
from challenge.inference.views import add_colour
from challenge.runs import Entry, RunFolder
from challenge.tracks import Track
from challenge.zips import missing_halves, name_in_zip, zip_faults
from submission import write_zip

DEMO_LABEL = "DEMO: made from rendered scenes. It is no challenge entry."
UNOFFICIAL_LABEL = "No official entry: the data lacks some of the five official training sets."


def pack(track: Track, run: RunFolder, entry: Entry) -> Report:
    root, layout = Path(entry.data or run.demo_data), Layout.parse(entry.layout)
    data, inputs = find_training_data(root, layout), find_challenge_inputs(root, layout)
    submitted = [scene for scenes in inputs.values() for scene in scenes]
    store.prepare(data.training, data.validation, submitted)
    members = [Member(run.weights(name), entry.inference, entry.precision) for name in entry.members]
    for member in members:
        track.check_provenance(member.weights, member.provenance, data, held_back(data, inputs))
    verdict = track.check_budget([member.network.config for member in members], entry.inference.passes)

    _share_upscaling(members, data.validation, lambda scene: store.validation_pair(scene).low)
    saved = run.path / f"track{track.number}-validation.npz"
    grams, bicubic = cluster.on_leader(partial(_validate, saved, members, data.validation))
    search = ensemble.search(grams, [scene.group for scene in data.validation])
    mix = [(member, float(weight)) for member, weight in zip(members, search.weights, strict=True) if weight]
    label = DEMO_LABEL if entry.data is None else "" if data.official else UNOFFICIAL_LABEL
    _share_upscaling([member for member, _ in mix], submitted, lambda scene: colour.luma(read_input(scene)))
    zips = cluster.on_leader(lambda: [_pack_zip(run.zip(track, phase), mix, inputs[phase], label) for phase in inputs])

    scores = ensemble_report(entry.members, data.validation, bicubic, search)
    lines = [f"Track {track.number} of the run {run.path}, with {entry.inference}", "", scores.text, "", verdict]
    warnings = [warning for scenes in inputs.values() for warning in missing_halves(scenes)]
    lines += [*(f"Packed and checked {path}" for path in zips), *warnings, label or None]
    facts = {"track": track.number, "run": str(run.path), "demo": entry.data is None, "official": data.official}
    text = "\n".join(line for line in lines if line is not None)
    return Report(text, facts | {"zips": [str(path) for path in zips], "warnings": warnings} | scores.figures)


def held_back(data: TrainingData, inputs: dict[str, list[Scene]]) -> set[str]:
    """The digests of all scenes that nothing may have trained on."""
    return {store.digest(scene) for scenes in (data.validation, *inputs.values()) for scene in scenes}


def _share_upscaling(members: Sequence[Member], scenes: Sequence[Scene], low_of: Callable[[Scene], Tensor]) -> None:
    """Several processes each compute some scenes' outputs, which the first then finds in the run folder."""

    def upscale(scene: Scene) -> None:
        for member in members:
            member.output(scene, low_of(scene))

    if cluster.size() > 1:
        cluster.share_out(upscale, scenes, partial(progress, desc="Upscaling", unit="scene"))


def _validate(path: Path, members: Sequence[Member], scenes: Sequence[Scene]) -> tuple[np.ndarray, np.ndarray]:
    """By scene: the Gram matrices of the members' errors, and bicubic's PSNR."""

    def write(temporary: Path) -> None:
        grams, bicubic = [], []
        for scene in progress(scenes, desc="Validating", unit="scene"):
            low, truth = store.validation_pair(scene)
            grams.append(ensemble.error_gram([member.output(scene, low) for member in members], truth))
            bicubic.append(psnr(enlarge(low), truth))
        np.savez(temporary, grams=grams, bicubic=bicubic)

    inputs = [member.fingerprint for member in members], [store.digest(scene) for scene in scenes]
    with np.load(derive(path, inputs, write)) as saved:
        return saved["grams"], saved["bicubic"]


def _pack_zip(path: Path, mix: Sequence[tuple[Member, float]], scenes: Sequence[Scene], label: str) -> Path:
    def upscaled() -> Iterator[tuple[str, np.ndarray]]:
        for scene in progress(scenes, desc=path.name, unit="scene"):
            rgb = read_input(scene)
            luma = torch.stack([weight * member.output(scene, colour.luma(rgb)) for member, weight in mix]).sum(0)
            yield name_in_zip(scene), add_colour(luma, rgb, mix[0][0].runtime.device)

    def write(temporary: Path) -> None:
        write_zip(temporary, upscaled(), label)
        if faults := zip_faults(temporary, scenes):
            raise ValueError("\n  ".join([f"{path} was not written, because it failed its check:", *faults]))

    return derive(path, [[(member.fingerprint, weight) for member, weight in mix], store.digests(scenes), label], write)

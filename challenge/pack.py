"""The last stages of a track: from trained members to ensemble weights and checked zips."""

import sys

if __name__ == "__main__":  # ahead of the slow imports, which help and usage errors do not need
    from challenge.cli import main

    sys.exit(main(["pack", *sys.argv[1:]]))

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from challenge import cluster
from challenge.data import colour, store
from challenge.data.datasets import TrainingData, find_challenge_inputs, find_training_data
from challenge.data.readers import read_input
from challenge.data.scene import Layout, Scene
from challenge.files import derive
from challenge.inference.mix import Mix, share_upscaling
from challenge.runs import Entry, RunFolder
from challenge.tracks import Track
from challenge.training_data import DEMO_LABEL, UNOFFICIAL_LABEL
from challenge.tuning import Tuned, Tuning
from challenge.zips import missing_halves, write_checked_zip


@dataclass(frozen=True)
class Packed:
    track: Track
    run: RunFolder
    entry: Entry
    data: TrainingData
    inputs: dict[str, list[Scene]]  # by phase
    tuned: Tuned
    verdict: str | None  # on the budget

    @property
    def label(self) -> str:
        return DEMO_LABEL if self.entry.data is None else "" if self.data.official else UNOFFICIAL_LABEL

    @property
    def zips(self) -> dict[str, Path]:
        return {phase: self.run.zip(self.track, phase) for phase in self.inputs}

    @property
    def warnings(self) -> list[str]:
        return [warning for scenes in self.inputs.values() for warning in missing_halves(scenes)]

    def zip_inputs(self, phase: str) -> list[object]:
        return [self.tuned.mix.fingerprint, store.digests(self.inputs[phase]), self.label]


def pack(track: Track, run: RunFolder, entry: Entry) -> Packed:
    root, layout = Path(entry.data or run.demo_data), Layout.parse(entry.layout)
    data, inputs = find_training_data(root, layout), find_challenge_inputs(root, layout)
    store.prepare(data.training, data.validation, all_of(inputs))
    tuning = Tuning(track, run, entry, data.validation)
    for member in tuning.members:
        track.check_provenance(member.folder, member.provenance, data, held_back(data, inputs))
    _check_budget(track, Mix(tuning.members, (), entry.inference.project))

    tuned = tuning.tune()
    packed = Packed(track, run, entry, data, inputs, tuned, _check_budget(track, tuned.mix))
    share_upscaling(tuned.mix.members, all_of(inputs), lambda scene: colour.luma(read_input(scene)))
    for phase, path in packed.zips.items():
        write = partial(
            write_checked_zip, name=path, scenes=inputs[phase], upscale=tuned.mix.output, label=packed.label
        )
        cluster.on_leader(partial(derive, path, packed.zip_inputs(phase), write))
    return packed


def _check_budget(track: Track, mix: Mix) -> str | None:
    networks = [member.named for member in mix.members]
    return track.check_budget(networks, mix.members[0].inference.passes, project=mix.project)


def all_of(inputs: dict[str, list[Scene]]) -> Sequence[Scene]:
    return [scene for scenes in inputs.values() for scene in scenes]


def held_back(data: TrainingData, inputs: dict[str, list[Scene]]) -> set[str]:
    """The digests of all scenes that nothing may have trained on."""
    return {store.digest(scene) for scene in (*data.validation, *all_of(inputs))}

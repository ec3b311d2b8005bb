"""Load the weights that options name, each with its model file where it needs one."""

from collections.abc import Sequence
from pathlib import Path

import models
from challenge.member_options import MemberOptions
from challenge.model_code import model_file
from challenge.runs import RunFolder
from challenge.training.sources import Source

type Checkpoint = tuple[models.Network, models.Provenance]


def model_file_for(weights: Path, model_files: Sequence[Path]) -> Path | None:
    """A foreign checkpoint does not say which file it belongs to, so it goes with the first."""
    return models.trained_with(weights, model_files) or next(iter(model_files), None)


def load_weights(paths: Sequence[Path], model_files: Sequence[Path]) -> dict[Path, Checkpoint]:
    loaded = {path: models.load_with_provenance(path, model_file_for(path, model_files)) for path in paths}
    if model_files and not any(isinstance(network.config, models.UserConfig) for network, _ in loaded.values()):
        raise ValueError(f"None of the --weights belongs to {model_files[0]}. Give its weights, or leave out --model.")
    return loaded


def load_sources(member: MemberOptions) -> tuple[Source | None, list[Source]]:
    """Its start and its teachers."""
    teachers = []
    for path in member.teacher:
        if not path.is_dir():
            teachers.append(Source.load(path.name, path, None))
        elif entry := (run := RunFolder(path)).entry(1):
            teachers += [Source.load(name, run.weights(name), model_file(run.member(name))) for name in entry.members]
        else:
            raise ValueError(f"{path} has no trained Track 1 to learn from. Run that first, or name weight files.")
    return Source.load(member.start.name, member.start, member.code) if member.start else None, teachers

"""Which members an entry has: the track's own, the config's, or those that the options name."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import models
from challenge.console import say
from challenge.files import file_digest, fingerprint
from challenge.inference.member import model_file
from challenge.member_options import MemberOptions
from challenge.options import Run
from challenge.runs import RunFolder
from challenge.tracks import Track

_NAME = re.compile(r"\w[\w .+-]*(?<![ .])")  # it names a folder
_ROWS = "bicubic", "plain_mean", "fitted", "leave_one_out"  # of the table of scores


def list_members(track: Track, run: RunFolder, options: Run, *, has_external: bool) -> dict[str, MemberOptions]:
    """By name. Each has a model or weights, and each that trains says whether on external data."""
    members: dict[str, MemberOptions] = {}
    for name, member in [*_main_members(track, run, options, has_external), *_extra_checkpoints(options)]:
        if not _NAME.fullmatch(name) or name in _ROWS:
            raise ValueError(f"A member cannot be called {name!r}. Choose another name, of letters, digits and _.+-")
        if member.external and not has_external:
            raise ValueError(f"{name} is to train on external data, which needs Track 3 and such data: see --external.")
        if not member.weights:
            external = has_external if member.external is None else member.external
            member = replace(member, model=member.model or name, external=external)
        if members.setdefault(name, member) != member or sum(one.casefold() == name.casefold() for one in members) > 1:
            raise ValueError(f"Two members are called {name}. Rename one.")
    return members


def _main_members(
    track: Track, run: RunFolder, options: Run, has_external: bool
) -> Iterator[tuple[str, MemberOptions]]:
    if options.members:
        for model in options.model or options.members:
            yield (model, options.members[model]) if model in options.members else _named(model)
        return
    replaced = options.weights and not track.unrestricted
    named = [_named(model) for model in options.model or (() if replaced else track.members)]
    if earlier := track.reuses and not options.model and run.entry(track.reuses):
        say(f"Reusing Track {track.reuses}'s members as they are: {', '.join(earlier.members)}.")
        for name in earlier.members:
            code, tiles = model_file(run.member(name)), tuple(earlier.tiles.get(name, ()))
            yield name, MemberOptions(weights=run.weights(name), model=str(code) if code else None, tiles=tiles)
    else:
        yield from ((name, replace(member, external=False)) for name, member in named)
    if has_external:
        yield from ((f"{name}-external", member) for name, member in named)


def _named(model: str) -> tuple[str, MemberOptions]:
    return Path(model).stem if models.is_model_file(model) else model, MemberOptions(model=model)


def _extra_checkpoints(options: Run) -> Iterator[tuple[str, MemberOptions]]:
    """Named by their content too, since many are called weights.safetensors."""
    for path in options.weights:
        if not path.is_file():
            raise FileNotFoundError(f"{path}: there is no such weight file.")
        stem, tag = re.sub(r"\W", "_", path.stem), fingerprint([file_digest(path), sorted(options.trained_on)])[:8]
        yield f"{stem}-{tag}", MemberOptions(weights=path, trained_on=options.trained_on)

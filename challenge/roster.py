"""Which members an entry has: the track's own, the config's, or those that the options name."""

import re
from collections.abc import Iterator, Set
from dataclasses import replace
from pathlib import Path

import models
from challenge.console import say
from challenge.files import file_digest, fingerprint
from challenge.member_options import MemberOptions
from challenge.model_code import model_file
from challenge.options import Run
from challenge.runs import RunFolder
from challenge.tracks import Track

_NAME = re.compile(r"\w[\w .+-]*(?<![ .])")  # it names a folder
_ROWS = "bicubic", "plain_mean", "fitted", "leave_one_out"  # of the table of scores


def list_members(track: Track, run: RunFolder, options: Run, *, has_external: bool) -> dict[str, MemberOptions]:
    """By name. Each has a model or weights, and each that trains says whether on external data."""
    members: dict[str, MemberOptions] = {}
    finished = list(_extra_checkpoints(options))
    for name, member in [
        *_main_members(track, run, options, has_external, {one.model for _, one in finished}),
        *finished,
    ]:
        if not _NAME.fullmatch(name) or name in _ROWS:
            raise ValueError(f"A member cannot be called {name!r}. Choose another name, of letters, digits and _.+-")
        if member.external and not has_external:
            raise ValueError(f"{name} is to train on external data, which needs Track 3 and such data: see --external.")
        if not member.weights:
            member = replace(member, external=bool(member.external))
        if members.setdefault(name, member) != member or sum(one.casefold() == name.casefold() for one in members) > 1:
            raise ValueError(f"Two members are called {name}. Rename one.")
    return members


def _main_members(
    track: Track, run: RunFolder, options: Run, has_external: bool, taken: Set[str | None]
) -> Iterator[tuple[str, MemberOptions]]:
    """Model files that are `taken` came to go with finished weights, and are not trained."""
    replaced = options.weights and not track.unrestricted
    chosen = options.model or options.members or (() if replaced else track.members)
    named = [
        (one, options.members[one]) if one in options.members else _named(one) for one in chosen if one not in taken
    ]
    named = [(name, one if one.weights else replace(one, model=one.model or name)) for name, one in named]
    if earlier := track.reuses and not (options.model or options.members) and run.entry(track.reuses):
        say(f"Reusing Track {track.reuses}'s members as they are: {', '.join(earlier.members)}.")
        for name in earlier.members:
            code, tiles = model_file(run.member(name)), tuple(earlier.tiles.get(name, ()))
            yield name, MemberOptions(weights=run.weights(name), model=str(code) if code else None, tiles=tiles)
    else:
        yield from named
    if has_external:
        yield from (
            (f"{name}-external", replace(one, external=True))
            for name, one in named
            if one.external is None and not one.weights
        )


def _named(model: str) -> tuple[str, MemberOptions]:
    return Path(model).stem if models.is_model_file(model) else model, MemberOptions(model=model)


def _extra_checkpoints(options: Run) -> Iterator[tuple[str, MemberOptions]]:
    """Named by their content too, since many are called weights.safetensors."""
    files = {Path(model): model for model in options.model if models.is_model_file(model)}
    for path in options.weights:
        if not path.is_file():
            raise FileNotFoundError(f"{path}: there is no such weight file.")
        stem, tag = re.sub(r"\W", "_", path.stem), fingerprint([file_digest(path), sorted(options.trained_on)])[:8]
        code = models.trained_with(path, list(files))
        yield (
            f"{stem}-{tag}",
            MemberOptions(weights=path, model=files[code] if code else None, trained_on=options.trained_on),
        )

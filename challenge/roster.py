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

type Named = tuple[str, MemberOptions]


def list_members(track: Track, run: RunFolder, options: Run, *, has_external: bool) -> dict[str, MemberOptions]:
    """By name. Each has a model or weights, and each that trains says whether on external data."""
    members: dict[str, MemberOptions] = {}
    checkpoints = list(_checkpoints(options))
    for name, member in [
        *_main_members(track, run, options, has_external, {one.model for _, one in checkpoints}),
        *checkpoints,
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
) -> Iterator[Named]:
    """Model files that are `taken` came to go with a checkpoint, and are not trained from scratch."""
    replaced = (options.weights and not track.unrestricted) or options.start
    chosen = options.model or options.members or (() if replaced else track.members)
    named = [_with_sources(*_chosen(one, options), options) for one in chosen if one not in taken]
    reused = [] if options.model or options.members else _reused(track, run)
    yield from reused
    if not reused or options.pretrain or options.teacher:
        yield from named
    if has_external:
        yield from (
            (f"{name}-external", replace(one, external=True))
            for name, one in named
            if one.external is None and not one.weights
        )


def _reused(track: Track, run: RunFolder) -> list[Named]:
    earlier = run.entry(track.reuses) if track.reuses else None
    if not earlier:
        return []
    say(f"Reusing Track {track.reuses}'s members as they are: {', '.join(earlier.members)}.")

    def finished(name: str) -> MemberOptions:
        code, tiles = model_file(run.member(name)), tuple(earlier.tiles.get(name, ()))
        return MemberOptions(weights=run.weights(name), model=str(code) if code else None, tiles=tiles)

    return [(name, finished(name)) for name in earlier.members]


def _chosen(model: str, options: Run) -> Named:
    member = options.members.get(model)
    if member is None:
        return Path(model).stem if models.is_model_file(model) else model, MemberOptions(model=model)
    return model, member if member.weights or member.start else replace(member, model=member.model or model)


def _with_sources(name: str, member: MemberOptions, options: Run) -> Named:
    """Under another name, so that it can share a run with the member that learned from the data alone."""
    if options.pretrain and member.pretrain is None and not member.weights:
        name, member = f"{name}-pretrained", replace(member, pretrain=options.pretrain)
    if options.teacher and not (member.teacher or member.weights):
        name, member = f"{name}-distilled", replace(member, teacher=options.teacher)
    return name, member


def _checkpoints(options: Run) -> Iterator[Named]:
    """Named by their content too, since many are called weights.safetensors."""
    files = {Path(model): model for model in options.model if models.is_model_file(model)}

    def describe(path: Path, *also: object) -> tuple[str, str | None]:
        if not path.is_file():
            raise FileNotFoundError(f"{path}: there is no such weight file.")
        stem, tag = re.sub(r"\W", "_", path.stem), fingerprint([file_digest(path), *also])[:8]
        code = models.trained_with(path, list(files))
        return f"{stem}-{tag}", files[code] if code else None

    for path in options.weights:
        name, code = describe(path, sorted(options.trained_on))
        yield name, MemberOptions(weights=path, model=code, trained_on=options.trained_on)
    if options.start:
        name, code = describe(options.start)
        yield _with_sources(f"{name}-tuned", MemberOptions(start=options.start, model=code), options)

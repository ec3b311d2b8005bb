"""An entry as a TOML file: the options of `lfsr run`, and a table for each member."""

import os
from collections.abc import Set
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import tomli_w

from challenge.member_options import MemberOptions, names_code
from challenge.options import Run
from challenge.toml_files import as_dataclass, read_toml

_OF_ONE_COMMAND = {"config", "dry_run", "only", "json"}
# An option on the command line replaces these keys of the file, and of its members.
_REPLACES = {
    "steps": {"steps", "minutes", "validations"},
    "minutes": {"steps", "minutes", "validations"},
    "weights": {"weights", "trained_on"},
    "tiling": {"tiling", "overlap", "overlaps"},
    "tile": {"tile", "tiles", "overlap", "overlaps"},
    "overlap": {"overlap", "overlaps"},
    "overlaps": {"overlap", "overlaps"},
}
_OF_WHOLE_MEMBERS = {"model", "weights", "trained_on", "external", "start"}


def with_config(options: Run, named: Set[str]) -> Run:
    """The file's options, under those that the command line has `named`. Its paths start from its own folder."""
    path = options.config
    assert path
    written = as_dataclass(Run, read_toml(path), path)
    replaced = {key for name in named for key in _REPLACES.get(name, {name})}

    def located(value: Any) -> Any:
        if isinstance(value, tuple):
            return tuple(map(located, value))
        if isinstance(value, Path) or names_code(value):
            return type(value)(os.path.normpath(path.parent / Path(value).expanduser()))
        return value

    def kept(table: object, without: Set[str]) -> dict[str, Any]:
        return {key: located(value) for key, value in vars(table).items() if key not in without}

    members = {name: MemberOptions(**kept(one, replaced - _OF_WHOLE_MEMBERS)) for name, one in written.members.items()}
    return replace(options, **kept(written, replaced | {"config", "members"}), members=members)


def as_toml(options: Run, folder: Path) -> str:
    """For a file in `folder`. Paths within that folder are relative, so that it can move."""

    def plain(value: Any) -> Any:
        if isinstance(value, tuple):
            return list(map(plain, value))
        if isinstance(value, dict):
            return {key: plain(one) for key, one in value.items() if one not in (None, (), {})}
        if isinstance(value, Path) or names_code(value):
            place, home = Path(value).resolve(), folder.resolve()
            return (place.relative_to(home) if place.is_relative_to(home) else place).as_posix()
        return value

    return tomli_w.dumps(plain({key: value for key, value in asdict(options).items() if key not in _OF_ONE_COMMAND}))

"""Read a TOML file that a user wrote into a dataclass, and name the first mistake."""

import json
import tomllib
from dataclasses import fields, is_dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import TypeAdapter, ValidationError


def read_toml(path: Path) -> dict[str, Any]:
    if not path.is_file():
        raise FileNotFoundError(f"{path}: there is no such file.")
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError as error:
        raise ValueError(f"{path}: this is not UTF-8 text. Save it as that.") from error
    except tomllib.TOMLDecodeError as error:
        raise ValueError(f"{path}: this is not valid TOML: {error}.") from error


def as_dataclass[T](kind: type[T], table: dict[str, Any], path: Path) -> T:
    try:
        # Strict JSON mode takes text for paths and arrays for tuples, but never text or a switch for a number.
        return TypeAdapter(kind).validate_json(json.dumps(_tidy(kind, table, path), default=str), strict=True)
    except ValidationError as error:
        first = error.errors()[0]
        place, problem = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ").rstrip(".")
        found = f", not {first['input']!r}" * problem.startswith("Input")
        raise ValueError(f"{path}: {place}{': ' * bool(place)}{problem}{found}.") from error


def _tidy(kind: Any, value: Any, path: Path, place: str = "") -> Any:
    """Refuses unknown keys. As on the command line, keys may have dashes, and one value serves for a list of one."""
    if get_origin(kind) is tuple:
        return [_tidy(get_args(kind)[0], one, path, place) for one in (value if isinstance(value, list) else [value])]
    if get_origin(kind) is dict and isinstance(value, dict):
        return {key: _tidy(get_args(kind)[1], one, path, f"{place}{key}.") for key, one in value.items()}
    if not (is_dataclass(kind) and isinstance(value, dict)):
        return value
    kinds, known, table = get_type_hints(kind), [one.name for one in fields(kind)], {}
    for key, one in value.items():
        name = key.replace("-", "_")
        if name not in known:
            nearest = get_close_matches(name.lower(), known, 1)
            advice = f"Did you mean {nearest[0]}?" if nearest else f"The keys here are {', '.join(sorted(known))}."
            raise ValueError(f"{path}: {place}{key} is an unknown key. {advice}")
        if name in table:
            raise ValueError(f"{path}: {place}{name} is given twice.")
        table[name] = _tidy(kinds[name], one, path, f"{place}{key}.")
    return table

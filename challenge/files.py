"""Files that appear whole or not at all, and stages that are skipped while their inputs stay the same."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

FORMAT_VERSION = 1  # of a run folder: its records and checkpoints


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary path that takes the final name only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{os.getpid()}-{os.urandom(4).hex()}{path.suffix}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def fingerprint(inputs: Any) -> str:
    return hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()


def write_record(path: Path, record: dict[str, Any]) -> None:
    with atomic(path) as temporary:
        temporary.write_text(json.dumps({"format_version": FORMAT_VERSION} | record, indent=2) + "\n")


def read_record(path: Path) -> dict[str, Any]:
    try:
        return without_version(json.loads(path.read_bytes()), path)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{path}: this record is damaged. Restore it from a copy.") from error


def without_version(record: Any, path: Path) -> dict[str, Any]:
    version = record.pop("format_version", None) if isinstance(record, dict) else None
    if version is None:
        raise ValueError(f"{path}: lfsr did not write this file.")
    if version > FORMAT_VERSION:
        raise ValueError(f"{path}: format version {version} needs a newer lfsr.")
    return record


def derive(path: Path, inputs: Any, write: Callable[[Path], object]) -> Path:
    """Make the file with `write`, unless it is there, intact, and was made from the same inputs."""
    stamp_path = path.with_name(f".{path.name}.stamp")

    def stamp() -> bytes:
        return fingerprint([FORMAT_VERSION, inputs, file_digest(path)]).encode()

    if not (path.exists() and stamp_path.exists() and stamp_path.read_bytes() == stamp()):
        with atomic(path) as temporary:
            write(temporary)
        stamp_path.write_bytes(stamp())
    return path

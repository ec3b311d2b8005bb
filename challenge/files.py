"""Files that appear whole or not at all, and stages that are skipped while their inputs stay the same."""

import hashlib
import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from challenge.console import say

FORMAT_VERSION = 1  # of a run folder: its records and checkpoints
_PARTIAL = ".partial-"


class Unwritable(OSError):
    def __init__(self, path: Path, error: OSError) -> None:
        cause = error.strerror or f"the disk may be full ({error})"  # NumPy reports only a short write
        super().__init__(
            f"cannot write {path}: {cause}. Nothing saved is lost. "
            "Once there is space and permission to write there, the same command goes on."
        )


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        named = Path(error.filename or path)
        if isinstance(error, Unwritable) or not (named.parent == path.parent or named in path.parents):
            raise  # it concerns another file
        raise Unwritable(path, error) from error


@contextmanager
def atomic(path: Path, previous: Path | None = None) -> Iterator[Path]:
    """A temporary path that takes the final name only if the block succeeds. The old file becomes `previous`."""
    temporary = path.with_name(f"{_PARTIAL}{os.urandom(6).hex()}{path.suffix}")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            if previous and path.exists():
                path.replace(previous)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)


@contextmanager
def claim(folder: Path, *within: str, wait: bool = False) -> Iterator[None]:
    """Keep other processes out of a folder, and clear what killed ones left there and `within` those patterns.

    The system holds the lock, so it ends with its process however that ends.
    """
    lock = FileLock(folder / ".lock")
    with writing(folder / ".lock"):
        folder.mkdir(parents=True, exist_ok=True)
        with suppress(Timeout):
            lock.acquire(blocking=False)
        if wait and not lock.is_locked:
            say(f"Waiting for another lfsr process that writes to {folder}.")
            lock.acquire()
    if not lock.is_locked:
        raise ValueError(f"{folder} is in use by another lfsr process. Wait for that one, or stop it.")
    try:
        for pattern in (".", *within):
            for leftover in folder.glob(f"{pattern}/{_PARTIAL}*"):
                leftover.unlink(missing_ok=True)
        yield
    finally:
        lock.release()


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


def _stamp_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.stamp")


def _stamp(path: Path, inputs: Any) -> bytes:
    return fingerprint([FORMAT_VERSION, inputs, file_digest(path)]).encode()


def is_derived(path: Path, inputs: Any) -> bool:
    """Whether the file is there, intact, and was made from these inputs."""
    return path.exists() and _stamp_path(path).exists() and _stamp_path(path).read_bytes() == _stamp(path, inputs)


def derive(path: Path, inputs: Any, write: Callable[[Path], object], *, again: bool = False) -> Path:
    """Make the file with `write`, unless that has been done."""
    if again or not is_derived(path, inputs):
        with atomic(path) as temporary:
            write(temporary)
        with atomic(_stamp_path(path)) as temporary:
            temporary.write_bytes(_stamp(path, inputs))
    return path

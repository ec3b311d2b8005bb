"""Why a file that a library could not decode is not what its name says."""

from pathlib import Path


def what_is_wrong(path: Path) -> str:
    with path.open("rb") as file:
        start = file.read(512).lower()
    if not start:
        return "the file is empty"
    if b"git-lfs" in start:
        return "this is a Git LFS pointer, which `git lfs pull` replaces with the data"
    if b"<html" in start or b"<!doctype" in start:
        return "this is a saved web page (HTML), not the data"
    return "the file is truncated, damaged or of another format"

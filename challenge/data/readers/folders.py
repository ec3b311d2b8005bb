"""Light fields as a folder with an image for each view."""

import math
import re
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from challenge.data.readers import images
from challenge.data.readers.field import Field, Piece, Unreadable

_BY_PLACE = re.compile(r"(?:view|out)_(\d{1,3})_(\d{1,3})(?:_-?[\d.]+_-?[\d.]+_?)?", re.IGNORECASE)
_BY_NUMBER = re.compile(r"input_cam(\d{1,5})", re.IGNORECASE)
NAMES = "View_i_j, view_RR_CC, out_RR_CC_... or input_CamNNN"


def _place(path: Path) -> tuple[int, int] | None:
    """BasicLFSR saves a test scene's results as <scene>/views/<scene>_i_j."""
    match = _BY_PLACE.fullmatch(path.stem)
    if not match and path.parent.name == "views":
        match = re.fullmatch(rf"{re.escape(path.resolve().parent.parent.name)}_(\d{{1,3}})_(\d{{1,3}})", path.stem)
    return (int(match[1]), int(match[2])) if match else None


def is_view(path: Path) -> bool:
    named = _place(path) or _BY_NUMBER.fullmatch(path.stem)
    return bool(named) and path.suffix.lower() in images.SUFFIXES


def holds_views(path: Path) -> bool:
    return path.is_dir() and any(map(is_view, path.iterdir()))


def view_files(folder: Path) -> list[list[Path]]:
    """Row by row. Raises unless they fill a grid."""
    paths = sorted(filter(is_view, folder.iterdir()))
    if not paths:
        raise Unreadable(folder, f"this folder has no views named {NAMES}.")
    numbers = {path: int(match[1]) for path in paths if (match := _BY_NUMBER.fullmatch(path.stem))}
    places = {path: place for path in paths if (place := _place(path))}
    if numbers and places:
        raise Unreadable(folder, f"{min(numbers).name} and {min(places).name} belong to two sets of views. Keep one.")
    if numbers:
        first, (u, v) = 0, _numbered_grid(folder, max(numbers.values()))
        places = {path: divmod(number, v) for path, number in numbers.items()}
    else:
        first = min(map(min, places.values()))  # some tools count from one
        u, v = (max(axis) + 1 for axis in zip(*places.values(), strict=True))
    by_place: dict[tuple[int, int], Path] = {}
    for path, place in places.items():
        if by_place.setdefault(place, path) != path:
            raise Unreadable(folder, f"{by_place[place].name} and {path.name} are the same view. Keep one.")
    for row, column in product(range(first, u), range(first, v)):
        if (row, column) not in by_place:
            name = f"input_Cam{row * v + column:03}" if numbers else _name_like(paths[0], row, column)
            raise Unreadable(folder, f"the view {name} is missing from its {u - first}x{v - first} grid.")
    return [[by_place[row, column] for column in range(first, v)] for row in range(first, u)]


def _name_like(other: Path, row: int, column: int) -> str:
    prefix, digits = (other.stem.split("_") if _BY_PLACE.fullmatch(other.stem) else other.stem.rsplit("_", 2))[:2]
    return f"{prefix}_{row:0{len(digits)}}_{column:0{len(digits)}}"


def _numbered_grid(folder: Path, last: int) -> tuple[int, int]:
    """HCI's settings give the grid. Without them it is the least square that has the last view."""
    settings = folder / "parameters.cfg"
    counts = (
        dict(re.findall(rb"num_cams_([xy])\s*=\s*([1-9]\d?)\b", settings.read_bytes())) if settings.exists() else {}
    )
    if len(counts) == 2 and last < int(counts[b"y"]) * int(counts[b"x"]):
        return int(counts[b"y"]), int(counts[b"x"])
    return math.isqrt(last) + 1, math.isqrt(last) + 1


def folder_field(folder: Path) -> Field:
    files = view_files(folder)
    centre = files[len(files) // 2][len(files[0]) // 2]
    height, width = images.read_image(centre).shape[:2]

    def pieces(rows: slice, columns: slice) -> Iterator[Piece]:
        for u, row in enumerate(files[rows]):
            for v, path in enumerate(row[columns]):
                view = images.read_image(path)
                if view.shape[:2] != (height, width):
                    sizes = f"{view.shape[1]}x{view.shape[0]} pixels, but {centre.name} has {width}x{height}"
                    raise Unreadable(path, f"this view has {sizes}. All views must be of one size.")
                yield (slice(u, u + 1), slice(v, v + 1)), view[None, None]

    return Field((len(files), len(files[0]), height, width), pieces)

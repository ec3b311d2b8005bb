"""Light fields as one array, in a MATLAB, HDF5 or NumPy file."""

import math
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import h5py
import numpy as np
import scipy.io

from challenge.data.readers import generated
from challenge.data.readers.field import Field, Piece, Unreadable, array_field
from challenge.data.readers.images import packed_field
from challenge.data.scene import Scene

SUFFIXES = frozenset({".mat", ".npy", ".h5", ".hdf5"})
_USUAL = "uvhwc"
_MOST_VIEWS, _MOST_OFFICIAL_VIEWS = 33, 17  # a side; more suggests that the axes are in another order
_MOST_CHANNELS = 8
_MOST_VALUES = 1 << 32  # of an array that is read whole; the version 5 format ends at 4 GB
_LARGE = 1 << 25  # values; 256 MB of float64
_one_large_file = threading.Lock()

Shape = tuple[int, ...]


@contextmanager
def open_array(scene: Scene, *, as_input: bool) -> Iterator[Field]:
    if scene.path.suffix.lower() == ".npy":
        values = np.lib.format.open_memmap(scene.path, "r")  # which never unpickles
        yield _field(scene, values.shape, lambda: values)
    elif h5py.is_hdf5(scene.path):
        with h5py.File(scene.path, locking=False) as file:  # read-only shares often refuse locks
            if generated.LOW in file and generated.HIGH in file:
                _require_loadable(scene, file[generated.HIGH].shape)
                yield generated.generated_field(scene, file, as_input=as_input)
            else:
                yield _hdf5_field(scene, file)
    else:
        with ExitStack() as held:
            yield _version_5_field(scene, held)


def _version_5_field(scene: Scene, held: ExitStack) -> Field:
    shapes = {name: shape for name, shape, _ in scipy.io.whosmat(scene.path)}
    name = _choose_variable(scene, shapes)

    def load() -> np.ndarray:
        _require_loadable(scene, shapes[name])
        if math.prod(shapes[name]) > _LARGE:  # this version cannot be read in parts
            held.enter_context(_one_large_file)
        return scipy.io.loadmat(scene.path, variable_names=[name])[name].T

    return _field(scene, shapes[name], load, name, in_reverse=True)


def _hdf5_field(scene: Scene, file: h5py.File) -> Field:
    datasets = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset)}
    name = _choose_variable(scene, {name: dataset.shape for name, dataset in datasets.items()})
    dataset = datasets[name]
    if scene.path.suffix.lower() == ".mat" or "MATLAB_class" in dataset.attrs:  # MATLAB stores the axes in reverse
        return _field(scene, dataset.shape[::-1], lambda: dataset, name, in_reverse=True)
    if name == "LF" and dataset.shape[:1] == (3,) and _is_usual((*dataset.shape[1:], 3), official=False):
        return array_field(dataset, "cuvhw")  # as BasicLFSR-plus writes it
    return _field(scene, dataset.shape, lambda: dataset, name)


def _choose_variable(scene: Scene, shapes: Mapping[str, Shape]) -> str:
    for name in (scene.layout.variable, "LF"):
        if name and name in shapes:
            return name
    arrays = [name for name, shape in shapes.items() if len(shape) >= 4]
    arrays = arrays or [name for name, shape in shapes.items() if len(shape) >= 2 and min(shape[:2]) > 1]
    if not shapes:
        raise EOFError
    if len(arrays) != 1:
        found = ", ".join(f"{name} {shape}" for name, shape in shapes.items())
        raise Unreadable(scene.path, f"it holds {found}. Name the light field with --layout variable:NAME.")
    return arrays[0]


def _require_loadable(scene: Scene, shape: Shape) -> None:
    if math.prod(shape) > _MOST_VALUES:
        raise Unreadable(scene.path, f"an array of {shape} is past this format's limit of {_MOST_VALUES:,} values.")


def _is_usual(shape: Shape, *, official: bool) -> bool:
    """Whether these can only be a few views of many pixels. In the official format, tiny views pass too."""
    if len(shape) not in (4, 5) or math.prod(shape[4:]) > (_MOST_CHANNELS if official else 4):
        return False
    views = max(shape[:2])
    tiny = official and len(shape) == 5 and views <= _MOST_OFFICIAL_VIEWS
    return tiny or (views <= _MOST_VIEWS and views < min(shape[2:4]))


def _choose_axes(scene: Scene, shape: Shape, *, official: bool) -> tuple[str, bool]:
    """The array's axes, and whether they come from --layout. That never reorders an official file."""
    given, usual = scene.layout.axes or "", _is_usual(shape, official=official)
    if len(given) == len(shape) and not (usual and official):
        sizes = dict(zip(given, shape, strict=True))
        views, side = max(sizes.get("u", 0), sizes.get("v", 0)), min(sizes["h"], sizes["w"])
        if sizes.get("c", 1) <= _MOST_CHANNELS and not (usual and views > side):  # else it describes other files
            return given, True
    if usual:
        return _USUAL[: len(shape)], False
    raise Unreadable(
        scene.path,
        f"the shape {shape} leaves the axis order ambiguous. Give it as in --layout hwuvc, from the letters u and v "
        "(view row and column) or n (all views), h and w (pixel row and column), and c (colour).",
    )


def _field(scene: Scene, shape: Shape, load: Callable[[], Any], name: str = "", *, in_reverse: bool = False) -> Field:
    """`shape` is as the file's author saw it. `load` gives an array with those axes, or with them `in_reverse`."""
    variable = name if name == scene.layout.variable != "LF" else ""
    if len(shape) < 2:
        raise Unreadable(scene.path, f"an array of the shape {shape} is no light field.")
    if len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4):
        _require_loadable(scene, shape)
        image = np.asarray(load())
        field = packed_field(scene, np.atleast_3d(image.T if in_reverse else image))
        return replace(field, told=field.told + variable)

    axes, told = _choose_axes(scene, shape, official=in_reverse and name == "LF")
    sizes = dict(zip(axes, shape, strict=True))
    if "n" in axes:
        _require_loadable(scene, shape)
        sizes["u"] = sizes["v"] = math.isqrt(sizes["n"])
        if sizes["u"] ** 2 != sizes["n"]:
            raise Unreadable(scene.path, f"its {sizes['n']} views do not make a square grid.")
    stored = (axes[::-1] if in_reverse else axes).replace("n", "uv")

    def pieces(rows: slice, columns: slice) -> Iterator[Piece]:
        values = np.reshape(load(), [sizes[axis] for axis in stored]) if "n" in axes else load()
        return array_field(values, stored).pieces(rows, columns)

    return Field(tuple(sizes[axis] for axis in "uvhw"), pieces, axes * told + variable)

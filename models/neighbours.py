"""The other Python files that a user's model file imports."""

import ast
import importlib
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

_OURS = {"challenge", "models", "profiling", "submission"}
_exposed_folders: list[str] = []
_exposed_files: set[str] = set()


def import_folders(path: Path) -> list[Path]:
    """The file's own and, in a BasicLFSR checkout, the one two levels up. The last holds all others."""
    path = path.resolve()
    return [path.parent, path.parents[2]] if path.match("model/SR/*") else [path.parent]


def source_files(path: Path) -> list[Path]:
    """The model file, then all that it imports from those folders, directly or not."""
    files = [path.resolve()]
    for file in files:  # which grows meanwhile
        files += [one for one in dict.fromkeys(_imported_files(file, import_folders(path))) if one not in files]
    return files


def imported_modules(path: Path) -> set[str]:
    """The top-level names of all that the model file and its neighbours import."""
    return {parts[0] for file in source_files(path) for level, parts in _imports(file) if not level}


def _imports(file: Path) -> Iterator[tuple[int, list[str]]]:
    """Each imported name in its parts, with the number of dots before it."""
    for node in ast.walk(ast.parse(file.read_bytes(), file)):
        if isinstance(node, ast.Import):
            yield from ((0, alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ((node.level, [*filter(None, (node.module or "").split(".")), one.name]) for one in node.names)


def _imported_files(file: Path, folders: list[Path]) -> Iterator[Path]:
    for level, parts in _imports(file):
        if not level and parts[0] in _OURS and any(_hides(folder, parts[0]) for folder in folders):
            raise ValueError(f"it imports its neighbour {parts[0]}, which is the name of a package of lfsr. Rename it")
        if level or parts[0] not in _OURS | sys.stdlib_module_names:
            for start, depth in product([file.parents[level - 1]] if level else folders, range(len(parts))):
                stem = start.joinpath(*parts[: depth + 1])
                yield from filter(Path.is_file, [stem.with_suffix(".py"), stem / "__init__.py"])


def _hides(folder: Path, name: str) -> bool:
    is_checkout = (folder / "models" / Path(__file__).name).exists()
    return not is_checkout and ((folder / f"{name}.py").exists() or any(folder.glob(f"{name}/*.py")))


def expose_neighbours(path: Path) -> None:
    """Let the file import its neighbours, and not those of an earlier file that have the same names."""
    for name, module in list(sys.modules.items()):
        if getattr(module, "__dict__", {}).get("__file__") in _exposed_files:
            del sys.modules[name]
    sys.path[:] = [folder for folder in sys.path if folder not in _exposed_folders]
    _exposed_folders[:] = [str(folder) for folder in import_folders(path) if str(folder) not in sys.path]
    sys.path += _exposed_folders
    _exposed_files.update(map(str, source_files(path)[1:]))
    importlib.invalidate_caches()

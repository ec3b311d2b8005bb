"""Find the scenes in a folder, which has the official layout `<set>/<split>/<scene>` or something near it."""

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from challenge.console import say
from challenge.data.readers import arrays, images
from challenge.data.readers.folders import holds_views
from challenge.data.scene import Layout, Scene, Split

CHALLENGE_SET = re.compile(r"NTIRE_(Val|Test)_(Real|Synth)", re.IGNORECASE)
_SPLITS: dict[str, Split] = {"training": "training", "train": "training", "test": "test", "inference": "inference"}
_SET_DEPTH = 2  # allows one folder between the given one and the sets

_LAYOUT = """Expected:
  {root}/<set>/training/<scene>.mat
  {root}/<set>/test/<scene>.mat
  {root}/NTIRE_{{Val,Test}}_{{Real,Synth}}/inference/<scene>.mat"""


def layout_error(root: Path, problem: str) -> ValueError:
    return ValueError(f"{root}: {problem}. {_LAYOUT.format(root=root)}")


def is_challenge_set(name: str) -> bool:
    return bool(CHALLENGE_SET.search(name))


def survey(root: Path, layout: Layout) -> list[Scene]:
    """Every scene, by set. Where no set has splits, scenes lying loose count, each folder as a set."""
    if not root.is_dir():
        raise layout_error(root, "there is no such folder")
    if holds_views(root):
        return [Scene(root, root.resolve().parent.name, None, layout)]
    if not _splits(root) and (split := _SPLITS.get(_name(root).lower())):
        return _scenes(root, root.resolve().parent.name, split, layout)
    folders = list(_possible_sets(root, _SET_DEPTH))
    ordinary = [folder for folder in folders if not is_challenge_set(_name(folder))]
    scenes = [
        scene for one in ordinary for path, split in _splits(one) for scene in _scenes(path, _name(one), split, layout)
    ]
    loose = [Scene(path, _name(one), None, layout) for one in ordinary for path in scenes_in(one, layout)]
    if scenes:
        _note_left_out(tuple(scene.path for scene in loose), "outside any training or test folder")
    inputs = [scene for one in folders if one not in ordinary for scene in _challenge_inputs(root, one, layout)]
    found = (scenes or loose) + inputs or _scenes(root, _name(root), None, layout)
    return _distinct(sorted(found, key=lambda scene: scene.set))


def _name(folder: Path) -> str:
    """A link goes by its own name."""
    return folder.name if folder.name not in ("", "..") else folder.resolve().name


def _entries(folder: Path) -> list[Path]:
    """In the order of the .mat files, whatever form each scene has, so that all forms train alike."""
    visible = (path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX", "lost+found")))
    return sorted(visible, key=lambda path: f"{Scene(path).name}.mat")


def _subfolders(folder: Path) -> list[Path]:
    return [path for path in _entries(folder) if path.is_dir() and not holds_views(path)]


def _splits(folder: Path) -> list[tuple[Path, Split]]:
    return [(path, _SPLITS[path.name.lower()]) for path in _subfolders(folder) if path.name.lower() in _SPLITS]


def _possible_sets(folder: Path, depth: int) -> Iterator[Path]:
    inner = [path for path in _subfolders(folder) if path.name.lower() not in _SPLITS] if depth else []
    if is_challenge_set(_name(folder)):  # its archive may have been unpacked into a folder of the same name
        yield from [path for path in inner if is_challenge_set(path.name)] or [folder]
        return
    yield folder
    for path in inner:
        yield from _possible_sets(path, depth - 1)


def scenes_in(folder: Path, layout: Layout) -> list[Path]:
    """Those directly in the folder. An image is one only where something says how it holds its views."""

    def is_scene(path: Path) -> bool:
        if path.is_dir():
            return holds_views(path)
        if path.suffix.lower() in images.SUFFIXES:
            return bool(images.packing_of(path, layout))
        return path.suffix.lower() in arrays.SUFFIXES or not path.exists()  # a broken link must not pass unseen

    return list(filter(is_scene, _entries(folder)))


def scenes_under(folder: Path, layout: Layout, avoid: frozenset[Path] = frozenset()) -> list[Path]:
    """At any depth, through links but not round their loops, and not in the resolved folders to `avoid`."""
    avoid |= {folder.resolve()}
    inner = (path for path in _subfolders(folder) if path.resolve() not in avoid)
    here = [path for path in scenes_in(folder, layout) if path.resolve() not in avoid]
    return here + [path for subfolder in inner for path in scenes_under(subfolder, layout, avoid)]


def pictures_in(folder: Path) -> list[Path]:
    return [path for path in _entries(folder) if path.suffix.lower() in images.SUFFIXES and not path.is_dir()]


def _scenes(folder: Path, set_name: str, split: Split | None, layout: Layout) -> list[Scene]:
    """Images that are all alone pass as scenes, so that reading them asks for --layout."""
    paths = scenes_in(folder, layout) or pictures_in(folder)
    if paths or split:
        others = (path for path in [*_subfolders(folder), *pictures_in(folder)] if path not in paths)
        _note_left_out(tuple(others), "as a folder needs named views, and an image needs --layout")
    return [Scene(path, set_name, split, layout) for path in paths]


def _challenge_inputs(root: Path, folder: Path, layout: Layout) -> list[Scene]:
    """A misplaced input must neither drop out of the zip nor be trained on."""
    home = next((path for path, split in _splits(folder) if split == "inference"), folder)
    scenes = _scenes(home, _name(folder), "inference", layout)
    if strays := set(scenes_under(folder, layout)) - {scene.path for scene in scenes}:
        raise layout_error(root, f"{min(strays)} is a challenge input, and belongs in {folder / 'inference'}")
    return scenes


def _distinct(scenes: list[Scene]) -> list[Scene]:
    by_name: dict[tuple[str, Split | None], Scene] = {}
    for scene in scenes:
        if (twin := by_name.setdefault((scene.label, scene.split), scene)) != scene:
            raise ValueError(f"{twin.path} and {scene.path} are both the scene {scene.label}. Keep one, or rename it.")
    return scenes


@cache  # a run surveys its data more than once
def _note_left_out(paths: tuple[Path, ...], reason: str) -> None:
    if paths:
        say(f"Leaving out {paths[0]}{f' and {len(paths) - 1} more' * (len(paths) > 1)}, {reason}.")

"""A light field on disk, and what its user says about how it is stored."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

Split = Literal["training", "test", "inference"]


@dataclass(frozen=True, kw_only=True)
class Layout:
    """The words of --layout. Each applies only to files that do not settle the matter themselves."""

    axes: str | None = None  # of an array, slowest first
    packing: str | None = None  # of all views in one image: "mosaic" or "eslf"
    grid: tuple[int, int] | None = None  # view rows and columns in such an image
    variable: str | None = None

    @classmethod
    def parse(cls, words: Sequence[str]) -> "Layout":
        layout = cls()
        for word in words:
            if match := re.fullmatch(r"(mosaic|eslf)(?::([1-9]\d*)x([1-9]\d*))?", word.lower()):
                layout = replace(layout, packing=match[1], grid=(int(match[2]), int(match[3])) if match[2] else None)
            elif word.startswith("variable:"):
                layout = replace(layout, variable=word.removeprefix("variable:"))
            elif sorted(word.lower().replace("n", "uv").replace("c", "", 1)) == sorted("uvhw"):
                layout = replace(layout, axes=word.lower())
            else:
                raise ValueError(
                    f"--layout cannot take {word}. It takes an axis order such as hwuvc, mosaic:ROWSxCOLUMNS, "
                    "eslf or variable:NAME."
                )
        return layout


@dataclass(frozen=True)
class Scene:
    path: Path  # a file, or a folder of views
    set: str = ""
    split: Split | None = None  # None where the folders do not say
    layout: Layout = Layout()

    @property
    def name(self) -> str:
        return self.path.name if self.path.is_dir() else self.path.stem

    @property
    def label(self) -> str:
        return f"{self.set}/{self.name}"

    @property
    def group(self) -> str:
        """Real or Synth: the two halves of the challenge's score, and the top folders of its zip."""
        return "Synth" if re.search(r"synth|^hci|^mit$|^rendered", self.set, re.IGNORECASE) else "Real"

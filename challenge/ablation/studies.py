"""The paper's studies. Each is a list of comparisons between two rows."""

from dataclasses import dataclass, field, fields, replace
from itertools import pairwise
from typing import Literal

import models
from challenge.options import Scheme, Study
from models.epit import EPITConfig
from models.gtf import GTFConfig

_PUBLISHED = GTFConfig()


@dataclass(frozen=True)
class Variant:
    """GTF, unless changed. Widths are the paper's, and shrink with a preset that narrows GTF."""

    model: Literal["gtf", "epit"] = "gtf"
    width: int = _PUBLISHED.channels
    diagonal: str = "paper"
    fusion: str = "softmax"
    ffn: str = "tp"
    loss: Literal["l1", "ohem"] = "ohem"

    @property
    def name(self) -> str:
        changes = (f"{key}-{value}" for key, value in vars(self).items() if value != getattr(Variant(), key))
        return "epit" if self.model == "epit" else "_".join(["gtf", *changes])

    def network(self, base: GTFConfig) -> models.NetworkConfig:
        """`base` is the preset's GTF."""
        channels = self.width * base.channels // _PUBLISHED.channels
        if self.model == "gtf":
            return models.configure(base, channels=channels, diagonal=self.diagonal, fusion=self.fusion, ffn=self.ffn)
        scaling = {one.name: getattr(base, one.name) for one in fields(models.NetworkConfig)}
        depth = max(EPITConfig.depth * base.depth // _PUBLISHED.depth, 1)
        return models.configure("epit", channels=channels, depth=depth, heads=base.heads, **scaling)


@dataclass(frozen=True)
class Row:
    title: str
    paper: float  # dB, the mean of the five benchmarks
    variant: Variant = field(default_factory=Variant)
    tiling: Scheme = "basiclfsr"
    tta: bool = False


_PLAIN = Variant(diagonal="none", fusion="mean", ffn="mlp", loss="l1")
_STEPS = [
    Row("EPIT", 32.40, Variant("epit", width=64, loss="l1")),
    Row("+ macro-pixel prior, larger", 32.45, _PLAIN),
    Row("+ diagonal branch", 32.52, replace(_PLAIN, diagonal="paper")),
    Row("+ directional fusion", 32.56, Variant(ffn="mlp", loss="l1")),
    Row("+ topology-preserving feed-forward", 32.65, Variant(loss="l1")),
]
_WIDTHS = [
    Row("half width", 32.41, Variant(width=64)),
    Row("3/4 width", 32.64, Variant(width=96)),
    Row("full width", 32.78),
]
_INFERENCES = [
    Row("EPSW", 33.006, tiling="epsw"),
    Row("TTA", 32.896, tta=True),
    Row("both", 33.157, Variant(), "epsw", True),
]

# Pairs of a baseline and a change to it.
STUDIES: dict[Study, list[tuple[Row, Row]]] = {
    "architecture": list(pairwise(_STEPS)),
    "width": list(pairwise(_WIDTHS)),
    "feed-forward": [(Row("pointwise", 32.57, Variant(ffn="mlp")), Row("topology-preserving", 32.78))],
    "loss": [(Row("L1", 32.65, Variant(loss="l1")), Row("OHEM", 32.784))],
    "inference": [(Row("plain", 32.775), row) for row in _INFERENCES],
}

"""What an entry's config may say of one member. Whatever it leaves out is the entry's, or the preset's."""

import math
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

Selection = Literal["central", "spread", "uneven", "outer"]

_MAY_BE_ZERO = (
    "seed",
    "refocus",
    "pretrain",
    "weight_decay",
    "warmup_steps",
    "halving_epochs",
    "norm_steps",
    "ema_decay",
    "validation_crop",
)


def names_code(value: object) -> bool:
    """As `models.is_model_file`, which would import torch before the options are parsed."""
    return isinstance(value, str) and value.endswith(".py")


@dataclass(frozen=True, kw_only=True)
class RecipeOptions:
    """See `Recipe`. Zero turns off the halving, the freezing of norms, the moving average and the crop."""

    steps: int | None = None
    minutes: float | None = None
    epochs: int | None = None
    seed: int | None = None
    zero_head: bool | None = None
    patch: int | None = None
    selections: tuple[Selection, ...] | None = None
    refocus: int | None = None
    candidates: int | None = None
    varied: bool | None = None
    epoch_stride: int | None = None
    pretrain: float | None = None
    rendered_scenes: int | None = None
    batch: int | None = None
    loss: Literal["l1", "ohem"] | None = None
    hard_fraction: float | None = None
    optimiser: Literal["adam", "muon"] | None = None
    learning_rate: float | None = None
    betas: tuple[float, float] | None = None
    weight_decay: float | None = None
    warmup_steps: int | None = None
    halving_epochs: int | None = None
    norm_steps: int | None = None
    ema_decay: float | None = None
    validations: int | None = None
    validation_crop: int | None = None
    micro_batch: int | None = None
    checkpoint_activations: bool | None = None

    def __post_init__(self) -> None:
        for name, value in self.recipe().items():
            if type(value) in (int, float) and not (0 < value < math.inf or (value == 0 and name in _MAY_BE_ZERO)):
                raise ValueError(f"{name} must be {'zero or more' if name in _MAY_BE_ZERO else 'above zero'}")
        if (self.pretrain or 0) > 1:
            raise ValueError("pretrain is a share of the budget, so it must be at most 1")
        if self.selections == ():
            raise ValueError("selections must name at least one")
        if not all(0 <= share < 1 for share in (*(self.betas or ()), self.ema_decay or 0)):
            raise ValueError("betas and ema_decay must be at least 0 and below 1")

    def recipe(self) -> dict[str, Any]:
        return {one.name: getattr(self, one.name) for one in fields(RecipeOptions)}

    @property
    def sets_budget(self) -> bool:
        return bool(self.steps or self.minutes)


@dataclass(frozen=True, kw_only=True)
class MemberOptions(RecipeOptions):
    model: str | None = None  # a network's name or a .py file; by default, the member's own name
    set: dict[str, Any] = field(default_factory=dict)  # changes to the network
    external: bool | None = None  # on Track 3: whether it also trains on the external sets
    start: Path | None = None  # a checkpoint to fine-tune
    teacher: tuple[Path, ...] = ()  # weight files, or run folders for their Track 1 members
    weights: Path | None = None  # a finished checkpoint, so nothing is trained
    trained_on: tuple[str, ...] = ()
    tiles: tuple[int, ...] = ()  # it joins the ensemble once for each size

    def __post_init__(self) -> None:
        super().__post_init__()
        has_recipe = self.start or self.teacher or any(value is not None for value in self.recipe().values())
        if self.weights and (self.set or has_recipe):
            raise ValueError("finished weights take no recipe and no `set`")
        if self.trained_on and not self.weights:
            raise ValueError("trained_on describes finished weights, and this member has none")
        if min(self.tiles, default=1) < 1:
            raise ValueError("tiles must be above zero")

    @property
    def code(self) -> str | None:
        return self.model if names_code(self.model) else None

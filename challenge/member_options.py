"""What an entry's config may say of one member. Whatever it leaves out is the entry's, or the preset's."""

import math
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

Selection = Literal["central", "spread", "uneven", "outer"]

_COUNTS = "steps", "minutes", "epochs", "batch", "learning_rate", "patch", "epoch_stride", "micro_batch", "validations"
_MAY_BE_ZERO = "seed", "refocus", "warmup_steps", "halving_epochs", "ema_decay", "validation_crop"


@dataclass(frozen=True, kw_only=True)
class RecipeOptions:
    """See `Recipe`. Zero turns off the halving, the moving average and the crop."""

    steps: int | None = None
    minutes: float | None = None
    epochs: int | None = None
    seed: int | None = None
    zero_head: bool | None = None
    patch: int | None = None
    selections: tuple[Selection, ...] | None = None
    refocus: int | None = None
    epoch_stride: int | None = None
    batch: int | None = None
    loss: Literal["l1", "ohem"] | None = None
    hard_fraction: float | None = None
    optimiser: Literal["adam", "muon"] | None = None
    learning_rate: float | None = None
    betas: tuple[float, float] | None = None
    warmup_steps: int | None = None
    halving_epochs: int | None = None
    ema_decay: float | None = None
    validations: int | None = None
    validation_crop: int | None = None
    micro_batch: int | None = None
    checkpoint_activations: bool | None = None

    def __post_init__(self) -> None:
        for name in (*_COUNTS, *_MAY_BE_ZERO):
            value = getattr(self, name)
            if value is not None and not (0 < value < math.inf or (value == 0 and name in _MAY_BE_ZERO)):
                raise ValueError(f"{name} must be {'zero or more' if name in _MAY_BE_ZERO else 'above zero'}")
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
    weights: Path | None = None  # a finished checkpoint, so nothing is trained
    trained_on: tuple[str, ...] = ()
    tiles: tuple[int, ...] = ()  # it joins the ensemble once for each size

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.weights and (self.set or any(value is not None for value in self.recipe().values())):
            raise ValueError("finished weights take no recipe and no `set`")
        if self.trained_on and not self.weights:
            raise ValueError("trained_on describes finished weights, and this member has none")
        if min(self.tiles, default=1) < 1:
            raise ValueError("tiles must be above zero")

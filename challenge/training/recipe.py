"""Everything that decides how one network is trained."""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from challenge.data.patches import Sampling
from models import NetworkConfig

_DECAYING_SHARE = 0.7  # of the budget, under the linear schedule


@dataclass(frozen=True, kw_only=True)
class Memory:
    """Trades time for memory. It leaves the mathematics alone, so it may change when a run resumes."""

    micro_batch: int | None = None  # patches in a pass; gradients accumulate up to the batch
    checkpoint_activations: bool = False  # recompute each block in the backward pass


@dataclass(frozen=True, kw_only=True)
class Recipe:
    network: NetworkConfig
    zero_head: bool = False  # start from exactly the interpolation
    seed: int = 0

    sampling: Sampling = field(default_factory=Sampling)
    pretrain: float = 0.0  # the share of the budget that goes to rendered scenes, before the real ones
    rendered_scenes: int = 1000  # for that
    batch: int = 4
    loss: Literal["l1", "ohem"] = "l1"
    hard_fraction: float = 0.5  # of each patch's pixels, for "ohem"

    optimiser: Literal["adam", "muon"] = "adam"
    learning_rate: float = 2e-4
    betas: tuple[float, float] = (0.9, 0.999)
    weight_decay: float = 0.0  # of the weights that Muon takes
    warmup_steps: int = 0
    halving_epochs: int | None = None  # None keeps the rate flat, then lowers it linearly to zero
    norm_steps: int | None = None  # after these, batch norms keep their statistics, as they do at inference
    ema_decay: float | None = None

    # Steps or minutes, whichever run out first, replace the epochs. The schedule stretches to fit.
    epochs: int = 1
    steps: int | None = None
    minutes: float | None = None

    validations: int = 30  # spread evenly, the last at the end
    validation_crop: int | None = None  # input pixels a side; None scores whole scenes
    memory: Memory = field(default_factory=Memory)

    def __post_init__(self) -> None:
        if not 0.001 <= self.hard_fraction <= 1:
            raise ValueError(f"The hard fraction must be between 0.001 and 1, not {self.hard_fraction}.")

    def settings(self) -> dict[str, Any]:
        """All but the network, with those of the sampling and the memory among the others."""
        own = {name: value for name, value in vars(self).items() if name not in ("network", "sampling", "memory")}
        return own | asdict(self.sampling) | asdict(self.memory)

    def changed(self, **settings: Any) -> "Recipe":
        sampling, memory = (
            {name: settings.pop(name) for name in vars(part) if name in settings}
            for part in (self.sampling, self.memory)
        )
        return replace(
            self, sampling=replace(self.sampling, **sampling), memory=replace(self.memory, **memory), **settings
        )

    def total_steps(self, epoch: int) -> int | None:
        """The step budget, given the patches in an epoch; None where only time limits the run."""
        return self.steps if self.steps or self.minutes else math.ceil(self.epochs * epoch / self.batch)

    def progress(self, step: float, seconds: float, epoch: int) -> float:
        """The share of the budget that is spent."""
        return min(max(step / (self.total_steps(epoch) or math.inf), seconds / 60 / (self.minutes or math.inf)), 1)

    def rate(self, step: float, progress: float) -> float:
        if self.halving_epochs:
            decay = 0.5 ** (progress * self.epochs // self.halving_epochs)
        else:
            decay = min((1 - progress) / _DECAYING_SHARE, 1)
        return self.learning_rate * decay * min((step + 1) / (self.warmup_steps + 1), 1)

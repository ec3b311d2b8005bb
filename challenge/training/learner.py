"""A network with all that changes while it learns: optimisers, moving average, counters and the best weights."""

import copy
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn
from torch.utils.checkpoint import checkpoint

import models
from challenge.runtime import Runtime
from challenge.training.losses import ohem_charbonnier
from challenge.training.optimisers import make_optimisers
from challenge.training.recipe import Recipe


class Learner:
    def __init__(self, recipe: Recipe, runtime: Runtime) -> None:
        self.recipe, self.runtime = recipe, runtime
        torch.manual_seed(recipe.seed)
        self.network = models.build(recipe.network).to(runtime.device)
        if recipe.zero_head:
            nn.init.zeros_(self.network.last_weight)
        self.best = copy.deepcopy(self.network).cpu()
        self.average = copy.deepcopy(self.network) if recipe.ema_decay else self.network
        if recipe.memory.checkpoint_activations:
            for block in self.network.blocks:
                block.forward = partial(checkpoint, block.forward, use_reentrant=False)
        self.optimisers = make_optimisers(self.network, recipe, runtime)
        self.step, self.seconds = 0, 0.0
        self.history: list[dict[str, float]] = []  # a row for each validation

    def learn(self, low: Tensor, target: Tensor, rate: float) -> Tensor:
        """Take one step on a batch, and return its loss."""
        # Seeding each step makes stochastic depth and masking resume exactly.
        torch.manual_seed(int(np.random.SeedSequence([self.recipe.seed, self.step]).generate_state(1)[0]))
        part = self.recipe.memory.micro_batch or len(low)
        total = low.new_zeros(())
        for inputs, targets in zip(low.split(part), target.split(part), strict=True):
            loss = self._loss(self.runtime.apply(self.network, inputs), targets) * (len(inputs) / len(low))
            loss.backward()
            total += loss.detach()
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate
            optimiser.step()
            optimiser.zero_grad()
        self.step += 1
        self._update_average()
        return total

    def _loss(self, output: Tensor, target: Tensor) -> Tensor:
        if self.recipe.loss == "ohem":
            return ohem_charbonnier(output, target, self.recipe.hard_fraction)
        return F.l1_loss(output, target)

    def _update_average(self) -> None:
        if self.recipe.ema_decay:
            # The decay ramps up, or a short run's average would still be mostly its random start.
            decay = min(self.recipe.ema_decay, self.step / (self.step + 9))
            get_ema_multi_avg_fn(decay)(list(self.average.parameters()), list(self.network.parameters()), None)

    def record(self, psnr: float, loss: float) -> None:
        """Note a validation score of the averaged weights, and keep them if it is the best."""
        if all(psnr > row["psnr"] for row in self.history):
            self.best.load_state_dict(self.average.state_dict())
        self.history.append({"step": self.step, "seconds": self.seconds, "loss": loss, "psnr": psnr})

    def _parts(self) -> dict[str, Any]:
        optimisers = {type(optimiser).__name__: optimiser for optimiser in self.optimisers}
        return {"network": self.network, "average": self.average, "best": self.best} | optimisers

    def state_dict(self) -> dict[str, Any]:
        counters = {"step": self.step, "seconds": self.seconds, "history": self.history}
        return counters | {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step, self.seconds, self.history = state["step"], state["seconds"], state["history"]
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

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
    def __init__(self, recipe: Recipe, runtime: Runtime, *, compile: bool = False) -> None:
        self.recipe, self.runtime, self.compiled = recipe, runtime, compile
        torch.manual_seed(recipe.seed)
        self.best = models.build(recipe.network)
        if recipe.zero_head:
            nn.init.zeros_(self.best.last_weight)
        self.network = copy.deepcopy(self.best).to(runtime.device).train()
        self.average = copy.deepcopy(self.network) if recipe.ema_decay else self.network
        if recipe.memory.checkpoint_activations:
            for block in self.network.checkpointed_blocks():
                block.forward = partial(checkpoint, block.forward, use_reentrant=False)
        self.forward = runtime.compiled(self.network) if compile else self.network
        self.optimisers = make_optimisers(self.network, recipe, runtime)
        self.scaler = torch.GradScaler(runtime.device.type, enabled=runtime.precision == "fp16")
        self.step, self.seconds = 0, 0.0
        self.history: list[dict[str, float]] = []  # a row for each validation

    def learn(self, low: Tensor, target: Tensor, rate: float) -> Tensor:
        """Take one step on a batch, and return its loss. Nothing here waits for the device."""
        # Seeding each step makes stochastic depth and masking resume exactly.
        torch.manual_seed(int(np.random.SeedSequence([self.recipe.seed, self.step]).generate_state(1)[0]))
        part = self.recipe.memory.micro_batch or len(low)
        self._clear_gradients(accumulating=part < len(low))
        total = low.new_zeros(())
        for inputs, targets in zip(low.split(part), target.split(part), strict=True):
            loss = self._loss(self.runtime.apply(self.forward, inputs), targets) * (len(inputs) / len(low))
            self.scaler.scale(loss).backward()
            total += loss.detach()
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate
            self.scaler.step(optimiser)
        self.scaler.update()
        self.step += 1
        self._update_average()
        return total

    def _clear_gradients(self, *, accumulating: bool) -> None:
        # Autograd would adopt a CUDA graph's output as the gradient, and the next pass would overwrite it.
        own_memory = self.compiled and accumulating
        for optimiser in self.optimisers:
            optimiser.zero_grad(set_to_none=not own_memory)
        if own_memory:
            for parameter in self.network.parameters():
                if parameter.grad is None and parameter.requires_grad:
                    parameter.grad = torch.zeros_like(parameter)

    def _loss(self, output: Tensor, target: Tensor) -> Tensor:
        if self.recipe.loss == "ohem":
            return ohem_charbonnier(output, target, self.recipe.hard_fraction)
        return F.l1_loss(output, target)

    def _update_average(self) -> None:
        if self.recipe.ema_decay:
            # The decay ramps up, or a short run's average would still be mostly its random start.
            decay = min(self.recipe.ema_decay, self.step / (self.step + 9))
            get_ema_multi_avg_fn(decay)(list(self.average.parameters()), list(self.network.parameters()), None)
            for kept, current in zip(self.average.buffers(), self.network.buffers(), strict=True):
                kept.copy_(current)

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
        counters["scaler"] = self.scaler.state_dict()
        return counters | {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.step, self.seconds, self.history = state["step"], state["seconds"], state["history"]
        if state.get("scaler"):  # only fp16 has one, and the precision may change when a run resumes
            self.scaler.load_state_dict(state["scaler"])
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

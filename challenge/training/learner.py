"""A network with all that changes while it learns: optimisers, moving average, counters and the best weights."""

import copy
import math
import warnings
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel
from torch.optim.swa_utils import get_ema_multi_avg_fn
from torch.utils.checkpoint import checkpoint

import models
from challenge import cluster
from challenge.runtime import Runtime
from challenge.tasks import task_of
from challenge.training.guard import Guard, statistics_of
from challenge.training.losses import ohem_charbonnier
from challenge.training.optimisers import make_optimisers
from challenge.training.recipe import Recipe

# The strides of a filter with one channel differ only on that axis, where they mean nothing.
warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")


class Learner:
    def __init__(
        self, recipe: Recipe, runtime: Runtime, *, compile: bool = False, start: nn.Module | None = None
    ) -> None:
        self.recipe, self.runtime, self.compiled, self.has_start = recipe, runtime, compile, start is not None
        self.task = task_of(recipe.network)
        torch.manual_seed(recipe.seed)
        self.best = models.build(recipe.network)
        if start:
            self.best.load_state_dict(start.state_dict())
        elif recipe.zero_head:
            nn.init.zeros_(self.best.last_weight)
        self.network = copy.deepcopy(self.best).to(runtime.device).train()
        self.average = copy.deepcopy(self.network) if recipe.ema_decay else self.network
        if recipe.memory.checkpoint_activations:
            for block in self.network.checkpointed_blocks():
                block.forward = partial(checkpoint, block.forward, use_reentrant=False)
        # Some networks leave parameters unused. Allowing that also fixes the order of the sums, so resuming is exact.
        self.shared = (
            DistributedDataParallel(self.network, find_unused_parameters=True) if cluster.is_joined() else None
        )
        self.forward = runtime.compiled(self.shared or self.network) if compile else self.shared or self.network
        self.optimisers = make_optimisers(self.network, recipe, runtime)
        self.scaler = torch.GradScaler(runtime.device.type, enabled=runtime.precision == "fp16")
        self.guard, self.average_statistics = Guard(self.network, runtime.device), statistics_of(self.average)

        self.batch = max(recipe.batch, cluster.size())  # of all processes together, each of which needs a patch
        self.growth = self.batch / recipe.batch
        self.rate_factor = math.sqrt(self.growth)
        self.own_patches = range(
            *(self.batch * rank // cluster.size() for rank in (cluster.rank(), cluster.rank() + 1))
        )

        self.patches, self.seconds, self.loss = 0, 0.0, 0.0
        self.history: list[dict[str, float]] = []  # a row for each validation

    @property
    def step(self) -> float:
        """Counted in the recipe's batches, so that the schedule does not depend on the number of processes."""
        whole, rest = divmod(self.patches, self.recipe.batch)
        return self.patches / self.recipe.batch if rest else whole

    def spent(self, epoch: int) -> float:
        return self.recipe.progress(self.step, self.seconds, epoch)

    def owes_validation(self, epoch: int) -> bool:
        if self.has_start and not self.history:
            return True  # so that the result is never worse than the start
        last = self.history[-1] if self.history else {"step": 0, "seconds": 0}
        before = self.recipe.progress(last["step"], last["seconds"], epoch)
        return int(self.spent(epoch) * self.recipe.validations) > int(before * self.recipe.validations)

    def learn(self, low: Tensor, target: Tensor, rate: float) -> Tensor:
        """Take one step on this process's patches, and return their loss. Nothing here waits for the device."""
        part = self.recipe.memory.micro_batch or len(low)
        self._clear_gradients(accumulating=part < len(low))
        self.guard.before_step()
        if self.recipe.norm_steps and self.step >= self.recipe.norm_steps:
            self._freeze_norms()
        total = low.new_zeros(())
        for start in range(0, len(low), part):
            # Seeding by the patch makes stochastic depth and masking resume exactly, and differ between processes.
            seeds = np.random.SeedSequence([self.recipe.seed, self.patches + self.own_patches.start + start])
            torch.manual_seed(int(seeds.generate_state(1)[0]))
            with self.shared.no_sync() if self.shared and start + part < len(low) else nullcontext():
                total += self._add_gradients(low[start : start + part], target[start : start + part])
        for optimiser in self.optimisers:
            self.scaler.unscale_(optimiser)
            for group in optimiser.param_groups:
                group["lr"] = rate * self.rate_factor
        self.guard.step(self.optimisers, total)
        self.scaler.update()
        self.patches += self.batch
        self._update_average()
        return total

    def _freeze_norms(self) -> None:
        """A small batch's statistics make up for its contrast, which those of a whole scene then fail to do."""
        for layer in self.network.modules():
            if isinstance(layer, nn.modules.batchnorm._BatchNorm):
                layer.eval()

    def _add_gradients(self, low: Tensor, target: Tensor) -> Tensor:
        share = len(low) / self.batch * cluster.size()  # the processes' gradients are averaged
        loss = self._loss(self.runtime.apply(self.forward, low), target) * share
        self.scaler.scale(self.guard.contagious(loss)).backward()
        return loss.detach()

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
            decay = min(self.recipe.ema_decay, self.step / (self.step + 9)) ** self.growth
            get_ema_multi_avg_fn(decay)(list(self.average.parameters()), list(self.network.parameters()), None)
            for kept, current in zip(self.average_statistics, self.guard.statistics, strict=True):
                kept.copy_(current)

    def record(self, score: float) -> None:
        """Note a validation score of the averaged weights, and keep them if it is the best."""
        metric = self.task.metrics[0]
        row = {"step": self.step, "seconds": self.seconds, "loss": self.loss, metric.key: score}
        if all(metric.merit(row) > metric.merit(earlier) for earlier in self.history):
            self.best.load_state_dict(self.average.state_dict())
        self.history.append(row)

    def _parts(self) -> dict[str, Any]:
        optimisers = {type(optimiser).__name__: optimiser for optimiser in self.optimisers}
        return {"network": self.network, "average": self.average, "best": self.best} | optimisers

    def state_dict(self) -> dict[str, Any]:
        counters = {"step": self.step, "seconds": self.seconds, "loss": self.loss, "history": self.history}
        counters["scaler"] = self.scaler.state_dict()
        return counters | {name: part.state_dict() for name, part in self._parts().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.patches = round(state["step"] * self.recipe.batch)
        self.seconds, self.loss, self.history = state["seconds"], state.get("loss", 0.0), state["history"]
        if state.get("scaler"):  # only fp16 has one, and the precision may change when a run resumes
            self.scaler.load_state_dict(state["scaler"])
        for name, part in self._parts().items():
            part.load_state_dict(state[name])

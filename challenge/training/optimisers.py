"""Adam, and Muon for the hidden weights."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from challenge.runtime import Runtime
from challenge.training.recipe import Recipe
from models.parallax import Mirrored

_NEWTON_SCHULZ = 3.4445, -4.7750, 2.0315
_MATRIX_LAYERS = nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, Mirrored
_SMALLEST_SIDE = 10  # leaves to Adam the first and last layers, depthwise filters and small gates


def orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values of each of (n, rows, columns) towards one."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalise(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    """Muon with updates of Adam's size. Unlike PyTorch's it takes convolutions, and it batches equal shapes."""

    found_inf: Tensor = torch.zeros(())  # as in fused Adam: where it is one, a step changes nothing

    def __init__(self, weights: Iterable[Tensor], lr: float, momentum: float, decay: float, dtype: torch.dtype) -> None:
        by_shape = defaultdict(list)
        for weight in weights:
            by_shape[weight.shape].append(weight)
        super().__init__([{"params": group} for group in by_shape.values()], {"lr": lr, "momentum": momentum})
        self.decay, self.dtype = decay, dtype

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        skipping = self.found_inf > 0
        for group in self.param_groups:
            weights, momentum = group["params"], group["momentum"]
            gradients = torch.stack([torch.zeros_like(w) if w.grad is None else w.grad for w in weights]).flatten(2)
            average = self.state[weights[0]].setdefault("average", torch.zeros_like(gradients))
            gradients = torch.where(skipping, average, gradients)
            average.lerp_(gradients, 1 - momentum)
            updates = orthogonalise(gradients.lerp_(average, momentum).to(self.dtype)) * ~skipping
            size = 0.2 * max(updates.shape[1:]) ** 0.5
            updates = updates.float().reshape(-1, *weights[0].shape)
            torch._foreach_mul_(weights, 1 - group["lr"] * self.decay * ~skipping)
            torch._foreach_add_(weights, updates.unbind(), alpha=-group["lr"] * size)


def make_optimisers(network: nn.Module, recipe: Recipe, runtime: Runtime) -> list[torch.optim.Optimizer]:
    learning = [parameter for parameter in network.parameters() if parameter.requires_grad]
    if not learning:
        raise ValueError("This network has no parameters to train.")
    hidden = set()
    if recipe.optimiser == "muon":
        weights = (module.weight for module in network.modules() if isinstance(module, _MATRIX_LAYERS))
        hidden = {weight for weight in weights if min(weight.flatten(1).shape) >= _SMALLEST_SIDE}
    optimisers: list[torch.optim.Optimizer] = []
    if matrices := [parameter for parameter in learning if parameter in hidden]:
        dtype = torch.bfloat16 if runtime.precision == "bf16" else torch.float32
        optimisers.append(Muon(matrices, recipe.learning_rate, recipe.betas[0], recipe.weight_decay, dtype))
    if others := [parameter for parameter in learning if parameter not in hidden]:
        optimisers.append(torch.optim.Adam(others, recipe.learning_rate, recipe.betas, fused=True))
    return optimisers

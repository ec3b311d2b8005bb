"""Keeps a step with a non-finite loss or gradient from changing anything, without waiting for the device."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

_ABSURD_LOSS = 10  # luma lies between 0 and 1, and disparity between -4 and 4
_MEMORY = 0.97  # per step; `trouble` passes a half after 23 bad steps in a row


def statistics_of(network: nn.Module) -> list[Tensor]:
    """The buffers that belong to its weights, such as a batch norm's."""
    stored = network.state_dict()
    return [buffer for name, buffer in network.named_buffers() if name in stored]


class Guard:
    def __init__(self, network: nn.Module, device: torch.device) -> None:
        self.parameters = list(network.parameters())
        self.statistics = statistics_of(network)
        self.sound_statistics = [buffer.clone() for buffer in self.statistics]
        self.skipped = torch.zeros((), device=device)  # steps, since this process started
        self.trouble = torch.zeros((), device=device)  # the share of recent steps that were bad

    def before_step(self) -> None:
        for kept, buffer in zip(self.sound_statistics, self.statistics, strict=True):
            kept.copy_(buffer)

    @staticmethod
    def contagious(loss: Tensor) -> Tensor:
        """L1's gradient can be finite where L1 is not. This one is NaN then, which reaches every process."""
        return loss * (loss.detach() * 0 + 1)

    def step(self, optimisers: Sequence[torch.optim.Optimizer], loss: Tensor) -> None:
        gradients = [parameter.grad for parameter in self.parameters if parameter.grad is not None]
        unsound = ~torch.nn.utils.get_total_norm(gradients).isfinite()
        for optimiser in optimisers:
            optimiser.found_inf = unsound.float()  # type: ignore[attr-defined]  # as GradScaler tells fused ones
            optimiser.step()
        for kept, buffer in zip(self.sound_statistics, self.statistics, strict=True):
            buffer.copy_(torch.where(unsound, kept, buffer))
        self.skipped += unsound
        self.trouble.lerp_((unsound | (loss > _ABSURD_LOSS)).float(), 1 - _MEMORY)

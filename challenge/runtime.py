"""The one place that chooses the device and the precision."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

from challenge.allocator import reuse_freed_memory
from challenge.options import Precision


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    bf16: bool

    @classmethod
    def choose(cls, precision: Precision = "auto") -> "Runtime":
        """A GPU if there is one. "auto" is bf16 where the hardware computes it natively."""
        if torch.cuda.is_available():
            device, native = "cuda", torch.cuda.is_bf16_supported(including_emulation=False)
            torch.backends.cudnn.allow_tf32 = precision != "fp32"  # convolutions round to 10 bits by default
        else:
            device, native = "cpu", torch.cpu._is_avx512_bf16_supported()
            reuse_freed_memory()
        return cls(torch.device(device), native if precision == "auto" else precision == "bf16")

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    def apply(self, network: nn.Module, luma: Tensor) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            return network(luma.to(self.device))

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.on_gpu else f"{torch.get_num_threads()} CPU threads"
        return f"{name} in {'bf16' if self.bf16 else 'fp32'}"

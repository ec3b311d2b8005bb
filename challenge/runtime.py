"""The one place that chooses the device and the precision."""

import ctypes
import platform
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from challenge.options import Precision

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # see mallopt(3)


def _reuse_freed_memory() -> None:
    """glibc returns freed activations to the system, and a fifth of a pass then goes on faulting them back in."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # the most that it allows
        libc.mallopt(_M_TRIM_THRESHOLD, 1 << 30)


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
            _reuse_freed_memory()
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

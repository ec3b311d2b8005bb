"""The one place that chooses the device, the precision and compilation."""

from collections.abc import Callable
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn

from challenge.allocator import reuse_freed_memory
from challenge.options import Precision
from models import NetworkConfig
from models.kernels.launch import lacking_to_compile

Forward = Callable[[Tensor], Tensor]

_DTYPES = {"bf16": torch.bfloat16, "fp16": torch.float16, "fp32": torch.float32}
_CPU_BATCH_PIXELS = 32 * 32  # a view; the CPU is fastest while a batch stays in its cache
_GPU_BATCH_PIXELS = 32 * 32 * 32  # at most; CUDA's attention takes up to 65,535 sequences, and LF-DET has one a pixel
_SHARE_OF_FREE_MEMORY = 0.5
_affordable_pixels: WeakKeyDictionary[nn.Module, int] = WeakKeyDictionary()


def _fastest_precision(device: torch.device) -> Precision:
    if device.type == "cpu":
        return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"
    generation = torch.cuda.get_device_capability(device)[0]  # tensor cores came with 7, and their bf16 with 8
    return "bf16" if generation >= 8 else "fp16" if generation == 7 else "fp32"


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: Precision = "fp32"
    compile: bool | None = None  # in training; None is wherever it pays
    batches_tiles: bool = True

    @classmethod
    def choose(cls, precision: Precision = "auto", compile: bool | None = None) -> "Runtime":
        """A GPU if there is one. "auto" is the narrowest type that the hardware computes natively."""
        device = best_device()
        if device.type == "cuda":
            torch.backends.cudnn.allow_tf32 = precision != "fp32"  # convolutions round to 10 bits by default
        else:
            reuse_freed_memory()
        runtime = cls(device, _fastest_precision(device) if precision == "auto" else precision, compile)
        if compile and (lacking := lacking_to_compile(device)):
            raise ValueError(f"Compiling needs {lacking}, which this machine lacks. Leave out --compile.")
        return runtime

    @classmethod
    def of(cls, network: NetworkConfig, precision: Precision = "auto", compile: bool | None = None) -> "Runtime":
        return cls.choose("fp32" if precision == "auto" and network.needs_fp32 else precision, compile)

    @property
    def on_gpu(self) -> bool:
        return self.device.type == "cuda"

    @property
    def dtype(self) -> torch.dtype:
        return _DTYPES[self.precision]

    def apply(self, network: Forward, luma: Tensor) -> Tensor:
        if self.precision == "fp32":
            return network(luma)
        with torch.autocast(self.device.type, self.dtype):
            return network(luma)

    def compiles(self, *, long_run: bool) -> bool:
        """Only a GPU, where launching kernels one by one limits a step, wins back the minutes that it takes."""
        if self.compile is not None:
            return self.compile
        return long_run and self.on_gpu and not lacking_to_compile(self.device)

    def compiled(self, network: nn.Module) -> Forward:
        """For inputs of a few shapes. Each call starts a new step of its CUDA graphs, and overwrites their outputs."""
        graphs = torch.compile(network, mode="reduce-overhead" if self.on_gpu else None, dynamic=False)

        def forward(luma: Tensor) -> Tensor:
            torch.compiler.cudagraph_mark_step_begin()
            return graphs(luma)

        return forward

    def tiles_at_once(self, network: nn.Module, tile: Tensor) -> int:
        """How many tiles like this one (u, v, h, w) to upscale in a batch."""
        if not self.batches_tiles:
            return 1
        if self.on_gpu and network not in _affordable_pixels:
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
            free, before = torch.cuda.mem_get_info()[0], torch.cuda.memory_allocated()
            self.apply(network, tile[None])
            tiles = _SHARE_OF_FREE_MEMORY * free / max(torch.cuda.max_memory_allocated() - before, 1)
            _affordable_pixels[network] = min(int(tiles * tile[0, 0].numel()), _GPU_BATCH_PIXELS)
        return max((_affordable_pixels[network] if self.on_gpu else _CPU_BATCH_PIXELS) // tile[0, 0].numel(), 1)

    def __str__(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.on_gpu else f"{torch.get_num_threads()} CPU threads"
        return f"{name} in {self.precision}"

"""Compile the scan's Triton kernels ahead of time, which needs no GPU."""

from itertools import product

import triton
from triton.backends.compiler import GPUTarget

from models.kernels import scan_gpu

TYPES = {"orders": "*i64"} | dict.fromkeys(["length", "channels", "states", "pitch", "chunks", "cells"], "i32")
KERNELS = scan_gpu._summarise, scan_gpu._carry, scan_gpu._forward, scan_gpu._backward

for kernel, sm in product(KERNELS, [80, 90]):
    blocks = {"BACKWARD": sm == 80, "T": scan_gpu.CHUNK, "N": 16, "E": scan_gpu._CHANNELS, "C": scan_gpu._CELLS}
    constants = {name: blocks[name] for name in kernel.arg_names if name in blocks}
    signature = {name: "constexpr" if name in constants else TYPES.get(name, "*fp32") for name in kernel.arg_names}
    compiled = triton.compile(triton.compiler.ASTSource(kernel, signature, constants), GPUTarget("cuda", sm, 32))
    print(f"{kernel.__name__}, sm_{sm}: {len(compiled.asm['cubin'])} bytes of cubin")

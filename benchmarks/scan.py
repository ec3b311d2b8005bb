"""Time the selective scan beside the plain recurrence, and within a training step. Prints JSON."""

import json
from collections.abc import Callable
from functools import partial

import torch
import tyro
from torch import Tensor

from benchmarks.recurrence import plain_recurrence, scan_inputs
from challenge.bench.networks import Contender
from challenge.options import Bench
from challenge.runtime import Runtime
from models import VIEWS
from models.kernels.scan import OPERATOR, selective_scan
from models.lftransmamba import PIXEL_MAJOR, scan_orders
from profiling.timing import interleave, seconds_of


def main(model: str = "lftransmamba", patch: int = 32, repeats: int = 3) -> None:
    device = Runtime.choose().device
    with torch.device(device):
        orders = scan_orders(torch.empty(1, VIEWS, VIEWS, patch, patch, 1), PIXEL_MAJOR)  # the least sequential
        floats = scan_inputs(1, orders.shape[1], channels=80, states=16, rank=5)[0]

    def both_ways(scan: Callable[..., Tensor]) -> float:
        return seconds_of(lambda: torch.autograd.grad(scan(*floats, orders).sum(), floats), device)

    both_ways(selective_scan)  # compiles it
    kernel, plain = interleave([partial(both_ways, selective_scan), partial(both_ways, plain_recurrence)], repeats)
    figures = {"steps": orders.shape[1], "kernel_seconds": kernel, "plain_seconds": plain, "speed": plain / kernel}
    contender = Contender(model, Bench(patch=patch, batch=1, compile=False))
    print(json.dumps(figures | {"share_of_step": _share_of_step(contender)}, indent=2))


def _share_of_step(contender: Contender) -> float:
    step, runtime = contender.step(), contender.runtime
    step()
    with torch.profiler.profile() as profile:
        seconds = seconds_of(step, runtime.device)
    scans = (event for event in profile.key_averages() if event.key in (OPERATOR, f"{OPERATOR}_backward"))
    return sum(event.device_time_total if runtime.on_gpu else event.cpu_time_total for event in scans) / 1e6 / seconds


if __name__ == "__main__":
    tyro.cli(main)

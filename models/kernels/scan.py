"""Mamba's selective scan in several directions at once, as one differentiable operator with a FLOP rule."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from models.kernels import scan_cpu
from models.kernels.lanes import WIDTH
from models.kernels.launch import launch, save_inputs_and_workings, triton_applies

OPERATOR = "lfsr::selective_scan"


def selective_scan(
    signal: Tensor, selection: Tensor, step_weight: Tensor, step_bias: Tensor, decay: Tensor, orders: Tensor
) -> Tensor:
    """Scan `signal` (s, l, e) along each of the `orders` (k, l), and sum the results at their tokens, in fp32.

    `selection` (s, l, k, r + 2n) holds each token's low-rank step d, write vector b and read vector c. With
    `step_weight` V (k, e, r), `step_bias` (k, e) and the negative `decay` A (k, e, n), a direction computes

        step = softplus(V d + bias),  state = exp(step A) state + step b signal,  result = state . c
    """
    return _scan(signal, selection, step_weight, step_bias, decay, orders)[0]


def scan_flops(shapes: Sequence[Sequence[int]]) -> int:
    """The authors' published charge for a scan, plus the product V d that this operator includes."""
    signal, _, (directions, _, rank), _, (_, _, states), _ = shapes
    return math.prod(signal) * directions * (9 * states + 1 + rank)


def _padded(channels_last: Tensor) -> Tensor:
    spare = -channels_last.shape[-1] % WIDTH
    return F.pad(channels_last, (0, spare)) if spare else channels_last


def _kernel_inputs(inputs: Sequence[Tensor]) -> list[Tensor]:
    signal, selection, step_weight, step_bias, decay, orders = inputs
    floats = _padded(signal), selection, _padded(step_weight.mT), _padded(step_bias), _padded(decay.mT)
    return [*(x.float() for x in floats), orders]


def _chunk_states_shape(signal: Tensor, decay: Tensor) -> tuple[int, ...]:
    (sequences, length, channels), (directions, _, states) = signal.shape, decay.shape
    return directions, sequences, -(-length // scan_cpu.CHUNK), states, channels + -channels % WIDTH


def _kernels(signal: Tensor) -> tuple[Callable[..., None], Callable[..., None], torch.device]:
    """Forward, backward, and where they write."""
    if triton_applies(signal):
        from models.kernels import scan_gpu

        return scan_gpu.forward, scan_gpu.backward, signal.device
    return partial(launch, scan_cpu.forward), partial(launch, scan_cpu.backward), torch.device("cpu")


@torch.library.custom_op(OPERATOR, mutates_args=())
def _scan(
    signal: Tensor, selection: Tensor, step_weight: Tensor, step_bias: Tensor, decay: Tensor, orders: Tensor
) -> tuple[Tensor, Tensor]:
    forward, _, device = _kernels(signal)
    prepared = _kernel_inputs([signal, selection, step_weight, step_bias, decay, orders])
    output = torch.empty(len(orders), *prepared[0].shape, device=device)
    chunk_states = output.new_empty(_chunk_states_shape(signal, decay))
    forward(*prepared, output, chunk_states)
    return output[..., : signal.shape[-1]].sum(0).to(signal.device), chunk_states.to(signal.device)


@_scan.register_fake
def _(
    signal: Tensor, selection: Tensor, step_weight: Tensor, step_bias: Tensor, decay: Tensor, orders: Tensor
) -> tuple[Tensor, Tensor]:
    return step_bias.new_empty(signal.shape), step_bias.new_empty(_chunk_states_shape(signal, decay))


@torch.library.custom_op(f"{OPERATOR}_backward", mutates_args=())
def _scan_backward(inputs: list[Tensor], chunk_states: Tensor, d_output: Tensor) -> list[Tensor]:
    backward, device = _kernels(inputs[0])[1:]
    prepared = _kernel_inputs(inputs)
    sequences, _, channels = inputs[0].shape
    d_signal = torch.empty(len(chunk_states), *prepared[0].shape, device=device)
    d_selection = d_signal.new_empty(prepared[1].shape)
    d_parameters = [d_signal.new_zeros(sequences, *parameter.shape) for parameter in prepared[2:5]]
    backward(*prepared, chunk_states, _padded(d_output), d_signal, d_selection, *d_parameters)
    d_signal, d_weight, d_bias, d_decay = (x[..., :channels].sum(0) for x in (d_signal, *d_parameters))
    gradients = d_signal, d_selection, d_weight.mT, d_bias, d_decay.mT
    return [gradient.to(x).contiguous() for gradient, x in zip(gradients, inputs[:-1], strict=True)]


@_scan_backward.register_fake
def _(inputs: list[Tensor], chunk_states: Tensor, d_output: Tensor) -> list[Tensor]:
    return [x.new_empty(x.shape) for x in inputs[:-1]]


def _differentiate(ctx: Any, d_output: Tensor, _: None) -> tuple[Tensor | None, ...]:
    *inputs, chunk_states = ctx.saved_tensors
    return *_scan_backward(inputs, chunk_states, d_output), None


_scan.register_autograd(_differentiate, setup_context=save_inputs_and_workings)

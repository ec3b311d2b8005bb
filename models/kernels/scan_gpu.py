"""The selective scan in Triton, with the arguments and axes of `scan_cpu`.

A program steps through one chunk of a sequence with a block of states in its registers. A first pass sums up what each
chunk adds to the state, a short one carries the state from chunk to chunk, and the last scans all chunks at once from
their true starting states.
"""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor

from models.kernels.scan_cpu import CHUNK

_CHANNELS = 16  # for a program, which is one warp
_CELLS = 128  # for a program that carries states


@triton.jit
def _locate(decay, length, channels, states, T: tl.constexpr, N: tl.constexpr, E: tl.constexpr):
    """This program's steps, states and channels, their cells in (k s chunks n e), and their rates of decay."""
    blocks, k = tl.cdiv(channels, E), tl.program_id(2).to(tl.int64)
    chunk, block = tl.program_id(0) // blocks, tl.program_id(0) % blocks
    n, e = tl.arange(0, N)[:, None], block * E + tl.arange(0, E)[None, :]
    task, exists = k * tl.num_programs(1) + tl.program_id(1), (n < states) & (e < channels)
    cell = ((task * tl.cdiv(length, T) + chunk) * states + n) * channels + e
    rate = tl.load(decay + (k * states + n) * channels + e, exists, 0.0)
    return chunk * T, tl.minimum(T, length - chunk * T), n, e, cell, exists, rate


@triton.jit
def _token(orders, t, length, channels, pitch):
    """Where the token of step `t` lies in (s l e), in (k s l e) and in the selection."""
    s, k = tl.program_id(1).to(tl.int64), tl.program_id(2).to(tl.int64)
    row = s * length + tl.load(orders + k * length + t)
    return row * channels, (k * tl.num_programs(1) * length + row) * channels, (row * tl.num_programs(2) + k) * pitch


@triton.jit
def _summarise(
    values, vectors, step, decay, orders, added, retained,
    length, channels, states, pitch,
    BACKWARD: tl.constexpr, T: tl.constexpr, N: tl.constexpr, E: tl.constexpr,
):  # fmt: skip
    """What a chunk adds to the state after it or, BACKWARD, to the gradient of the state before it."""
    first, steps, n, e, cell, exists, rate = _locate(decay, length, channels, states, T, N, E)
    state, elapsed = tl.zeros((N, E), tl.float32), tl.zeros((1, E), tl.float32)
    for t in range(steps):
        shared, own, selected = _token(orders, first + (steps - 1 - t if BACKWARD else t), length, channels, pitch)
        size, value = tl.load(step + own + e, e < channels, 0.0), tl.load(values + shared + e, e < channels, 0.0)
        vector, share = tl.load(vectors + selected + n, n < states, 0.0), tl.exp(rate * size)
        state = share * (state + value * vector) if BACKWARD else share * state + size * value * vector
        elapsed += size
    tl.store(added + cell, state, exists)
    tl.store(retained + cell, tl.exp(rate * elapsed), exists)


@triton.jit
def _carry(added, retained, entering, chunks, cells, BACKWARD: tl.constexpr, C: tl.constexpr):
    cell = tl.program_id(1) * C + tl.arange(0, C)
    state = tl.zeros((C,), tl.float32)
    for count in tl.range(chunks, num_stages=8):  # loading ahead hides the memory's latency
        at = (tl.program_id(0).to(tl.int64) * chunks + (chunks - 1 - count if BACKWARD else count)) * cells + cell
        tl.store(entering + at, state, cell < cells)
        state = state * tl.load(retained + at, cell < cells, 0.0) + tl.load(added + at, cell < cells, 0.0)


@triton.jit
def _forward(
    signal, writes, reads, step, decay, orders, chunk_states, output,
    length, channels, states, pitch,
    T: tl.constexpr, N: tl.constexpr, E: tl.constexpr,
):  # fmt: skip
    first, steps, n, e, cell, exists, rate = _locate(decay, length, channels, states, T, N, E)
    state = tl.load(chunk_states + cell, exists, 0.0)
    for t in range(steps):
        shared, own, selected = _token(orders, first + t, length, channels, pitch)
        size, value = tl.load(step + own + e, e < channels, 0.0), tl.load(signal + shared + e, e < channels, 0.0)
        write, read = tl.load(writes + selected + n, n < states, 0.0), tl.load(reads + selected + n, n < states, 0.0)
        state = tl.exp(rate * size) * state + size * value * write
        tl.store(output + own + e, tl.sum(state * read, 0, keep_dims=True), e < channels)


@triton.jit
def _backward(
    signal, writes, reads, step, decay, orders, chunk_states, d_output,
    d_chunk_states, d_signal, d_step, d_decay, d_writes, d_reads,
    length, channels, states, pitch,
    T: tl.constexpr, N: tl.constexpr, E: tl.constexpr,
):  # fmt: skip
    """A sweep back with the state's gradient, then one forwards with the state, so that neither is ever stored.

    A step's decay scales all that earlier tokens send to later results. That `flow` gains what each token sends on,
    and loses what each result receives. The first sweep leaves its findings in `d_signal` and `d_step`.
    """
    first, steps, n, e, cell, exists, rate = _locate(decay, length, channels, states, T, N, E)
    d_later = tl.load(d_chunk_states + cell, exists, 0.0)
    for t in range(steps):
        shared, own, selected = _token(orders, first + steps - 1 - t, length, channels, pitch)
        size, value = tl.load(step + own + e, e < channels, 0.0), tl.load(signal + shared + e, e < channels, 0.0)
        write, read = tl.load(writes + selected + n, n < states, 0.0), tl.load(reads + selected + n, n < states, 0.0)
        d_state = d_later + tl.load(d_output + shared + e, e < channels, 0.0) * read
        tl.store(d_step + own + e, tl.sum(rate * d_later * write, 0, keep_dims=True) * size * value, e < channels)
        tl.store(d_signal + own + e, tl.sum(d_state * write, 0, keep_dims=True), e < channels)
        tl.atomic_add(d_writes + selected + n, tl.sum(size * value * d_state, 1, keep_dims=True), n < states, "relaxed")
        d_later = tl.exp(rate * size) * d_state
    tl.debug_barrier()

    state = tl.load(chunk_states + cell, exists, 0.0)
    flow = tl.sum(rate * state * d_later, 0, keep_dims=True)
    slope, d_rate = tl.zeros((N, E), tl.float32), tl.zeros((N, E), tl.float32)  # of the state and the loss, by rate
    for t in range(steps):
        shared, own, selected = _token(orders, first + t, length, channels, pitch)
        size, value = tl.load(step + own + e, e < channels, 0.0), tl.load(signal + shared + e, e < channels, 0.0)
        write, read = tl.load(writes + selected + n, n < states, 0.0), tl.load(reads + selected + n, n < states, 0.0)
        sent, d_drive = tl.load(d_step + own + e, e < channels, 0.0), tl.load(d_signal + own + e, e < channels, 0.0)
        d_result, share = tl.load(d_output + shared + e, e < channels, 0.0), tl.exp(rate * size)
        tl.debug_barrier()  # several threads may read what one now overwrites
        tl.store(d_step + own + e, flow + d_drive * value, e < channels)
        tl.store(d_signal + own + e, d_drive * size, e < channels)
        state *= share
        slope = share * slope + size * state
        d_rate += d_result * read * slope
        flow += sent - tl.sum(rate * read * state, 0, keep_dims=True) * d_result
        state += size * value * write
        tl.atomic_add(d_reads + selected + n, tl.sum(state * d_result, 1, keep_dims=True), n < states, "relaxed")
    tl.store(d_decay + cell, d_rate + tl.load(d_chunk_states + cell, exists, 0.0) * slope, exists)


class _Launcher:
    """What the passes over one set of inputs share."""

    def __init__(self, *inputs: Tensor) -> None:
        self.signal, selection, step_weight, step_bias, self.decay, self.orders = (x.contiguous() for x in inputs)
        (sequences, length, channels), (directions, states, _) = self.signal.shape, self.decay.shape
        self.widths = [step_weight.shape[1], states, states]
        self.low_rank, self.writes, self.reads = selection.split(self.widths, dim=-1)
        self.raw_step = torch.einsum("slkr,kre->ksle", self.low_rank, step_weight) + step_bias[:, None, None]
        self.step = F.softplus(self.raw_step).contiguous()
        self.grid = triton.cdiv(length, CHUNK) * triton.cdiv(channels, _CHANNELS), sequences, directions
        self.sizes = length, channels, states, selection.shape[-1]
        self.blocks = {"T": CHUNK, "N": triton.next_power_of_2(states), "E": _CHANNELS, "num_warps": 1}

    def carry(self, values: Tensor, vectors: Tensor, entering: Tensor, *, backward: bool) -> None:
        added, retained = torch.empty_like(entering), torch.empty_like(entering)
        tensors = values, vectors, self.step, self.decay, self.orders, added, retained
        _summarise[self.grid](*tensors, *self.sizes, BACKWARD=backward, **self.blocks)
        tasks, chunks, cells = entering.flatten(3).flatten(0, 1).shape
        _carry[tasks, triton.cdiv(cells, _CELLS)](added, retained, entering, chunks, cells, backward, _CELLS)

    def scan(self, kernel: triton.JITFunction, *tensors: Tensor) -> None:
        inputs = self.signal, self.writes, self.reads, self.step, self.decay, self.orders
        kernel[self.grid](*inputs, *tensors, *self.sizes, **self.blocks)


@torch.autocast("cuda", enabled=False)
def forward(*tensors: Tensor) -> None:
    *inputs, output, chunk_states = tensors
    launcher = _Launcher(*inputs)
    launcher.carry(launcher.signal, launcher.writes, chunk_states, backward=False)
    launcher.scan(_forward, chunk_states, output)


@torch.autocast("cuda", enabled=False)
def backward(*tensors: Tensor) -> None:
    *inputs, chunk_states, d_output, d_signal, d_selection, d_step_weight, d_step_bias, d_decay = tensors
    launcher, d_output = _Launcher(*inputs), d_output.contiguous()
    d_chunk_states, d_chunk_decay, d_step = map(torch.empty_like, (chunk_states, chunk_states, d_signal))
    d_low_rank, d_writes, d_reads = d_selection.zero_().split(launcher.widths, dim=-1)
    launcher.carry(d_output, launcher.reads, d_chunk_states, backward=True)
    launcher.scan(_backward, chunk_states, d_output, d_chunk_states, d_signal, d_step, d_chunk_decay, d_writes, d_reads)
    d_raw_step = d_step * launcher.raw_step.sigmoid()
    d_low_rank.copy_(torch.einsum("ksle,kre->slkr", d_raw_step, inputs[2]))
    d_step_weight.copy_(torch.einsum("ksle,slkr->skre", d_raw_step, launcher.low_rank))
    d_step_bias.copy_(d_raw_step.sum(2).transpose(0, 1))
    d_decay.copy_(d_chunk_decay.sum(2).transpose(0, 1))

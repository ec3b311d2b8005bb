"""The selective scan in Triton, with the arguments and axes of `scan_cpu`.

Every chunk of a sequence is a program of its own. A first pass sums up what each chunk adds to the state, a short
one carries the state from chunk to chunk, and the last scans all chunks at once from their true starting states.

Nothing scans with `reverse=True`: there are open reports of wrong results from it that the interpreter cannot show.
"""

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor

from models.kernels.scan_cpu import CHUNK

_CHANNELS = 4  # at a time; a program holds several (chunk, states, channels) blocks in registers


@triton.jit
def _compose(retained_1, added_1, retained_2, added_2):
    return retained_1 * retained_2, added_1 * retained_2 + added_2


@triton.jit
def _locate(orders, length, SHIFT: tl.constexpr, T: tl.constexpr):
    """This chunk's tokens, or those SHIFT steps on: their rows in (s l) and (k s l), and which of them exist."""
    chunk, s, k = tl.program_id(0), tl.program_id(1).to(tl.int64), tl.program_id(2).to(tl.int64)
    offset = tl.arange(0, T)[:, None, None] + SHIFT
    exists = (offset < T) & (chunk * T + offset < length)
    row = s * length + tl.load(orders + k * length + chunk * T + offset, exists, 0)
    return row, k * tl.num_programs(1) * length + row, exists


@triton.jit
def _chunk_index():
    """This chunk's place in (k s chunks)."""
    task = tl.program_id(2).to(tl.int64) * tl.num_programs(1) + tl.program_id(1)
    return task * tl.num_programs(0) + tl.program_id(0)


@triton.jit
def _summarise(
    values, vectors, step, decay, orders, added, retained,
    length, channels, states, pitch,
    BACKWARD: tl.constexpr, T: tl.constexpr, N: tl.constexpr, E: tl.constexpr,
):  # fmt: skip
    """What a chunk adds to the state after it or, BACKWARD, to the gradient of the state before it."""
    row, own_row, exists = _locate(orders, length, 0, T)
    k, n = tl.program_id(2), tl.arange(0, N)[None, :, None]
    vector = tl.load(vectors + (row * tl.num_programs(2) + k) * pitch + n, exists & (n < states), 0.0)
    for first in range(0, channels, E):
        e = first + tl.arange(0, E)[None, None, :]
        rate = tl.load(decay + (k * states + n) * channels + e, n < states, 0.0)
        size = tl.load(step + own_row * channels + e, exists, 0.0)
        value = tl.load(values + row * channels + e, exists, 0.0)
        if BACKWARD:
            terms = tl.exp(rate * tl.cumsum(size, 0)) * value * vector
        else:
            later = tl.flip(tl.cumsum(tl.flip(size, 0), 0), 0) - size
            terms = tl.exp(rate * later) * size * value * vector
        cell = (_chunk_index() * states + n) * channels + e
        tl.store(added + cell, tl.sum(terms, 0, keep_dims=True), n < states)
        tl.store(retained + cell, tl.exp(rate * tl.sum(size, 0, keep_dims=True)), n < states)


@triton.jit
def _carry(added, retained, entering, chunks, cells, BACKWARD: tl.constexpr, C: tl.constexpr):
    cell = tl.program_id(1) * C + tl.arange(0, C)
    state = tl.zeros((C,), tl.float32)
    for count in range(chunks):
        at = (tl.program_id(0).to(tl.int64) * chunks + (chunks - 1 - count if BACKWARD else count)) * cells + cell
        tl.store(entering + at, state, cell < cells)
        state = state * tl.load(retained + at, cell < cells, 0.0) + tl.load(added + at, cell < cells, 0.0)


@triton.jit
def _scan(
    signal, writes, reads, step, decay, orders, chunk_states, output,
    d_chunk_states, d_signal, d_step, d_decay, d_writes, d_reads,
    length, channels, states, pitch,
    BACKWARD: tl.constexpr, T: tl.constexpr, N: tl.constexpr, E: tl.constexpr,
):  # fmt: skip
    """Writes `output` (k, s, l, e). BACKWARD, that holds the output's gradient (s, l, e), and it writes the others."""
    row, own_row, exists = _locate(orders, length, 0, T)
    _, next_row, next_exists = _locate(orders, length, 1, T)
    k, n = tl.program_id(2), tl.arange(0, N)[None, :, None]
    selected, is_selected = (row * tl.num_programs(2) + k) * pitch + n, exists & (n < states)
    write, read = tl.load(writes + selected, is_selected, 0.0), tl.load(reads + selected, is_selected, 0.0)
    d_write, d_read = tl.zeros((T, N, 1), tl.float32), tl.zeros((T, N, 1), tl.float32)
    for first in range(0, channels, E):
        e = first + tl.arange(0, E)[None, None, :]
        cell, own = (_chunk_index() * states + n) * channels + e, own_row * channels + e
        rate = tl.load(decay + (k * states + n) * channels + e, n < states, 0.0)
        size, value = tl.load(step + own, exists, 0.0), tl.load(signal + row * channels + e, exists, 0.0)
        driven = size * value * write
        retained, added = tl.associative_scan((tl.exp(rate * size), driven), 0, _compose)
        state = retained * tl.load(chunk_states + cell, n < states, 0.0) + added
        if BACKWARD:
            d_result = tl.load(output + row * channels + e, exists, 0.0)
            next_size = tl.load(step + next_row * channels + e, next_exists, 0.0)
            backwards = tl.exp(rate * tl.flip(next_size, 0)), tl.flip(d_result, 0) * tl.flip(read, 0)
            d_retained, d_added = tl.associative_scan(backwards, 0, _compose)
            d_state = tl.flip(d_retained * tl.load(d_chunk_states + cell, n < states, 0.0) + d_added, 0)
            d_drive, d_exponent = tl.sum(d_state * write, 1, keep_dims=True), d_state * (state - driven)
            tl.store(d_signal + own, d_drive * size, exists)
            tl.store(d_step + own, d_drive * value + tl.sum(d_exponent * rate, 1, keep_dims=True), exists)
            tl.store(d_decay + cell, tl.sum(d_exponent * size, 0, keep_dims=True), n < states)
            d_write += tl.sum(d_state * size * value, 2, keep_dims=True)
            d_read += tl.sum(state * d_result, 2, keep_dims=True)
        else:
            tl.store(output + own, tl.sum(state * read, 1, keep_dims=True), exists)
    if BACKWARD:
        tl.store(d_writes + selected, d_write, is_selected)
        tl.store(d_reads + selected, d_read, is_selected)


class _Launcher:
    """What the passes over one set of inputs share."""

    def __init__(self, *inputs: Tensor) -> None:
        self.signal, selection, step_weight, step_bias, self.decay, self.orders = (x.contiguous() for x in inputs)
        (sequences, length, channels), (directions, states, _) = self.signal.shape, self.decay.shape
        self.widths = [step_weight.shape[1], states, states]
        self.low_rank, self.writes, self.reads = selection.split(self.widths, dim=-1)
        self.raw_step = torch.einsum("slkr,kre->ksle", self.low_rank, step_weight) + step_bias[:, None, None]
        self.step = F.softplus(self.raw_step).contiguous()
        self.grid = triton.cdiv(length, CHUNK), sequences, directions
        self.sizes = length, channels, states, selection.shape[-1]
        self.blocks = {"T": CHUNK, "N": triton.next_power_of_2(states), "E": _CHANNELS}

    def carry(self, values: Tensor, vectors: Tensor, entering: Tensor, *, backward: bool) -> None:
        added, retained = torch.empty_like(entering), torch.empty_like(entering)
        tensors = values, vectors, self.step, self.decay, self.orders, added, retained
        _summarise[self.grid](*tensors, *self.sizes, BACKWARD=backward, **self.blocks)
        (chunks, sequences, directions), cells = self.grid, self.decay[0].numel()
        _carry[sequences * directions, triton.cdiv(cells, 128)](added, retained, entering, chunks, cells, backward, 128)

    def scan(self, chunk_states: Tensor, output: Tensor, *gradients: Tensor) -> None:
        tensors = self.signal, self.writes, self.reads, self.step, self.decay, self.orders, chunk_states, output
        _scan[self.grid](*tensors, *(gradients or [output] * 6), *self.sizes, BACKWARD=bool(gradients), **self.blocks)


@torch.autocast("cuda", enabled=False)
def forward(*tensors: Tensor) -> None:
    *inputs, output, chunk_states = tensors
    launcher = _Launcher(*inputs)
    launcher.carry(launcher.signal, launcher.writes, chunk_states, backward=False)
    launcher.scan(chunk_states, output)


@torch.autocast("cuda", enabled=False)
def backward(*tensors: Tensor) -> None:
    *inputs, chunk_states, d_output, d_signal, d_selection, d_step_weight, d_step_bias, d_decay = tensors
    launcher, d_output = _Launcher(*inputs), d_output.contiguous()
    d_chunk_states, d_chunk_decay, d_step = map(torch.empty_like, (chunk_states, chunk_states, d_signal))
    d_low_rank, d_writes, d_reads = d_selection.split(launcher.widths, dim=-1)
    launcher.carry(d_output, launcher.reads, d_chunk_states, backward=True)
    launcher.scan(chunk_states, d_output, d_chunk_states, d_signal, d_step, d_chunk_decay, d_writes, d_reads)
    d_raw_step = d_step * launcher.raw_step.sigmoid()
    d_low_rank.copy_(torch.einsum("ksle,kre->slkr", d_raw_step, inputs[2]))
    d_step_weight.copy_(torch.einsum("ksle,slkr->skre", d_raw_step, launcher.low_rank))
    d_step_bias.copy_(d_raw_step.sum(2).transpose(0, 1))
    d_decay.copy_(d_chunk_decay.sum(2).transpose(0, 1))

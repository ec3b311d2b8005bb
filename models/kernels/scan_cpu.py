"""The selective scan in Numba: a thread for each sequence and direction, vector lanes across channels.

Axes: s sequence, l token, k direction, e channel (a multiple of the lane count), n state, r step rank.
The forward pass keeps one state in every `CHUNK` steps; the backward pass recomputes a chunk at a time from those.
"""

from typing import Any

import numpy as np
from numba import njit, prange
from numpy.typing import NDArray

from models.kernels.lanes import (
    LOG2_E,
    WIDTH,
    Floats,
    accumulate,
    exp2,
    load,
    scratch,
    sigmoid,
    softplus,
    store,
    total,
    zeros,
)

CHUNK = 32


@njit(forceinline=True)
def _vectors(rows: int, columns: int) -> Floats:
    return scratch(rows * columns, WIDTH).reshape(rows, columns, WIDTH)


@njit(inline="always")
def _raw_step(selection: Floats, step_weight: Floats, step_bias: Floats, s: int, token: int, k: int, e: int) -> Any:
    raw = load(step_bias, (k, e))
    for r in range(step_weight.shape[1]):
        raw += load(step_weight, (k, r, e)) * selection[s, token, k, r]
    return raw


@njit(parallel=True, cache=True)
def forward(
    signal: Floats,  # (s, l, e)
    selection: Floats,  # (s, l, k, r + 2n)
    step_weight: Floats,  # (k, r, e)
    step_bias: Floats,  # (k, e)
    decay: Floats,  # (k, n, e)
    orders: NDArray[np.int64],  # (k, l)
    output: Floats,  # (k, s, l, e)
    chunk_states: Floats,  # (k, s, chunks, n, e)
) -> None:
    sequences, length, channels = signal.shape
    directions, states, _ = decay.shape
    write, read = step_weight.shape[1], step_weight.shape[1] + states  # offsets into the selection
    for task in prange(directions * sequences):
        k, s = divmod(np.int64(task), sequences)
        state = scratch(states, channels)
        for t in range(length):
            token = orders[k, t]
            for e in range(0, channels, WIDTH):
                if t % CHUNK == 0:
                    for n in range(states):
                        store(chunk_states, (k, s, t // CHUNK, n, e), load(state, (n, e)))
                step = softplus(_raw_step(selection, step_weight, step_bias, s, token, k, e))
                drive, log2_step = step * load(signal, (s, token, e)), step * LOG2_E
                result = zeros(WIDTH)
                for n in range(states):
                    retained = exp2(log2_step * load(decay, (k, n, e)))
                    updated = retained * load(state, (n, e)) + drive * selection[s, token, k, np.uintp(write + n)]
                    store(state, (n, e), updated)
                    result += updated * selection[s, token, k, np.uintp(read + n)]
                store(output, (k, s, token, e), result)


@njit(parallel=True, cache=True)
def backward(
    signal: Floats,
    selection: Floats,
    step_weight: Floats,
    step_bias: Floats,
    decay: Floats,
    orders: NDArray[np.int64],
    chunk_states: Floats,
    d_output: Floats,  # (s, l, e)
    d_signal: Floats,  # (k, s, l, e)
    d_selection: Floats,  # (s, l, k, r + 2n)
    d_step_weight: Floats,  # (s, k, r, e), zeroed, like the next two
    d_step_bias: Floats,  # (s, k, e)
    d_decay: Floats,  # (s, k, n, e)
) -> None:
    sequences, length, channels = signal.shape
    directions, states, _ = decay.shape
    write, read = step_weight.shape[1], step_weight.shape[1] + states
    for task in prange(directions * sequences):
        k, s = divmod(np.int64(task), sequences)
        d_state = scratch(states, channels)
        history = _vectors(CHUNK + 1, states)
        retention = _vectors(CHUNK, states)
        steps = _vectors(CHUNK, 2)  # the step size, and its slope
        d_selected = _vectors(CHUNK, read + states)  # still to be summed over lanes
        for chunk in range(chunk_states.shape[2] - 1, -1, -1):
            start = chunk * CHUNK
            count = min(CHUNK, length - start)
            for e in range(0, channels, WIDTH):
                for n in range(states):
                    store(history, (0, n, 0), load(chunk_states, (k, s, chunk, n, e)))
                for t in range(count):
                    token = orders[k, start + t]
                    raw = _raw_step(selection, step_weight, step_bias, s, token, k, e)
                    step = softplus(raw)
                    store(steps, (t, 0, 0), step)
                    store(steps, (t, 1, 0), sigmoid(raw))
                    drive, log2_step = step * load(signal, (s, token, e)), step * LOG2_E
                    for n in range(states):
                        retained = exp2(log2_step * load(decay, (k, n, e)))
                        store(retention, (t, n, 0), retained)
                        updated = (
                            retained * load(history, (t, n, 0)) + drive * selection[s, token, k, np.uintp(write + n)]
                        )
                        store(history, (t + 1, n, 0), updated)

                for t in range(count - 1, -1, -1):
                    token = orders[k, start + t]
                    step, value = load(steps, (t, 0, 0)), load(signal, (s, token, e))
                    d_result, d_drive, d_step = load(d_output, (s, token, e)), zeros(WIDTH), zeros(WIDTH)
                    for n in range(states):
                        d_updated = load(d_state, (n, e)) + d_result * selection[s, token, k, np.uintp(read + n)]
                        accumulate(d_selected, (t, read + n, 0), d_result * load(history, (t + 1, n, 0)))
                        accumulate(d_selected, (t, write + n, 0), d_updated * (step * value))
                        d_drive += d_updated * selection[s, token, k, np.uintp(write + n)]
                        d_previous = d_updated * load(retention, (t, n, 0))
                        store(d_state, (n, e), d_previous)
                        d_exponent = d_previous * load(history, (t, n, 0))
                        d_step += d_exponent * load(decay, (k, n, e))
                        accumulate(d_decay, (s, k, n, e), d_exponent * step)
                    store(d_signal, (k, s, token, e), d_drive * step)
                    d_raw = (d_step + d_drive * value) * load(steps, (t, 1, 0))
                    accumulate(d_step_bias, (s, k, e), d_raw)
                    for r in range(write):
                        accumulate(d_step_weight, (s, k, r, e), d_raw * selection[s, token, k, r])
                        accumulate(d_selected, (t, r, 0), d_raw * load(step_weight, (k, r, e)))

            for t in range(count):
                for column in range(read + states):
                    d_selection[s, orders[k, start + t], k, column] = total(load(d_selected, (t, column, 0)))
                    store(d_selected, (t, column, 0), zeros(WIDTH))

"""Attention for narrow heads in Numba: a thread for each sequence, vector lanes across a block of queries.

Scores are held as (key, query), so the softmax runs down the lanes and needs no horizontal sums. They are in base 2.
"""

from typing import Any

import numpy as np
from numba import njit, prange
from numpy.typing import NDArray

from models.kernels.lanes import LOG2_E, WIDTH, Floats, exp2, loader, maximum, scratch, store, zeros
from models.kernels.product import COLUMNS, ROWS, make_product, multiply, multiply_add, round_up

QUERIES = COLUMNS  # per block
KEYS = 128  # per chunk, whose scores fit the first-level cache
Integers = NDArray[np.int64]
_load = loader(QUERIES)
_multiply_add_narrow = make_product(WIDTH, add=True)


@njit(cache=True)
def lay_out_mask(mask: NDArray[np.bool_], bias: Floats, spans: Integers) -> None:
    """Turn `mask` (queries, keys) into `bias`, and narrow each block's span to the keys that any query of it sees."""
    queries, keys = mask.shape
    for block in range(len(spans)):
        start, stop = keys, 0
        for query in range(block * QUERIES, min((block + 1) * QUERIES, queries)):
            for key in range(keys):
                bias[key, query] = 0 if mask[query, key] else -1e30
                if mask[query, key]:
                    start, stop = min(start, key), max(stop, key + 1)
        spans[block, 0], spans[block, 1] = start - start % ROWS, min(round_up(stop, ROWS), keys)


@njit(forceinline=True)
def _copy(target: Any, source: Any, rows: int, columns: int, factor: float = 1.0) -> None:
    for i in range(rows):
        for j in range(columns):
            target[i, j] = source[i, j] * np.float32(factor)


@njit(forceinline=True)
def _score(scores: Floats, keys: Floats, queries: Floats, bias: Floats, first_key: int, count: int, first: int) -> None:
    multiply(scores, keys[first_key:], queries, count, len(queries))
    if bias.size:
        for k in range(count):
            store(scores, (k, 0), _load(scores, (k, 0)) + _load(bias, (first_key + k, first)))


@njit(parallel=True, cache=True)
def forward(
    query: Floats,  # (n, queries, heads, c)
    key_value: Floats,  # (n, keys, 2, heads, c)
    bias: Floats,  # (keys, queries padded to whole blocks), or empty
    spans: Integers,  # (blocks, 2): the range of keys for each block of queries
    output: Floats,  # like the query
    softmax: Floats,  # (n, heads, 2, padded queries): each query's top score, and the reciprocal of its weights' sum
) -> None:
    sequences, length, heads, c = query.shape
    sources = key_value.shape[1]
    for n in prange(sequences):
        keys, values = scratch(round_up(sources, ROWS), c), scratch(sources, round_up(c, ROWS))
        queries, mixed = scratch(c, QUERIES), scratch(round_up(c, ROWS), QUERIES)
        scores = scratch(min(KEYS, len(keys)), QUERIES)
        for head in range(heads):
            _copy(keys, key_value[n, :, 0, head], sources, c)
            _copy(values, key_value[n, :, 1, head], sources, c)
            for first in range(0, length, QUERIES):
                block = min(QUERIES, length - first)
                _copy(queries.T, query[n, first:, head], block, c, LOG2_E / np.sqrt(c))
                top, weight = zeros(QUERIES) - 1e30, zeros(QUERIES)
                for i in range(c):
                    store(mixed, (i, 0), weight)
                start, stop = spans[first // QUERIES]
                for first_key in range(start, stop, KEYS):
                    count, old_top = min(KEYS, stop - first_key), top
                    _score(scores, keys, queries, bias, first_key, count, first)
                    for k in range(count):
                        top = maximum(top, _load(scores, (k, 0)))
                    fade = exp2(old_top - top)
                    weight = weight * fade
                    for i in range(c):
                        store(mixed, (i, 0), _load(mixed, (i, 0)) * fade)
                    for k in range(count):
                        share = exp2(_load(scores, (k, 0)) - top)
                        store(scores, (k, 0), share)
                        weight += share
                    multiply_add(mixed, values[first_key:].T, scores, c, count)
                normaliser = 1.0 / weight
                for i in range(c):
                    store(mixed, (i, 0), _load(mixed, (i, 0)) * normaliser)
                _copy(output[n, first:, head], mixed.T, block, c)
                store(softmax, (n, head, 0, first), top)
                store(softmax, (n, head, 1, first), normaliser)


@njit(parallel=True, cache=True)
def backward(
    query: Floats,
    key_value: Floats,
    bias: Floats,
    spans: Integers,
    softmax: Floats,
    d_output: Floats,
    d_query: Floats,
    d_key_value: Floats,
) -> None:
    sequences, length, heads, c = query.shape
    sources, scale = key_value.shape[1], 1 / np.sqrt(c)
    rows, wide = round_up(sources, ROWS), round_up(c, WIDTH)
    for n in prange(sequences):
        keys, values, d_keys, d_values = (
            scratch(rows, wide),
            scratch(rows, wide),
            scratch(rows, wide),
            scratch(rows, wide),
        )
        queries, d_mixed, d_queries = scratch(c, QUERIES), scratch(c, QUERIES), scratch(wide, QUERIES)
        query_rows, d_mixed_rows = scratch(QUERIES, wide), scratch(QUERIES, wide)
        shares, d_scores = scratch(rows, QUERIES), scratch(rows, QUERIES)
        for head in range(heads):
            _copy(keys, key_value[n, :, 0, head], sources, c)
            _copy(values, key_value[n, :, 1, head], sources, c)
            d_keys.fill(0)
            d_values.fill(0)
            for first in range(0, length, QUERIES):
                block = min(QUERIES, length - first)
                _copy(query_rows, query[n, first:, head], block, c)
                _copy(d_mixed_rows, d_output[n, first:, head], block, c)
                _copy(queries.T, query_rows, block, c, LOG2_E * scale)
                _copy(d_mixed.T, d_mixed_rows, block, c)
                start, count = spans[first // QUERIES, 0], spans[first // QUERIES, 1] - spans[first // QUERIES, 0]
                _score(shares, keys, queries, bias, start, count, first)
                multiply(d_scores, values[start:], d_mixed, count, c)
                top, normaliser = _load(softmax, (n, head, 0, first)), _load(softmax, (n, head, 1, first))
                mean = zeros(QUERIES)
                for k in range(count):
                    share = exp2(_load(shares, (k, 0)) - top) * normaliser
                    store(shares, (k, 0), share)
                    mean += share * _load(d_scores, (k, 0))
                for k in range(count):
                    store(d_scores, (k, 0), (_load(d_scores, (k, 0)) - mean) * _load(shares, (k, 0)) * scale)
                multiply(d_queries, keys[start:].T, d_scores, c, count)
                _multiply_add_narrow(d_keys[start:], d_scores, query_rows, count, block)
                _multiply_add_narrow(d_values[start:], shares, d_mixed_rows, count, block)
                _copy(d_query[n, first:, head], d_queries.T, block, c)
            _copy(d_key_value[n, :, 0, head], d_keys, sources, c)
            _copy(d_key_value[n, :, 1, head], d_values, sources, c)

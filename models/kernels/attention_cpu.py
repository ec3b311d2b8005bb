"""Attention for narrow heads in Numba: a thread for each sequence, vector lanes across a block of queries.

Scores are held as (key, query), so the softmax runs down the lanes and needs no horizontal sums. They are in base 2.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import njit, prange

from models.kernels.lanes import LOG2_E, WIDTH, Floats, exp2, loader, maximum, scratch, store, zeros

QUERIES = 2 * WIDTH  # per block
KEYS = 128  # per chunk, whose scores fit the first-level cache
ROWS = 4  # of a product that are held in registers; buffers are padded to a multiple
_load = loader(QUERIES)


def _product(width: int, *, add: bool) -> Callable[..., None]:
    """Builds out[:rows] = left[:rows, :depth] @ right[:depth], or the same with +=, `width` columns at a time."""
    load = loader(width)

    @njit(forceinline=True)
    def product(out: Floats, left: Floats, right: Floats, rows: int, depth: int) -> None:
        for j in range(0, out.shape[1], width):
            for i in range(0, rows, ROWS):
                a = b = c = d = zeros(width)
                if add:
                    a, b, c, d = load(out, (i, j)), load(out, (i + 1, j)), load(out, (i + 2, j)), load(out, (i + 3, j))
                for k in range(depth):
                    lanes = load(right, (k, j))
                    a += lanes * left[np.uintp(i), k]  # an unsigned index skips the test for a negative one
                    b += lanes * left[np.uintp(i + 1), k]
                    c += lanes * left[np.uintp(i + 2), k]
                    d += lanes * left[np.uintp(i + 3), k]
                store(out, (i, j), a)
                store(out, (i + 1, j), b)
                store(out, (i + 2, j), c)
                store(out, (i + 3, j), d)

    return product


_multiply = _product(QUERIES, add=False)
_multiply_add = _product(QUERIES, add=True)
_multiply_add_narrow = _product(WIDTH, add=True)


@njit(forceinline=True)
def _copy(target: Any, source: Any, rows: int, columns: int, factor: float = 1.0) -> None:
    for i in range(rows):
        for j in range(columns):
            target[i, j] = source[i, j] * np.float32(factor)


@njit(forceinline=True)
def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


@njit(forceinline=True)
def _score(scores: Floats, keys: Floats, queries: Floats, bias: Floats, first_key: int, count: int, first: int) -> None:
    _multiply(scores, keys[first_key:], queries, count, len(queries))
    if bias.size:
        for k in range(count):
            store(scores, (k, 0), _load(scores, (k, 0)) + _load(bias, (first_key + k, first)))


@njit(parallel=True, cache=True)
def forward(
    query: Floats,  # (n, queries, heads, c)
    key_value: Floats,  # (n, keys, 2, heads, c)
    bias: Floats,  # (keys, queries padded to whole blocks), or empty
    output: Floats,  # like the query
    softmax: Floats,  # (n, heads, 2, padded queries): each query's top score, and the reciprocal of its weights' sum
) -> None:
    sequences, length, heads, c = query.shape
    sources = key_value.shape[1]
    for n in prange(sequences):
        keys, values = scratch(_round_up(sources, ROWS), c), scratch(sources, _round_up(c, ROWS))
        queries, mixed = scratch(c, QUERIES), scratch(_round_up(c, ROWS), QUERIES)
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
                for first_key in range(0, sources, KEYS):
                    count, old_top = min(KEYS, sources - first_key), top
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
                    _multiply_add(mixed, values[first_key:].T, scores, c, count)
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
    softmax: Floats,
    d_output: Floats,
    d_query: Floats,
    d_key_value: Floats,
) -> None:
    sequences, length, heads, c = query.shape
    sources, scale = key_value.shape[1], 1 / np.sqrt(c)
    rows, wide = _round_up(sources, ROWS), _round_up(c, WIDTH)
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
                _score(shares, keys, queries, bias, 0, sources, first)
                _multiply(d_scores, values, d_mixed, sources, c)
                top, normaliser = _load(softmax, (n, head, 0, first)), _load(softmax, (n, head, 1, first))
                mean = zeros(QUERIES)
                for k in range(sources):
                    share = exp2(_load(shares, (k, 0)) - top) * normaliser
                    store(shares, (k, 0), share)
                    mean += share * _load(d_scores, (k, 0))
                for k in range(sources):
                    store(d_scores, (k, 0), (_load(d_scores, (k, 0)) - mean) * _load(shares, (k, 0)) * scale)
                _multiply(d_queries, keys.T, d_scores, c, sources)
                _multiply_add_narrow(d_keys, d_scores, query_rows, sources, block)
                _multiply_add_narrow(d_values, shares, d_mixed_rows, sources, block)
                _copy(d_query[n, first:, head], d_queries.T, block, c)
            _copy(d_key_value[n, :, 0, head], d_keys, sources, c)
            _copy(d_key_value[n, :, 1, head], d_values, sources, c)

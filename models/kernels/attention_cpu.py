"""Attention for narrow heads in Numba: threads share out the sequences, and vector lanes run across a block of queries.

Scores are held as (key, query), so the softmax runs down the lanes and needs no horizontal sums. They are in base 2.
Products round a head's width up to whole blocks; what spills into the next head is overwritten when its turn comes.
"""

import numpy as np
from numba import njit, prange
from numpy.typing import NDArray

from models.kernels.lanes import LOG2_E, WIDTH, Floats, exp2, load, loader, maximum, scratch, store, zeros
from models.kernels.launch import share_of
from models.kernels.product import COLUMNS, ROWS, make_product, multiply, multiply_add, round_up
from models.kernels.rows import Words, read_rows, transpose, write_rows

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
def _by_token(width: int) -> Floats:
    """With room for what spills, which also keeps a power-of-two width from crowding a few cache sets."""
    return scratch(QUERIES, round_up(width, WIDTH) + WIDTH)


@njit(forceinline=True)
def _by_channel(width: int) -> Floats:
    return scratch(round_up(width, WIDTH) + WIDTH, QUERIES)


@njit(forceinline=True)
def _by_head(key_value: Words, heads: int, c: int) -> Floats:
    """(2 · heads, keys, c): each head's keys, then each one's values."""
    keys, wide = round_up(key_value.shape[1], ROWS), round_up(c, WIDTH)
    return scratch(2 * heads * keys, wide).reshape(2 * heads, keys, wide)


@njit(cache=True)
def _read_heads(target: Floats, source: Words, c: int, rows: Floats) -> None:
    for first in range(0, len(source), QUERIES):
        read_rows(rows, source[first : first + QUERIES], len(target) * c)
        for head in range(len(target)):
            for row in range(min(QUERIES, len(source) - first)):
                for i in range(0, c, WIDTH):
                    store(target, (head, first + row, i), load(rows, (row, head * c + i)))


@njit(cache=True)
def _write_heads(target: Words, source: Floats, c: int, rows: Floats) -> None:
    for first in range(0, len(target), QUERIES):
        for head in range(len(source)):
            for row in range(min(QUERIES, len(target) - first)):
                for i in range(0, c, WIDTH):
                    store(rows, (row, head * c + i), load(source, (head, first + row, i)))
        write_rows(target[first : first + QUERIES], rows, len(source) * c)


@njit(forceinline=True)
def _score(scores: Floats, keys: Floats, queries: Floats, bias: Floats, first_key: int, count: int, first: int) -> None:
    multiply(scores, keys[first_key:], queries, count, len(queries))
    if bias.size:
        for k in range(count):
            store(scores, (k, 0), _load(scores, (k, 0)) + _load(bias, (first_key + k, first)))


@njit(parallel=True, cache=True)
def forward(
    query: Words,  # (n, queries, heads · c)
    key_value: Words,  # (n, keys, 2 · heads · c)
    bias: Floats,  # (keys, queries padded to whole blocks), or empty
    spans: Integers,  # (blocks, 2): the range of keys for each block of queries
    softmax: Floats,  # (n, heads, 2, padded queries): each query's top score, and the reciprocal of its weights' sum
    output: Words,  # like the query
    c: int,
    parts: int,
) -> None:
    heads = softmax.shape[1]
    width = heads * c
    for part in prange(parts):
        sources, rows = _by_head(key_value, heads, c), _by_token(2 * width)
        queries, all_mixed, scores = _by_channel(width), _by_channel(width), scratch(KEYS, QUERIES)
        for n in range(*share_of(len(query), part, parts)):
            _read_heads(sources, key_value[n], c, rows)
            for first in range(0, query.shape[1], QUERIES):
                read_rows(rows, query[n, first : first + QUERIES], width)
                transpose(queries, rows, QUERIES, width, LOG2_E / np.sqrt(c))
                start, stop = spans[first // QUERIES]
                for head in range(heads):
                    at = head * c
                    top, weight, mixed = zeros(QUERIES) - 1e30, zeros(QUERIES), all_mixed[at:]
                    for i in range(c):
                        store(mixed, (i, 0), weight)
                    for first_key in range(start, stop, KEYS):
                        count, old_top = min(KEYS, stop - first_key), top
                        _score(scores, sources[head], queries[at : at + c], bias, first_key, count, first)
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
                        multiply_add(mixed, sources[heads + head, first_key:].T, scores, c, count)
                    normaliser = 1.0 / weight
                    for i in range(c):
                        store(mixed, (i, 0), _load(mixed, (i, 0)) * normaliser)
                    store(softmax, (n, head, 0, first), top)
                    store(softmax, (n, head, 1, first), normaliser)
                transpose(rows, all_mixed, width, QUERIES, 1.0)
                write_rows(output[n, first : first + QUERIES], rows, width)


@njit(parallel=True, cache=True)
def backward(
    query: Words,
    key_value: Words,
    bias: Floats,
    spans: Integers,
    softmax: Floats,
    d_output: Words,
    d_query: Words,
    d_key_value: Words,
    c: int,
    parts: int,
) -> None:
    heads, scale = softmax.shape[1], 1 / np.sqrt(c)
    width, padded = heads * c, round_up(key_value.shape[1], ROWS)
    for part in prange(parts):
        sources, d_sources = _by_head(key_value, heads, c), _by_head(key_value, heads, c)
        query_rows, d_mixed_rows = _by_token(2 * width), _by_token(width)
        queries, d_mixed, d_queries = _by_channel(width), _by_channel(width), _by_channel(width)
        shares, d_scores = scratch(padded, QUERIES), scratch(padded, QUERIES)
        for n in range(*share_of(len(query), part, parts)):
            _read_heads(sources, key_value[n], c, query_rows)
            d_sources.fill(0)
            for first in range(0, query.shape[1], QUERIES):
                block = min(QUERIES, query.shape[1] - first)
                read_rows(query_rows, query[n, first : first + block], width)
                read_rows(d_mixed_rows, d_output[n, first : first + block], width)
                transpose(queries, query_rows, QUERIES, width, LOG2_E * scale)
                transpose(d_mixed, d_mixed_rows, QUERIES, width, 1.0)
                start, stop = spans[first // QUERIES]
                count = stop - start
                for head in range(heads):
                    at = head * c
                    _score(shares, sources[head], queries[at : at + c], bias, start, count, first)
                    multiply(d_scores, sources[heads + head, start:], d_mixed[at:], count, c)
                    top, normaliser = _load(softmax, (n, head, 0, first)), _load(softmax, (n, head, 1, first))
                    mean = zeros(QUERIES)
                    for k in range(count):
                        share = exp2(_load(shares, (k, 0)) - top) * normaliser
                        store(shares, (k, 0), share)
                        mean += share * _load(d_scores, (k, 0))
                    for k in range(count):
                        store(d_scores, (k, 0), (_load(d_scores, (k, 0)) - mean) * _load(shares, (k, 0)) * scale)
                    multiply(d_queries[at:], sources[head, start:].T, d_scores, c, count)
                    _multiply_add_narrow(d_sources[head, start:], d_scores, query_rows[:, at:], count, block)
                    _multiply_add_narrow(d_sources[heads + head, start:], shares, d_mixed_rows[:, at:], count, block)
                transpose(query_rows, d_queries, width, QUERIES, 1.0)
                write_rows(d_query[n, first : first + block], query_rows, width)
            _write_heads(d_key_value[n], d_sources, c, query_rows)

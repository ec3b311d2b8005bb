"""Multi-head attention: our kernel on the CPU, where PyTorch's is slow for narrow heads, and PyTorch's elsewhere."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from models.kernels import attention_cpu
from models.kernels.launch import kernels_apply, launch, save_inputs_and_workings
from models.kernels.rows import as_words, in_kernel_dtype


def attend(query: Tensor, key_value: Tensor, mask: Tensor | None = None) -> Tensor:
    """Mix the values of `key_value` (n, keys, 2, heads, c) for each of `query` (n, queries, heads, c).

    `mask` (queries, keys) is true where a query sees a key.
    """
    if kernels_apply(query):
        return _attend(in_kernel_dtype(query), in_kernel_dtype(key_value), mask)[0].to(query.dtype)
    key, value = key_value.permute(2, 0, 3, 1, 4).unbind()
    return F.scaled_dot_product_attention(query.transpose(1, 2), key, value, mask).transpose(1, 2)


def _kernel_inputs(query: Tensor, key_value: Tensor, mask: Tensor | None) -> tuple[Tensor, ...]:
    blocks, keys = -(-query.shape[1] // attention_cpu.QUERIES), key_value.shape[1]
    spans = torch.tensor([(0, keys)] * blocks)
    bias = torch.zeros(0 if mask is None else keys, blocks * attention_cpu.QUERIES)
    if mask is not None:
        launch(attention_cpu.lay_out_mask, mask, bias, spans)
    return as_words(query), as_words(key_value), bias, spans


def _new_softmax(query: Tensor) -> Tensor:
    n, length, heads, _ = query.shape
    return query.new_empty((n, heads, 2, length + -length % attention_cpu.QUERIES), dtype=torch.float32)


@torch.library.custom_op("lfsr::attend", mutates_args=(), device_types="cpu")
def _attend(query: Tensor, key_value: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    output, softmax = query.new_empty(query.shape), _new_softmax(query)
    inputs = _kernel_inputs(query, key_value, mask)
    launch(attention_cpu.forward, *inputs, softmax, as_words(output), query.shape[-1], torch.get_num_threads())
    return output, softmax


@_attend.register_fake
def _(query: Tensor, key_value: Tensor, mask: Tensor | None) -> tuple[Tensor, Tensor]:
    return query.new_empty(query.shape), _new_softmax(query)


@torch.library.custom_op("lfsr::attend_backward", mutates_args=(), device_types="cpu")
def _attend_backward(
    query: Tensor, key_value: Tensor, mask: Tensor | None, softmax: Tensor, d_output: Tensor
) -> tuple[Tensor, Tensor]:
    d_query, d_key_value = query.new_empty(query.shape), key_value.new_empty(key_value.shape)
    inputs, gradients = _kernel_inputs(query, key_value, mask), map(as_words, (d_output, d_query, d_key_value))
    launch(attention_cpu.backward, *inputs, softmax, *gradients, query.shape[-1], torch.get_num_threads())
    return d_query, d_key_value


@_attend_backward.register_fake
def _(
    query: Tensor, key_value: Tensor, mask: Tensor | None, softmax: Tensor, d_output: Tensor
) -> tuple[Tensor, Tensor]:
    return query.new_empty(query.shape), key_value.new_empty(key_value.shape)


def _differentiate(ctx: Any, d_output: Tensor, _: None) -> tuple[Tensor | None, ...]:
    return *_attend_backward(*ctx.saved_tensors, d_output), None


_attend.register_autograd(_differentiate, setup_context=save_inputs_and_workings)

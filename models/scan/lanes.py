"""A Numba type for 16 floats in vector registers.

LLVM does not vectorise the scan's short inner loops, or `exp`, by itself. It does split this type into whatever
registers the machine has, so nothing here is specific to one instruction set.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 16
_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _broadcast(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    if kind == _lanes:
        return value
    single = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(ir.Constant(_FLOATS, None), single, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(_INTEGERS, None))


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code generation for `emit(builder, *vectors)`; numbers among the arguments fill all lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(values, signature.args, strict=True)
        return emit(builder, *(_broadcast(context, builder, value, kind) for value, kind in pairs))

    return generate


def _unary(emit: Callable[..., Any], result: Any = _lanes) -> Any:
    return intrinsic(lambda _, x: (result(x), _lowering(emit)))


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, x, y: (_lanes(x, y), _lowering(emit)))


def _define_operator(functions: list[Any], instruction: str) -> None:
    apply = _binary(lambda builder, x, y: getattr(builder, instruction)(x, y, flags=["contract"]))
    for function in functions:
        overload(function)(lambda x, y: (lambda x, y: apply(x, y)) if _lanes in (x, y) else None)  # noqa: PLW0108


_define_operator([operator.add, operator.iadd], "fadd")
_define_operator([operator.sub], "fsub")
_define_operator([operator.mul], "fmul")
_define_operator([operator.truediv], "fdiv")


def _emit_total(builder: Any, x: Any) -> Any:
    kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _FLOATS])
    reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{WIDTH}f32")
    return builder.call(reduce, [ir.FloatType()(-0.0), x], fastmath=["reassoc"])


def _emit_to_exponent(builder: Any, x: Any) -> Any:
    return builder.bitcast(builder.shl(builder.bitcast(x, _INTEGERS), ir.Constant(_INTEGERS, [23] * WIDTH)), _FLOATS)


fill = _unary(lambda _, x: x)
total = _unary(_emit_total, types.float32)
_low_bits_to_exponent = _unary(_emit_to_exponent)
# Both keep a NaN in their second argument.
maximum = _binary(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y))
minimum = _binary(lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y))


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    kinds = zip(cgutils.unpack_tuple(builder, values[1]), signature.args[1], strict=True)
    index = [context.cast(builder, value, kind, types.intp) for value, kind in kinds]
    pointer = cgutils.get_item_pointer(context, builder, signature.args[0], array, index)
    return builder.bitcast(pointer, _FLOATS.as_pointer())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The floats of a C-contiguous array from the tuple `index` onwards."""
    return _lanes(array, index), lambda *call: call[1].load(_address(*call), align=4)


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=4)

    return types.void(array, index, value), generate


@njit(inline="always")
def accumulate(array: Any, index: Any, value: Any) -> None:
    store(array, index, load(array, index) + value)


LOG2_E = math.log2(math.e)
_ROUNDER = 1.5 * 2**23 + 127  # adding this leaves the nearest integer, plus the exponent's bias, in the low bits
_C1, _C2, _C3, _C4, _C5, _C6 = (math.log(2) ** k / math.factorial(k) for k in range(1, 7))


@njit(forceinline=True)
def exp2(x: Any) -> Any:
    """2 ** x for x <= 0, within 2e-7 of the value. It levels off at 2 ** -60, well clear of slow denormals."""
    x = maximum(-60.0, x)
    rounded = x + _ROUNDER
    f = x - (rounded - _ROUNDER)
    return _low_bits_to_exponent(rounded) * (1.0 + f * (_C1 + f * (_C2 + f * (_C3 + f * (_C4 + f * (_C5 + f * _C6))))))


@njit(forceinline=True)
def softplus(x: Any) -> Any:
    """max(x, 0) + log(1 + exp(-|x|)), with the logarithm as the series of 2 atanh(z / (2 + z))."""
    z = exp2(minimum(0.0 - x, x) * LOG2_E)
    s = z / (2.0 + z)
    q = s * s
    series = 2.0 + q * (2 / 3 + q * (2 / 5 + q * (2 / 7 + q * (2 / 9 + q * (2 / 11 + q * (2 / 13))))))
    return maximum(0.0, x) + s * series


@njit(forceinline=True)
def sigmoid(x: Any) -> Any:
    return exp2(minimum(0.0, x) * LOG2_E) / (1.0 + exp2(minimum(0.0 - x, x) * LOG2_E))

"""A Numba type for a few floats in vector registers.

LLVM does not vectorise the kernels' short inner loops, or `exp`, by itself. It does split this type into whatever
registers the machine has, so nothing here is specific to one instruction set.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

WIDTH = 16  # floats in the widest common register
Floats = NDArray[np.float32]
_FLOAT, _INTEGER = ir.FloatType(), ir.IntType(32)


class Lanes(types.Type):
    def __init__(self, width: int) -> None:
        super().__init__(name=f"Lanes({width})")
        self.width = width


register_model(Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, ir.VectorType(_FLOAT, kind.width)))


def _lanes_among(kinds: Any) -> Any:
    return next((kind for kind in kinds if isinstance(kind, Lanes)), None)


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """Code generation for `emit(builder, *vectors)`; numbers among the arguments fill all lanes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        width = _lanes_among(signature.args).width

        def as_vector(value: Any, kind: Any) -> Any:
            if isinstance(kind, Lanes):
                return value
            single = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(ir.VectorType(_FLOAT, width)(None), single, _INTEGER(0))
            return builder.shuffle_vector(first, first, ir.VectorType(_INTEGER, width)(None))

        return emit(builder, *map(as_vector, values, signature.args))

    return generate


def _binary(emit: Callable[..., Any]) -> Any:
    return intrinsic(lambda _, x, y: (_lanes_among([x, y])(x, y), _lowering(emit)))


def _define_operator(functions: list[Any], instruction: str) -> None:
    apply = _binary(lambda builder, x, y: getattr(builder, instruction)(x, y, flags=["contract"]))
    for function in functions:
        overload(function)(lambda x, y: (lambda x, y: apply(x, y)) if _lanes_among([x, y]) else None)


_define_operator([operator.add, operator.iadd], "fadd")
_define_operator([operator.sub], "fsub")
_define_operator([operator.mul], "fmul")
_define_operator([operator.truediv], "fdiv")

# Both keep a NaN in their second argument.
maximum = _binary(lambda builder, x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y))
minimum = _binary(lambda builder, x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y))


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        kind = ir.FunctionType(_FLOAT, [_FLOAT, x.type])
        reduce = cgutils.get_or_insert_function(builder.module, kind, f"llvm.vector.reduce.fadd.v{lanes.width}f32")
        return builder.call(reduce, [_FLOAT(-0.0), x], fastmath=["reassoc"])

    return types.float32(lanes), _lowering(emit)


@intrinsic
def _low_bits_to_exponent(_: Any, lanes: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        integers = ir.VectorType(_INTEGER, lanes.width)
        return builder.bitcast(builder.shl(builder.bitcast(x, integers), integers([23] * lanes.width)), x.type)

    return lanes(lanes), _lowering(emit)


@intrinsic(prefer_literal=True)
def zeros(_: Any, width: Any) -> Any:
    return Lanes(width.literal_value)(width), lambda *_: ir.VectorType(_FLOAT, width.literal_value)(None)


def _address(width: int, context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    kinds = zip(cgutils.unpack_tuple(builder, values[1]), signature.args[1], strict=True)
    index = [context.cast(builder, value, kind, types.intp) for value, kind in kinds]
    pointer = cgutils.get_item_pointer(context, builder, signature.args[0], array, index)
    return builder.bitcast(pointer, ir.VectorType(_FLOAT, width).as_pointer())


def loader(width: int) -> Any:
    """A function that reads `width` floats from the tuple `index` onwards. The last axis must be contiguous."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(width, context, builder, signature, values), align=4)

    return intrinsic(lambda _, array, index: (Lanes(width)(array, index), generate))


load = loader(WIDTH)


@intrinsic
def store(_: Any, array: Any, index: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(lanes.width, context, builder, signature, values), align=4)

    return types.void(array, index, lanes), generate


@njit(inline="always")
def accumulate(array: Floats, index: Any, value: Any) -> None:
    store(array, index, load(array, index) + value)


@njit
def scratch(rows: int, columns: int) -> Floats:
    """Zeros that start on a cache line; a vector that straddles two costs double."""
    room = np.zeros(rows * columns + WIDTH, np.float32)
    start = -np.int64(room.ctypes.data) // 4 % WIDTH
    return room[start : start + rows * columns].reshape(rows, columns)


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

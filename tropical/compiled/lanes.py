"""Several floats as one value, for compiled loops over short rows.

The compiler's own vectoriser starts at rows of 32 entries and leaves minima scalar, while the rows of a
transport problem hold about 20. These functions name the vector operations outright. They are portable:
LLVM splits them into whatever registers the processor has. They run only inside compiled code, and check
no bounds, so arrays need a vector's worth of spare entries at the end.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, registry
from numba.extending import models, register_model

from tropical.compiled.runtime import inner

intrinsic: Any = extending.intrinsic

#: The instruction sets that numba compiles for, such as ``"+avx2"``.
FEATURES = registry.cpu_target.target_context.codegen().magic_tuple()[2].split(",")
#: Whether the processor has the vector registers that the loops for convolutions are laid out for.
SUITS_PROCESSOR = "+avx2" in FEATURES and "+fma" in FEATURES
#: How many float64 values make a vector, and how many float32 values.
LANES, SINGLES = 8, 16 if "+avx512f" in FEATURES else 8
_INDEX, _WORD = ir.IntType(32), ir.IntType(64)


class Lanes(types.Type):
    """The numba type of a vector of floats."""

    def __init__(self, dtype: Any) -> None:
        self.dtype, self.count = dtype, {types.float64: LANES, types.float32: SINGLES}[dtype]
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        super().__init__(manager, kind, ir.VectorType(manager[kind.dtype].get_value_type(), kind.count))


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    array = signature.args[0]
    data = cgutils.create_struct_proxy(array)(context, builder, value=arguments[0]).data
    vector = context.get_value_type(Lanes(array.dtype))
    return builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INDEX, len(order)), order))


def _minimum(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """The vector that starts at this flat index of a contiguous array."""
    return Lanes(array.dtype)(array, types.int64), lambda c, b, s, x: b.load(_pointer(c, b, s, x), align=4)


@intrinsic
def store(_: Any, array: Any, at: Any, value: Any) -> Any:
    """The reverse of :func:`load`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _pointer(context, builder, signature, arguments), align=4)

    return types.void(array, types.int64, Lanes(array.dtype)), emit


@intrinsic
def full(_: Any, value: Any) -> Any:
    """One number in every lane, as float64 unless it is a float32."""
    kind = Lanes(value if value == types.float32 else types.float64)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(context.get_value_type(kind)(None), arguments[0], _INDEX(0))
        return _shuffle(builder, first, [0] * kind.count)

    return kind(kind.dtype), emit


@intrinsic
def add(_: Any, left: Any, right: Any) -> Any:
    """``left + right``."""
    return left(left, left), lambda c, b, s, x: b.fadd(*x)


@intrinsic
def subtract(_: Any, left: Any, right: Any) -> Any:
    """``left - right``."""
    return left(left, left), lambda c, b, s, x: b.fsub(*x)


@intrinsic
def add_product(_: Any, total: Any, left: Any, right: Any) -> Any:
    """``total + left * right``, as one instruction where there is one."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(
            arguments[0], builder.fmul(*arguments[1:], flags=["contract"]), flags=["contract"]
        )

    return total(total, total, total), emit


@intrinsic
def minimum(_: Any, left: Any, right: Any) -> Any:
    """The smaller value in each lane."""
    return left(left, left), lambda c, b, s, x: _minimum(b, *x)


@intrinsic
def smallest(_: Any, value: Any) -> Any:
    """The least of the lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, step = arguments[0], value.count
        while step := step // 2:
            order = [k ^ step for k in range(value.count)]
            vector = _minimum(builder, vector, _shuffle(builder, vector, order))
        return builder.extract_element(vector, _INDEX(0))

    return value.dtype(value), emit


@intrinsic
def below(_: Any, left: Any, right: Any) -> Any:
    """An integer whose bit k says whether ``left < right`` in lane k."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered("<", *arguments), ir.IntType(left.count))
        return builder.zext(mask, _WORD)

    return types.int64(left, left), emit


@intrinsic
def where(_: Any, bits: Any, yes: Any, no: Any) -> Any:
    """``yes`` in the lanes whose bit is set, ``no`` in the others."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = builder.trunc(arguments[0], ir.IntType(yes.count))
        return builder.select(builder.bitcast(word, ir.VectorType(ir.IntType(1), yes.count)), *arguments[1:])

    return yes(types.int64, yes, yes), emit


@intrinsic
def first_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit."""
    return types.int64(types.int64), lambda c, b, s, x: b.cttz(x[0], ir.IntType(1)(0))


@inner
def four(array: np.ndarray, at: int, step: int) -> Any:
    """Four vectors, ``step`` entries apart."""
    return load(array, at), load(array, at + step), load(array, at + 2 * step), load(array, at + 3 * step)


@inner
def put(array: np.ndarray, at: int, step: int, values: Any) -> None:
    """Store vectors ``step`` entries apart."""
    for k in range(len(values)):
        store(array, at + k * step, values[k])

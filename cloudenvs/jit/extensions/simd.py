"""Short float32 vectors that stay in registers. Numba's loops over 16 numbers are several times slower."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import types
from numba.extending import models, overload, register_model

from cloudenvs.jit.decorators import INLINE_OPTIONS
from cloudenvs.jit.extensions.intrinsics import intrinsic

_INDEX = ir.IntType(32)


class Float32Vector(types.Type):
    def __init__(self, length: int) -> None:
        self.length = length
        super().__init__(f"vector({length})")

    @property
    def ir_type(self) -> Any:
        return ir.VectorType(ir.FloatType(), self.length)


@register_model(Float32Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Float32Vector) -> None:
        super().__init__(manager, vector, vector.ir_type)


def _get_vector_pointer(
    context: Any, builder: Any, array_type: Any, array: Any, vector: Float32Vector
) -> Any:
    return builder.bitcast(
        context.make_array(array_type)(context, builder, array).data, vector.ir_type.as_pointer()
    )


def make_vector_load(length: int) -> Any:
    """Make a function that reads the first `length` numbers of a contiguous float32 array."""
    vector = Float32Vector(length)

    def load_vector(typing_context: Any, array: Any) -> Any:
        def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(_get_vector_pointer(context, builder, array, args[0], vector), align=4)

        return vector(array), generate_ir

    return intrinsic(load_vector)


@intrinsic
def store_vector(typing_context: Any, array: Any, vector: Any) -> Any:
    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[1], _get_vector_pointer(context, builder, array, args[0], vector), align=4)

    return types.void(array, vector), generate_ir


def _make_elementwise(apply: Callable[[Any, Any, Any], Any]) -> Any:
    """Make an operation on a vector, and another one or a number."""

    def apply_operation(typing_context: Any, vector: Any, other: Any) -> Any:
        def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            right = args[1]
            if not isinstance(other, Float32Vector):
                number = context.cast(builder, right, other, types.float32)
                right = builder.insert_element(vector.ir_type(ir.Undefined), number, _INDEX(0))
                right = builder.shuffle_vector(right, right, ir.VectorType(_INDEX, vector.length)(None))
            return apply(builder, args[0], right)

        return vector(vector, other), generate_ir

    return intrinsic(apply_operation)


maximum = _make_elementwise(
    lambda builder, left, right: builder.select(builder.fcmp_ordered(">", left, right), left, right)
)


def _define_operator(symbol: Any, instruction: str) -> None:
    apply_operation = _make_elementwise(
        lambda builder, left, right: getattr(builder, instruction)(left, right)
    )

    @overload(symbol, jit_options=INLINE_OPTIONS)
    def implement_operator(left, right):
        return (lambda left, right: apply_operation(left, right)) if isinstance(left, Float32Vector) else None


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


@intrinsic
def reduce_sum(typing_context: Any, vector: Any) -> Any:
    """Add the elements of a vector, by halves."""

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        partial, half = args[0], vector.length // 2
        while half:
            order = ir.VectorType(_INDEX, vector.length)([lane ^ half for lane in range(vector.length)])
            partial, half = builder.fadd(partial, builder.shuffle_vector(partial, partial, order)), half // 2
        return builder.extract_element(partial, _INDEX(0))

    return types.float32(vector), generate_ir

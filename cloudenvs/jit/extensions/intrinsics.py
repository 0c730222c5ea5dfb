"""Operations that kernels need and that Numba's Python subset cannot express."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic as _intrinsic

from cloudenvs.jit.extensions.state_type import WORD, get_word_address, load_header_word

intrinsic: Callable[[Callable[..., Any]], Any] = _intrinsic


@intrinsic
def get_state_row(typing_context: Any, states: Any, index: Any) -> Any:
    """Return the state in row `index` of a batch."""

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        word = builder.mul(load_header_word(builder, args[0], 0), args[1])
        return builder.insert_value(args[0], get_word_address(builder, args[0], False, word), 0)

    return states(states, types.int64), generate_ir


@intrinsic
def shift_block(typing_context: Any, state: Any, word_offset: Any) -> Any:
    """Return a state with the same row, and the block that starts `word_offset` words later."""

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.insert_value(args[0], get_word_address(builder, args[0], True, args[1]), 1)

    return state(state, types.int64), generate_ir


def _make_pointer_replacement(index: int) -> Any:
    def replace_pointer(typing_context: Any, state: Any, words: Any) -> Any:
        def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.insert_value(
                args[0], context.make_array(words)(context, builder, args[1]).data, index
            )

        return state(state, words), generate_ir

    return intrinsic(replace_pointer)


# Each returns a state whose row, or whose block, is an int64 array that must be long enough.
replace_row, replace_block = _make_pointer_replacement(0), _make_pointer_replacement(1)


@intrinsic
def copy_state(typing_context: Any, destination: Any, source: Any) -> Any:
    """Copy every scalar and array that `source` owns to `destination`, which has the same layout."""

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> None:
        rows = [builder.extract_value(state, 0) for state in args]
        cgutils.raw_memcpy(builder, *rows, load_header_word(builder, args[1], 0), 8)

    return types.void(destination, source), generate_ir


@intrinsic
def zero_state(typing_context: Any, state: Any) -> Any:
    """Set every scalar and array that a state owns to zero."""

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> None:
        size = builder.mul(load_header_word(builder, args[0], 0), WORD(8))
        cgutils.memset(builder, builder.extract_value(args[0], 0), size, 0)

    return types.void(state), generate_ir


def _emit_prefetch(builder: Any, start: Any, offset: Any) -> None:
    address = builder.bitcast(builder.gep(start, [offset]), WORD.as_pointer())
    flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # to read, into the nearest cache, as data
    function_type = ir.FunctionType(ir.VoidType(), [address.type, *(flag.type for flag in flags)])
    function = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
    builder.call(function, [address, *flags])


@intrinsic
def prefetch_word(typing_context: Any, state: Any, word: Any) -> Any:
    """Prefetch the cache line that holds a word of a state. No address can make this fault."""

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _emit_prefetch(builder, builder.extract_value(args[0], 0), args[1])

    return types.void(state, types.int64), generate_ir


@intrinsic
def prefetch_element(typing_context: Any, array: Any, index: Any) -> Any:
    """Prefetch the cache line that holds an element of a contiguous array. The index may be out of range."""

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> None:
        _emit_prefetch(builder, context.make_array(array)(context, builder, args[0]).data, args[1])

    return types.void(array, types.int64), generate_ir


@intrinsic
def zero_array(typing_context: Any, array: Any) -> Any:
    """Set a contiguous array to zero with one memset; Numba would do it row by row."""

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> None:
        view = context.make_array(array)(context, builder, args[0])
        cgutils.memset(builder, view.data, builder.mul(view.nitems, view.itemsize), 0)

    return (types.void(array), generate_ir) if array.layout == "C" else None


@intrinsic
def assume_noalias(typing_context: Any) -> Any:
    """Mark the calling kernel's pointers `noalias`, so that LLVM need not reload a state after each store."""

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for argument in context.call_conv.get_arguments(builder.function):
            if isinstance(argument.type, ir.PointerType):
                argument.add_attribute("noalias")

    return types.void(), generate_ir


@intrinsic
def store_tuple(typing_context: Any, array: Any, values: Any) -> Any:
    """Write a tuple of numbers into the start of a contiguous float array, which must be long enough."""

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> None:
        data = context.make_array(array)(context, builder, args[0]).data
        vector = ir.VectorType(ir.DoubleType(), len(values))(ir.Undefined)
        for index, value_type in enumerate(values):
            value = context.cast(builder, builder.extract_value(args[1], index), value_type, types.float64)
            vector = builder.insert_element(vector, value, WORD(index))
        if array.dtype == types.float32:
            vector = builder.fptrunc(vector, ir.VectorType(ir.FloatType(), len(values)))
        builder.store(vector, builder.bitcast(data, vector.type.as_pointer()), align=4)

    return (types.void(array, values), generate_ir) if array.layout == "C" else None


@intrinsic
def call_function_pointer(typing_context: Any, address: Any, first: Any, second: Any) -> Any:
    """Call the kernel at `address`, which takes two states and returns an integer.

    States of all classes are passed alike, so one compiled loop serves every policy, and a callee that was
    compiled for a base class sees only that base's fields.
    """

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        convention, arg_types = context.call_conv, signature.args[1:]
        function_type = convention.get_function_type(types.int64, arg_types)
        function = builder.inttoptr(args[0], function_type.as_pointer())
        status, result = convention.call_function(builder, function, types.int64, arg_types, args[1:])
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return types.int64(types.int64, first, second), generate_ir


@intrinsic
def select_branchless(typing_context: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """Choose between two numbers without a branch: for conditions that the CPU cannot predict."""
    result = typing_context.unify_pairs(if_true, if_false)

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        chosen = builder.select(*args)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return result(types.boolean, result, result), generate_ir


@intrinsic
def evaluate_polynomial(typing_context: Any, coefficients: Any, x: Any) -> Any:
    """Apply Horner's rule unrolled: an inner loop would keep LLVM from vectorizing the outer one."""

    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        total = builder.extract_value(args[0], len(coefficients) - 1)
        for power in reversed(range(len(coefficients) - 1)):
            total = builder.fadd(builder.fmul(total, args[1]), builder.extract_value(args[0], power))
        return total

    return x(coefficients, x), generate_ir

"""What kernel authors import. This package is the only one that imports Numba or llvmlite."""

from cloudenvs.jit.decorators import inline_kernel, kernel
from cloudenvs.jit.extensions.intrinsics import (
    assume_noalias,
    call_function_pointer,
    copy_state,
    evaluate_polynomial,
    get_state_row,
    prefetch_word,
    replace_block,
    replace_row,
    select_branchless,
    shift_block,
    store_tuple,
    zero_array,
    zero_state,
)
from cloudenvs.jit.state import (
    BoolArray,
    Float32Array,
    Float64Array,
    Int8Array,
    Int64Array,
    State,
    array_field,
    shared_field,
)

__all__ = [
    "BoolArray",
    "Float32Array",
    "Float64Array",
    "Int8Array",
    "Int64Array",
    "State",
    "array_field",
    "assume_noalias",
    "call_function_pointer",
    "copy_state",
    "evaluate_polynomial",
    "get_state_row",
    "inline_kernel",
    "kernel",
    "prefetch_word",
    "replace_block",
    "replace_row",
    "select_branchless",
    "shared_field",
    "shift_block",
    "store_tuple",
    "zero_array",
    "zero_state",
]

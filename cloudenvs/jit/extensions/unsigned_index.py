"""An array type for Numba that is never indexed from its end.

Numba tests every signed index for a negative, which is a large fraction of a kernel's instructions. This type
reads indices as unsigned. With bounds checks on, a negative one raises an `IndexError`.
"""

import operator
from typing import Any

from numba.core import types
from numba.extending import lower_builtin, models, register_model


class UnsignedIndexArray(types.Array):
    def __init__(self, dtype: Any, ndim: int, layout: Any, readonly: bool = False) -> None:
        name = f"unsigned-index {types.Array(dtype, ndim, layout, readonly)}"
        super().__init__(dtype, ndim, layout, readonly, name)

    def copy(self, *arguments: Any, **changes: Any) -> UnsignedIndexArray:
        """Numba derives the types of rows and slices through this."""
        plain = super().copy(*arguments, **changes)
        return UnsignedIndexArray(plain.dtype, plain.ndim, plain.layout, not plain.mutable)


register_model(UnsignedIndexArray)(models.ArrayModel)


def _to_unsigned(index: Any) -> Any:
    if isinstance(index, types.Tuple | types.UniTuple):
        return types.BaseTuple.from_types([_to_unsigned(each) for each in index.types])
    return types.uintp if index == types.intp else index


def _register_lowering(function: Any, *rest: Any) -> None:
    def generate_ir(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array, index, *value = signature.args
        plain = signature.replace(args=(types.Array.copy(array), _to_unsigned(index), *value))
        return context.get_function(function, plain)(builder, args)

    for index in (types.Integer, types.BaseTuple):
        lower_builtin(function, UnsignedIndexArray, index, *rest)(generate_ir)


_register_lowering(operator.getitem)
_register_lowering(operator.setitem, types.Any)

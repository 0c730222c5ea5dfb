"""Makes Numba pass a `State` as two pointers, read and write its fields, and call its methods.

Arrays are rebuilt from the layout at each use and own no memory, so nothing is reference-counted.
"""

import operator
from collections.abc import Callable
from functools import cache
from inspect import isfunction
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.imputils import lower_setattr_generic
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global
from numba.extending import NativeValue, lower_builtin, lower_getattr_generic, models, register_model, unbox
from numba.np.arrayobj import populate_array

from cloudenvs.jit.decorators import kernel
from cloudenvs.jit.extensions.unsigned_index import UnsignedIndexArray
from cloudenvs.jit.state import FieldLayout, State, get_model_layout

WORD = ir.IntType(64)


class StateType(types.Type):
    """The Numba type of a `State` subclass, or of the config inside one."""

    def __init__(self, cls: type) -> None:
        self.cls = cls
        super().__init__(f"{cls.__module__}.{cls.__qualname__}")

    @property
    def key(self) -> type:
        return self.cls

    @property
    def field_layouts(self) -> dict[str, FieldLayout]:
        return self.cls.field_layouts if issubclass(self.cls, State) else get_model_layout(self.cls)

    def get_field_type(self, layout: FieldLayout) -> Any:
        if layout.model:
            return StateType(layout.model)
        if layout.choices:
            return ChoiceType(layout.choices)
        scalar = numba.from_dtype(np.dtype(layout.dtype))
        array = types.Array if getattr(self.cls, "allows_negative_indices", True) else UnsignedIndexArray
        return array(scalar, layout.ndim, "C", readonly=not self.can_write(layout)) if layout.ndim else scalar

    def can_write(self, layout: FieldLayout) -> bool:
        return not layout.shared and getattr(self.cls, "is_writable", False)


class ChoiceType(types.Type):
    """A `Literal["a", "b"]` field: an index that compares with its names."""

    def __init__(self, choices: tuple[str, ...]) -> None:
        self.choices = choices
        super().__init__(f"choice({', '.join(choices)})")


@register_model(StateType)
class _StateModel(models.StructModel):
    def __init__(self, manager: Any, state_type: StateType) -> None:
        pointer = types.CPointer(types.int64)
        super().__init__(manager, state_type, [("row", pointer), ("block", pointer)])


@register_model(ChoiceType)
class _ChoiceModel(models.PrimitiveModel):
    def __init__(self, manager: Any, choice_type: ChoiceType) -> None:
        super().__init__(manager, choice_type, WORD)


@lower_builtin(operator.eq, ChoiceType, types.StringLiteral)
def _is_choice(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    choice, name = signature.args
    return builder.icmp_signed("==", args[0], WORD(choice.choices.index(name.literal_value)))


@infer_global(operator.eq)
class _ChoiceEquality(AbstractTemplate):
    def generic(self, args: Any, keywords: Any) -> Any:
        choice, name = args
        if isinstance(choice, ChoiceType) and getattr(name, "literal_value", None) in choice.choices:
            return types.boolean(choice, name)
        return None


@unbox(StateType)
def _unbox_state(state_type: StateType, state: Any, unboxing: Any) -> Any:
    api, builder = unboxing.pyapi, unboxing.builder
    pointers = api.object_getattr_string(state, "pointers")
    row, block = (
        builder.bitcast(api.long_as_voidptr(api.tuple_getitem(pointers, index)), WORD.as_pointer())
        for index in range(2)
    )
    api.decref(pointers)
    return NativeValue(cgutils.make_anonymous_struct(builder, [row, block]))


@infer_getattr
class _Attributes(AttributeTemplate):
    key = StateType

    def generic_resolve(self, state_type: StateType, name: str) -> Any:
        if name in state_type.field_layouts:
            return state_type.get_field_type(state_type.field_layouts[name])
        if isfunction(method := getattr(state_type.cls, name, None)):
            return types.BoundFunction(_get_method_template(method, state_type), state_type)
        return None


@cache
def _get_method_template(method: Callable[..., Any], state_type: StateType) -> type:
    kernel(method)

    def resolve_call(typing_context: Any, args: Any) -> tuple[Any, Any]:
        typing_context.refresh()
        function_type = typing_context.resolve_value_type(method)
        return function_type, function_type.get_call_type(typing_context, args, {})

    class Method(AbstractTemplate):
        key = (state_type, method)

        def generic(self, args: Any, keywords: Any) -> Any:
            return resolve_call(self.context, (state_type, *args))[1].as_method()

    @lower_builtin(Method.key, StateType, types.VarArg(types.Any))
    def lower_call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        function = context.get_function(*resolve_call(context.typing_context, signature.args))
        context.add_linking_libs(getattr(function, "libs", ()))
        return function(builder, args)

    return Method


def _load_shared(builder: Any, pointer: Any) -> Any:
    value = builder.load(pointer)
    # The shared block never changes, so LLVM may hoist these loads out of loops.
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


def get_word_address(builder: Any, state: Any, shared: bool, word: Any) -> Any:
    return builder.gep(builder.extract_value(state, int(shared)), [word], inbounds=True)


def load_header_word(builder: Any, state: Any, word: int) -> Any:
    return _load_shared(builder, get_word_address(builder, state, True, WORD(word)))


def _make_array(context: Any, builder: Any, array_type: Any, data: Any, shape: list[Any]) -> Any:
    array = context.make_array(array_type)(context, builder)
    strides = [WORD(context.get_abi_sizeof(context.get_data_type(array_type.dtype)))]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    data = builder.bitcast(data, array.data.type)
    populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


@lower_getattr_generic(StateType)
def _get_field(context: Any, builder: Any, state_type: StateType, state: Any, name: str) -> Any:
    layout = state_type.field_layouts[name]
    field_type = state_type.get_field_type(layout)
    if layout.ndim:
        offset, *shape = (
            load_header_word(builder, state, layout.word + index) for index in range(layout.word_count)
        )
        for axis, dim in enumerate(layout.dims):
            if isinstance(dim, int):
                shape[axis] = WORD(dim)
        return _make_array(
            context, builder, field_type, get_word_address(builder, state, layout.shared, offset), shape
        )
    address = get_word_address(builder, state, layout.shared, WORD(layout.word))
    if layout.model:
        return builder.insert_value(state, address, 1)
    model = context.data_model_manager[field_type]
    address = builder.bitcast(address, model.get_data_type().as_pointer())
    return model.from_data(
        builder, _load_shared(builder, address) if layout.shared else builder.load(address)
    )


@lower_setattr_generic(StateType)
def _set_field(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    state_type, value_type = signature.args
    layout = state_type.field_layouts[name]
    if layout.ndim or not state_type.can_write(layout):
        raise numba.TypingError(f"{state_type}.{name} cannot be assigned")
    field_type = state_type.get_field_type(layout)
    address = get_word_address(builder, args[0], False, WORD(layout.word))
    address = builder.bitcast(address, context.get_data_type(field_type).as_pointer())
    context.pack_value(builder, field_type, context.cast(builder, args[1], value_type, field_type), address)

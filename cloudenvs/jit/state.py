"""Named scalars and arrays in one flat buffer, read alike by Python and by compiled code.

A `State` is two pointers: to a row of words that one environment owns, and to a block that all rows
share, which holds the layout, the config and the constants. So passing a state to a kernel costs the same
however many fields it has, and copying an environment is copying a row. `extensions/state_type.py`
gives Numba the same layout.
"""

import inspect
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import accumulate
from typing import Any, ClassVar, Literal, Self, get_args, get_origin

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from cloudenvs.errors import InputError

Float64Array = NDArray[np.float64]
Float32Array = NDArray[np.float32]
Int64Array = NDArray[np.int64]
BoolArray = NDArray[np.bool_]
Int8Array = NDArray[np.int8]

WORD_BYTES = 8
CACHE_LINE_WORDS = 8
MAX_BYTES = 16 * 2**30
_SCALARS: dict[Any, Any] = {float: np.float64, float | None: np.float64, int: np.int64, bool: np.bool_}


@dataclass(frozen=True)
class FieldLayout:
    """Where a field is stored. An array's `word` is in the shared block, and holds its offset and shape."""

    shared: bool
    dims: tuple[str | int, ...] = ()
    ndim: int = 0
    dtype: Any = np.int64
    choices: tuple[str, ...] = ()
    model: type[BaseModel] | None = None
    name: str = ""
    word: int = 0

    @property
    def word_count(self) -> int:
        return len(get_model_layout(self.model)) if self.model else 1 + self.ndim

    def resolve_shape(self, sizes: Mapping[str, int]) -> list[int]:
        return [dim if isinstance(dim, int) else sizes[dim] for dim in self.dims]

    def get_array(self, state: State) -> NDArray[Any]:
        block = state.block if self.shared else state.rows[0]
        if not self.ndim:
            return block[self.word : self.word + 1].view(self.dtype)
        offset, *shape = state.block[self.word : self.word + self.word_count].tolist()
        return block[offset:].view(self.dtype)[: math.prod(shape)].reshape(shape)

    def __get__(self, state: State | None, owner: type | None = None) -> Any:
        if state is None:
            return self
        if self.model:
            return state.models[self.name]
        if self.ndim:
            return self.get_array(state)
        value = self.get_array(state)[0].item()
        return self.choices[value] if self.choices else value

    def __set__(self, state: State, value: Any) -> None:
        if self.model:
            state.models[self.name] = value
            for name, layout in get_model_layout(self.model).items():
                replace(layout, word=self.word + layout.word).__set__(state, getattr(value, name))
        elif self.ndim:
            self.get_array(state)[...] = value
        else:
            self.get_array(state)[0] = (
                self.choices.index(value) if self.choices else np.nan if value is None else value
            )


def array_field(*dims: str | int) -> Any:
    """Declare an array that each environment owns.

    Args:
        *dims: For each axis, the name of a size in the `AllocationSpec`, or a fixed length.
    """
    return FieldLayout(shared=False, dims=dims, ndim=len(dims))


def shared_field(ndim: int = 0) -> Any:
    """Declare a read-only value that is set at allocation and shared by all environments.

    Args:
        ndim: The number of axes, or 0 for a scalar.
    """
    return FieldLayout(shared=True, ndim=ndim)


def _apply_annotation(layout: FieldLayout, name: str, annotation: Any) -> FieldLayout:
    layout = replace(layout, name=name)
    if layout.ndim:
        return replace(layout, dtype=get_args(annotation)[0])
    if get_origin(annotation) is tuple:  # a parameter of integers
        return replace(layout, ndim=1)
    if get_origin(annotation) is Literal:
        return replace(layout, choices=get_args(annotation))
    if annotation in _SCALARS:
        return replace(layout, dtype=_SCALARS[annotation])
    return replace(layout, shared=True, model=annotation)


@cache
def get_model_layout(model: type[BaseModel]) -> dict[str, FieldLayout]:
    """Lay out the fields of `model` that kernels can read: numbers (None is NaN), booleans and literals."""
    readable = [
        (name, field.annotation)
        for name, field in model.model_fields.items()
        if field.annotation in _SCALARS or get_origin(field.annotation) is Literal
    ]
    return {
        name: _apply_annotation(FieldLayout(True, word=word), name, kind)
        for word, (name, kind) in enumerate(readable)
    }


def _allocate_aligned(word_count: int) -> Int64Array:
    padded = np.zeros(word_count + CACHE_LINE_WORDS, np.int64)
    return padded[-(padded.ctypes.data // WORD_BYTES) % CACHE_LINE_WORDS :][:word_count]


class State:
    """Base of every record that kernels work on. Subclasses annotate their fields.

    A bare annotation is a scalar, `array_field(...)` an array, `shared_field()` a shared value, a pydantic
    `Field` a shared parameter and a pydantic model a shared config. Kernels may call a subclass's functions
    as methods. A subclass's layout extends that of its last base.
    """

    is_writable: ClassVar[bool] = True
    allows_negative_indices: ClassVar[bool] = True  # whether kernels may count from an array's end
    field_layouts: ClassVar[dict[str, FieldLayout]] = {}
    parameters: ClassVar[dict[str, tuple[Any, FieldInfo]]] = {}
    _scalar_words: ClassVar[int]
    _header_words: ClassVar[int]

    def __init_subclass__(cls) -> None:
        declared: dict[str, FieldLayout] = {}
        cls.parameters = {}
        for base in reversed(cls.__bases__):
            declared |= getattr(base, "field_layouts", {})
            cls.parameters |= getattr(base, "parameters", {})
        for name, annotation in inspect.get_annotations(cls, eval_str=True).items():
            if getattr(annotation, "__origin__", None) is ClassVar:
                continue
            default = vars(cls).get(name, FieldLayout(shared=False))
            if isinstance(default, FieldInfo):
                cls.parameters[name] = (annotation, default)
                default = shared_field()
            declared[name] = _apply_annotation(default, name, annotation)

        cls.field_layouts, cls._scalar_words = {}, 0
        cls._header_words = 1  # word 0 of the block is the row length
        for name, layout in declared.items():
            if layout.shared or layout.ndim:
                cls.field_layouts[name] = replace(layout, word=cls._header_words)
                cls._header_words += layout.word_count
            else:
                cls.field_layouts[name] = replace(layout, word=cls._scalar_words)
                cls._scalar_words += 1
            setattr(cls, name, cls.field_layouts[name])

    def __init__(self, rows: Int64Array, block: Int64Array, models: dict[str, BaseModel]) -> None:
        self.rows, self.block, self.models = rows, block, models
        self.pointers = (rows.ctypes.data, block.ctypes.data)

    @classmethod
    def allocate(cls, row_count: int, sizes: Mapping[str, int], constants: Mapping[str, Any]) -> Self:
        """Allocate zeroed rows.

        Args:
            row_count: The number of environments.
            sizes: The length of each named axis.
            constants: A value for every shared field.
        """
        return cls.allocate_variants(row_count, [(sizes, constants)])

    @classmethod
    def allocate_variants(
        cls, row_count: int, variants: Sequence[tuple[Mapping[str, int], Mapping[str, Any]]]
    ) -> Self:
        """Allocate zeroed rows that can each hold any variant. The variants' blocks follow each other.

        Args:
            row_count: The number of environments.
            variants: The sizes and constants of each. The shared fields `variant_index` and `block_offsets`,
                if the class has them, are filled in.
        """
        # Only the first block needs the table of offsets.
        tables = [np.zeros(len(variants) * (index == 0)) for index in range(len(variants))]
        constants = [
            {**values, "variant_index": index, "block_offsets": tables[index]}
            for index, (_, values) in enumerate(variants)
        ]
        headers, block_lengths = zip(
            *(
                cls._build_header(sizes, values)
                for (sizes, _), values in zip(variants, constants, strict=True)
            ),
            strict=True,
        )
        *offsets, block_words = accumulate(block_lengths, initial=0)
        tables[0][:] = offsets
        row_words = headers[0][0] = max(int(header[0]) for header in headers)
        byte_count = (row_count * row_words + block_words) * WORD_BYTES
        if byte_count > MAX_BYTES:
            raise InputError(
                f"{row_count:,} environment(s) of this size need {byte_count / 2**30:,.0f} GiB; "
                f"the limit is {MAX_BYTES // 2**30} GiB. Use fewer or smaller ones."
            )
        rows = _allocate_aligned(row_count * row_words).reshape(row_count, row_words)
        block = _allocate_aligned(block_words)
        for offset, header, values in reversed(list(zip(offsets, headers, constants, strict=True))):
            block[offset : offset + len(header)] = header
            state = cls(rows, block[offset:], {})
            for name, layout in cls.field_layouts.items():
                if layout.shared:
                    setattr(state, name, values[name])
        return state

    @classmethod
    def _build_header(cls, sizes: Mapping[str, int], constants: Mapping[str, Any]) -> tuple[Int64Array, int]:
        """Return the start of a block, which holds the layout, and the length of the whole block."""
        header = np.zeros(cls._header_words, np.int64)
        ends = {False: cls._scalar_words, True: cls._header_words}
        shapes = {
            layout: np.shape(constants[name]) if layout.shared else layout.resolve_shape(sizes)
            for name, layout in cls.field_layouts.items()
            if layout.ndim
        }
        # Small arrays go first, so that what every step touches lies together.
        for layout, shape in sorted(shapes.items(), key=lambda item: math.prod(item[1])):
            if layout.dtype is np.float32:  # read as whole vectors, which should not straddle cache lines
                ends[layout.shared] += -ends[layout.shared] % CACHE_LINE_WORDS
            header[layout.word : layout.word + layout.word_count] = (ends[layout.shared], *shape)
            ends[layout.shared] += -(-math.prod(shape) * np.dtype(layout.dtype).itemsize // WORD_BYTES)
        header[0] = ends[False]
        return header, ends[True] + -ends[True] % CACHE_LINE_WORDS

    def get_row(self, index: int) -> Self:
        """Return the state of environment `index` of a batch. Attributes read the first row."""
        return type(self)(self.rows[index : index + 1], self.block, self.models)

    def get_column(self, name: str) -> NDArray[Any]:
        """Return a view of the scalar field `name` in every row."""
        layout = self.field_layouts[name]
        return self.rows[:, layout.word : layout.word + 1].view(layout.dtype)[:, 0]

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.rows, self.block, self.models)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return type(self)(self.rows.copy(), self.block, self.models)

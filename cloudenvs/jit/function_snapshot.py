"""Copies a user's function together with the values of the variables that it reads.

Numba compiles the values of globals, closure variables and module attributes into machine code, also in
helper functions. A snapshot's `key` covers all of them, so it is a safe key for a cache of compiled code.
"""

import copy
import dis
import hashlib
import sysconfig
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from types import CellType, CodeType, FunctionType, LazyImportType, ModuleType
from typing import Any

import cloudpickle
from numba.core.dispatcher import Dispatcher
from numba.core.typing.templates import builtin_registry
from numba.extending import register_jitable

type VariableId = tuple[int, str]  # the id of the owner, and the name

_LIBRARY_DIRECTORIES = (Path(sysconfig.get_path("stdlib")), Path(__file__).parents[1])
_GLOBAL_READS = ("LOAD_GLOBAL", "LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS")
# Attributes of a copied function, so that they survive pickling.
_JITABLE, _SIGNATURES = "_cloudenvs_jitable", "_cloudenvs_signatures"


@dataclass(frozen=True)
class Variable:
    """A captured `value` of a variable of `owner`. Equal values have equal `fingerprint`s."""

    owner: Any  # a namespace, cell or function; the reference prevents reuse of its id
    value: Any
    fingerprint: Hashable


class FunctionSnapshot:
    """A copy of `function`, and of the user's helper functions and modules that it references.

    Variables have their current values, except those in `pinned`. Equality compares code and values.
    """

    def __init__(self, function: Callable[..., Any], pinned: Mapping[VariableId, Variable]) -> None:
        self.variables: dict[VariableId, Variable] = {}
        self.has_jit_helpers = False
        self._pinned = pinned
        self._root_globals = getattr(function, "__globals__", None)
        self._key_parts: list[Hashable] = []
        self._copies: dict[int, Any] = {}  # by the id of the original
        self._visited_modules: set[tuple[int, CodeType | None]] = set()
        self._jitable_helpers: list[FunctionType] = []
        self._explicit_signatures: dict[Any, list[Any]] = {}
        self.function: Callable[..., Any] = self._copy_variable(function, "", function, None)
        self.key = tuple(self._key_parts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FunctionSnapshot) and self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)

    def register_helpers(self) -> None:
        """Make the copied helpers known to Numba as the originals are. Call it once, before compiling."""
        for helper in self._jitable_helpers:
            register_jitable(helper)
        for dispatcher, signatures in self._explicit_signatures.items():
            for signature in signatures:
                dispatcher.compile(signature)
            dispatcher.disable_compile()

    def _copy_variable(self, owner: Any, name: str, value: Any, reader: CodeType | None) -> Any:
        """Record a variable, and return its value for the copy. `reader` is the code that reads it."""
        variable_id = (id(owner), name)
        if variable_id not in self.variables:
            self.variables[variable_id] = self._pinned.get(variable_id) or self._capture_value(owner, value)
        variable = self.variables[variable_id]
        self._key_parts.append(name)
        if not self._is_user_code(variable.value):
            self._key_parts.append(variable.fingerprint)
            return variable.value
        if isinstance(variable.value, ModuleType):
            return self._copy_module(variable.value, reader)
        if isinstance(variable.value, Dispatcher):
            return self._copy_dispatcher(variable.value)
        return self._copy_function(variable.value)

    def _capture_value(self, owner: Any, value: Any) -> Variable:
        if isinstance(value, LazyImportType):
            value = value.resolve()
        if not self._is_user_code(value):
            # A user's `__reduce__` can raise anything. What cannot be copied is shared, and compared by id.
            with suppress(Exception):
                digest = hashlib.sha256(cloudpickle.dumps(value)).digest()
                return Variable(owner, copy.deepcopy(value), digest)
        return Variable(owner, value, id(value))

    def _is_user_code(self, value: Any) -> bool:
        if isinstance(value, Dispatcher):
            value = value.py_func
        if isinstance(value, FunctionType):
            return value.__globals__ is self._root_globals or _is_user_file(value.__code__.co_filename)
        if isinstance(value, ModuleType):
            filename = vars(value).get("__file__")
            return _is_user_file(filename) if filename else value.__spec__ is None
        return False

    def _copy_function(self, function: FunctionType) -> FunctionType:
        code, namespace = function.__code__, function.__globals__
        self._key_parts.append(code)
        if id(function) in self._copies:
            return self._copies[id(function)]
        import_context = {key: namespace[key] for key in ("__name__", "__package__") if key in namespace}
        cells = function.__closure__ or ()
        copied_namespace = self._copies.setdefault(id(namespace), import_context)
        copied_cells = tuple(self._copies.setdefault(id(cell), CellType()) for cell in cells)
        result = FunctionType(code, copied_namespace, function.__name__, None, copied_cells)
        result.__module__ = __name__  # Numba imports this module, also on workers that lack the user's
        self._copies[id(function)] = result

        for name in _find_global_names(code):
            if name in namespace:
                copied_namespace[name] = self._copy_variable(namespace, name, namespace[name], code)
        for name, cell, copied_cell in zip(code.co_freevars, cells, copied_cells, strict=True):
            try:
                value = cell.cell_contents
            except ValueError:  # the variable is not assigned yet
                continue
            copied_cell.cell_contents = self._copy_variable(cell, name, value, code)
        result.__defaults__ = tuple(
            self._copy_variable(function, f"default {index}", value, code)
            for index, value in enumerate(function.__defaults__ or ())
        )
        result.__kwdefaults__ = {
            name: self._copy_variable(function, f"default {name}", value, code)
            for name, value in (function.__kwdefaults__ or {}).items()
        }
        vars(result).update({key: value for key, value in vars(function).items() if key != "__wrapped__"})
        if _JITABLE in vars(function) or any(function is value for value, _ in builtin_registry.globals):
            setattr(result, _JITABLE, True)
            self._jitable_helpers.append(result)
        return result

    def _copy_dispatcher(self, dispatcher: Any) -> Any:
        self.has_jit_helpers = True
        signatures = vars(dispatcher.py_func).get(_SIGNATURES, [])
        if not dispatcher._can_compile:
            signatures = dispatcher.nopython_signatures
        self._key_parts.append(repr((dispatcher.targetoptions, dispatcher.locals, signatures)))
        function = self._copy_function(dispatcher.py_func)
        result = self._copies.setdefault(
            id(dispatcher), type(dispatcher)(function, dispatcher.locals, dict(dispatcher.targetoptions))
        )
        if signatures:
            setattr(function, _SIGNATURES, signatures)
            self._explicit_signatures[result] = signatures
        return result

    def _copy_module(self, module: ModuleType, reader: CodeType | None) -> ModuleType:
        """Copy the attributes that `reader` names. Under another name, the module is pickled by value."""
        result = self._copies.setdefault(id(module), ModuleType(f"{module.__name__}_snapshot"))
        if reader is not None and (id(module), reader) not in self._visited_modules:
            self._visited_modules.add((id(module), reader))
            namespace = vars(module)
            for name in [name for code in _walk_code(reader) for name in code.co_names if name in namespace]:
                setattr(result, name, self._copy_variable(namespace, name, namespace[name], reader))
        return result


def _is_user_file(filename: str) -> bool:
    path = Path(filename)
    return not (
        filename.startswith("<frozen ")
        or {"site-packages", "dist-packages"}.intersection(path.parts)
        or any(path.is_relative_to(directory) for directory in _LIBRARY_DIRECTORIES)
    )


def _walk_code(code: CodeType) -> Iterator[CodeType]:
    """Yield `code` and the code of the functions that it defines."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk_code(constant)


def _find_global_names(code: CodeType) -> list[str]:
    instructions = (instruction for inner in _walk_code(code) for instruction in dis.get_instructions(inner))
    return sorted({instruction.argval for instruction in instructions if instruction.opname in _GLOBAL_READS})

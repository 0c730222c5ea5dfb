"""Lets compiled rules call a user's own function."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache
from threading import RLock
from typing import Any
from weakref import WeakSet

import cloudpickle
import numba
from numba.core.errors import NumbaError, UnsupportedBytecodeError

from cloudenvs.errors import InputError
from cloudenvs.jit.function_snapshot import FunctionSnapshot, Variable, VariableId
from cloudenvs.jit.state import State

# Users' functions may allocate, and get the bounds checks that Python would give them.
_OPTIONS: dict[str, Any] = {"_nrt": True, "boundscheck": True, "nogil": True, "error_model": "numpy"}
USER_MODULE = "user"  # as a rule's `__module__`, it keeps the rule out of the disk cache
_MAX_CACHED_SNAPSHOTS = 256
_lock = RLock()
_live_functions: WeakSet[UserFunction] = WeakSet()


class UserFunction:
    """The `function` of a scorer or planner, and the values of its variables that compilation uses.

    These are the current values, so one policy can be evaluated repeatedly while a variable changes. But a
    loop may also create one policy per value and evaluate them afterwards. So a variable is pinned to its
    value at creation if another instance with the same code was created with a different value.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = getattr(function, "py_func", function)
        if not callable(self._function):
            raise InputError(f"Expected a function, not {function!r:.80}.")
        self._code = getattr(self._function, "__code__", self._function)
        self._is_copy = False
        self._initial_variables = FunctionSnapshot(self._function, {}).variables
        self._pinned_variables: dict[VariableId, Variable] = {}
        with _lock:
            # Earlier instances stay pinned after this one is garbage-collected.
            for other in _live_functions:
                other._pinned_variables |= other._find_conflicts(self)
            _live_functions.add(self)

    def __getstate__(self) -> bytes:
        with _lock:
            snapshot = FunctionSnapshot(self._function, self._get_pinned_variables())
            return cloudpickle.dumps(snapshot.function)

    def __setstate__(self, payload: bytes) -> None:
        self._function = self._code = cloudpickle.loads(payload)
        self._is_copy = True
        self._initial_variables, self._pinned_variables = {}, {}

    def compile_for(self, *argument_types: Any) -> CompiledFunction:
        """Compile the function for `argument_types` (Numba types), once per process and set of values.

        A function that Numba cannot compile is called in the interpreter, with the same result.
        """
        with _lock:
            pinned = self._get_pinned_variables()
            return _compile_function(self._function, pinned, argument_types, self._is_copy)

    def _get_pinned_variables(self) -> dict[VariableId, Variable]:
        pinned = dict(self._pinned_variables)
        for other in _live_functions:
            pinned |= self._find_conflicts(other)
        return pinned

    def _find_conflicts(self, other: UserFunction) -> dict[VariableId, Variable]:
        """Return the variables that had a different value when `other` was created from the same code."""
        if other._code is not self._code:
            return {}
        return {
            variable_id: variable
            for variable_id, variable in self._initial_variables.items()
            if other._initial_variables.get(variable_id, variable).fingerprint != variable.fingerprint
        }


@dataclass(frozen=True, eq=False)
class CompiledFunction:
    """`function` as kernels call it: `dispatcher` returns one number. Unpickling compiles it again."""

    dispatcher: Callable[..., float]
    function: Callable[..., Any]
    argument_types: tuple[Any, ...]

    def __reduce__(self) -> tuple[Any, ...]:
        payload = cloudpickle.dumps(FunctionSnapshot(self.function, {}).function)
        return _restore_compiled_function, (payload, self.argument_types)


def _restore_compiled_function(payload: bytes, argument_types: tuple[Any, ...]) -> CompiledFunction:
    with _lock:
        return _compile_function(cloudpickle.loads(payload), {}, argument_types, is_copy=True)


def create_rule_class[Base: State](
    name: str, base: type[Base], methods: dict[str, Any], recreate_class: Callable[[], type[Base]]
) -> type[Base]:
    """Create the subclass `name` of `base` with `methods`. Pickle stores `recreate_class` in its place."""

    def reduce_rule(rule: State) -> tuple[Any, ...]:
        return _restore_rule, (recreate_class, *base.__reduce__(rule)[1])

    return type(name, (base,), {**methods, "__module__": USER_MODULE, "__reduce__": reduce_rule})


def _restore_rule(recreate_class: Callable[[], type[State]], *arguments: Any) -> State:
    return recreate_class()(*arguments)


def _compile_function(
    function: Callable[..., Any],
    pinned: dict[VariableId, Variable],
    argument_types: tuple[Any, ...],
    is_copy: bool,
) -> CompiledFunction:
    snapshot = _intern_snapshot(FunctionSnapshot(function, pinned))
    if compiled := _compile_snapshot(snapshot, argument_types):
        return compiled
    # The interpreter calls the original where it can, so that its side effects reach the user.
    needs_snapshot = pinned or is_copy or snapshot.has_jit_helpers
    return _wrap_interpreted(snapshot.function if needs_snapshot else function, argument_types)


@lru_cache(_MAX_CACHED_SNAPSHOTS)
def _intern_snapshot(snapshot: FunctionSnapshot) -> FunctionSnapshot:
    """Return the first snapshot that equals `snapshot`."""
    snapshot.register_helpers()
    return snapshot


@lru_cache(_MAX_CACHED_SNAPSHOTS)
def _compile_snapshot(snapshot: FunctionSnapshot, argument_types: tuple[Any, ...]) -> CompiledFunction | None:
    name = getattr(snapshot.function, "__name__", type(snapshot.function).__name__)
    try:
        dispatcher: Any = numba.njit(**_OPTIONS)(snapshot.function)
        dispatcher.compile(argument_types)
    except NumbaError, UnsupportedBytecodeError, TypeError:
        warnings.warn(f"Numba cannot compile {name}, so it runs in Python, which is slower.", stacklevel=2)
        return None
    result = dispatcher.nopython_signatures[0].return_type
    if not isinstance(result, numba.types.Number | numba.types.Boolean):
        raise InputError(f"{name} must return one number, not {result}.")
    return CompiledFunction(dispatcher, snapshot.function, argument_types)


@cache
def _wrap_interpreted(function: Callable[..., Any], argument_types: tuple[Any, ...]) -> CompiledFunction:
    def call_in_python(arguments: tuple[Any, ...]) -> float:
        return float(function(*arguments))

    def call_from_kernel(*arguments: Any) -> float:
        with numba.objmode(result="float64"):
            result = call_in_python(arguments)
        return result

    options: dict[str, Any] = _OPTIONS | {"nogil": False}
    return CompiledFunction(numba.njit(**options)(call_from_kernel), function, argument_types)

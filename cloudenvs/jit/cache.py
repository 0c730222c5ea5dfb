"""Compiles the functions that Python calls, through a disk cache that cannot go stale.

Numba's own cache notices changes to one file only, ignores the bounds-check setting, and fails on a
truncated file. So each compiled function gets one checksummed file, named by a hash of its inputs.
"""

import hashlib
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from inspect import isfunction
from pathlib import Path
from threading import RLock
from typing import Any

import numba
import numpy as np
from numba.core import event, serialize, types
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target

from cloudenvs.jit.decorators import KERNEL_OPTIONS
from cloudenvs.jit.extensions.state_type import StateType
from cloudenvs.jit.source_hash import compute_source_hash
from cloudenvs.jit.state import State
lazy from cloudenvs.filesystem import get_cache_directory, write_atomically

CACHED_PACKAGES = {
    "cloudenvs",
    "cloudenvs_baselines",
    "cloudenvs_agents",
}  # and those of registered environments
_ENTRY_POINT_OPTIONS: dict[str, Any] = KERNEL_OPTIONS | {"nogil": True}
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_MAX_UNUSED_S = 30 * 86_400
_listeners: list[Callable[[str], None]] = []
_lock = RLock()
_compiled: dict[tuple[Any, ...], CompiledFunction] = {}


@dataclass(frozen=True)
class CompiledFunction:
    """A compiled function. `call` checks no types, which makes it quick: pass exactly the signature."""

    call: Callable[..., Any]
    address: int
    dispatcher: Any  # owns the machine code


def get_array_type(dtype: Any, ndim: int = 1) -> Any:
    """Return the Numba type of a contiguous array of `dtype` with `ndim` axes."""
    return types.Array(numba.from_dtype(np.dtype(dtype)), ndim, "C")


@contextmanager
def listen_for_compilation(callback: Callable[[str], None]) -> Iterator[None]:
    """Call `callback` with a name whenever something is about to be compiled and not just loaded.

    The innermost callback is called first. If it raises, nothing is compiled and the others are not called.
    """
    _listeners.append(callback)
    try:
        yield
    finally:
        _listeners.remove(callback)


def compile_entry_point(label: str, function: Callable[..., Any], *arguments: Any) -> CompiledFunction:
    """Compile a function that Python calls, once per process.

    Args:
        label: Its name in progress messages.
        function: The function.
        *arguments: Its argument types: `State` classes, int, bool, or results of `get_array_type`.
    """
    key = (function, *arguments)
    with _lock:
        if key not in _compiled:
            _compiled[key] = _compile_function(label, function, arguments)
        return _compiled[key]


def _compile_function(
    label: str, function: Callable[..., Any], arguments: tuple[Any, ...]
) -> CompiledFunction:
    classes = [each for each in arguments if isinstance(each, type) and issubclass(each, State)]
    plain = {int: types.int64, bool: types.boolean}
    signature = tuple(StateType(each) if each in classes else plain.get(each, each) for each in arguments)
    dispatcher: Any = numba.njit(**_ENTRY_POINT_OPTIONS)(function)
    if path := _get_cache_path(function, signature, classes):
        dispatcher._cache = _CacheEntry(path)
    with event.install_listener("numba:compile", _CompilationListener(label, dispatcher)):
        call = dispatcher.compile(signature)
    result = dispatcher.overloads[signature]
    return CompiledFunction(
        call, result.library.get_pointer_to_function(result.fndesc.llvm_func_name), dispatcher
    )


class _CompilationListener(event.Listener):
    def __init__(self, label: str, dispatcher: Any) -> None:
        self.label, self.dispatcher = label, dispatcher

    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"] is self.dispatcher:
            for listener in reversed(_listeners):
                listener(self.label)

    def on_end(self, ended: Any) -> None:
        pass


def list_root_modules(function: Callable[..., Any], classes: list[type[State]]) -> set[str]:
    """Return the names of the modules that define `function`, `classes`, their bases and their methods."""
    bases = [base for cls in classes for base in cls.__mro__[:-1]]
    methods = [value for base in bases for value in vars(base).values() if isfunction(value)]
    return {definition.__module__ for definition in (function, *bases, *methods)}


def _get_cache_path(function: Callable[..., Any], signature: Any, classes: list[type[State]]) -> Path | None:
    """Return None for users' rules, whose globals may change while their source does not."""
    modules = list_root_modules(function, classes)
    if any(module.partition(".")[0] not in CACHED_PACKAGES for module in modules):
        return None
    if (source_hash := compute_source_hash(modules)) is None:
        return None
    processor = cpu_target.target_context.codegen().magic_tuple()  # different CPUs may share a home directory
    settings = (sys.version, numba.config.BOUNDSCHECK, processor)  # type: ignore[attr-defined]
    key = f"{function.__name__} {signature} {settings} {source_hash}"
    return get_cache_directory() / "compiled" / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.nbc"


class _CacheEntry(NullCache):
    """One function's machine code on disk. An unreadable, corrupt or unwritable file is a cache miss."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def load_overload(self, signature: Any, target_context: Any) -> Any:
        try:
            content = self.path.read_bytes()
        except OSError:
            return None
        checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        with suppress(OSError):
            os.utime(self.path)
        target_context.refresh()
        return CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # it holds addresses that are valid in this process only
            return
        payload = serialize.dumps(result._reduce())
        with suppress(OSError):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically({self.path: hashlib.sha256(payload).digest() + payload})
            _delete_unused_entries(self.path.parent)


def _delete_unused_entries(directory: Path) -> None:
    for path in directory.glob("[0-9a-f]" * 32 + ".*"):
        if time.time() - path.stat().st_mtime > _MAX_UNUSED_S:
            path.unlink(missing_ok=True)

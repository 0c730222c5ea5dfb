"""Serializes a task with its policy file's sibling modules, and runs it on a worker that lacks them."""

import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import lru_cache
from io import BytesIO
from operator import getitem
from pathlib import Path
from pickle import loads
from tempfile import TemporaryDirectory
from types import LazyImportType, ModuleType
from typing import Any
from weakref import finalize

import cloudpickle

from cloudenvs.errors import PolicyError
from cloudenvs.policies.import_scope import ImportScope


@dataclass(frozen=True)
class SourceBundle:
    """What a worker needs to rebuild an `ImportScope`."""

    scope_id: str
    search_path: Sequence[Path] = field(compare=False)
    sources: Mapping[Path, bytes] = field(compare=False)


class _ModulePickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles `modules` by value. Unlike cloudpickle's own reducer, it allows import cycles."""

    def __init__(self, file: BytesIO, modules: Mapping[str, ModuleType]) -> None:
        super().__init__(file)
        self.modules = modules

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType) and value in self.modules.values():
            state = {name: item for name, item in vars(value).items() if name != "__builtins__"}
            return ModuleType, (value.__name__,), state
        if type(value) is LazyImportType:
            return getitem, ([value.resolve()], 0)
        return super().reducer_override(value)


def serialize_task(task: Callable[[], Any], modules: Mapping[str, ModuleType]) -> bytes:
    """Pickle `task`, and `modules` with the state that the policy file left in them.

    If one of the modules holds an object that cannot be pickled, such as a lock, the worker imports them.
    """
    registered = [module for module in modules.values() if module.__name__ in sys.modules]
    buffer = BytesIO()
    try:
        for module in registered:
            cloudpickle.register_pickle_by_value(module)
        _ModulePickler(buffer, modules).dump((modules, task))
        return buffer.getvalue()
    except Exception:  # a user's __reduce__ can raise anything
        pass
    finally:
        for module in set(registered):
            cloudpickle.unregister_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps(({}, task)))
    except Exception as error:
        raise PolicyError(f"Cannot pickle the policy for Dask. {type(error).__name__}: {error}") from error


def run_task(payload: bytes, bundle: SourceBundle | None) -> Any:
    """Run `payload`, the output of `serialize_task`, in the scope that `bundle` describes."""
    scope = _restore_scope(bundle) if bundle else None
    with scope.activate() if scope else nullcontext():
        try:
            modules, task = loads(payload)
        except Exception as error:
            raise PolicyError(
                f"A Dask worker cannot load the policy. {type(error).__name__}: {error}. "
                "Install the libraries that it imports on every worker."
            ) from error
        if scope:
            _register_modules(scope, modules)
        return task()


def _register_modules(scope: ImportScope, modules: Mapping[str, ModuleType]) -> None:
    """Make imports at call time find the unpickled `modules`, and the worker's copies of their submodules."""
    for name, module in modules.items():
        if "__path__" in vars(module):
            module.__path__ = [str(root.joinpath(*name.split("."))) for root in scope.search_path]
    scope.modules.update(modules)
    sys.modules.update(modules)


@lru_cache(maxsize=1)
def _restore_scope(bundle: SourceBundle) -> ImportScope:
    scope = ImportScope(bundle.search_path[0])
    scope.id, scope.search_path = bundle.scope_id, list(bundle.search_path)
    # On a shared file system the original files are used, so that data files beside them are found too.
    if all(path.is_file() and path.read_bytes() == source for path, source in bundle.sources.items()):
        return scope
    temporary_directory = TemporaryDirectory(prefix="cloudenvs-")
    finalize(scope, temporary_directory.cleanup)

    def relocate_path(path: Path) -> Path:
        return Path(temporary_directory.name).resolve().joinpath(*path.parts[1:])

    for path, source in bundle.sources.items():
        relocate_path(path).parent.mkdir(parents=True, exist_ok=True)
        relocate_path(path).write_bytes(source)
    scope.search_path = [relocate_path(path) for path in bundle.search_path]
    return scope

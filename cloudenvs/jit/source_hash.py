"""Hashes all the source that a compiled function can reach, by following imports from module to module."""

import ast
import hashlib
import sys
import time
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType

_IMPORT_TIME = time.time()


def find_dependencies(root_modules: Iterable[str]) -> set[str]:
    """Return the names of `root_modules` and of every module that they import, directly or not.

    The search skips the standard library, and does not enter third-party packages that have a version.
    """
    pending = list(root_modules)
    root_packages = {name.partition(".")[0] for name in pending}
    found: set[str] = set()
    while pending:
        name = pending.pop()
        package = name.partition(".")[0]
        if name in found or package in sys.stdlib_module_names or name not in sys.modules:
            continue
        if package not in root_packages and hasattr(sys.modules[package], "__version__"):
            found.add(package)
        else:
            found.add(name)
            pending += _list_imports(name)
    return found


def compute_source_hash(root_modules: Iterable[str]) -> str | None:
    """Return a SHA-256 of the source and version of each module in `find_dependencies(root_modules)`.

    Return None if a file has changed while this process runs: it may differ from the code that was imported.
    """
    digest = hashlib.sha256()
    for name in sorted(find_dependencies(root_modules)):
        path = _get_source_path(name)
        if path and _IMPORT_TIME < path.stat().st_mtime <= time.time():
            return None
        version = vars(sys.modules[name]).get("__version__")
        digest.update(f"{name} {version}".encode() + _read_source(name))
    return digest.hexdigest()


def _get_source_path(module_name: str) -> Path | None:
    path = Path(getattr(sys.modules[module_name], "__file__", None) or "")
    return path if path.suffix == ".py" and path.is_file() else None


def _read_source(module_name: str) -> bytes:
    path = _get_source_path(module_name)
    return path.read_bytes() if path else b""


@cache
def _list_imports(module_name: str) -> list[str]:
    names = []
    for statement in _iterate_import_statements(ast.parse(_read_source(module_name))):
        if isinstance(statement, ast.Import):
            names += [alias.name for alias in statement.names]
            continue
        relative_name = "." * statement.level + (statement.module or "")
        source = resolve_name(relative_name, sys.modules[module_name].__package__)
        for alias in statement.names:
            value = getattr(sys.modules.get(source), alias.name, None)
            if isinstance(value, ModuleType):
                names.append(value.__name__)
            else:  # `source` may re-export the name lazily
                names += [source, getattr(value, "__module__", None) or source]
    return names


def _iterate_import_statements(node: ast.AST) -> Iterator[ast.Import | ast.ImportFrom]:
    """Yield the eager imports that bind globals: a kernel can use no others."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Import | ast.ImportFrom):
            if not child.is_lazy:
                yield child
        elif isinstance(child, ast.If | ast.Try | ast.ExceptHandler | ast.With):
            yield from _iterate_import_statements(child)

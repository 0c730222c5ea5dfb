"""Gives each policy file its own `sys.path` entries and its own copies of the modules found there."""

import ast
import hashlib
import os
import sys
import sysconfig
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import product
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar
from uuid import uuid4

_OWN_PACKAGES = ("cloudenvs", "cloudenvs_baselines", "cloudenvs_agents")
_STDLIB_DIRECTORY = Path(sysconfig.get_path("stdlib"))


class ImportScope:
    """The import state of one policy file, which is in `sys.path` and `sys.modules` only while active.

    Swapping the interpreter's own tables, instead of renaming modules, keeps every import mechanism working:
    `import` at call time, `importlib`, `pickle` and Numba.

    Args:
        directory: The directory of the policy file.
        source: Its content.
    """

    _condition: ClassVar = threading.Condition()
    _active: ClassVar[ImportScope | None] = None
    _activation_count: ClassVar = 0
    _scanned_module_count: int

    def __init__(self, directory: Path, source: bytes = b"") -> None:
        self.id = uuid4().hex
        self.directory, self.source = directory, source  # of the policy file
        self.search_path = [directory.resolve()]  # grows if the policy file extends sys.path
        self.modules: dict[str, ModuleType] = {}  # those found on `search_path`
        self.checksums: dict[str, str] = {}  # {path: SHA-256} of every user module imported so far

    @contextmanager
    def activate(self) -> Iterator[None]:
        """Install this scope. Threads may share it; a different scope blocks until they have all left."""
        with self._condition:
            self._condition.wait_for(lambda: ImportScope._active is None or ImportScope._active.id == self.id)
            if ImportScope._active is None:
                self._install()
                ImportScope._active = self
            active = ImportScope._active
            ImportScope._activation_count += 1
        try:
            yield
        finally:
            with self._condition:
                ImportScope._activation_count -= 1
                if not ImportScope._activation_count:
                    ImportScope._active = None
                    self._condition.notify_all()
                    active._uninstall()

    def collect_sources(self) -> dict[Path, bytes]:
        """Read the modules on `search_path` that were imported, or that an `import` statement names."""
        pending = [path for module in self.modules.values() if (path := _get_file(module))]
        pending += _find_imported_files(self.source, self.search_path[0], self.search_path)
        sources: dict[Path, bytes] = {}
        while pending:
            if (path := pending.pop()) not in sources and path.is_file():
                sources[path] = path.read_bytes()
                self._record_checksum(path)
                pending += _find_imported_files(sources[path], path.parent, self.search_path)
        return sources

    def update_checksums(self) -> dict[str, str]:
        """While the scope is active, add newly imported user modules to `checksums`, and return it."""
        if len(sys.modules) != self._scanned_module_count:  # a scan is too slow to repeat for every chunk
            self._scanned_module_count = len(sys.modules)
            for module in self._find_imported_modules().values():
                if (path := _get_file(module)) and not _is_library(path):
                    self._record_checksum(path)
        return self.checksums

    def _find_imported_modules(self) -> dict[str, ModuleType]:
        return {
            name: module
            for name, module in sys.modules.copy().items()
            if name not in self._outer_names
            and name.partition(".")[0] not in _OWN_PACKAGES
            and isinstance(module, ModuleType)
        }

    def _install(self) -> None:
        self._scanned_module_count = 0
        self._outer_path, self._outer_names = list(sys.path), set(sys.modules)
        # Installed libraries take precedence over sibling modules; the working directory does not.
        library_entries = [entry for entry in sys.path if _is_library(Path(entry))]
        other_entries = [entry for entry in sys.path if entry not in library_entries]
        sys.path[:] = [*library_entries, *map(str, self.search_path), *other_entries]
        self._initial_path = list(sys.path)
        sys.modules.update(self.modules)

    def _uninstall(self) -> None:
        added_entries = [entry for entry in sys.path if entry not in self._initial_path]
        # `sys.path.insert(0, ...)` keeps its precedence over the policy file's directory.
        entries = [
            Path(entry).resolve()
            for entry in sys.path
            if (entry in added_entries and not _is_library(Path(entry))) or Path(entry) in self.search_path
        ]
        self.search_path = list(dict.fromkeys([*entries, *self.search_path]))
        imported = self._find_imported_modules()
        self.update_checksums()
        packages = {name for name, module in imported.items() if self._is_on_search_path(module)}
        packages.update(self.modules)
        for name in imported:
            if name.partition(".")[0] in packages:
                self.modules[name] = sys.modules.pop(name)
        sys.path[:] = self._outer_path + [entry for entry in added_entries if _is_library(Path(entry))]

    def _is_on_search_path(self, module: ModuleType) -> bool:
        spec = _get_namespace(module).get("__spec__")
        if spec is None or "." in spec.name:
            return False
        locations = spec.submodule_search_locations or ([spec.origin] if spec.has_location else [])
        return any(
            not _is_library(path) and path.parent.resolve() in self.search_path
            for path in map(Path, locations)
        )

    def _record_checksum(self, path: Path) -> None:
        # Relative to the directory as it was given, so that a moved project still resumes.
        key = str(self.directory / os.path.relpath(path, self.directory.resolve()))
        if key not in self.checksums and (checksum := compute_checksum(path)):
            self.checksums[key] = checksum


def compute_checksum(path: Path) -> str | None:
    """Return the SHA-256 of the file at `path`, or None if it cannot be read."""
    try:
        return hashlib.sha256(path.read_bytes()).hexdigest()
    except OSError:
        return None


def _is_library(path: Path) -> bool:
    return path.is_relative_to(_STDLIB_DIRECTORY) or not {"site-packages", "dist-packages"}.isdisjoint(
        path.parts
    )


def _get_namespace(module: ModuleType) -> dict[str, Any]:
    """Return a module's globals without triggering a lazy loader."""
    namespace: dict[str, Any] = object.__getattribute__(module, "__dict__")
    return namespace


def _get_file(module: ModuleType) -> Path | None:
    file = _get_namespace(module).get("__file__")
    return Path(file).absolute() if isinstance(file, str) else None


def _find_imported_files(source: bytes, directory: Path, search_path: Sequence[Path]) -> Iterator[Path]:
    """Yield the files that the `import` statements in `source` can load, at any nesting depth."""
    with suppress(SyntaxError):  # an extension module, or an error that its import will report
        for node in ast.walk(ast.parse(source)):
            if not isinstance(node, ast.Import | ast.ImportFrom):
                continue
            package, level = getattr(node, "module", None) or "", getattr(node, "level", 0)
            roots = [directory, *directory.parents][level - 1 : level] if level else search_path
            for root, alias in product(roots, node.names):
                for part in f"{package}.{alias.name}".strip(".").split("."):
                    root /= part
                    yield from filter(Path.is_file, (root.with_suffix(".py"), root / "__init__.py"))

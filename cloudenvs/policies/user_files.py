"""Imports the policies that `file.py:name` refers to."""

import re
import traceback
from pathlib import Path
from typing import Any

from cloudenvs.errors import InputError, make_unknown_choice_error
from cloudenvs.policies.import_scope import ImportScope
from cloudenvs.policies.registry import PolicySpec

REFERENCE = re.compile(r"(?P<path>.+?\.py)(?::(?P<name>\w*)\s*(?P<arguments>\(.*)?)?", re.DOTALL)


class UserFiles:
    """Executes each file once, however many of its policies are used."""

    def __init__(self) -> None:
        self._files: dict[Path, tuple[dict[str, Any], ImportScope]] = {}

    def load_object(self, path: Path, name: str | None) -> tuple[Any, ImportScope]:
        """Return the global `name` of the file at `path`, and the file's import scope."""
        if path.resolve() not in self._files:
            self._files[path.resolve()] = _execute_file(path)
        namespace, scope = self._files[path.resolve()]
        names = [
            key for key, value in namespace.items() if _is_user_defined(value) and not key.startswith("_")
        ]
        if not name:
            example = names[-1] if names else "my_rule"
            raise InputError(f"Name the policy in the file, as in {path}:{example}.")
        if name not in namespace:
            raise make_unknown_choice_error(f"name in {path}:", name, names)
        return namespace[name], scope


def _is_user_defined(value: Any) -> bool:
    return isinstance(value, PolicySpec) or getattr(value, "__module__", None) == __name__


def _execute_file(path: Path) -> tuple[dict[str, Any], ImportScope]:
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    scope = ImportScope(path.resolve().parent if path.is_symlink() else path.parent, source)
    # The file runs under this module's name. Numba and dataclasses need one that every worker can import, and
    # since pickle will not find the file's functions under it, it serializes them by value.
    namespace = {"__name__": __name__, "__file__": str(path.resolve())}
    try:
        with scope.activate():
            exec(compile(source, str(path), "exec"), namespace)
    except (Exception, SystemExit) as error:
        raise InputError(f"Cannot import {_describe_import_error(error, path)}") from error
    return namespace, scope


def _describe_import_error(error: BaseException, path: Path) -> str:
    lines = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
    ]
    message = str(error)
    if isinstance(error, SyntaxError) and not lines:
        lines, message = [error.lineno], error.msg
    if isinstance(error, SystemExit):
        message = f'sys.exit({error.code!r}) was called. Put script code under `if __name__ == "__main__":`.'
    first_line = message.strip().partition("\n")[0]
    location = f"{path}, line {lines[-1]}" if lines and lines[-1] else path
    return f"{location}: {type(error).__name__}: {first_line}"

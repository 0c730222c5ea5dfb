"""The cache directory, atomic writes, and checks of output directories."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import datetime
from itertools import chain, count
from pathlib import Path

import platformdirs

from cloudenvs.errors import InputError

DEFAULT_RUNS_DIRECTORY = Path("results")  # the parent of each run's directory, if the caller names none


def get_cache_directory() -> Path:
    """Return the directory for compiled code and downloads: `CLOUDENVS_CACHE`, or the user's cache."""
    return Path(os.environ.get("CLOUDENVS_CACHE") or platformdirs.user_cache_dir("cloudenvs"))


@contextmanager
def add_path_to_errors(path: Path) -> Iterator[None]:
    """Make an `OSError` name `path`. The error of a failed `write` or `fsync` names no file."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


def write_atomically(files: Mapping[Path, str | bytes]) -> None:
    """Write `files`, given as `{path: content}`, through temporary files.

    After a crash, each path holds its old content or its new content. A full disk leaves every path
    unchanged, and raises an `OSError` that names the path. Symbolic links are followed.
    """
    temporary_paths = {path: path.resolve().with_name(f".{os.urandom(16).hex()}.partial") for path in files}
    try:
        for path, content in files.items():
            with add_path_to_errors(path), temporary_paths[path].open("wb") as file:
                file.write(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
                file.flush()
                os.fsync(file.fileno())
        for path, temporary_path in temporary_paths.items():
            with add_path_to_errors(path):
                temporary_path.replace(path.resolve())
    finally:
        for temporary_path in temporary_paths.values():
            with suppress(OSError):
                temporary_path.unlink()


def write_files(directory: Path, files: Mapping[str, str | bytes]) -> None:
    """Create `directory` and atomically write `files`, given as `{name: content}`, or raise `InputError`."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        write_atomically({directory / name: content for name, content in files.items()})
    except OSError as error:
        raise build_write_error(error.filename, error) from error


def build_write_error(path: Path, error: OSError) -> InputError:
    """Return an `InputError` that reports `error` as a failure to write `path`."""
    return InputError(f"Cannot write {path}: {error.strerror or error}.")


def validate_output_directory(directory: Path, protected_names: Iterable[str] = ()) -> None:
    """Raise `InputError` if `directory` cannot be written, or holds a file in `protected_names`.

    The directory need not exist, and is not created.
    """
    ancestor = next(path for path in (directory, *directory.absolute().parents) if os.path.lexists(path))
    prefix, advice = f"Cannot write results to {directory}", "Choose another --out"
    try:
        with suppress(FileNotFoundError, NotADirectoryError):
            directory.stat()  # reports a name that is too long, or a parent that cannot be searched
    except OSError as error:
        raise InputError(f"{prefix}: {error.strerror}. {advice}.") from error
    if not ancestor.is_dir():
        raise InputError(f"{prefix}: {ancestor} is not a directory. {advice}.")
    if not os.access(ancestor, os.W_OK | os.X_OK):
        raise InputError(f"{prefix}: {ancestor} is read-only. {advice}.")
    if existing_names := [name for name in protected_names if os.path.lexists(directory / name)]:
        raise InputError(
            f"{directory} already holds {', '.join(existing_names)}. {advice}, or add --overwrite."
        )


def create_run_directory(parent: Path, created: datetime) -> Path:
    """Create a directory in `parent` that is named after the time `created`, and that no other run has."""
    parent.mkdir(parents=True, exist_ok=True)
    name = f"{created:%Y-%m-%d_%H%M%S}"
    for directory_name in chain([name], (f"{name}_{suffix}" for suffix in count(2))):
        with suppress(FileExistsError):
            (parent / directory_name).mkdir()
            break
    return parent / directory_name

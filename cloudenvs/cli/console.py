"""Console output. Results go to standard output; progress, warnings and errors go to standard error."""

import logging
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column, Table
from rich.text import Text

lazy from cloudenvs.jit.cache import listen_for_compilation

KIND_STYLES = {"paper": "dark_orange3", "heuristic": "none", "learned": "green", "custom": "magenta"}


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Rich would exit, so that `cloudenvs bench | head` would never write its results."""
        self.quiet = True
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())


def get_console(*, stderr: bool = False) -> Console:
    """Return a console, for standard error if `stderr`, that prints `[red]` or `:smile:` literally."""
    return _Console(stderr=stderr, markup=False, emoji=False, highlight=False)


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR:
            show_error(record.getMessage())
        else:
            get_console(stderr=record.levelno > logging.INFO).print(record.getMessage(), soft_wrap=True)


@contextmanager
def show_log_messages() -> Iterator[None]:
    """Print the library's log messages: information on standard output, and warnings on standard error."""
    logger, handler = logging.getLogger("cloudenvs"), _ConsoleHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    logger.propagate = False  # a policy file may configure the root logger
    try:
        yield
    finally:
        logger.setLevel(logging.NOTSET)
        logger.removeHandler(handler)
        logger.propagate = True


def create_table(*columns: Column | str) -> Table:
    """Return an empty table of `columns`, in the style that all commands use."""
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)


def _show_message(prefix: str, style: str, message: str) -> None:
    get_console(stderr=True).print(Text.assemble((prefix, style), message), soft_wrap=True)


def show_error(message: str) -> None:
    """Print `message` as an error, on standard error."""
    _show_message("Error: ", "bold red", message)


@contextmanager
def show_warnings() -> Iterator[None]:
    """Show warnings as one line each, without the source code that raised them."""
    with warnings.catch_warnings(action="default", category=UserWarning):
        warnings.showwarning = lambda message, *_, **__: _show_message(
            "Warning: ", "bold yellow", str(message)
        )
        yield


@contextmanager
def show_progress_bar(environment: str) -> Iterator[Callable[[str, int, int], None]]:
    """Yield a `progress` callback that draws a bar for `environment`. Compilation is shown too."""
    console = get_console(stderr=True)
    label = TextColumn("{task.description}", markup=False, table_column=Column(width=40, no_wrap=True))
    columns = label, BarColumn(None), MofNCompleteColumn(), TimeElapsedColumn()
    bar = Progress(*columns, console=console, transient=True, expand=True, disable=not console.is_terminal)
    task = bar.add_task(environment, total=None)
    is_announced = False

    def show_compilation(name: str) -> None:
        nonlocal is_announced
        if not is_announced:
            console.print("Compiling environments and policies; later runs reuse the code.", style="dim")
            is_announced = True
        bar.update(task, description=f"compiling {name}")

    def update_bar(policy: str, finished_count: int, total: int) -> None:
        bar.update(task, description=f"{environment}: {policy}", completed=finished_count, total=total)

    with bar, listen_for_compilation(show_compilation):
        yield update_bar

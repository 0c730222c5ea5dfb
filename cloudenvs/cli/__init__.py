"""The `cloudenvs` command. Commands import large libraries lazily, so that `--help` is fast."""

import os
import sys
from collections.abc import Sequence

import typer

from cloudenvs.cli.commands.bench import run_bench_command
from cloudenvs.cli.commands.fetch import fetch
from cloudenvs.cli.commands.list import list_contents
from cloudenvs.cli.commands.render import render
from cloudenvs.cli.commands.reproduce import reproduce
from cloudenvs.cli.commands.suite import run_suite_command
from cloudenvs.cli.commands.train import train
from cloudenvs.cli.commands.tune import tune
from cloudenvs.cli.console import show_error, show_log_messages, show_warnings
from cloudenvs.cli.interrupts import exit_on_blocked_interrupt
from cloudenvs.errors import InputError

app = typer.Typer(
    help="Benchmark cloud scheduling policies on the same episodes.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command("bench")(run_bench_command)
app.command("suite")(run_suite_command)
app.command("train")(train)
app.command("tune")(tune)
app.command("reproduce")(reproduce)
app.command("render")(render)
app.command("fetch")(fetch)
app.command("list")(list_contents)


def main(arguments: Sequence[str] | None = None) -> None:
    """Run the command in `arguments` (default: `sys.argv`). Exit with 2 on bad input or an I/O error."""
    try:
        with exit_on_blocked_interrupt(), show_log_messages(), show_warnings():
            app(arguments, prog_name="cloudenvs")
    except (InputError, OSError) as error:
        show_error(_describe_os_error(error) if isinstance(error, OSError) else str(error))
        raise SystemExit(2) from None
    except MemoryError as error:
        show_error(f"Out of memory. {error}")
        raise SystemExit(1) from None


def _describe_os_error(error: OSError) -> str:
    filename = error.filename
    try:
        sys.stdout.flush()
    except OSError:
        filename = "standard output"
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes it again at exit
    reason = error.strerror or str(error)
    return f"{filename}: {reason}." if filename else f"{reason}."

"""Prints a benchmark's progress and rankings."""

import textwrap
from collections.abc import Sequence
from contextlib import ExitStack

import pandas as pd
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from cloudenvs.cli.console import KIND_STYLES, create_table, get_console, show_progress_bar
from cloudenvs.experiments.results import Result, TraceRecord
from cloudenvs.reports import tables

MAX_NAME_WIDTH = 28
TITLE_WIDTH = 6
WIDE_TABLE_COLUMNS = 5


class ResultPrinter(ExitStack):
    """The callbacks of `run_benchmark`. Each ranking has a progress bar, which its table replaces."""

    def start_progress_bar(self, environment: str) -> None:
        """Replace the current progress bar with one for `environment`."""
        self.close()
        self._update_bar = self.enter_context(show_progress_bar(environment))

    def show_progress(self, label: str, finished_count: int, total_count: int) -> None:
        """Show that the policy `label` is running, with `finished_count` of `total_count` episodes done."""
        self._update_bar(label, finished_count, total_count)

    def show_result(self, result: Result, traces: Sequence[TraceRecord]) -> None:
        """Remove the progress bar, and print `result` with the notes on `traces`."""
        self.close()
        console = get_console()
        console.print(Text.assemble("\n", (result.title, "bold"), ": ", tables.describe_episodes(result)))
        for paragraph in result.simulation:
            console.print(paragraph)
        console.print(tables.describe_ranking(result), style="dim")
        parts = [tables.build_main_table(result)]
        if not _is_within_width(console, _build_table(parts[0], result)):
            parts = [tables.build_ranking_table(result), tables.build_summary_table(result)]
        for part in filter(lambda part: not part.empty, parts):
            console.print("", _build_table(part, result))
        if (trace_table := tables.build_trace_table(result)) is not None:
            console.print("", tables.describe_trace_table(result), sep="\n")
            _show_wide_table(trace_table)
        if notes := tables.list_notes(result, traces):
            console.print("", *notes, sep="\n")


def show_sweep(results: Sequence[Result]) -> None:
    """Print the ranked metric of each policy at each swept value, from one environment's `results`."""
    get_console().print(
        Text.assemble("\n", (results[0].definition.name, "bold"), ": ", tables.describe_sweep(results))
    )
    _show_wide_table(tables.build_sweep_table(results))


def _show_wide_table(cells: pd.DataFrame) -> None:
    for start in range(0, len(cells.columns), WIDE_TABLE_COLUMNS):
        part = cells.iloc[:, start : start + WIDE_TABLE_COLUMNS]
        values = (Column(title, justify="right", overflow="fold") for title in part.columns)
        table = create_table(Column("policy", max_width=MAX_NAME_WIDTH, overflow="fold"), *values)
        for row in part.itertuples():
            table.add_row(*row)
        get_console().print("", table)


def _is_within_width(console: Console, table: Table) -> bool:
    unbounded_options = console.options.update_width(10_000)
    return console.measure(table, options=unbounded_options).maximum <= console.width


def _build_table(cells: pd.DataFrame, result: Result) -> Table:
    table = create_table(
        Column("#", justify="right"), Column("policy", max_width=MAX_NAME_WIDTH, overflow="fold")
    )
    for title, column in cells.items():
        # Long titles wrap, so that more columns fit.
        width = max(map(len, [*column, *textwrap.wrap(str(title), TITLE_WIDTH, break_long_words=False)]))
        style = "dim" if str(title).endswith("CI") else None
        table.add_column(str(title), justify="right", width=width, style=style, overflow="fold")
    for rank, (policy, *row) in enumerate(cells.itertuples(), start=1):
        name = Text(policy, KIND_STYLES[result.ranking["kind"][policy]])
        table.add_row(str(rank), name, *row, style="bold" if rank == 1 else None)
    return table

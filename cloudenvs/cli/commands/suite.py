"""`cloudenvs suite`: passes its options to `run_suite`, and prints the scores."""

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from rich.table import Column
from rich.text import Text
from typer import Argument, Exit, Option

from cloudenvs.cli import options
from cloudenvs.cli.commands.bench import POLICY_FAILED_STATUS
from cloudenvs.cli.console import create_table, get_console
from cloudenvs.errors import InputError
from cloudenvs.filesystem import DEFAULT_RUNS_DIRECTORY
from cloudenvs.registry import BUILT_IN_NAMES
lazy from cloudenvs.cli.ranking import MAX_NAME_WIDTH, ResultPrinter
lazy from cloudenvs.experiments.suite.results import SuiteResult
lazy from cloudenvs.reports import suite_tables
lazy from cloudenvs.reports.suite import run_suite

_LABELED_POLICY = re.compile(r"(?P<label>[^=(/\\]+)=(?P<policy>.+)")
CASE_COLUMNS = 8  # of one table in the terminal


def run_suite_command(
    environments: Annotated[
        list[str] | None,
        Argument(metavar="ENV", help=f"Any of: {', '.join(BUILT_IN_NAMES)}.", show_default="all"),
    ] = None,
    policy: Annotated[
        list[str] | None,
        Option(
            metavar="[LABEL=]NAME",
            help="A policy, as in bench. Repeat a LABEL, or give it a glob, for several training runs.",
            show_default="the shipped agents and untuned baselines",
        ),
    ] = None,
    trace: options.Traces = None,
    trace_format: options.TraceFormat = None,
    columns: options.Columns = None,
    interval: options.Interval = None,
    time_unit: options.TimeUnit = None,
    usage_unit: options.UsageUnit = None,
    long_gaps: options.LongGaps = None,
    no_traces: Annotated[
        bool, Option("--no-traces", help="Leave out the fetched traces.", rich_help_panel="Trace")
    ] = False,
    episodes: Annotated[
        int | None, Option(metavar="N", help="Limit each case's episodes, for a quick, nonstandard run.")
    ] = None,
    threads: Annotated[
        int | None,
        Option(metavar="N", help="Threads to use. Results do not depend on it.", show_default="all cores"),
    ] = None,
    scheduler: options.Scheduler = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where to write the results.", show_default="a new directory in results/"),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace earlier results in --out.")] = False,
    resume: Annotated[bool, Option("--resume", help="Continue the interrupted run in --out.")] = False,
) -> None:
    """Score policies on the standard suite, against baselines that are tuned for each case."""
    if trace and no_traces:
        raise InputError("Give --trace or --no-traces, not both.")
    traces = options.parse_trace_options(
        trace,
        trace_format,
        columns,
        interval,
        None,
        time_unit=time_unit,
        usage_unit=usage_unit,
        long_gaps=long_gaps,
    )
    with ResultPrinter() as printer:

        def show_result(result: SuiteResult) -> None:
            printer.close()
            _show_scores(result)

        suite = run_suite(
            environments,
            _parse_runs(policy) if policy else None,
            traces=replace(traces, sources=[]) if no_traces else traces,
            episodes=episodes,
            threads=(os.process_cpu_count() or 1) if threads is None else threads,
            scheduler=scheduler,
            output_directory=out or DEFAULT_RUNS_DIRECTORY,
            create_subdirectory=out is None,
            overwrite=overwrite,
            resume=resume,
            progress=printer.show_progress,
            on_start=printer.start_progress_bar,
            on_result=show_result,
        )
    if suite.output_directory:
        files = "scores.csv, summary.csv, suite.json and export/"
        get_console().print(
            f"\nWrote {suite.output_directory / 'report.html'}, with {files}.", soft_wrap=True
        )
    if suite.failures:
        raise Exit(POLICY_FAILED_STATUS)


def _parse_runs(texts: Sequence[str]) -> dict[str, list[str]]:
    """Group `texts`, the values of `--policy`, by label. A labeled glob adds a run for each match."""
    runs: dict[str, list[str]] = {}
    for text in dict.fromkeys(texts):
        match = None if os.path.lexists(text) else _LABELED_POLICY.fullmatch(text)
        label, policy = match.group("label", "policy") if match else (text, text)
        policies = [policy]
        is_glob = "*" in policy.partition("(")[0] and not os.path.lexists(policy)
        if match and is_glob and not (policies := sorted(glob.glob(policy))):  # noqa: PTH207 - may be absolute
            raise InputError(f"--policy {text} matches no file.")
        runs.setdefault(label, []).extend(policies)
    return runs


def _show_scores(result: SuiteResult) -> None:
    console, cases = get_console(), suite_tables.build_case_table(result)
    title = Text.assemble(
        "\n", (result.cases[0].environment, "bold"), ": ", suite_tables.describe_suite(result)
    )
    console.print(title)
    parts = [cases.iloc[:, start : start + CASE_COLUMNS] for start in range(0, cases.shape[1], CASE_COLUMNS)]
    for cells in (suite_tables.build_summary_table(result), *parts):
        values = (Column(title, justify="right", overflow="fold") for title in cells.columns)
        table = create_table(Column("policy", max_width=MAX_NAME_WIDTH, overflow="fold"), *values)
        for row in cells.itertuples():
            table.add_row(*row)
        console.print("", table)
    if notes := suite_tables.list_notes(result):
        console.print("", *notes, sep="\n")

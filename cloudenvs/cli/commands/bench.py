"""`cloudenvs bench`: passes its options to `run_benchmark`, and prints the rankings."""

import gc
from functools import cache
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from cloudenvs.cli import options
from cloudenvs.cli.console import get_console
from cloudenvs.filesystem import DEFAULT_RUNS_DIRECTORY
from cloudenvs.registry import ENVIRONMENTS
lazy from cloudenvs.cli.ranking import ResultPrinter, show_sweep
lazy from cloudenvs.reports.benchmark import run_benchmark

POLICY_FAILED_STATUS = 1


@cache
def _freeze_imported_objects() -> None:
    """Exempt the libraries' objects from garbage collection, whose scans of them slow the run and the exit.

    It must run before any policy file does, so that the files which that opens are still flushed at exit.
    """
    gc.freeze()


def run_bench_command(
    environments: Annotated[
        list[str] | None,
        Argument(
            metavar="ENV",
            help=f"Any of: {', '.join(ENVIRONMENTS)}.",
            show_default="all that can replay --trace",
        ),
    ] = None,
    policy: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="A baseline, my_file.py:my_rule or a saved agent's path. Repeat for more.",
            show_default="the baselines",
        ),
    ] = None,
    baselines: Annotated[
        bool | None,
        Option(help="Rank the baselines too.", show_default="if every --policy is your own"),
    ] = None,
    sweep: Annotated[
        list[str] | None, Option(metavar="KEY=A,B,C", help="Vary a config key or a policy's parameter.")
    ] = None,
    rank_by: Annotated[
        str, Option(metavar="METRIC", help="The metric to rank by. Add :max or :min to set the direction.")
    ] = "cost",
    reference: Annotated[
        str | None,
        Option(metavar="POLICY", help="Take the paired differences from it.", show_default="the best"),
    ] = None,
    metrics: Annotated[
        str | None,
        Option(metavar="A,B,C", help="The metrics in the tables and exports.", show_default="a summary"),
    ] = None,
    observation: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="dict or flat, for your Python policies.",
            show_default="the model's, or dict",
        ),
    ] = None,
    scenario: options.Scenario = None,
    settings: options.Settings = None,
    machines: options.Machines = None,
    machine_columns: options.MachineColumns = None,
    vm_sizes: options.VmSizes = None,
    trace: options.Traces = None,
    trace_format: options.TraceFormat = None,
    columns: options.Columns = None,
    interval: options.Interval = None,
    time_unit: options.TimeUnit = None,
    usage_unit: options.UsageUnit = None,
    long_gaps: options.LongGaps = None,
    split: options.Split = None,
    episodes: Annotated[
        int | None, Option(metavar="N", help="Episodes per policy and trace.", show_default="by scenario")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The first episode's seed.")] = 0,
    threads: Annotated[
        int | None, Option(metavar="N", help="Cores to use. Results do not depend on it.", show_default="all")
    ] = None,
    scheduler: options.Scheduler = None,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where to write the results.", show_default="a new directory in results/"),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace earlier results in --out.")] = False,
    resume: Annotated[bool, Option("--resume", help="Continue the interrupted run in --out.")] = False,
    export: Annotated[
        bool, Option("--export", help="Also write tables as Markdown and LaTeX, and figures as SVG and PDF.")
    ] = False,
    record: Annotated[
        bool,
        Option("--record", help="Also write and plot each policy's first episode in detail, as Parquet."),
    ] = False,
) -> None:
    """Rank policies on the same episodes, and write results.csv, run.json and report.html."""
    traces = options.parse_trace_options(
        trace,
        trace_format,
        columns,
        interval,
        split,
        time_unit=time_unit,
        usage_unit=usage_unit,
        long_gaps=long_gaps,
    )
    with ResultPrinter() as printer:
        _freeze_imported_objects()
        run = run_benchmark(
            environments,
            list(dict.fromkeys(policy)) if policy else None,
            episodes=episodes,
            seed=seed,
            scenario=scenario,
            config=options.parse_overrides(settings, machines, machine_columns, vm_sizes),
            trace=traces.sources,
            trace_format=traces.format,
            columns=traces.columns,
            interval=traces.interval,
            time_unit=traces.time_unit,
            usage_unit=traces.usage_unit,
            long_gaps=traces.long_gaps,
            split=traces.split,
            baselines=baselines,
            sweep=options.parse_sweep(sweep),
            rank_by=rank_by,
            reference=reference,
            metrics=None if metrics is None else [name.strip() for name in metrics.split(",")],
            observation=observation,
            threads=threads,
            scheduler=scheduler,
            output_directory=out or DEFAULT_RUNS_DIRECTORY,
            create_subdirectory=out is None,
            overwrite=overwrite,
            resume=resume,
            export=export,
            record=record,
            progress=printer.show_progress,
            on_start=printer.start_progress_bar,
            on_result=printer.show_result,
        )
    for results in run.by_environment.values():
        if results[0].sweep:
            show_sweep(results)
    if run.output_directory:
        *names, last_name = ["results.csv", "run.json", *["export/"] * export, *["records/"] * record]
        files = f"{', '.join(names)} and {last_name}"
        get_console().print(f"\nWrote {run.output_directory / 'report.html'}, with {files}.", soft_wrap=True)
    if run.failures:
        raise Exit(POLICY_FAILED_STATUS)

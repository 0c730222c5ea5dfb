"""`cloudenvs reproduce`: the command line of `reproduce_paper`."""

from pathlib import Path
from typing import Annotated

from rich.table import Column
from rich.text import Text
from typer import Argument, Option

from cloudenvs.cli import options
from cloudenvs.cli.console import create_table, get_console, show_progress_bar
from cloudenvs.errors import InputError
from cloudenvs.registry import ENVIRONMENTS
lazy from cloudenvs.reports.claims_page import CLAIMS_CSV, CLAIMS_HTML, PaperResult
lazy from cloudenvs.reports.reproduction import reproduce_paper

VERDICT_STYLES = {"holds": "green", "partly": "yellow", "no": "red"}


def reproduce(
    environments: Annotated[
        list[str] | None,
        Argument(metavar="ENV", help=f"Any of: {', '.join(ENVIRONMENTS)}.", show_default="all with a paper"),
    ] = None,
    trace: options.Traces = None,
    trace_format: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="One format for all traces, or one for each.", rich_help_panel="Trace"),
    ] = None,
    columns: options.Columns = None,
    interval: options.Interval = None,
    time_unit: options.TimeUnit = None,
    usage_unit: options.UsageUnit = None,
    long_gaps: options.LongGaps = None,
    split: options.Split = None,
    episodes: Annotated[
        int | None, Option(metavar="N", help="Episodes per policy and setting.", show_default="by paper")
    ] = None,
    seed: Annotated[int, Option(metavar="N", help="The first episode's seed.")] = 0,
    threads: Annotated[int, Option(metavar="N", help="Threads to use. Results do not depend on it.")] = 1,
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where to write the results.", show_default="a new directory in results/"),
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace earlier claims in --out.")] = False,
) -> None:
    """Test each paper's claims, redraw its figures, and write claims.html and claims.csv."""
    selections = [
        options.parse_trace_options(
            paths,
            format_name,
            columns,
            interval,
            split,
            time_unit=time_unit,
            usage_unit=usage_unit,
            long_gaps=long_gaps,
        )
        for paths, format_name in _pair_paths_with_formats(trace or [], trace_format or [])
    ]
    directory, _ = reproduce_paper(
        environments,
        out,
        trace=selections,
        episodes=episodes,
        seed=seed,
        threads=threads,
        overwrite=overwrite,
        open_progress=show_progress_bar,
        on_result=_show_paper_result,
    )
    get_console().print(
        f"\nWrote {directory / CLAIMS_HTML}, which states the rules, and {CLAIMS_CSV}.", soft_wrap=True
    )


def _pair_paths_with_formats(paths: list[str], formats: list[str]) -> list[tuple[list[str], str | None]]:
    """Allow a format per path, so that one run can take both jobs and usage."""
    if len(formats) <= 1:
        return [(paths, formats[0] if formats else None)]
    if len(formats) != len(paths):
        raise InputError(f"Give --trace-format once, or once for each of the {len(paths)} --trace options.")
    return [([path], format_name) for path, format_name in zip(paths, formats, strict=True)]


def _show_paper_result(paper: PaperResult) -> None:
    console = get_console()
    console.print(Text.assemble("\n", (paper.runner.environment, "bold"), f": {paper.verdict_summary}"))
    console.print(paper.description, style="dim")
    unwrapped_columns = Column("verdict", no_wrap=True), Column("basis", no_wrap=True)
    table = create_table("claim", Column("claimed", max_width=14), "measured ±95%", *unwrapped_columns)
    for claim in paper.results.claims:
        measured = "\n".join(f"{check.text} {check.label}".strip() for check in claim.checks)
        verdict = Text(claim.verdict, VERDICT_STYLES[claim.verdict])
        table.add_row(claim.subject, claim.claimed, measured, verdict, claim.basis)
    console.print(table)
    for note in paper.notes:
        console.print(note, style="dim")

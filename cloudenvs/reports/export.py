"""The report's tables as Markdown and LaTeX, and its figures as SVG and PDF, for use in a paper."""

import re
from collections.abc import Callable, Iterable, Iterator

import pandas as pd

from cloudenvs.experiments.results import Chart, Run
from cloudenvs.reports import figures, tables
from cloudenvs.reports.record_figures import build_record_charts

_MARKDOWN_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "\\`*_[]|"}
    | {character: f"&#{ord(character)};" for character in "<>&$~"}
)
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {
        character: f"{{{character}}}" for character in "[]*`"
    }  # LaTeX would parse [ and * as options of the preceding line break
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
)


def build_export_files(run: Run) -> dict[str, str | bytes]:
    """Return `{file name: content}` for every table and figure of `run`."""
    files: dict[str, str | bytes] = {}
    for stem, table, caption, charts in _iterate_tables(run):
        files[f"{stem}.md"] = format_markdown_table(table, caption)
        files[f"{stem}.tex"] = format_latex_table(table, caption)
        for name, chart in charts.items():
            files |= {f"{name}.{suffix}": figures.render_chart(chart, suffix) for suffix in ("svg", "pdf")}
    return files


def _iterate_tables(run: Run) -> Iterator[tuple[str, pd.DataFrame, str, dict[str, Chart]]]:
    """Yield each table's file stem, cells and caption, and its charts by file stem."""
    for environment, results in run.by_environment.items():
        if results[0].sweep:
            stem, caption = f"{environment}-sweep", f"{environment}: {tables.describe_sweep(results)}"
            yield stem, tables.build_sweep_table(results), caption, {stem: figures.build_sweep_chart(results)}
        for index, result in enumerate(results, start=1):
            # A swept value may be any text, so files are numbered instead.
            stem = f"{environment}-{index}" if len(results) > 1 else environment
            sentences = [
                f"{result.title}: {tables.describe_episodes(result)}.",
                *result.simulation,
                tables.describe_ranking(result),
                *tables.list_notes(result, run.traces),
            ]
            if failed := run.failures.get(result.title):
                sentences.append(f"Failed, and left out: {', '.join(failed)}.")
            charts = {
                f"{stem}-{chart.name}": chart
                for chart in [*figures.build_result_charts(result), *build_record_charts(result)]
            }
            yield stem, tables.build_main_table(result), " ".join(sentences), charts
            if (trace_table := tables.build_trace_table(result)) is not None:
                caption = " ".join([sentences[0], tables.describe_trace_table(result), *result.simulation])
                yield f"{stem}-by-trace", trace_table, caption, {}


def format_markdown_table(table: pd.DataFrame, caption: str) -> str:
    """Return `table`, whose cells are text, and its `caption` as Markdown."""
    header, *body = _format_rows(table, _escape_markdown, " | ")
    alignment = " | ".join([":--", *["--:"] * len(table.columns)])
    return "".join(f"| {row} |\n" for row in (header, alignment, *body)) + f"\n{_escape_markdown(caption)}\n"


def format_latex_table(table: pd.DataFrame, caption: str) -> str:
    """Return `table`, whose cells are text, and its `caption` as a LaTeX `table*`."""
    header, *body = (rf"{row} \\" for row in _format_rows(table, _escape_latex, " & "))
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}",
        r"\begin{table*}",
        r"\centering\footnotesize\setlength{\tabcolsep}{4pt}",
        rf"\caption{{{_escape_latex(caption)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{l{'r' * len(table.columns)}}}",
        r"\toprule",
        header,
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table*}",
    ]
    return "\n".join(lines) + "\n"


def _format_rows(table: pd.DataFrame, escape: Callable[[str], str], separator: str) -> list[str]:
    rows: list[Iterable[str]] = [["policy", *table.columns], *table.itertuples()]
    return [separator.join(map(escape, row)) for row in rows]


def _escape_markdown(text: str) -> str:
    return " ".join(text.split()).translate(_MARKDOWN_ESCAPES)


def _escape_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", " ".join(text.split()).translate(_LATEX_ESCAPES))  # -- would become a dash

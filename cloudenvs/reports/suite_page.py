"""The suite's figures, its `report.html` and its exports for a paper."""

from collections.abc import Iterator
from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import NullLocator

from cloudenvs.experiments.results import Chart
from cloudenvs.experiments.suite.results import SuiteResult, stack_scores
from cloudenvs.reports import suite_tables
from cloudenvs.reports.benchmark_page import render_template
from cloudenvs.reports.export import format_latex_table, format_markdown_table
from cloudenvs.reports.figures import GUIDE_COLOR, KIND_COLORS, POLICY_STYLES, render_chart, truncate_labels

SCORE_LABEL = "cost relative to the tuned heuristic"
LOG_SCALE_RATIO = 1.6  # above this ratio of the highest to the lowest score, scores near 1 need more room
LINE_STYLES = ("-", "--", "-.", ":")  # equal policies have equal curves, which would hide each other
_LOG_TICKS = (0.25, 0.5, 0.7, 0.85, 1, 1.2, 1.5, 2, 3, 5, 10, 30, 100)


def _configure_score_axis(axes: Axes, low: float, high: float) -> None:
    axes.axvline(1, color=GUIDE_COLOR, linewidth=0.8, linestyle="--", zorder=1)
    axes.set_xlabel(SCORE_LABEL)
    if high > LOG_SCALE_RATIO * low > 0:
        axes.set(xscale="log", xlabel=f"{SCORE_LABEL}, log scale")
        min_ratio, ticks = (high / low) ** 0.09, [1.0]
        for tick in sorted(_LOG_TICKS, key=lambda tick: abs(np.log(tick))):
            if low <= tick <= high and all(max(tick / other, other / tick) > min_ratio for other in ticks):
                ticks.append(tick)
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.xaxis.set_minor_locator(NullLocator())


def plot_iqm_intervals(axes: Axes, result: SuiteResult) -> None:
    """Plot each policy's IQM in `result` on `axes`, with its interval."""
    summary = result.summary
    rows, colors = range(len(summary)), [KIND_COLORS[kind] for kind in summary["kind"]]
    axes.hlines(rows, summary["iqm_low"], summary["iqm_high"], colors=colors, linewidth=1.8)
    axes.scatter(summary["iqm"], rows, c=colors, s=22, zorder=3)
    axes.set_yticks(rows, truncate_labels(summary["policy"]))
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    _configure_score_axis(axes, summary["iqm"].min(), summary["iqm"].max())


def plot_performance_profiles(axes: Axes, result: SuiteResult) -> None:
    """Plot the empirical distribution of each policy's scores in `result` on `axes`."""
    scores = {
        policy: np.sort(stack_scores(result.cases, policy), None) for policy in result.summary["policy"]
    }
    low, high = (
        min(each[0] for each in scores.values()) / 1.01,
        max(each[-1] for each in scores.values()) * 1.01,
    )
    curves = []
    for values, (_, color), dashes in zip(
        scores.values(), cycle(POLICY_STYLES), cycle(LINE_STYLES), strict=False
    ):
        fractions = np.linspace(0, 1, len(values) + 1)
        curves += axes.step(
            [low, *values, high], [*fractions, 1], where="post", color=color, linestyle=dashes
        )
    axes.legend(curves, truncate_labels(scores), loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1.8)
    axes.set_ylabel("fraction of runs and cases")
    axes.grid()
    _configure_score_axis(axes, low, high)


def build_suite_charts(result: SuiteResult) -> list[Chart]:
    """Return the charts of one environment's `result`."""
    row_count = max(len(result.summary), 8)
    iqm_caption = "Interquartile mean of the scores, with its 95% interval."
    profile_caption = "Performance profile: the fraction of scores at or below each value."
    return [
        Chart("iqm", iqm_caption, partial(plot_iqm_intervals, result=result), row_count),
        Chart("profile", profile_caption, partial(plot_performance_profiles, result=result), row_count, 5.4),
    ]


def iterate_detail_tables(result: SuiteResult) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Yield the name, caption and cells of each table of one environment's `result` but the summary."""
    yield "cases", "Score in each case, as the mean over runs.", suite_tables.build_case_table(result)
    caption = "IQM with its 95% margin, inside and outside the training distribution."
    yield "groups", caption, suite_tables.build_group_table(result)
    if result.scores["p99_ratio"].notna().any():
        caption = "The 99th percentile of time in the system, relative to the tuned heuristic's."
        yield "p99", caption, suite_tables.build_case_table(result, "p99_ratio", decimals=2)
    caption = "Probability that a run of the row's policy beats one of the column's, on a random case."
    yield "improvement", caption, suite_tables.build_improvement_table(result)


def render_suite_html(result: SuiteResult) -> str:
    """Return the content of `report.html` for `result`."""
    return render_template(
        "suite.html",
        suite=result,
        tables=suite_tables,
        build_charts=build_suite_charts,
        iterate_detail_tables=iterate_detail_tables,
    )


def build_suite_export_files(suite: SuiteResult) -> dict[str, str | bytes]:
    """Return `{file name: content}` for the tables (LaTeX, Markdown) and charts (PDF) of `suite`."""
    files: dict[str, str | bytes] = {}
    for environment, result in suite.by_environment.items():
        sentences = " ".join([suite_tables.describe_suite(result), *suite_tables.list_notes(result)])
        summary = (
            "summary",
            "Interquartile mean (IQM) of the scores.",
            suite_tables.build_summary_table(result),
        )
        for name, description, table in (summary, *iterate_detail_tables(result)):
            caption = f"{environment}: {description} {sentences}"
            files[f"{environment}-{name}.tex"] = format_latex_table(table, caption)
            files[f"{environment}-{name}.md"] = format_markdown_table(table, caption)
        for chart in build_suite_charts(result):
            files[f"{environment}-{chart.name}.pdf"] = render_chart(chart, "pdf")
    return files

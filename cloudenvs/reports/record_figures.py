"""Time series and distributions from the records of a benchmark, which compare policies on one episode."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter

from cloudenvs.experiments.records import EpisodeRecord
from cloudenvs.experiments.results import Chart, Result
from cloudenvs.jit import Float64Array
from cloudenvs.reports.figures import truncate_labels
from cloudenvs.reports.tables import format_metric_title

COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#57606a")  # one for each plotted policy
LINE_STYLES = ("-", "--", "-", "--", "-")  # so that equal curves stay visible
TIMELINE_COLUMNS = ("power_w", "active_hosts", "queue_length", "utilization", "max_temperature_k")
TIME_UNITS = (("days", 86_400), ("h", 3_600), ("min", 60), ("s", 1))
INTERVAL_COUNT = 100
QUANTILE_COUNT = 500
LOG_SCALE_RATIO = 30  # of the maximum to the median positive value
ROW_COUNT = 9  # sets the height of a chart


def select_plotted_records(result: Result) -> dict[str, EpisodeRecord]:
    """Return the first trace's records of a few policies of `result`, in ranked order.

    The best and the reference come first, then the user's own, the paper's, and the rest by rank.
    """
    first_trace = next(iter(result.records))[0]
    kinds = result.ranking["kind"][
        lambda kinds: [(first_trace, name) in result.records for name in kinds.index]
    ]
    preferred = [*kinds.index[:1], *kinds.index.intersection([result.reference_policy])]
    preferred += [*kinds.index[kinds == "custom"], *kinds.index[kinds == "paper"][:1], *kinds.index]
    selected = list(dict.fromkeys(preferred))[: len(COLORS)]
    return {name: result.records[first_trace, name] for name in kinds.index if name in selected}


def describe_record_charts(result: Result) -> str:
    """Return the sentences that introduce the record charts of `result`."""
    trace_name, plotted_count = next(iter(result.records))[0], len(select_plotted_records(result))
    trace_text = "" if trace_name is None else f" of the trace {trace_name}"
    subset = f" The plots show {plotted_count} of the {len(result.ranking)} policies."
    return (
        f"The episode of seed {result.seeds[0]}{trace_text}.{subset * (plotted_count < len(result.ranking))} "
        "The directory records/ has every policy's timeline, events and jobs."
    )


def build_record_charts(result: Result) -> list[Chart]:
    """Return a chart for each main timeline column of the records in `result`, and for each job statistic."""
    if not result.records:
        return []
    records = select_plotted_records(result)
    timelines = {policy: record.timeline for policy, record in records.items()}
    available = next(iter(timelines.values())).columns.drop("time_s")
    charts = [
        Chart(
            f"timeline-{column}",
            f"{_capitalize_title(column)} over time: the mean of each of {INTERVAL_COUNT} equal intervals.",
            partial(plot_time_series, timelines=timelines, column=column),
            ROW_COUNT,
        )
        for column in [name for name in TIMELINE_COLUMNS if name in available] or available
        if any(timeline[column].any() for timeline in timelines.values())
    ]
    statistics = {policy: _compute_job_statistics(record.jobs) for policy, record in records.items()}
    for column, values in pd.concat(statistics.values()).items():
        if values.nunique() > 1:
            samples = {policy: table[column].dropna().to_numpy() for policy, table in statistics.items()}
            caption = f"{_capitalize_title(str(column))} of each job or VM: the cumulative distribution."
            plot = partial(plot_cdfs, samples=samples, column=str(column))
            charts.append(Chart(f"cdf-{column}", caption, plot, ROW_COUNT))
    return charts


def _capitalize_title(column: str) -> str:
    title = format_metric_title(column)
    return title[:1].upper() + title[1:]


def _compute_job_statistics(jobs: pd.DataFrame) -> pd.DataFrame:
    times = {"waiting_time_s": jobs["start_s"], "turnaround_time_s": jobs["finish_s"]}
    return pd.DataFrame(times).sub(jobs["arrival_s"], axis=0).round(9).join(jobs.filter(["migrations"]))


def compute_interval_means(timeline: pd.DataFrame, column: str, edges_s: Float64Array) -> Float64Array:
    """Return the time-weighted mean of `column` of `timeline` between consecutive `edges_s`.

    It is NaN in an interval that lies outside the timeline.
    """
    time_s, values = timeline["time_s"].to_numpy(float), timeline[column].to_numpy(float)
    integral = np.concatenate([[0.0], np.cumsum(values[:-1] * np.diff(time_s))])
    durations_s = np.diff(edges_s.clip(time_s[0], time_s[-1]))
    return np.diff(np.interp(edges_s, time_s, integral)) / np.where(durations_s > 0, durations_s, np.nan)


def plot_time_series(axes: Axes, timelines: Mapping[str, pd.DataFrame], column: str) -> None:
    """Plot `column` of each policy's timeline in `timelines` on `axes`."""
    times_s = np.concatenate([timeline["time_s"].to_numpy(float)[[0, -1]] for timeline in timelines.values()])
    edges_s = np.linspace(times_s.min(), times_s.max(), INTERVAL_COUNT + 1)
    unit, unit_s = next((each for each in TIME_UNITS if edges_s[-1] >= 3 * each[1]), TIME_UNITS[-1])
    centers = (edges_s[:-1] + edges_s[1:]) / 2 / unit_s
    for timeline, color, line_style in zip(timelines.values(), COLORS, LINE_STYLES, strict=False):
        axes.plot(centers, compute_interval_means(timeline, column, edges_s), line_style, color=color, lw=1.2)
    axes.set(xlabel=f"time ({unit})", ylabel=format_metric_title(column))
    if not column.endswith("_k"):  # an absolute temperature is far from zero
        axes.set_ylim(bottom=min(0, axes.dataLim.ymin))
    axes.yaxis.set_major_formatter("{x:,.10g}")
    _add_policy_legend(axes, list(timelines))


def plot_cdfs(axes: Axes, samples: Mapping[str, Float64Array], column: str) -> None:
    """Plot the empirical distribution of each policy's values of `column`, from `samples`, on `axes`."""
    for values, color, line_style in zip(samples.values(), COLORS, LINE_STYLES, strict=False):
        # Evenly spaced ranks bound the file's size, and each point is still exact.
        ranks = np.unique(np.linspace(0, len(values) - 1, min(len(values), QUANTILE_COUNT)).astype(int))
        points = np.sort(values)[ranks]
        x, y = [*points[:1], *points], [*[0] * bool(len(points)), *(ranks + 1) / len(values)]
        axes.step(x, y, line_style, where="post", color=color, lw=1.2)
    label, pooled = format_metric_title(column), np.concatenate(list(samples.values()))
    typical = np.median(pooled[pooled > 0]) if (pooled > 0).any() else 0.0
    if pooled.max() > LOG_SCALE_RATIO * typical > 0:
        threshold = 10 ** np.floor(np.log10(typical) - 1)
        axes.set_xscale("symlog", linthresh=threshold)
        axes.set_xlim(left=-0.1 * threshold)
        label += f", log scale past {threshold:g}"
    else:
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=pooled.dtype.kind == "i"))
    axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.set(xlabel=label, ylabel="cumulative fraction")
    _add_policy_legend(axes, list(samples))


def _add_policy_legend(axes: Axes, policies: list[str]) -> None:
    labels = truncate_labels(policies)
    column_count = 3 if max(map(len, labels)) <= 16 else 2
    layout = {"columnspacing": 1, "handlelength": 1.6, "handletextpad": 0.4, "labelspacing": 0.2}
    axes.legend(
        axes.lines, labels, loc="lower center", bbox_to_anchor=(0.45, 1), ncols=column_count, **layout
    )
    axes.grid()

"""Chart types that several papers' reproductions share."""

from collections.abc import Mapping
from functools import partial

import pandas as pd
from matplotlib.axes import Axes

from cloudenvs.experiments.reproduction.estimates import estimate_mean
from cloudenvs.experiments.results import Chart
from cloudenvs.reports.figures import KIND_COLORS, MARKERS

COLORS = list(KIND_COLORS.values())  # the first is for the paper's proposed policy
ROW_COUNT = 9  # sets the height of a chart


def build_sweep_chart(
    caption: str, runs: Mapping[int, pd.DataFrame], metric: str, x_label: str, y_label: str
) -> Chart:
    """Return a chart of one metric against a setting, with a line per policy.

    Args:
        caption: The text below the chart.
        runs: A table from `ReproductionRunner.evaluate_policies` for each value of the setting.
        metric: The metric to plot.
        x_label: The setting's label.
        y_label: The metric's label.
    """

    def plot_curves(axes: Axes) -> None:
        by_setting = [run[metric] for run in runs.values()]
        for policy, color, marker in zip(by_setting[0], COLORS, MARKERS, strict=False):
            points = [estimate_mean(values[policy]) for values in by_setting]
            lows, highs = zip(*(point.interval for point in points), strict=True)
            axes.plot(
                list(runs), [point.value for point in points], f"-{marker}", c=color, ms=4, label=policy
            )
            axes.fill_between(list(runs), lows, highs, color=color, alpha=0.15, linewidth=0)
        _label_axes(axes, x_label, y_label)

    return Chart(metric, f"{caption} Bands are each mean's 95% interval.", plot_curves, ROW_COUNT)


def build_time_series_chart(
    caption: str, series: Mapping[str, pd.Series[float]], x_label: str, y_label: str
) -> Chart:
    """Return a chart with a step line per policy.

    Args:
        caption: The text below the chart.
        series: Each policy's values, indexed by time.
        x_label: The label of the time axis.
        y_label: The label of the values.
    """
    return Chart(
        y_label, caption, partial(_plot_steps, series=series, x_label=x_label, y_label=y_label), ROW_COUNT
    )


def _plot_steps(axes: Axes, series: Mapping[str, pd.Series[float]], x_label: str, y_label: str) -> None:
    for (policy, values), color in zip(series.items(), COLORS, strict=False):
        axes.step(values.index, values, where="post", color=color, linewidth=1.3, label=policy)
    axes.set_ylim(bottom=0)
    _label_axes(axes, x_label, y_label)


def _label_axes(axes: Axes, x_label: str, y_label: str) -> None:
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid()
    add_legend_above(axes)


def add_legend_above(axes: Axes) -> None:
    """Add a horizontal legend above `axes`."""
    axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, columnspacing=1, handlelength=1.4)

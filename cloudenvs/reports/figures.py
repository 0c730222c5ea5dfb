"""The benchmark report's figures. They do not use pyplot, so they need no display and share no state."""

import io
import textwrap
import warnings
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import cycle

import numpy as np
import pandas as pd
from matplotlib import style
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colors import TABLEAU_COLORS
from matplotlib.figure import Figure
from matplotlib.layout_engine import TightLayoutEngine
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from cloudenvs.experiments.results import Chart, Result
from cloudenvs.reports import tables
from cloudenvs.reports.tables import format_metric_title, get_ranked_label

# From Okabe and Ito's palette, which color-blind readers can distinguish.
KIND_COLORS = {"paper": "#d55e00", "heuristic": "#0072b2", "learned": "#009e73", "custom": "#cc79a7"}
SWEEP_WIDTH_IN = 6.0
MAX_NAME_LENGTH = 24
MAX_TICKED_VALUES = 6
LABEL_WIDTH = 44  # characters on a line of an axis label
LOG_SCALE_RATIO = 20  # above this ratio of maximum to minimum, the best policies overlap on a linear axis
MARKERS = "os^DvPX<>ph"
POLICY_STYLES = list(zip(MARKERS, cycle(TABLEAU_COLORS)))  # a marker and a color, since points may overlap
GUIDE_COLOR = "#57606a"
STYLE = {
    "text.parse_math": False,  # names such as $x$ stay text
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # publishers reject the default, Type 3
    "font.size": 9.5,
    "axes.edgecolor": "#afb8c1",
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "grid.color": "#e6eaef",
    "xtick.color": "#afb8c1",
    "xtick.labelcolor": "#1f2328",
    "ytick.color": "#afb8c1",
    "ytick.labelcolor": "#1f2328",
    "legend.frameon": False,
    "legend.fontsize": 9,
}


def plot_means(axes: Axes, result: Result) -> None:
    """Plot each policy's mean in `result` on `axes`, with its interval and the lower bound."""
    _plot_intervals(axes, result, "mean", "margin")
    if bound := _get_plotted_bound(result):
        axes.axvline(bound, color=GUIDE_COLOR, linewidth=1, linestyle="--", zorder=1)
    _configure_axis(
        axes, "x", pd.Series([*result.ranking["mean"], bound or np.nan]), get_ranked_label(result)
    )


def _get_plotted_bound(result: Result) -> float | None:
    return result.lower_bound if result.rank_by == "cost" else None


def plot_paired_differences(axes: Axes, result: Result) -> None:
    """Plot each policy's paired difference from the reference policy of `result` on `axes`."""
    _plot_intervals(axes, result, "difference", "difference_margin")
    axes.axvline(0, color=GUIDE_COLOR, linewidth=0.8, zorder=1)
    label = f"difference in {get_ranked_label(result)}"
    differences = result.ranking["difference"].abs()[lambda difference: difference > 0]
    if _has_wide_range(differences):
        # Linear around zero, where the reference and intervals that cross it lie.
        overshoot = (
            (result.ranking["difference_margin"] - differences).fillna(0).max()
        )  # how far an interval extends below zero
        linear_threshold = 10 ** np.floor(
            np.log10(max(differences.min(), differences.max() / 1e3, overshoot))
        )
        axes.set_xscale("symlog", linthresh=linear_threshold)
        axes.autoscale(axis="x")
        label += f", log scale past {linear_threshold:g}"
    axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.set_xlabel(textwrap.fill(label, LABEL_WIDTH))


def plot_distributions(axes: Axes, result: Result) -> None:
    """Plot each policy's quantiles of the ranked metric of `result` on `axes`."""
    costs = result.table.groupby("policy")[result.rank_by].quantile(np.array([0.05, 0.25, 0.5, 0.75, 0.95]))
    p5, p25, median, p75, p95 = costs.unstack().loc[result.ranking.index].to_numpy().T
    rows, colors = _add_policy_rows(axes, result)
    axes.hlines(rows, p5, p95, colors=colors, linewidth=1.2)
    axes.hlines(rows, p25, p75, colors=colors, linewidth=9, alpha=0.55)
    axes.scatter(median, rows, marker="|", s=110, color="#1f2328", zorder=3)
    _configure_axis(axes, "x", pd.Series([p5.min(), p95.max()]), get_ranked_label(result))


def plot_trade_off(axes: Axes, result: Result) -> None:
    """Plot each policy's means of the two trade-off metrics of `result` on `axes`."""
    x_values, y_values = (result.means[metric] for metric in result.definition.trade_off_metrics)
    points = [
        axes.plot(x, y, marker, color=color, markersize=7, markeredgecolor="white", markeredgewidth=0.5)[0]
        for x, y, (marker, color) in zip(x_values, y_values, cycle(POLICY_STYLES), strict=False)
    ]
    _add_legend_and_grid(axes, points, result.ranking["masked_fraction"])
    _configure_axis(axes, "x", x_values, format_metric_title(str(x_values.name)))
    _configure_axis(axes, "y", y_values, format_metric_title(str(y_values.name)))


def plot_sweep_curves(axes: Axes, results: Sequence[Result]) -> None:
    """Plot each policy's mean against the swept value of `results` on `axes`."""
    points, values = tables.build_sweep_points(results), tables.list_sweep_values(results)
    numbers = pd.to_numeric(pd.Series(values, index=values), errors="coerce")
    is_numeric = bool(np.isfinite(numbers).all())
    x_positions = numbers if is_numeric else pd.Series(np.arange(len(values), dtype=float), index=values)
    curves: list[Artist] = []
    for (_, curve), (marker, color) in zip(
        points.groupby("policy", sort=False), cycle(POLICY_STYLES), strict=False
    ):
        if curve["value"].isna().all():
            curves.append(axes.axhline(curve["mean"].iloc[0], color=color, linewidth=1, linestyle=":"))
            continue
        curve = curve.assign(x=curve["value"].map(x_positions)).sort_values("x")
        x, y, margins = curve["x"], curve["mean"], curve["margin"].fillna(0)
        curves += axes.plot(x, y, marker=marker, color=color, markersize=5, linewidth=1.3)
        axes.vlines(x, y - margins, y + margins, color=color, linewidth=1)
    _add_legend_and_grid(axes, curves, points.groupby("policy", sort=False)["masked_fraction"].mean())
    _configure_axis(axes, "y", points["mean"], get_ranked_label(results[0]))
    if is_numeric:
        _configure_axis(axes, "x", x_positions, tables.get_sweep_key(results))
        if len(values) <= MAX_TICKED_VALUES:
            axes.set_xticks(x_positions)
    else:
        axes.set(
            xticks=x_positions, xticklabels=truncate_labels(values), xlabel=tables.get_sweep_key(results)
        )


def build_result_charts(result: Result) -> list[Chart]:
    """Return the four charts of `result`."""
    metric_title = format_metric_title(result.rank_by)
    bound = " The dashed line is the lower bound." if _get_plotted_bound(result) else ""
    quantiles = "the median, the interquartile range, and the 5th to 95th percentiles"
    plots = {
        "means": (plot_means, f"Mean {metric_title}, with its 95% interval.{bound}"),
        "differences": (
            plot_paired_differences,
            f"Paired difference from {result.reference or 'the best policy'}, with its 95% interval.",
        ),
        "distributions": (
            plot_distributions,
            f"Distribution of {metric_title} across episodes: {quantiles}.",
        ),
        "trade-off": (plot_trade_off, "The trade-off: each policy's mean of two metrics."),
    }
    row_count = _count_rows(len(result.ranking), result.ranking["masked_fraction"])
    return [
        Chart(name, caption, partial(plot, result=result), row_count)
        for name, (plot, caption) in plots.items()
    ]


def _count_rows(policy_count: int, masked_fractions: pd.Series[float]) -> int:
    """Allow half a row more for each policy if any label has a second line."""
    return policy_count * 3 // 2 + 1 if (masked_fractions > 0).any() else policy_count


def build_sweep_chart(results: Sequence[Result]) -> Chart:
    """Return the chart of a sweep's `results`."""
    points = tables.build_sweep_points(results)
    reference_note = (
        " The dotted line is the best of the other policies." if points["value"].isna().any() else ""
    )
    caption = f"{tables.describe_sweep(results)} Bars are 95% intervals.{reference_note}"
    row_count = max(_count_rows(points["policy"].nunique(), points["masked_fraction"]), 10)
    return Chart("sweep", caption, partial(plot_sweep_curves, results=results), row_count, SWEEP_WIDTH_IN)


def render_chart(chart: Chart, file_format: str = "svg") -> bytes:
    """Return `chart` as the content of an image file in `file_format`, such as "svg" or "pdf"."""
    image = io.BytesIO()
    with style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser renders text with its own fonts
        figure = Figure(figsize=(chart.width_in, max(2.4, 0.8 + 0.26 * chart.row_count)))
        chart.plot(figure.add_subplot())
        TightLayoutEngine().execute(figure)  # with layout="tight", savefig would draw the figure twice
        figure.savefig(image, format=file_format)
    return image.getvalue()


def _add_legend_and_grid(axes: Axes, handles: Sequence[Artist], masked_fractions: pd.Series[float]) -> None:
    labels = _format_policy_labels(masked_fractions)
    axes.legend(handles, labels, loc="center left", bbox_to_anchor=(1, 0.5), handletextpad=0.4)
    axes.grid()


def _format_policy_labels(masked_fractions: pd.Series[float]) -> list[str]:
    """Label each policy in the index, with its masked fraction, since an exported figure has no notes."""
    return [
        tables.append_masked_fraction(name, fraction, "\n")
        for name, fraction in zip(truncate_labels(masked_fractions.index), masked_fractions, strict=True)
    ]


def truncate_labels(names: Iterable[str]) -> list[str]:
    """Shorten long `names` in the middle, since variants of a policy differ at the end."""
    half = MAX_NAME_LENGTH // 2
    return [name if len(name) <= MAX_NAME_LENGTH else f"{name[: half - 1]}…{name[-half:]}" for name in names]


def _add_policy_rows(axes: Axes, result: Result) -> tuple[range, list[str]]:
    """Label a row for each policy, and return the rows' positions and colors."""
    rows = range(len(result.ranking))
    axes.set_yticks(rows, _format_policy_labels(result.ranking["masked_fraction"]))
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x")
    return rows, [KIND_COLORS[kind] for kind in result.ranking["kind"]]


def _plot_intervals(axes: Axes, result: Result, center: str, margin: str) -> None:
    centers, margins = result.ranking[center], result.ranking[margin].fillna(0)
    rows, colors = _add_policy_rows(axes, result)
    axes.hlines(rows, centers - margins, centers + margins, colors=colors, linewidth=1.8)
    axes.scatter(centers, rows, c=colors, s=22, zorder=3)


def _has_wide_range(values: pd.Series[float]) -> bool:
    return bool(0 < values.min() < values.max() / LOG_SCALE_RATIO)


def _configure_axis(axes: Axes, name: str, values: pd.Series[float], label: str) -> None:
    axis = axes.xaxis if name == "x" else axes.yaxis
    if _has_wide_range(values):
        axes.set(**{f"{name}scale": "log"})
        axis.set_major_locator(LogLocator(subs=(1, 3) if values.max() < 200 * values.min() else (1,)))
        axis.set_minor_locator(NullLocator())
        label += ", log scale"
    else:
        axis.set_major_locator(MaxNLocator(5, steps=(1, 2, 5, 10)))
    axis.set_major_formatter("{x:,.10g}")
    axis.set_label_text(textwrap.fill(label, LABEL_WIDTH))

"""A result's tables and notes as plain text, shared by the terminal, the HTML page and the exports."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from cloudenvs.experiments.results import Result, TraceRecord
from cloudenvs.experiments.statistics import find_deterministic_policies, get_sampling_unit, pivot_samples
from cloudenvs.formatting import format_count

MIN_DIGITS = 3  # significant digits of a column's smallest value
MAX_DIGITS = 7  # significant digits of a column's largest value
MEAN_DIGITS = 5  # significant digits of a mean, with at most two decimals: papers quote 163.48 kWh
MAX_LISTED_VALUES = 6  # a config column with more distinct values is shown as a range
UNITS = {"s": "s", "h": "h", "k": "K", "w": "W", "wh": "Wh", "kwh": "kWh"}


def choose_decimals(values: Iterable[float], digits: int = MEAN_DIGITS) -> int:
    """Return the number of decimals for a column of `values`, aiming at `digits` significant digits."""
    magnitudes = [abs(value) for value in values if math.isfinite(value) and value != 0]
    if all(magnitude == round(magnitude) for magnitude in magnitudes):
        return 0
    smallest, largest = (
        math.floor(math.log10(magnitude)) + 1 for magnitude in (min(magnitudes), max(magnitudes))
    )
    required_decimals = max(MIN_DIGITS - smallest, min(digits - smallest, 2))
    return max(0, min(required_decimals, MAX_DIGITS - largest))


def _format_numbers(values: Iterable[float], decimals: int, prefix: str = "") -> list[str]:
    return ["n/a" if math.isnan(value) else f"{prefix}{value:,.{decimals}f}" for value in values]


def _format_p_value(p_value: float) -> str:
    return "<0.001" if p_value < 0.001 else _format_numbers([p_value], 3)[0]


def format_masked_fraction(fraction: float) -> str:
    """Format `fraction` as a percentage. A positive fraction never rounds to zero."""
    if not fraction > 0:
        return "0%"
    return f"{fraction:.1%}" if fraction >= 0.001 else "<0.1%"


def append_masked_fraction(text: str, fraction: float, separator: str = " ") -> str:
    """Append `separator` and the masked `fraction` to `text`, if the fraction is positive."""
    return f"{text}{separator}({format_masked_fraction(fraction)} masked)" if fraction > 0 else text


def format_metric_title(metric: str) -> str:
    """Return the title of `metric`: `p99_turnaround_s` becomes `p99 turnaround (s)`."""
    words = metric.replace("_", " ")
    name, _, unit = words.rpartition(" ")
    if name and unit in UNITS and not name.endswith((" per", " core")):
        return f"{name} ({UNITS[unit]})"
    return words


def get_ranked_label(result: Result) -> str:
    """Return the label of the metric by which `result` is ranked."""
    return result.definition.cost_label if result.rank_by == "cost" else format_metric_title(result.rank_by)


def describe_ranking(result: Result) -> str:
    """Return a sentence that gives the ranked metric of `result` and its direction."""
    prefix = "Cost:" if result.rank_by == "cost" else "Ranked by"
    return (
        f"{prefix} {get_ranked_label(result)}, {'higher' if result.higher_is_better else 'lower'} is better."
    )


def build_ranking_table(result: Result) -> pd.DataFrame:
    """Return the ranking of `result` as text, a row per policy."""
    ranking = result.ranking
    # Add up to three decimals, so that small differences and margins show two significant digits.
    decimals = choose_decimals(ranking["mean"])
    interval_columns = ("difference", "margin", "difference_margin")
    interval_decimals = max(choose_decimals(ranking[name], MIN_DIGITS) - 1 for name in interval_columns)
    decimals = max(decimals, min(interval_decimals, decimals + 3))
    is_reference = ranking.index == result.reference_policy
    # From the best policy, a difference of zero has the sign of the others.
    tie_sign = "-" if result.higher_is_better and not result.reference else "+"
    differences = [
        _format_numbers([abs(value)], decimals, "-" if value < 0 else "+" if value > 0 else tie_sign)[0]
        for value in ranking["difference"]
    ]
    columns: dict[str, Any] = {
        format_metric_title(result.rank_by): _format_numbers(ranking["mean"], decimals),
        "95% CI": _format_numbers(ranking["margin"], decimals, "±"),
        f"vs {result.reference or 'best'}": np.where(
            is_reference, "reference" if result.reference else "best", differences
        ),
        "paired 95% CI": np.where(
            is_reference, "", _format_numbers(ranking["difference_margin"], decimals, "±")
        ),
    }
    if ranking["p_value"].notna().any():
        columns["p (Holm)"] = np.where(is_reference, "", list(map(_format_p_value, ranking["p_value"])))
    if (ranking["masked_fraction"] > 0).any():
        columns["masked actions"] = list(map(format_masked_fraction, ranking["masked_fraction"]))
    return pd.DataFrame(columns, index=ranking.index)


def build_metrics_table(result: Result, metrics: Sequence[str]) -> pd.DataFrame:
    """Return the means of `metrics` in `result` as text, a row per policy in ranked order."""
    means = result.means
    columns = {
        format_metric_title(name): _format_numbers(means[name], choose_decimals(means[name]))
        for name in metrics
    }
    return pd.DataFrame(columns, index=means.index)


def build_summary_table(result: Result) -> pd.DataFrame:
    """Return the metrics that `result` shows. By default: its summary, and the gap to the lower bound."""
    if result.shown_metrics is not None:
        return build_metrics_table(result, [name for name in result.shown_metrics if name != result.rank_by])
    table = build_metrics_table(
        result, [name for name in ("cost", *result.definition.summary_metrics) if name != result.rank_by]
    )
    if result.lower_bound is not None and result.lower_bound > 0:
        excess = 100 * (result.means["cost"] / result.lower_bound - 1)
        table.insert(int("cost" in table), "above bound", [f"{percent:,.1f}%" for percent in excess])
    return table


def build_main_table(result: Result) -> pd.DataFrame:
    """Return the ranking table of `result` joined with its summary table."""
    return build_ranking_table(result).join(build_summary_table(result))


def build_trace_table(result: Result) -> pd.DataFrame | None:
    """Return the ranked metric of `result` as text, by policy and trace; or None without several traces."""
    if get_sampling_unit(result.table) != "trace":
        return None
    means = pivot_samples(result.table, result.rank_by).T.loc[
        result.ranking.index, result.table["trace"].unique()
    ]
    return means.apply(lambda column: _format_numbers(column, choose_decimals(column)))


def describe_trace_table(result: Result) -> str:
    """Return the caption for the trace table of `result`."""
    return f"Mean {get_ranked_label(result).removeprefix('mean ')} on each trace."


def build_sweep_points(results: Sequence[Result]) -> pd.DataFrame:
    """Return `policy`, `value`, `mean`, `margin` and `masked_fraction` for each point of a sweep's `results`.

    Of the policies that lack the swept parameter, only the best is included, with a missing `value`.
    """
    rows = [
        (*result.sweep.variants.get(label, (label, result.sweep.value)), *statistics)
        for result in results
        if result.sweep
        for label, *statistics in result.ranking[["mean", "margin", "masked_fraction"]].itertuples()
    ]
    points = pd.DataFrame(rows, columns=["policy", "value", "mean", "margin", "masked_fraction"])
    return points.drop(points.index[points["value"].isna()][1:])


def list_sweep_values(results: Sequence[Result]) -> list[str]:
    """Return the swept values of `results`, in the order that the user gave."""
    sweeps = [result.sweep for result in results if result.sweep]
    values = [sweep.value for sweep in sweeps] + [
        text for sweep in sweeps for _, text in sweep.variants.values()
    ]
    return [value for value in dict.fromkeys(values) if value is not None]


def get_sweep_key(results: Sequence[Result]) -> str:
    """Return the config key or policy parameter that `results` sweep."""
    return next(result.sweep.key for result in results if result.sweep)


def build_sweep_table(results: Sequence[Result]) -> pd.DataFrame:
    """Return the ranked metric of `results` as text, with a row per swept policy and a column per value."""
    points = build_sweep_points(results).dropna(subset="value")
    means = _format_numbers(points["mean"], choose_decimals(points["mean"]))
    points["text"] = list(map(append_masked_fraction, means, points["masked_fraction"], strict=True))
    table = points.pivot(index="policy", columns="value", values="text")
    table = table.reindex(index=points["policy"].unique(), columns=list_sweep_values(results)).fillna("n/a")
    return table.add_prefix(f"{get_sweep_key(results)}=")


def describe_sweep(results: Sequence[Result]) -> str:
    """Return the caption for the sweep table of `results`."""
    label = get_ranked_label(results[0]).removeprefix("mean ")
    return f"Mean {label} at each value of {get_sweep_key(results)}."


def format_config_value(value: object) -> str:
    """Format `value` on one line. A table, such as `machines`, shows each column's values or range."""
    if not (isinstance(value, Mapping) and value and all(map(_is_numeric_column, value.values()))):
        return str(value)
    row_count = max(map(len, value.values()))
    columns = (f"{name} {_format_column_values(column)}" for name, column in value.items())
    return "; ".join([format_count(row_count, "row"), *columns])


def _is_numeric_column(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, int | float) for item in value)


def _format_column_values(column: Sequence[float]) -> str:
    values = [f"{value:g}" for value in sorted(set(column))]
    return ", ".join(values) if len(values) <= MAX_LISTED_VALUES else f"{values[0]} to {values[-1]}"


def describe_episodes(result: Result) -> str:
    """Return the scenario, episode count and seeds of `result` as a phrase."""
    first, last, episode_count = result.seeds[0], result.seeds[-1], len(result.seeds)
    episodes = (
        f"1 episode (seed {first})"
        if episode_count == 1
        else f"{episode_count:,} episodes (seeds {first} to {last})"
    )
    suffix = " per trace" if get_sampling_unit(result.table) == "trace" else ""
    return f"scenario {result.scenario}, {episodes}{suffix}"


def list_notes(result: Result, traces: Sequence[TraceRecord]) -> list[str]:
    """Return the notes on the masked actions, intervals and lower bound of `result`, run on `traces`."""
    notes = [
        f"{format_masked_fraction(fraction)} of the actions of {policy} were masked, and were replaced at "
        "random. Check its use of action_mask."
        for policy, fraction in result.ranking["masked_fraction"].items()
        if fraction > 0
    ]
    notes += _describe_intervals(result, traces)
    if (bound := result.lower_bound) is not None:
        notes.append(
            f"The lower bound on these episodes' mean cost is {bound:,.{choose_decimals([bound])}f}. "
            "The optimum may lie well above it."
            if bound > 0
            else "The lower bound on these episodes' cost is 0, so each cost is its own distance from it."
        )
    return notes


def _describe_intervals(result: Result, traces: Sequence[TraceRecord]) -> list[str]:
    ranking, notes = result.ranking, []
    has_several_traces = get_sampling_unit(result.table) == "trace"
    if len(result.seeds) == 1 and not has_several_traces:
        return ["One episode gives no interval."]
    if tied := list(ranking.index[ranking["difference"].abs() <= ranking["difference_margin"]]):
        notes.append(f"Not distinguishable from {result.reference_policy} at 95%: {', '.join(tied)}.")
    if deterministic_policies := find_deterministic_policies(result.table):
        subject = (
            "every policy"
            if len(deterministic_policies) == len(ranking)
            else ", ".join(deterministic_policies)
        )
        notes.append(
            f"Every seed gave the same episode for {subject}. Repeats count once, and give no interval."
        )
    if has_several_traces:
        notes.append(
            f"The sample is the {len(traces)} traces: intervals use per-trace means, paired by trace."
        )
    elif traces:
        notes.append(f"The intervals describe the trace {traces[0].name} alone, not workloads in general.")
    return notes

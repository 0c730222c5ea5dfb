"""One environment's suite result as text, shared by the terminal, the HTML page and the exports."""

import math

import pandas as pd

from cloudenvs.experiments.suite.cases import SUITE_VERSION
from cloudenvs.experiments.suite.results import (
    CASE_GROUPS,
    OVER_EPISODES,
    CaseResult,
    SuiteResult,
    stack_scores,
)
from cloudenvs.experiments.suite.statistics import compute_improvement_probability
from cloudenvs.experiments.suite.tuned_baselines import TUNED_HEURISTIC
from cloudenvs.formatting import format_count
from cloudenvs.reports.tables import format_masked_fraction


def format_ratio(value: float, decimals: int = 3) -> str:
    """Format `value` with `decimals` decimals, or as "n/a" if it is NaN."""
    return "n/a" if math.isnan(value) else f"{value:,.{decimals}f}"


def describe_suite(result: SuiteResult) -> str:
    """Return the sentences that say which cases `result` covers, and what a score is."""
    trace_count = sum(each.case.group == "trace" for each in result.cases)
    traces = f" and {format_count(trace_count, 'trace')}" if trace_count else ""
    return (
        f"Suite version {SUITE_VERSION}, {len(result.cases) - trace_count} generated cases{traces}. "
        "A score is a cost divided by that of the case's tuned heuristic; lower is better."
    )


def build_summary_table(result: SuiteResult) -> pd.DataFrame:
    """Return the summary of `result` as text, a row per policy, best first."""
    summary = result.summary.set_index("policy")
    bounds = zip(summary["iqm_low"], summary["iqm_high"], strict=True)
    table = pd.DataFrame(
        {
            "runs": summary["runs"].map(str),
            "IQM": summary["iqm"].map(format_ratio),
            "95% CI": [f"{format_ratio(low)} to {format_ratio(high)}" for low, high in bounds],
            "P(better)": [format_ratio(value, 2) for value in summary["probability_of_improvement"]],
            "worst case": summary["worst_score"].map(format_ratio),
        }
    )
    if summary["worst_p99_ratio"].notna().any():
        table["worst p99"] = [format_ratio(value, 2) for value in summary["worst_p99_ratio"]]
    table.loc[TUNED_HEURISTIC, ["95% CI", "P(better)"]] = ""
    return table


def build_group_table(result: SuiteResult) -> pd.DataFrame:
    """Return the IQM and its margin in each group of cases of `result` as text, a row per policy."""
    columns = {}
    for group in CASE_GROUPS:
        if (part := result.select_groups(group)).cases:
            summary = part.summary.set_index("policy")
            columns[group] = _format_estimates(summary["iqm"], summary["iqm_high"] - summary["iqm"])
    return pd.DataFrame(columns).reindex(_order_policies(result)).fillna("failed")


def _format_estimates(values: pd.Series[float], margins: pd.Series[float]) -> pd.Series[str]:
    return values.map(format_ratio) + margins.map(lambda margin: f" ±{margin:.3f}" if margin > 0 else "")


def _order_policies(result: SuiteResult) -> list[str]:
    """Return the policies best first, and then those that failed in some case."""
    return list(dict.fromkeys([*result.summary["policy"], *result.scores["policy"]]))


def build_case_table(result: SuiteResult, column: str = "score", decimals: int = 3) -> pd.DataFrame:
    """Return the mean over runs of `column` in `result` with `decimals` decimals, a column per case."""
    columns = {}
    for each in result.cases:
        means = each.scores.groupby("policy")[column].mean()
        complete = means.drop([key.policy for key in each.failures], errors="ignore")
        columns[each.case.name] = complete.map(lambda value: format_ratio(value, decimals))
    return pd.DataFrame(columns).reindex(_order_policies(result)).fillna("failed")


def build_improvement_table(result: SuiteResult) -> pd.DataFrame:
    """Return the probability that each row's policy in `result` beats each column's, as text."""
    scores = {policy: stack_scores(result.cases, policy) for policy in result.summary["policy"]}
    columns = {
        other: [
            "" if policy == other else f"{compute_improvement_probability(scores[policy], scores[other]):.2f}"
            for policy in scores
        ]
        for other in scores
    }
    return pd.DataFrame(columns, index=list(scores))


def describe_case(result: CaseResult) -> str:
    """Return the config or the trace parts of the case of `result`, and its episode count."""
    case = result.case
    if case.group == "trace":
        parts = format_count(len(result.trace_checksums), "held-out part")
        return f"real trace, {parts} with {format_count(case.episodes, 'episode')} each"
    settings = ", ".join(
        [f"scenario {case.scenario}", *(f"{key}={value}" for key, value in case.config.items())]
    )
    return f"{case.group} the training distribution; {settings}; {format_count(case.episodes, 'episode')}"


def list_notes(result: SuiteResult) -> list[str]:
    """Return the caveats that apply to `result`."""
    notes, summary = [], result.summary
    if not result.is_standard:
        notes.append("Episodes were limited, so these are not the standard suite's scores.")
    is_single_run = (summary["interval_over"] == OVER_EPISODES) & summary["kind"].isin(["learned", "custom"])
    if is_single_run.any():
        notes.append(
            f"One run of {', '.join(summary['policy'][is_single_run])}: the interval is over episodes only, "
            "and claims nothing about training variance."
        )
    if any(each.case.group == "trace" for each in result.cases):
        notes.append(
            f"On traces, {TUNED_HEURISTIC} has its default parameters, and is not tuned for the trace."
        )
    for policy, fraction in result.scores.groupby("policy")["masked_fraction"].mean().items():
        if fraction > 0:
            notes.append(
                f"{policy}: {format_masked_fraction(fraction)} of its actions were masked, and replaced."
            )
    if failed := dict.fromkeys(key.policy for each in result.cases for key in each.failures):
        notes.append(f"Failed in some cases, and left out of the summary: {', '.join(failed)}.")
    return notes

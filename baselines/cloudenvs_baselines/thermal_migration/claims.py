"""Chen and Wang's claims. The paper gives only its best and worst baselines, so both get a verdict."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import pandas as pd
from matplotlib.axes import Axes

from cloudenvs.experiments.reproduction.estimates import Estimate, estimate_mean, estimate_relative_change
from cloudenvs.experiments.reproduction.runner import PaperSpec, ReproductionRunner
from cloudenvs.experiments.reproduction.verdicts import (
    Claim,
    ClaimResults,
    check_decrease,
    check_reduction,
    check_slight_increase,
    check_upper_limit,
)
from cloudenvs.experiments.results import Chart
from cloudenvs.reports import claims_charts
from cloudenvs.traces.download import SOURCES

PROPOSED, STRONGEST_HEURISTIC = "ta-vmm", "headroom"
BASELINES = [
    f"{pair[0]}-{pair[1]}" for pair in product(("thr", "iqr", "mad", "lrr"), ("mc", "mmt", "mu", "rs"))
]
BASELINE_RANKS = ("best", "worst")
RULE_SETS: dict[str, dict[str, Any]] = {
    "CloudSim's rules": {"scenario": "paper"},
    "physical rules": {"scenario": "default", "hosts": 800, "vms": None, "samples": None},
}
DAY = "20110303"
SLAV_LIMIT = 1e-4
CHART_LABELS = {
    "energy_kwh": "energy (kWh)",
    "migrations": "migrations",
    "esv": "ESV (kWh)",
    "slav": "SLAV",
    "active_hosts": "active hosts",
    "distance_from_optimal_k": "mean distance from the optimal temperature (K)",
}


def evaluate_claims(runner: ReproductionRunner) -> ClaimResults:
    """Run the paper's experiments with `runner`, and return the claims, charts and notes."""
    runs = {
        rules: runner.evaluate_policies([PROPOSED, *BASELINES, STRONGEST_HEURISTIC], **config)
        for rules, config in RULE_SETS.items()
    }
    is_paper_trace = (
        runner.trace is not None and runner.trace.checksum == SOURCES["planetlab"].day_checksums[DAY]
    )
    return ClaimResults(
        [claim for rules, run in runs.items() for claim in _build_claims(run, rules, is_paper_trace)],
        [
            Chart(
                metric,
                f"TA-VMM and its 16 baselines: {label}.",
                partial(_plot_comparison, runs, metric, label),
                14,
            )
            for metric, label in CHART_LABELS.items()
        ],
        [
            "CloudSim's rules are the scenario paper; physical rules are the scenario default on 800 hosts.",
            *(_format_note(run, rules) for rules, run in runs.items()),
        ],
    )


def _build_claims(run: pd.DataFrame, rules: str, is_paper_trace: bool) -> Iterator[Claim]:
    def compare_with_baseline(metric: str, rank: str) -> tuple[str, Estimate]:
        means = run[metric][BASELINES].mean(axis=0)
        baseline = means.idxmin() if rank == "best" else means.idxmax()
        return f"against {baseline}", estimate_relative_change(run[metric][PROPOSED], run[metric][baseline])

    for subject, metric, reductions in (
        ("Energy", "energy_kwh", (0.3, 0.3)),
        ("Migrations", "migrations", (0.5, 0.5)),
        ("ESV", "esv", (0.38, 0.512)),
    ):
        # The form of the temperature distance ratio was chosen to match this claim.
        is_fitted = is_paper_trace and metric == "energy_kwh" and RULE_SETS[rules]["scenario"] == "paper"
        for rank, reduction in zip(BASELINE_RANKS, reductions, strict=True):
            check = check_reduction(*compare_with_baseline(metric, rank), reduction)
            yield Claim(f"{subject}, {rules}, {rank} baseline", f"{-100 * reduction:g}%", [check], is_fitted)
    for subject, metric, claimed, check_change in (
        ("Active hosts", "active_hosts", "fewer", check_decrease),
        ("Distance from 343 K", "distance_from_optimal_k", "smaller", check_decrease),
        ("SLAV", "slav", "slightly higher", check_slight_increase),
    ):
        for rank in BASELINE_RANKS:
            check = check_change(*compare_with_baseline(metric, rank))
            yield Claim(f"{subject}, {rules}, {rank} baseline", claimed, [check])
    slav = run["slav"]
    extremes = PROPOSED, str(slav[BASELINES].mean(axis=0).idxmax())
    checks = [check_upper_limit(policy, estimate_mean(slav[policy]), SLAV_LIMIT) for policy in extremes]
    yield Claim(f"SLAV itself, {rules}", f"under {SLAV_LIMIT} for all", checks)
    fast_host_check = check_decrease(
        "against all hosts",
        estimate_relative_change(run["slatah_fastest"][PROPOSED], run["slatah"][PROPOSED]),
    )
    yield Claim(f"SLATAH of the faster hosts, {rules}", "lower", [fast_host_check])


def _format_note(run: pd.DataFrame, rules: str) -> str:
    energy_change = estimate_relative_change(
        run["energy_kwh"][STRONGEST_HEURISTIC], run["energy_kwh"][PROPOSED]
    ).value
    return (
        f"Under {rules}, {PROPOSED} has a SLATAH of {run['slatah'][PROPOSED].mean():.2%} as CloudSim "
        f"measures it, and {run['overload_time'][PROPOSED].mean():.2%} as time at 100% CPU. The energy of "
        f"{STRONGEST_HEURISTIC}, which the paper does not try, is {energy_change:+.0%} against it."
    )


def _plot_comparison(runs: dict[str, pd.DataFrame], metric: str, label: str, axes: Axes) -> None:
    policies = [PROPOSED, *BASELINES]
    for (rules, run), color, marker in zip(runs.items(), claims_charts.COLORS[1:], "os", strict=False):
        points = [estimate_mean(run[metric][policy]) for policy in policies]
        values, margins = (
            [point.value for point in points],
            [point.interval[1] - point.value for point in points],
        )
        axes.errorbar(values, range(len(policies)), xerr=margins, fmt=marker, color=color, ms=5, label=rules)
        axes.axvline(values[0], color=color, linewidth=0.8, linestyle=":")
    axes.set_yticks(range(len(policies)), policies)
    axes.get_yticklabels()[0].set(color=claims_charts.COLORS[0], fontweight="bold")
    axes.set(xlabel=label, xlim=(0, None), ylim=(len(policies) - 0.4, -0.6))
    axes.locator_params(axis="x", nbins=5)
    axes.grid()
    claims_charts.add_legend_above(axes)


PAPER = PaperSpec(evaluate_claims, episode_count=1, trace_name="planetlab", day=DAY)

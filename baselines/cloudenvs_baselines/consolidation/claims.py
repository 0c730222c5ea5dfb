"""The paper's claims. It names no baseline for its savings, so each baseline gets a verdict."""

from collections.abc import Iterator

import pandas as pd

from cloudenvs.envs.common.machines import KWH_PER_J
from cloudenvs.experiments.reproduction.estimates import estimate_relative_change
from cloudenvs.experiments.reproduction.runner import PaperSpec, ReproductionRunner
from cloudenvs.experiments.reproduction.verdicts import (
    Claim,
    ClaimResults,
    check_decrease,
    check_equivalence,
    check_increase,
    check_reduction,
)
from cloudenvs.experiments.results import Chart
from cloudenvs.reports import claims_charts

PROPOSED, THRESHOLD, NONE = POLICIES = ("fault-tolerant", "threshold", "none")
GUARANTEES = {"mean": "fault-tolerant-mean", "lowest": "fault-tolerant-min"}
THRESHOLD_PERCENTS = (30, 40, 50, 60, 70)
TRANSFER_TIMES_S = (0, 25, 50, 75, 100)
SAVINGS = {
    "energy_kwh": ("Energy", 0.37),
    "migrations": ("Migrations", 0.09),
    "failure_surge_wh": ("Energy surge at failures", 0.11),
}

Runs = dict[int, pd.DataFrame]


def evaluate_claims(runner: ReproductionRunner) -> ClaimResults:
    """Run the paper's experiments with `runner`, and return the claims, charts and notes."""
    by_level = {
        level: runner.evaluate_policies(
            {name: f"{name}(level={level / 100})" for name in (PROPOSED, THRESHOLD)} | {NONE: NONE}
        )
        for level in THRESHOLD_PERCENTS
    }
    by_transfer_time = {
        seconds: runner.evaluate_policies([PROPOSED, THRESHOLD], migration="cold", transfer_s=seconds)
        for seconds in TRANSFER_TIMES_S
    }
    overruns = by_transfer_time[TRANSFER_TIMES_S[-1]]["overruns"].mean(axis=0)
    return ClaimResults(
        [
            *_evaluate_threshold_claims(by_level),
            *_evaluate_saving_claims(by_level[50]),
            *_evaluate_guarantee_claims(by_level[50].join(runner.evaluate_policies(GUARANTEES))),
            *_evaluate_cold_migration_claims(by_transfer_time),
        ],
        [
            claims_charts.build_sweep_chart(
                "Energy by threshold.", by_level, "energy_kwh", "threshold (%)", "energy (kWh)"
            ),
            claims_charts.build_sweep_chart(
                "Run time under cold migration.",
                by_transfer_time,
                "run_time_s",
                "transfer time (s)",
                "mean run time (s)",
            ),
            *_build_timeline_charts(runner),
        ],
        [
            f"With cold transfers of {TRANSFER_TIMES_S[-1]} s, {overruns[PROPOSED]:.0%} of applications "
            f"overrun their service time under {PROPOSED}, "
            f"and {overruns[THRESHOLD]:.0%} under {THRESHOLD}."
        ],
    )


def _evaluate_threshold_claims(by_level: Runs) -> Iterator[Claim]:
    energy = {level: run["energy_kwh"] for level, run in by_level.items()}
    first, last = energy[THRESHOLD_PERCENTS[0]], energy[THRESHOLD_PERCENTS[-1]]
    growth = {policy: estimate_relative_change(last[policy], first[policy]) for policy in POLICIES}
    span = f"from a threshold of {THRESHOLD_PERCENTS[0]}% to {THRESHOLD_PERCENTS[-1]}%"
    yield Claim(
        f"Energy {span}", "flat", [check_equivalence(policy, growth[policy]) for policy in (NONE, PROPOSED)]
    )
    yield Claim(f"Energy of {THRESHOLD}, likewise", "rises", [check_increase("", growth[THRESHOLD])])
    checks = [
        check_decrease(
            f"at {level}%",
            estimate_relative_change(kwh[PROPOSED], min(kwh[THRESHOLD], kwh[NONE], key=pd.Series.mean)),
        )
        for level, kwh in energy.items()
    ]
    yield Claim(f"Energy of {PROPOSED} against the better baseline", "lower at every threshold", checks)


def _evaluate_saving_claims(run: pd.DataFrame) -> Iterator[Claim]:
    for metric, (subject, claimed) in SAVINGS.items():
        values = run[metric]
        for baseline in NONE, THRESHOLD:
            check = check_reduction("", estimate_relative_change(values[PROPOSED], values[baseline]), claimed)
            yield Claim(f"{subject} at a threshold of 50%, against {baseline}", f"{-claimed:.0%}", [check])


def _evaluate_guarantee_claims(run: pd.DataFrame) -> Iterator[Claim]:
    for metric in "energy_kwh", "migrations":
        values, subject = run[metric], SAVINGS[metric][0]
        checks = [
            check_decrease(f"against {variant}", estimate_relative_change(values[PROPOSED], values[variant]))
            for variant in GUARANTEES
        ]
        yield Claim(f"{subject} when the most used VM is guaranteed", "the lowest", checks)
        checks = [
            check_equivalence(variant, estimate_relative_change(values[variant], values[THRESHOLD]))
            for variant in GUARANTEES
        ]
        yield Claim(f"{subject} with the other guarantees, against {THRESHOLD}", "about the same", checks)


def _evaluate_cold_migration_claims(by_transfer_time: Runs) -> Iterator[Claim]:
    first, last = by_transfer_time[TRANSFER_TIMES_S[0]], by_transfer_time[TRANSFER_TIMES_S[-1]]
    growth, overruns = last["run_time_s"] - first["run_time_s"], last["overruns"]
    yield Claim(
        f"Cold transfers from {TRANSFER_TIMES_S[0]} to {TRANSFER_TIMES_S[-1]} s, against {THRESHOLD}",
        "run time grows more slowly",
        [
            check_decrease("growth", estimate_relative_change(growth[PROPOSED], growth[THRESHOLD])),
            check_decrease("overruns", estimate_relative_change(overruns[PROPOSED], overruns[THRESHOLD])),
        ],
    )


def _build_timeline_charts(runner: ReproductionRunner) -> Iterator[Chart]:
    totals = {}
    for policy in POLICIES:
        rows = [
            (state.now_s / 3600, state.energy_j * KWH_PER_J, state.migration_count)
            for state, _ in runner.iterate_states(policy)
        ]
        totals[policy] = pd.DataFrame(rows, columns=["hours", "energy (kWh)", "migrations"]).set_index(
            "hours"
        )
    for subject, column in ("Energy", "energy (kWh)"), ("Migrations", "migrations"):
        series = {policy: totals[policy][column] for policy in POLICIES}
        yield claims_charts.build_time_series_chart(
            f"{subject} so far, in one episode at 50%.", series, "time (h)", column
        )


PAPER = PaperSpec(evaluate_claims, episode_count=500, trace_name="google2011")

"""Kim and Lee's claims. As in their table, only the jobs that finish by time 600 are counted."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd
from matplotlib.axes import Axes

from cloudenvs.experiments.reproduction.estimates import estimate_mean, estimate_relative_change
from cloudenvs.experiments.reproduction.runner import PaperSpec, ReproductionRunner
from cloudenvs.experiments.reproduction.verdicts import (
    Claim,
    ClaimResults,
    check_equivalence,
    check_increase,
    check_reduction,
    check_value,
)
from cloudenvs.reports import claims_charts

TURNAROUND_S = {"fvpre": 9.593, "rorms": 12.092, "rrma": 21.879}
THROUGHPUT = {"fvpre": 0.49, "rorms": 0.4883, "rrma": 0.48}
POLICIES, BASELINES = list(TURNAROUND_S), ("rorms", "rrma")
JOB_COUNTS = (50, 100, 200, 300, 600, 1_500, 3_000)


def evaluate_claims(runner: ReproductionRunner) -> ClaimResults:
    """Run the paper's experiments with `runner`, and return the claims, charts and notes."""
    by_jobs = {jobs: runner.evaluate_policies(POLICIES, jobs=jobs) for jobs in JOB_COUNTS}
    turnaround = claims_charts.build_sweep_chart(
        "Turnaround as jobs accumulate; the paper stops at 300.",
        by_jobs,
        "horizon_turnaround_s",
        "jobs, log scale",
        "mean turnaround (s)",
    )

    def plot_on_log_scale(axes: Axes) -> None:
        turnaround.plot(axes)
        axes.set_xscale("log")
        axes.set_xticks(JOB_COUNTS, [f"{jobs:,}" for jobs in JOB_COUNTS])
        axes.minorticks_off()

    shortest_queue_s = runner.evaluate_policies(["shortest-queue"])["horizon_turnaround_s"].mean(axis=None)
    return ClaimResults(
        [*_evaluate_table_claims(by_jobs[300]), *_evaluate_growth_claims(by_jobs[300], by_jobs[3_000])],
        [replace(turnaround, plot=plot_on_log_scale)],
        [
            f"Plain shortest-queue, which the paper does not try, "
            f"has a turnaround of {shortest_queue_s:.2f} s."
        ],
    )


def _evaluate_table_claims(run: pd.DataFrame) -> Iterator[Claim]:
    turnaround, throughput, utilization = (
        run["horizon_turnaround_s"],
        run["horizon_throughput"],
        run["utilization"],
    )
    for policy, claimed in TURNAROUND_S.items():
        check = check_value("", estimate_mean(turnaround[policy]), claimed, "s")
        yield Claim(f"Mean turnaround of {policy}", f"{claimed} s", [check], is_fitted=policy == "fvpre")
    for baseline in BASELINES:
        reduction = 1 - TURNAROUND_S["fvpre"] / TURNAROUND_S[baseline]
        check = check_reduction(
            "", estimate_relative_change(turnaround["fvpre"], turnaround[baseline]), reduction
        )
        yield Claim(f"Turnaround of fvpre against {baseline}", f"{-reduction:.0%}", [check])
    for policy, claimed in THROUGHPUT.items():
        check = check_value("", estimate_mean(throughput[policy]), claimed, "jobs/s")
        yield Claim(f"Throughput of {policy} at time 600", f"{claimed} jobs/s", [check])
    for subject, claimed_text, values in (
        ("Throughput", "the highest", throughput),
        ("Utilization", "high", utilization),
    ):
        for baseline in BASELINES:
            check = check_increase("", estimate_relative_change(values["fvpre"], values[baseline]))
            yield Claim(f"{subject} of fvpre against {baseline}", claimed_text, [check])


def _evaluate_growth_claims(short_run: pd.DataFrame, long_run: pd.DataFrame) -> Iterator[Claim]:
    before, after = short_run["horizon_turnaround_s"], long_run["horizon_turnaround_s"]
    growth = {policy: estimate_relative_change(after[policy], before[policy]) for policy in POLICIES}
    yield Claim("Turnaround of rrma, from 300 to 3,000 jobs", "grows", [check_increase("", growth["rrma"])])
    checks = [check_equivalence(policy, growth[policy]) for policy in ("fvpre", "rorms")]
    yield Claim("Turnaround of the other two, likewise", "stays level", checks)


PAPER = PaperSpec(evaluate_claims, episode_count=1_000)

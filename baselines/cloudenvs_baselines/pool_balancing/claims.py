"""The paper's claims. Its numeric results are unavailable, so only their directions are tested."""

from collections.abc import Callable

from cloudenvs.experiments.reproduction.estimates import (
    Estimate,
    Sample,
    estimate_relative_change,
    estimate_std_change,
)
from cloudenvs.experiments.reproduction.runner import PaperSpec, ReproductionRunner
from cloudenvs.experiments.reproduction.verdicts import Claim, ClaimResults, check_decrease
from cloudenvs.reports import claims_charts

PROPOSED, BASELINE = "min-variance", "utilization-product"
TASK_COUNTS = range(300, 1_001, 100)


def evaluate_claims(runner: ReproductionRunner) -> ClaimResults:
    """Run the paper's experiments with `runner`, and return the claims, charts and notes."""
    runs = {
        task_count: runner.evaluate_policies([PROPOSED, BASELINE], jobs=task_count)
        for task_count in TASK_COUNTS
    }

    def build_claim(
        subject: str, metric: str, estimate_change: Callable[[Sample, Sample], Estimate]
    ) -> Claim:
        checks = [
            check_decrease(
                f"{task_count:,} tasks", estimate_change(run[metric][PROPOSED], run[metric][BASELINE])
            )
            for task_count, run in runs.items()
        ]
        return Claim(f"{subject}, against {BASELINE}", "lower at every task count", checks)

    return ClaimResults(
        [
            build_claim("Mean imbalance", "mean_imbalance", estimate_relative_change),
            build_claim("Time to finish all tasks", "makespan_s", estimate_relative_change),
            build_claim("Standard deviation of that time", "makespan_s", estimate_std_change),
        ],
        [
            claims_charts.build_sweep_chart(
                "Balance by task count.", runs, "mean_imbalance", "tasks", "mean imbalance"
            ),
            claims_charts.build_sweep_chart(
                "Time by task count.", runs, "makespan_s", "tasks", "time to finish all tasks (s)"
            ),
        ],
    )


PAPER = PaperSpec(evaluate_claims, episode_count=200)

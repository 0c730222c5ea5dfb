"""The suite's aggregates match sums by hand, and its intervals cover the truth in simulation."""

import numpy as np
import pytest

from cloudenvs.experiments.suite import statistics

CASE_MEANS = np.array([0.9, 0.92, 0.94, 0.95, 0.95, 0.96, 1.0, 1.2])
SIMULATION_COUNT, EPISODE_COUNT = 200, 12


def sample_true_scores(rng, run_count, run_std, interaction_std):
    """A run has an effect on all cases, and another on each. Both are skewed, as failed runs make them."""
    run_effects = run_std * rng.gumbel(size=(run_count, 1))
    return CASE_MEANS * np.exp(run_effects + interaction_std * rng.gumbel(size=(run_count, len(CASE_MEANS))))


def estimate_interval(rng, true_scores):
    bootstraps = []
    for case_scores in true_scores.T:
        reference_costs = rng.lognormal(0, 0.5, EPISODE_COUNT)
        # The noise has a part that all runs share, since they run the same episodes.
        noise = rng.normal(0, 0.03, EPISODE_COUNT) + rng.normal(0, 0.03, (len(case_scores), EPISODE_COUNT))
        costs = case_scores[:, None] * reference_costs * (1 + noise)
        bootstraps.append(statistics.bootstrap_scores(costs, reference_costs, rng))
    scores, replicates = (np.stack(arrays, axis=-1) for arrays in zip(*bootstraps, strict=True))
    return statistics.compute_iqm_interval(scores, replicates, rng)


def compute_true_iqm(scores):
    lower, upper = np.quantile(scores, [0.25, 0.75])
    return scores[(lower <= scores) & (scores <= upper)].mean()


@pytest.fixture(autouse=True)
def reduce_replicate_count(monkeypatch):
    monkeypatch.setattr(statistics, "REPLICATE_COUNT", 100)


@pytest.mark.parametrize(
    ("run_std", "interaction_std"), [(0.05, 0.0), (0.0, 0.05), (0.03, 0.03), (0.002, 0.0)]
)
def test_interval_of_five_runs_covers_the_true_iqm(run_std, interaction_std):
    rng = np.random.default_rng(0)
    true_iqm = compute_true_iqm(sample_true_scores(rng, 100_000, run_std, interaction_std))
    intervals = np.array(
        [
            estimate_interval(rng, sample_true_scores(rng, 5, run_std, interaction_std))
            for _ in range(SIMULATION_COUNT)
        ]
    )
    estimates, lows, highs = intervals.T
    assert np.mean((lows <= true_iqm) & (true_iqm <= highs)) >= 0.9
    assert np.mean(highs - lows) / 2 < 3.5 * estimates.std()  # Student's factor for five samples is 2.8


def test_interval_of_one_run_covers_that_run_and_not_its_algorithm():
    rng = np.random.default_rng(1)
    runs = sample_true_scores(rng, SIMULATION_COUNT, 0.05, 0.0)
    _, lows, highs = np.array([estimate_interval(rng, run[None]) for run in runs]).T
    run_iqms, algorithm_iqm = np.sort(runs)[:, 2:6].mean(axis=1), compute_true_iqm(runs)
    assert np.mean((lows <= run_iqms) & (run_iqms <= highs)) >= 0.9
    assert np.mean((lows <= algorithm_iqm) & (algorithm_iqm <= highs)) < 0.5


def test_iqm_is_the_mean_of_the_middle_half():
    assert statistics.compute_iqm(np.array([[100, 1, 2, 3], [4, 5, -100, 9]])) == (2 + 3 + 4 + 5) / 4


def test_improvement_probability_counts_pairs_within_each_case():
    scores, other_scores = np.array([[1.0, 5.0], [3.0, 6.0]]), np.array([[2.0, 5.0], [4.0, 1.0]])
    # The first case has three wins in four pairs, and the second has one tie.
    assert statistics.compute_improvement_probability(scores, other_scores) == (3 + 0.5) / 8

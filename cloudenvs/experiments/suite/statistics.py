"""Aggregates a runs x cases matrix of scores: the IQM, its interval and the probability of improvement."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit
from scipy.stats import trim_mean

from cloudenvs.experiments.statistics import CONFIDENCE
from cloudenvs.jit import Float64Array

REPLICATE_COUNT = 1_000
_QUANTILE = (1 + CONFIDENCE) / 2
_NORMAL_FACTOR = float(ndtri(_QUANTILE))


class Interval(NamedTuple):
    """An `estimate`, and the bounds `low` and `high` of its 95% confidence interval."""

    estimate: float
    low: float
    high: float


def compute_iqm(scores: Float64Array) -> Float64Array:
    """Return the interquartile mean of `scores` over its last two axes, which are runs and cases."""
    return np.asarray(trim_mean(scores.reshape(*scores.shape[:-2], -1), 0.25, axis=-1))


def _compute_expansion(sample_count: int) -> float:
    """Return the factor that gives a bootstrap of `sample_count` units the width of Student's interval.

    The bootstrap's variance is too low by (n - 1) / n, and it ignores that the variance is estimated.
    """
    if sample_count < 2:
        return math.nan
    student_factor = float(stdtrit(sample_count - 1, _QUANTILE))
    return math.sqrt(sample_count / (sample_count - 1)) * student_factor / _NORMAL_FACTOR


def bootstrap_scores(
    costs: Float64Array, reference_costs: Float64Array, rng: np.random.Generator
) -> tuple[Float64Array, Float64Array]:
    """Return each run's score on one case, and replicates of it from resampling the case's episodes.

    Args:
        costs: The cost of each run and episode.
        reference_costs: The reference policy's cost in the same episodes, which are resampled in pairs.
        rng: The source of the resamples.

    Returns:
        The scores by run, and the replicates by replicate and run. They are NaN for a single episode.
    """
    episode_count = len(reference_costs)
    weights = rng.multinomial(episode_count, np.full(episode_count, 1 / episode_count), REPLICATE_COUNT)
    scores = costs.sum(axis=1) / reference_costs.sum()
    replicates = (weights @ costs.T) / (weights @ reference_costs)[:, None]
    replicates[:, (costs == reference_costs).all(axis=1)] = 1.0  # without the products' rounding errors
    return scores, scores + _compute_expansion(episode_count) * (replicates - scores)


def compute_margin(replicates: Float64Array) -> Float64Array:
    """Return the half-width of the 95% interval from `replicates`, whose first axis is the replicate."""
    return _NORMAL_FACTOR * replicates.std(axis=0, ddof=1)


def compute_iqm_interval(
    scores: Float64Array, replicates: Float64Array, rng: np.random.Generator
) -> Interval:
    """Return the IQM of `scores`, with an interval over episodes and, if there are several, over runs.

    A run is one agent on all cases, so its scores are correlated, and runs are resampled whole.

    Args:
        scores: The score of each run and case.
        replicates: Those of `bootstrap_scores`, by replicate, run and case.
        rng: The source of the resamples of runs.
    """
    iqm, run_count = float(compute_iqm(scores)), len(scores)
    margin = float(compute_margin(compute_iqm(replicates)))
    if run_count > 1:
        resampled = scores[rng.integers(run_count, size=(REPLICATE_COUNT, run_count))]
        run_margin = _compute_expansion(run_count) * float(compute_margin(compute_iqm(resampled)))
        margin = math.hypot(margin, run_margin)
    return Interval(iqm, iqm - margin, iqm + margin)


def compute_improvement_probability(scores: Float64Array, other_scores: Float64Array) -> float:
    """Return the probability that a random run of `scores` is below one of `other_scores` on a random case.

    Both are indexed by run and case. A tie counts as one half.
    """
    return float((np.sign(other_scores[None] - scores[:, None]).mean() + 1) / 2)

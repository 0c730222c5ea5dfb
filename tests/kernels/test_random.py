import numba
import numpy as np
import pytest
from scipy import stats

from cloudenvs.kernels.random import random_exponential, random_normal, random_uniform


@numba.njit
def sample_distributions(count):
    values = np.empty((3, count))
    for entity in range(count):
        values[:, entity] = (
            random_uniform(1, 7, entity, 0),
            random_exponential(1, 8, entity, 0),
            random_normal(1, 9, entity, 0),
        )
    return values


@numba.njit
def sample_adjacent_keys(count):
    values = np.empty((5, count))
    for n in range(count):
        values[0, n] = random_uniform(n, 5, 3, 2)
        values[1, n] = random_uniform(n + 1, 5, 3, 2)
        values[2, n] = random_uniform(n, 6, 3, 2)
        values[3, n] = random_uniform(n, 5, 4, 2)
        values[4, n] = random_uniform(n, 5, 3, 3)
    return values


@pytest.mark.parametrize(("index", "distribution"), list(enumerate([stats.uniform, stats.expon, stats.norm])))
def test_draws_follow_their_distribution(index, distribution):
    assert stats.kstest(sample_distributions(500_000)[index], distribution.cdf).pvalue > 0.01


def test_the_normal_has_its_far_tail():
    values = np.abs(sample_distributions(4_000_000)[2])
    assert stats.binomtest(int((values > 4).sum()), len(values), 2 * stats.norm.sf(4)).pvalue > 0.01


def test_adjacent_keys_are_uncorrelated():
    assert np.abs(np.corrcoef(sample_adjacent_keys(200_000)) - np.eye(5)).max() < 0.01

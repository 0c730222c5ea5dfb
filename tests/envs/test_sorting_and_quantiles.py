import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudenvs.kernels.quantiles import compute_p95_p99
from cloudenvs.kernels.sorting import sort_by_key

compute_percentiles = numba.njit(lambda values: compute_p95_p99(values))


@given(st.integers(1, 700), st.integers(1, 1000))
def test_tail_percentiles_equal_numpys(count, distinct_count):
    values = np.random.default_rng(count).integers(distinct_count, size=count).astype(float)
    assert compute_percentiles(values.copy()) == pytest.approx(np.percentile(values, [95, 99]))


@given(st.lists(st.integers(0, 20), max_size=200))
def test_sorting_equals_numpys_stable_sort(keys):
    items = np.arange(len(keys))[::-1].copy()
    sort_by_key(items, np.array(keys, float))
    assert np.array_equal(items, np.argsort(keys, kind="stable"))

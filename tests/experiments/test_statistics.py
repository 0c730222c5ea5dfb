import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from cloudenvs.errors import InputError
from cloudenvs.experiments.statistics import compute_ci_half_width, rank
from helpers.result_factories import make_table

# Student (1908), "The probable error of a mean": hours of sleep that ten patients gained on two drugs.
SLEEP = {
    "second": [1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4],
    "first": [0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0],
}


def make_multi_trace_table(costs_by_trace):
    return pd.concat(make_table(costs, trace=name) for name, costs in costs_by_trace.items())


def test_paired_interval_matches_students_sleep_data():
    ranking = rank(make_table(SLEEP))
    assert list(ranking.index) == ["first", "second"]
    difference, margin = ranking.loc["second", ["difference", "difference_margin"]]
    assert (difference - margin, difference + margin) == pytest.approx((0.7001142, 2.4598858))


def test_interval_of_the_mean_matches_scipy():
    row = rank(make_table(SLEEP)).loc["first"]
    expected = stats.ttest_1samp(SLEEP["first"], 0).confidence_interval()
    assert (row["mean"] - row["margin"], row["mean"] + row["margin"]) == pytest.approx(expected)


@given(st.permutations(range(20)))
def test_rows_pair_by_seed_whatever_their_order(order):
    table = make_table(SLEEP)
    pd.testing.assert_frame_equal(rank(table.iloc[order]), rank(table))


@pytest.mark.parametrize("size", [2, 5, 30])
def test_margins_cover_the_true_mean_95_times_in_100(size):
    draws = pd.DataFrame(np.random.default_rng(size).normal(7, 2, (size, 3000)))
    assert 0.93 <= ((draws.mean() - 7).abs() <= draws.apply(compute_ci_half_width)).mean() <= 0.97


@pytest.mark.parametrize(("traces", "episodes"), [(1, 30), (5, 6)])
def test_paired_intervals_cover_the_true_difference_95_times_in_100(traces, episodes):
    rng = np.random.default_rng(0)
    covered = []
    for _ in range(20):
        # Skewed episode difficulty is shared. Each other policy has its own noise, per episode and per trace.
        shared_costs = rng.lognormal(0, 1, (traces, episodes))
        per_trace = rng.normal(0, 1 if traces > 1 else 0, (100, traces, 1))
        other_costs = shared_costs + 10 + per_trace + rng.normal(0, 1, (100, traces, episodes))
        index = pd.MultiIndex.from_product(
            map(range, (101, traces, episodes)), names=["policy", "trace", "seed"]
        )
        table = pd.DataFrame(
            {"kind": "custom", "cost": np.append(shared_costs, other_costs)}, index
        ).reset_index()
        ranking = rank(table).drop(0)
        covered.extend((ranking["difference"] - 10).abs() <= ranking["difference_margin"])
    assert 0.93 <= np.mean(covered) <= 0.97


def test_one_episode_gives_no_interval():
    ranking = rank(make_table({"a": [1], "b": [3]}))
    assert list(ranking["difference"]) == [0, 2]
    assert ranking[["margin", "difference_margin"]].isna().all(axis=None)


def test_repeats_of_a_deterministic_episode_count_as_one_sample():
    ranking = rank(make_table({"a": [1, 1, 1], "b": [2, 2, 2], "random": [3, 4, 8]}, trace="monday"))
    assert list(ranking["samples"]) == [1, 1, 3]
    assert ranking.loc[["a", "b"], ["margin", "difference_margin"]].isna().all(axis=None)
    expected = stats.ttest_1samp([2, 3, 7], 0).confidence_interval()
    assert ranking.loc["random", "difference_margin"] == pytest.approx((expected.high - expected.low) / 2)


def test_equal_costs_from_different_episodes_are_a_sample():
    row = rank(make_table({"a": [1, 1, 1]}).assign(steps=[4, 5, 6])).loc["a"]
    assert (row["samples"], row["margin"]) == (3, 0)


def test_with_several_traces_the_sample_is_the_traces():
    days = {day: {policy: [SLEEP[policy][day]] * 7 for policy in SLEEP} for day in range(10)}
    pd.testing.assert_frame_equal(rank(make_multi_trace_table(days)), rank(make_table(SLEEP)))


def test_any_metric_can_rank():
    table = make_table({"a": [1, 2], "b": [3, 4]}).assign(steps=[9, 9, 1, 3])
    assert rank(table, by="steps")["mean"].to_dict() == {"b": 2, "a": 9}
    with pytest.raises(InputError, match="Choose from: steps, cost, p99_wait_s"):
        rank(table, by="speed")


@pytest.mark.parametrize("rows", [[0, 1, 2], [0, 1, 2, 3, 3], []])
def test_missing_or_repeated_rows_are_rejected(rows):
    with pytest.raises(InputError, match="exactly one row"):
        rank(make_table({"a": [1, 2], "b": [3, 4]}).iloc[rows])

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import cloudenvs
from helpers.rollouts import get_state

ENV_ID = "cloudenvs/Provisioning-v0"
IDEAL_CONFIG = {"background_load": 0, "failure_rate": 0, "speeds": [1.0]}


def sample_state(seed=0, **settings):
    env = gym.make(ENV_ID, **settings)
    env.reset(seed=seed)
    return get_state(env)


def make_indexed_trace(count):
    """Return a trace with one arrival per second, whose durations encode the row indices."""
    return cloudenvs.Jobs(np.arange(count) + 5.0, 100 + np.arange(count) / 1e6)


def get_trace_rows(state):
    return np.rint((state.duration_s - 100) * 1e6).astype(int)


def test_the_paper_scenario_has_poisson_arrivals_and_exponential_sizes():
    state = sample_state(scenario="paper", jobs=20_000)
    assert stats.kstest(np.diff(state.arrival_s), stats.expon(scale=2).cdf).pvalue > 0.01
    assert stats.kstest(state.duration_s, stats.expon(scale=state.config.mean_duration_s).cdf).pvalue > 0.01


def test_generated_work_meets_the_load():
    state = sample_state(jobs=400_000, load=0.6, **IDEAL_CONFIG)
    assert state.duration_s.sum() / (10 * state.arrival_s[-1]) == pytest.approx(0.6, rel=0.02)


def test_thinning_keeps_one_job_per_block_and_spans_seven_durations():
    rows = get_trace_rows(sample_state(trace=make_indexed_trace(50_000), jobs=100))
    assert 1 <= np.diff(rows).min() <= np.diff(rows).max() <= 13
    assert rows[-1] - rows[0] == pytest.approx(700, abs=14)
    assert get_trace_rows(sample_state(1, trace=make_indexed_trace(50_000), jobs=100))[0] != rows[0]


def test_an_episode_from_a_trace_is_scaled_to_the_load():
    state = sample_state(trace=make_indexed_trace(50_000), load=0.5, **IDEAL_CONFIG)
    assert state.duration_s.mean() / (10 * np.diff(state.arrival_s).mean()) == pytest.approx(0.5)


def test_a_short_trace_is_used_whole():
    assert get_trace_rows(sample_state(trace=make_indexed_trace(40))).tolist() == list(range(40))


def test_without_a_load_a_trace_replays_as_recorded():
    state = sample_state(trace=make_indexed_trace(50_000), load=None)
    assert np.all(np.diff(get_trace_rows(state)) == 1)
    assert np.array_equal(state.arrival_s, np.arange(300))


def test_load_overrides_the_scenarios_interarrival_time():
    assert (
        sample_state(scenario="paper", load=0.1).mean_interarrival_s
        > 2 * sample_state(scenario="paper").mean_interarrival_s
    )

"""Resampled futures, in provisioning. Each hidden quantity is compared with its posterior."""

import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import cloudenvs
from cloudenvs.envs.provisioning.state import RUN_START_S
from helpers.rollouts import get_state

ENV_ID = "cloudenvs/Provisioning-v0"
pytestmark = pytest.mark.xdist_group("provisioning")


def advance_env(env, step_count):
    for step in range(step_count):
        env.step(step % env.action_space.n)


def start_env(step_count, seed=0, **settings):
    env = gym.make(ENV_ID, **settings).unwrapped
    env.reset(seed=seed)
    advance_env(env, step_count)
    return env


def iterate_futures(env, count):
    snapshot = env.get_snapshot()
    for future_seed in range(count):
        env.restore_snapshot(snapshot, future_seed=future_seed)
        yield get_state(env)


def get_rows(state):
    return np.rint((state.duration_s - 100) * 1e6).astype(int)


@pytest.mark.parametrize(
    ("row_count", "settings"), [(60, {"scenario": "replay"}), (900, {"jobs": 60, "estimate_error": 0})]
)
def test_new_jobs_never_come_from_the_rows_that_follow_even_when_resampled_again(row_count, settings):
    trace = cloudenvs.Jobs(np.arange(row_count) * 3.0, 100 + np.arange(row_count) / 1e6)
    env = start_env(19, trace=trace, **settings)
    following_rows = get_rows(get_state(env))[20:]
    for first_job in (20, 30):
        rows = np.concatenate([get_rows(state)[first_job:] for state in iterate_futures(env, 50)])
        assert not ((rows >= following_rows[0]) & (rows <= following_rows[-1])).any()
        assert len(set(rows)) >= row_count // 3
        advance_env(env, 10)


def test_a_resampled_replay_has_the_pace_of_its_past():
    trace = cloudenvs.Jobs(np.cumsum([2.0] * 20 + [50.0] * 40), np.ones(60))
    for state in iterate_futures(start_env(19, scenario="replay", trace=trace), 10):
        assert np.allclose(np.diff(state.arrival_s), 2.0)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"scenario": "paper"},
        {"trace": cloudenvs.Jobs(*np.random.default_rng(0).exponential([[1e5], [100]], (2, 2_000)))},
    ],
    ids=["default", "stale readings", "trace"],
)
def test_a_resampled_state_keeps_nothing_of_the_previous_future(settings):
    env = start_env(100, **settings)
    snapshot = env.get_snapshot()
    env.restore_snapshot(snapshot, future_seed=1)
    expected = get_state(env).rows.copy()
    env.restore_snapshot(snapshot, future_seed=2)
    assert not np.array_equal(get_state(env).rows, expected)
    env.restore_snapshot(env.get_snapshot(), future_seed=1)
    assert np.array_equal(get_state(env).rows, expected)


def read_hidden_values(state):
    """Return values that are hidden, each combined with what the policy knows about it."""
    job, vm = state.job, state.queue_length.argmax()
    return [
        (state.arrival_s[job + 1] - state.now_s) / (state.now_s - state.arrival_s[job - 1]),
        state.duration_s[job] / state.duration_estimate_s[job],
        (state.run_end_s[vm] - state.now_s) / (state.now_s - state.history[vm, RUN_START_S] + 1),
        state.failure_probability[vm] / (1 + state.failed_run_count[vm]),
        state.true_speed[vm] / state.speed[vm],
    ]


@pytest.mark.parametrize("durations", ["lognormal", "exponential"])
def test_hidden_values_keep_their_joint_distribution_with_the_observed_ones(durations):
    settings = {"jobs": 40, "vms": 2, "load": 1.5, "estimate_error": 1, "failure_rate": 0.3}
    env = gym.make(ENV_ID, durations=durations, stale_readings=True, **settings).unwrapped
    original, resampled = [], []
    for seed in range(1_500):
        env.reset(seed=seed)
        advance_env(env, 20)
        original.append(read_hidden_values(get_state(env)))
        env.restore_snapshot(env.get_snapshot(), future_seed=seed)
        resampled.append(read_hidden_values(get_state(env)))
    assert stats.ks_2samp(original, resampled).pvalue.min() > 0.005

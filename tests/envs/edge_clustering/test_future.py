import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import cloudenvs
from helpers.rollouts import get_state

ENV_ID = "cloudenvs/EdgeClustering-v0"
pytestmark = pytest.mark.xdist_group("edge-clustering")


def test_each_device_leaves_an_exponential_time_after_a_resample():
    env = gym.make(ENV_ID, devices=500, uptime=1e6, mean_duration_s=2).unwrapped
    env.reset(seed=0)
    state = get_state(env)
    previous_s = state.next_churn_s.copy()
    env.restore_snapshot(env.get_snapshot(), future_seed=0)
    assert stats.kstest(state.next_churn_s - state.now_s, stats.expon(scale=2e6).cdf).pvalue > 0.01
    assert stats.spearmanr(state.next_churn_s, previous_s).pvalue > 0.01
    assert state.next_churn_device == state.next_churn_s.argmin()


def test_no_resampled_task_joins_a_batch_that_has_already_arrived():
    trace = cloudenvs.Jobs(np.arange(200).repeat(4) * 10.0, np.ones(800))
    env = gym.make(ENV_ID, trace=trace, load=None, jobs=40).unwrapped
    env.reset(seed=0)
    snapshot, state = env.get_snapshot(), get_state(env)
    for future_seed in range(20):
        env.restore_snapshot(snapshot, future_seed=future_seed)
        assert state.arrival_s[state.arrived_task_count] > state.now_s

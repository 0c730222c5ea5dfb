import gymnasium as gym
import numpy as np
import pytest

import cloudenvs
from cloudenvs.envs.edge_clustering.lower_bound import compute_lower_bound
from helpers.rollouts import get_state, run_episode

ENV_ID = "cloudenvs/EdgeClustering-v0"
pytestmark = pytest.mark.xdist_group("edge-clustering")


def get_initial_clusters(work, speeds, **parameters):
    """Return {work: speeds of its devices} for the clusters formed at time 0."""
    trace = cloudenvs.Jobs([0] * len(work), work)
    env = gym.make(ENV_ID, trace=trace, load=None, machines={"speed": speeds}, uptime=None)
    clusters = {}

    def record_clusters(state):
        for task in set(state.device_task[state.device_task >= 0]) if state.now_s == 0 else ():
            clusters[work[task]] = sorted(state.speed[state.device_task == task], reverse=True)

    run_episode(env, cloudenvs.make_policy("dynamic-clustering", env, **parameters), 0, record_clusters)
    return clusters


def test_complex_tasks_get_the_fast_masters_and_the_largest_count_that_idle_workers_cover():
    # 90 and 70 are above the mean of the tasks left, and get two workers; one is left for 50.
    clusters = get_initial_clusters(
        [50, 90, 10, 70], [3, 9, 1, 8, 7, 2, 5, 4, 0.5], masters=3, worker_counts=(1, 2)
    )
    assert clusters[90] == [9, 5, 4]
    assert clusters[70] == [8, 3, 2]


def test_a_master_runs_alone_without_idle_workers_and_reversing_swaps_the_counts():
    assert get_initial_clusters([50, 90, 70, 10], [9, 8, 7, 6, 2, 1], masters=4)[70] == [8]
    assert get_initial_clusters([50, 90, 70, 10], [9, 8, 7, 6, 2, 1], masters=4, reverse=True)[90] == [9, 2]


def test_surplus_masters_become_workers():
    assert get_initial_clusters([90, 10], [9, 8, 7, 6, 1], masters=4)[90] == [9, 7, 6]


def test_longest_first_on_single_devices_comes_close_to_the_bound():
    env = gym.make(ENV_ID, scenario="paper")
    policy = cloudenvs.make_policy("heft", env)
    ratios = [
        run_episode(env, policy, seed).metrics["cost"] / compute_lower_bound(get_state(env))
        for seed in range(20)
    ]
    assert 1 < np.mean(ratios) < 1.02


def test_the_adaptive_rule_beats_every_fixed_size_by_a_tenth():
    fixed = [f"fixed-size(workers={workers})" for workers in range(16)]
    costs = cloudenvs.evaluate(ENV_ID, ["adaptive", *fixed], episodes=400).groupby("policy")["cost"].mean()
    assert costs["adaptive"] < 0.9 * costs[fixed].min()

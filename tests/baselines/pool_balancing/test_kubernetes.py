import gymnasium as gym
import numpy as np
import pytest

import cloudenvs
from cloudenvs.envs.pool_balancing.state import CPU, MEMORY, PLACE
from helpers.rollouts import get_state, run_episode

pytestmark = pytest.mark.xdist_group("pool-balancing")


def compute_scheduler_scores(state, hosts):
    """Return kube-scheduler's LeastAllocated plus BalancedAllocation scores by version; the highest wins."""
    resources = [CPU, MEMORY]
    capacity = state.capacity[hosts][:, resources]
    before = state.reserved[hosts][:, resources] / capacity
    after = before + state.request[state.vm, resources] / capacity
    least_allocated = 100 * (1 - after).mean(axis=1)
    balance_before, balance_after = (100 * (1 - fractions.std(axis=1)) for fractions in (before, after))
    return {
        "change": least_allocated + 50 + (50 + balance_after - balance_before) / 2,
        "absolute": least_allocated + balance_after,
    }


@pytest.mark.parametrize(
    ("policy_name", "version", "other_version"),
    [("kubernetes", "change", "absolute"), ("kubernetes(balance_score='absolute')", "absolute", "change")],
)
def test_kubernetes_places_on_the_host_of_highest_scheduler_score(policy_name, version, other_version):
    env = gym.make("cloudenvs/PoolBalancing-v0", jobs=100, multi_vm_share=0)
    policy, disagreements = cloudenvs.make_policy(policy_name, env), []

    def select_checked_action(observation):
        action, state = int(policy(observation)), get_state(env)
        if state.phase == PLACE:
            hosts = np.flatnonzero(observation["action_mask"][1:])
            scores = compute_scheduler_scores(state, hosts)
            index = hosts.tolist().index(action - 1)
            assert scores[version][index] == pytest.approx(scores[version].max())
            disagreements.append(scores[other_version][index] < scores[other_version].max() - 1e-6)
        return action

    run_episode(env, select_checked_action, seed=0)
    assert any(disagreements)

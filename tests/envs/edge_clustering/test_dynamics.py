import copy

import gymnasium as gym
import numpy as np
import pytest

import cloudenvs
from cloudenvs.envs.edge_clustering.lower_bound import compute_lower_bound
from cloudenvs.envs.edge_clustering.state import START, WAIT
from helpers.rollouts import get_state, run_episode

ENV_ID = "cloudenvs/EdgeClustering-v0"
pytestmark = pytest.mark.xdist_group("edge-clustering")
IDEAL = {"formation_s": 0, "communication": 0, "coordination": 0, "serial_share": 0, "uptime": None}


def find_min_cost(env, observation):
    """Try every sequence of actions."""
    costs = []
    for action in np.flatnonzero(observation["action_mask"]):
        branch = copy.copy(env)
        branch.engine = copy.deepcopy(env.engine)
        next_observation, _, done, _, info = branch.step(action)
        costs.append(info["metrics"]["cost"] if done else find_min_cost(branch, next_observation))
    return min(costs)


@pytest.mark.parametrize("overheads", [IDEAL, {"uptime": None}], ids=["ideal", "real"])
@pytest.mark.parametrize("scenario", ["paper", "default"])
@pytest.mark.parametrize("seed", range(2))
def test_exhaustive_search_finds_no_schedule_under_the_bound(seed, scenario, overheads):
    env = gym.make(
        ENV_ID, scenario=scenario, jobs=3, devices=2 + (scenario == "paper"), **overheads
    ).unwrapped
    observation, _ = env.reset(seed=seed)
    bound, best = compute_lower_bound(get_state(env)), find_min_cost(env, observation)
    assert best >= bound * (1 - 1e-12)
    if scenario == "paper" and overheads is IDEAL:
        assert best == pytest.approx(bound)


def test_without_overheads_a_single_cluster_meets_the_bound():
    env = gym.make(ENV_ID, scenario="paper", **IDEAL)
    cost = run_episode(env, cloudenvs.make_policy("single-cluster", env), seed=0).metrics["cost"]
    state = get_state(env)
    assert cost == pytest.approx(state.duration_s.sum() / state.speed.sum()) == compute_lower_bound(state)


def make_two_device_env(work, **settings):
    env = gym.make(
        ENV_ID, trace=cloudenvs.Jobs([0] * len(work), work), load=None, machines={"speed": [2, 1]}, **settings
    )
    env.reset(seed=0)
    return env


def test_a_clusters_time_has_its_three_overheads():
    env = make_two_device_env([13], **IDEAL | {"formation_s": 0.5, "communication": 0.1, "coordination": 0.2})
    info = [env.step(action) for action in (1, 1, 2)][-1][-1]
    assert info["metrics"]["cost"] == pytest.approx(0.5 + 1.1 * 13 / (0.8 * 2 + 1))


def test_an_interrupted_task_keeps_its_progress_and_arrival_time():
    env = make_two_device_env([12], **IDEAL | {"uptime": 1e6, "downtime": 1e6})
    state = get_state(env)
    state.next_churn_s[0], state.next_churn_device = 1.0, 0
    info = [env.step(action) for action in (1, 1, 2, 1, 2)][-1][-1]
    assert info["metrics"]["cost"] == pytest.approx(1 + 9 / 1)
    assert info["metrics"]["interruptions"] == 1


def test_waiting_is_masked_while_nothing_runs():
    env = make_two_device_env([1, 1])
    assert not env.unwrapped.action_masks()[WAIT]
    assert [env.step(action) for action in (1, 1, START)][-1][0]["action_mask"][WAIT]

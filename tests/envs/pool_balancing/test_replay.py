import gymnasium as gym
import numpy as np
import pytest

import cloudenvs
from cloudenvs.envs.pool_balancing import DEFINITION
from helpers.rollouts import get_state, make_random_policy, run_episode

ENV_ID = "cloudenvs/PoolBalancing-v0"
pytestmark = pytest.mark.xdist_group("pool-balancing")
MACHINES = {"cpu": [16, 96], "memory": [64, 512], "domain": [0, 1], "count": [2, 1]}


def test_a_replay_matches_the_hand_computed_cost():
    """Each task takes 3/4 of a host's CPU. The third waits until 100 s, then runs alone from 200 to 300 s."""
    trace = cloudenvs.Jobs([0, 0, 30], [100, 200, 200], cpu=[12, 12, 12])
    machines = {"cpu": [16], "memory": [64], "count": [2]}
    result = cloudenvs.evaluate(ENV_ID, ["first-fit"], 1, scenario="replay", trace=trace, machines=machines)
    assert result["waiting_s"].item() == pytest.approx(70 / 3)
    assert result["makespan_s"].item() == 300
    assert result["mean_imbalance"].item() == pytest.approx(np.sqrt(2 * 0.375**2 / 6) * 100 / 300)


def test_a_replay_runs_every_task_once_as_recorded_whatever_the_seed():
    random = np.random.default_rng(0)
    trace = cloudenvs.Jobs(*random.uniform(0, [[9e4], [3e3], [20], [64]], (4, 900)))
    first, second = (
        cloudenvs.record_episode(ENV_ID, "thrifty", seed, trace=trace, machines=MACHINES) for seed in (0, 1)
    )
    expected = np.column_stack([trace.arrival - trace.arrival[0], trace.duration, trace.cpu, trace.memory])
    assert np.array_equal(first.jobs[["arrival_s", "duration_s", "cpu", "memory"]], expected)
    assert sorted(first.events.query("kind == 'finish'")["subject"]) == list(range(900))
    assert first.metrics == second.metrics


def test_only_capacity_limits_the_vms_on_a_host_in_a_replay():
    trace = cloudenvs.Jobs(np.zeros(100), np.full(100, 50), cpu=np.ones(100))
    env = gym.make(ENV_ID, trace=trace, machines={"cpu": [96], "memory": [512]})
    assert run_episode(env, make_random_policy(), seed=0).metrics["waiting_s"] == pytest.approx(4 * 50 / 100)


def describe_episode(trace, **config):
    env = gym.make(ENV_ID, trace=trace, **config)
    run_episode(env, make_random_policy(), seed=0)
    return " ".join(DEFINITION.describe_simulation(get_state(env).config, trace, [get_state(env)]))


def test_the_description_states_what_was_recorded_and_what_was_generated():
    trace = cloudenvs.Jobs([0, 100], [100, 100], cpu=[16, 48])
    replay = describe_episode(trace, machines=MACHINES)
    assert "all 2 tasks of the trace, as recorded, on 3 given hosts" in replay
    assert "at 50% load" in replay
    assert "The 2 given domains ran as one" in replay
    assert "Generated" not in replay
    assert "Generated: memory requests, network requests, each task's domain" in describe_episode(trace)


def test_a_replay_without_machines_enlarges_the_hosts_to_fit_the_largest_requests():
    trace = cloudenvs.Jobs([0, 100], [100, 100], cpu=[16, 49], memory=[100, 7])
    assert "each general-purpose host has cpu 49 and memory 100" in describe_episode(trace, scenario="replay")

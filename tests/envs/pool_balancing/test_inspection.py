import gymnasium as gym
import numpy as np
import pytest

import cloudenvs
from cloudenvs.envs.pool_balancing import generator
from contract.cases.pool_balancing import SMALL, assert_conservation
from helpers.rollouts import get_state, make_random_policy, run_episode

ENV_ID = "cloudenvs/PoolBalancing-v0"
pytestmark = pytest.mark.xdist_group("pool-balancing")
BUSY = SMALL | {"load": 1.2, "multi_vm_share": 0.3}


def test_records_agree_with_the_metrics():
    record = cloudenvs.record_episode(ENV_ID, "random", 1, **BUSY)
    timeline, jobs, metrics = record.timeline, record.jobs, record.metrics
    spans_s, counts = np.diff(timeline["time_s"]), record.events["kind"].value_counts()
    assert timeline["imbalance"][:-1] @ spans_s == pytest.approx(
        metrics["mean_imbalance"] * metrics["makespan_s"]
    )
    assert timeline["queue_length"][:-1] @ spans_s == pytest.approx(metrics["waiting_s"] * len(jobs))
    for kind, metric in ("migration", "migrations"), ("failure", "outages"), ("finish", "finished_vms"):
        assert counts[kind] == metrics[metric] > 0
    assert counts["displacement"] > 0
    assert jobs["waiting_s"].mean() == pytest.approx(metrics["waiting_s"])
    assert np.percentile(jobs["finish_s"] - jobs["arrival_s"], 99) == pytest.approx(metrics["p99_s"])


def select_first_fit_action(state, action_mask):
    if state.phase != "evicting":
        return next(iter(np.flatnonzero(action_mask[1:]) + 1), 0)
    remaining = state.load[state.source_host] - state.vm_load[state.evictable_vms]
    return 1 + np.abs((remaining / state.capacity[state.source_host]).mean(axis=1) - 0.5).argmin()


def test_a_heuristic_on_the_cluster_state_has_the_cost_of_the_compiled_one():
    env = gym.make(ENV_ID, **BUSY)

    def select_action(observation):
        state = env.unwrapped.get_cluster_state()
        host_loads = np.eye(len(state.load))[state.vm_host].T @ state.vm_load
        assert host_loads == pytest.approx(state.load)
        return select_first_fit_action(state, observation["action_mask"])

    expected = cloudenvs.evaluate(ENV_ID, ["first-fit"], 1, seed=3, **BUSY).iloc[0]
    assert expected["migrations"] > 0
    assert run_episode(env, select_action, seed=3).metrics["cost"] == expected["cost"]


@pytest.mark.parametrize("has_trace", [False, True])
def test_a_resampled_episode_conserves_vms_and_ignores_the_previous_future(has_trace):
    trace = cloudenvs.Jobs(*np.random.default_rng(0).uniform(0, [[3e3], [900], [1]], (3, 90)))
    env, policy = gym.make(ENV_ID, trace=trace if has_trace else None, **BUSY), make_random_policy()
    observation, _ = env.reset(seed=0)
    while not get_state(env).displaced_count:
        observation = env.step(policy(observation))[0]
    snapshot, results = env.unwrapped.get_snapshot(), []
    for future_seeds in [1], [2, 1], [2]:
        env.unwrapped.restore_snapshot(snapshot)
        for future_seed in future_seeds:
            env.unwrapped.restore_snapshot(env.unwrapped.get_snapshot(), future_seed=future_seed)
        results.append(run_episode(env, make_random_policy(), None, assert_conservation, observation).metrics)
    assert results[0] == results[1] != results[2]


def test_the_default_state_is_under_100_kilobytes():
    assert get_state(gym.make(ENV_ID)).rows.nbytes < 100_000


def test_an_outage_is_postponed_while_its_vms_would_have_no_rows(monkeypatch):
    monkeypatch.setattr(generator, "_compute_displaced_capacity", lambda *arguments: 3)
    env, displaced_counts = gym.make(ENV_ID, **BUSY | {"outage_rate": 0.1}), []

    def assert_invariants(state):
        assert_conservation(state)
        displaced_counts.append(state.displaced_count)

    run_episode(env, make_random_policy(), 0, assert_invariants)
    assert max(displaced_counts) == 3

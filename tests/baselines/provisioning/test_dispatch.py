import gymnasium as gym
import numpy as np
import pytest

import cloudenvs
from helpers.rollouts import run_episode

ENV_ID = "cloudenvs/Provisioning-v0"


@pytest.mark.parametrize(
    ("name", "feature", "sign"),
    [("earliest-finish", "finish_time", 1), ("least-work", "backlog", 1), ("rrma", "reliability", -1)],
)
def test_a_greedy_rule_takes_the_best_value_of_its_feature(name, feature, sign):
    env = gym.make(ENV_ID)
    episode = run_episode(env, cloudenvs.make_policy(name, env), seed=0)
    column = env.unwrapped.candidate_features.index(feature)
    values = sign * np.array(
        [observation["candidates"][:, column] for observation in episode.observations[:-1]]
    )
    assert np.array_equal(values[np.arange(len(values)), episode.actions], values.min(axis=1))


def test_round_robin_takes_each_vm_in_turn():
    env = gym.make(ENV_ID, vms=3, jobs=7)
    episode = run_episode(env, cloudenvs.make_policy("round-robin", env), seed=0)
    assert episode.actions == [0, 1, 2, 0, 1, 2, 0]


def test_power_of_two_matches_the_supermarket_model():
    """Mitzenmacher's limit for many servers: the sum over i of load ** (2**i - 2)."""
    ideal_config = {
        "background_load": 0,
        "failure_rate": 0,
        "burstiness": 0,
        "durations": "exponential",
        "speeds": [1],
    }
    table = cloudenvs.evaluate(
        ENV_ID, ["power-of-two"], episodes=2, vms=300, jobs=300_000, load=0.8, **ideal_config
    )
    assert table["cost"].mean() == pytest.approx(100 * sum(0.8 ** (2**i - 2) for i in range(1, 10)), rel=0.02)


def test_size_aware_beats_the_other_heuristics():
    table = cloudenvs.evaluate(ENV_ID, cloudenvs.list_policies(ENV_ID), episodes=300)
    assert table[table["kind"] != "learned"].groupby("policy")["cost"].mean().idxmin() == "size-aware"


def test_the_paper_scenario_has_the_papers_order_and_throughput():
    table = cloudenvs.evaluate(ENV_ID, ["fvpre", "rorms", "rrma"], episodes=2_000, scenario="paper")
    means = table.groupby("policy")[["horizon_turnaround_s", "horizon_throughput"]].mean()
    assert means["horizon_turnaround_s"].is_monotonic_increasing
    assert means["horizon_turnaround_s"]["fvpre"] == pytest.approx(9.593, rel=0.02)
    assert means["horizon_throughput"].to_numpy() == pytest.approx([0.49, 0.4883, 0.48], abs=0.01)

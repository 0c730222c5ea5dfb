"""A policy from `make_policy` answers for its own environment's current state, or not at all."""

import copy

import gymnasium as gym
import numpy as np
import pytest

import cloudenvs
from helpers.rollouts import run_episode

ID = "cloudenvs/Provisioning-v0"
pytestmark = pytest.mark.xdist_group("provisioning")


@pytest.mark.parametrize("observation", ["dict", "flat"])
def test_any_other_observation_is_rejected(observation):
    env = gym.make(ID, observation=observation)
    policy = cloudenvs.make_policy("size-aware", env)
    stored, _ = env.reset(seed=0)
    current = env.step(policy(stored))[0]
    assert policy(copy.deepcopy(current)) == policy.select_action()
    others = [stored, copy.deepcopy(env).step(0)[0], gym.make(ID, observation=observation).reset(seed=1)[0]]
    (current if observation == "flat" else current["action_mask"])[0] = 0
    for other in (*others, current, None, "text"):
        with pytest.raises(cloudenvs.InputError, match=r"select_action\(\)"):
            policy(other)


def test_select_action_works_behind_an_observation_wrapper():
    env = gym.wrappers.FlattenObservation(gym.make(ID))
    policy = cloudenvs.make_policy("size-aware", env)
    cost = run_episode(env, lambda observation: policy.select_action(), seed=0).metrics["cost"]
    assert cost == cloudenvs.evaluate(ID, ["size-aware"], episodes=1)["cost"][0]


def test_select_action_returns_an_array_for_a_vector_of_one():
    envs = gym.make_vec(ID, 1)
    policy = cloudenvs.make_policy("size-aware", envs)
    observations, _ = envs.reset(seed=0)
    np.testing.assert_array_equal(policy.select_action(), policy(observations), strict=True)
    assert policy.select_action().shape == (1,)

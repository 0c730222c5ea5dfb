import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from stable_baselines3.common.env_checker import check_env as check_sb3_env

import cloudenvs
from cloudenvs.registry import load_definition
from cloudenvs.testing import check_environment
from helpers.rollouts import make_random_policy, run_episode


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("observation", ["dict", "flat"])
def test_gymnasium_accepts_it_without_a_warning(make, observation):
    check_env(make(observation=observation).unwrapped, skip_render_check=True)


@pytest.mark.filterwarnings("error", "ignore:.*unconventional shape")
@pytest.mark.parametrize("observation", ["dict", "flat"])
def test_stable_baselines_accepts_it(make, observation):
    check_sb3_env(make(observation=observation))


def test_it_passes_the_check_that_authors_of_environments_call(env_id, env_case):
    check_environment(env_id, episodes=1, **env_case.SMALL)


def test_every_scenario_starts_inside_its_space(env_id, env_case):
    assert {"paper", "default", "large"} <= set(load_definition(env_id).scenarios)
    for scenario in load_definition(env_id).scenarios:
        env = gym.make(env_id, scenario=scenario, trace=env_case.TRACE if scenario == "replay" else None)
        assert env.reset(seed=0)[0] in env.observation_space


def test_features_are_named_and_of_order_one(env_id):
    env = gym.make(env_id)
    episode = run_episode(env, cloudenvs.make_policy(cloudenvs.list_policies(env_id)[0], env), seed=0)
    rows = np.concatenate([each["candidates"][each["action_mask"] == 1] for each in episode.observations])
    contexts = np.array([each["context"] for each in episode.observations])
    assert rows.shape[1] == len(env.unwrapped.candidate_features)
    assert contexts.shape[1] == len(env.unwrapped.context_features)
    assert np.abs(rows).mean(axis=0).max() < 10
    assert np.abs(contexts).mean(axis=0).max() < 10


def test_flat_observations_hold_the_same_numbers(make):
    episode = run_episode(make(), make_random_policy(), seed=1)
    flat = make(observation="flat")
    results = [flat.reset(seed=1)] + [flat.step(action) for action in episode.actions]
    for expected, (observation, *_, info) in zip(episode.observations, results, strict=True):
        assert np.array_equal(observation, np.append(expected["candidates"], expected["context"]))
        assert np.array_equal(info["action_mask"], expected["action_mask"])

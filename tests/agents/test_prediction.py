import pickle

import gymnasium as gym
import numpy as np
import pytest

from cloudenvs import InputError, make_policy
from cloudenvs_agents import SHIPPED_DIRECTORY
from cloudenvs_agents.agent import Agent


def load_shipped_agent(name):
    return Agent.load(SHIPPED_DIRECTORY / f"{name}-es.safetensors")


def test_predict_selects_the_compiled_policys_actions_in_every_format(name, env_id):
    agent, envs = load_shipped_agent(name), gym.make_vec(env_id, 3)
    policy, (batch, _) = make_policy("es", envs), envs.reset(seed=0)
    for _ in range(200):
        expected = policy.select_action()
        flat = np.concatenate([batch["candidates"].reshape(3, -1), batch["context"]], axis=1)
        np.testing.assert_equal(agent.predict(batch), (expected, None))
        np.testing.assert_equal(agent.predict(flat)[0], expected)
        assert agent.predict({key: values[1] for key, values in batch.items()})[0] == expected[1]
        assert agent.predict(flat[2].tolist())[0].shape == ()
        batch = envs.step(expected)[0]


def test_action_masks_override_the_observations_and_survive_pickling():
    agent, observation = load_shipped_agent("provisioning"), np.random.default_rng(0).random(40 * 10 + 3)
    best_action = agent.predict(observation)[0]
    agent, mask = pickle.loads(pickle.dumps(agent)), np.arange(40) != best_action
    assert agent.predict(observation)[0] == best_action != agent.predict(observation, action_masks=mask)[0]


@pytest.mark.parametrize(
    "observation",
    [
        np.ones(12),
        np.ones(3),
        np.full(13, np.nan),
        {"candidates": np.ones((4, 10))},
        {"candidates": np.ones((4, 9)), "context": np.ones(3)},
        {"candidates": np.ones((4, 10)), "context": np.ones(3), "action_mask": np.ones(5)},
        "text",
    ],
)
def test_a_malformed_observation_is_rejected(observation):
    with pytest.raises(InputError, match="10 features per candidate"):
        load_shipped_agent("provisioning").predict(observation)

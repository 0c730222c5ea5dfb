"""Runs episodes through the public interfaces."""

from typing import NamedTuple

import numpy as np


class Episode(NamedTuple):
    observations: list
    actions: list
    rewards: list
    metrics: dict


def run_episode(env, policy, seed=None, after_step=lambda state: None, observation=None):
    """Run to the end, from a reset or from `observation`."""
    if observation is None:
        observation, _ = env.reset(seed=seed)
    observations, actions, rewards = [observation], [], []
    while True:
        actions.append(policy(observations[-1]))
        observation, reward, terminated, truncated, info = env.step(actions[-1])
        observations.append(observation)
        rewards.append(reward)
        after_step(get_state(env))
        assert not truncated
        if terminated:
            return Episode(observations, actions, rewards, info["metrics"])


def get_state(env):
    return env.unwrapped.engine.states


def make_random_policy(seed=0):
    random = np.random.default_rng(seed)
    return lambda observation: int(random.choice(np.flatnonzero(observation["action_mask"])))


def select_hashed_action(observation):
    """A valid action that depends on the observation alone, so that every adapter selects the same one."""
    valid = np.flatnonzero(observation["action_mask"])
    return int(valid[int(observation["candidates"].view(np.uint32).sum(dtype=np.uint64)) % 1009 % len(valid)])


def get_row(batch, index):
    return {key: values[index] for key, values in batch.items()}

"""Gymnasium's and SB3's worker processes run the episodes of a single process."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common.vec_env import SubprocVecEnv

import cloudenvs

STEPS = 200


def collect_rewards(envs, observations):
    rewards = []
    for _ in range(STEPS):
        observations, reward, *_ = envs.step(observations["action_mask"].argmax(axis=1))
        rewards.append(reward)
    envs.close()
    return np.array(rewards)


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_async_vector_env_equals_sync_vector_env(env_id, context):
    make_vec = partial(gym.make_vec, env_id)
    native = make_vec(2, threads=2)
    collect_rewards(native, native.reset(seed=3)[0])  # so that the parent has threads when it forks
    loop = make_vec(2, vectorization_mode="sync")
    expected = collect_rewards(loop, loop.reset(seed=3)[0])
    workers = make_vec(2, vectorization_mode="async", vector_kwargs={"context": context})
    np.testing.assert_array_equal(collect_rewards(workers, workers.reset(seed=3)[0]), expected)
    assert expected.any()


@pytest.mark.xdist_group("provisioning")
def test_subproc_vec_env_equals_the_native_vec_env():
    native = cloudenvs.make_sb3_vec("provisioning", 1, jobs=30)
    workers = SubprocVecEnv([partial(gym.make, "cloudenvs:cloudenvs/Provisioning-v0", jobs=30)])
    workers.seed(native.seed(3)[0])
    np.testing.assert_allclose(
        collect_rewards(workers, workers.reset()), collect_rewards(native, native.reset()), rtol=1e-6
    )

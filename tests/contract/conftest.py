"""Every registered environment gets this suite.

It needs a module in `cases/` with `SMALL` (config for a quick episode), a `TRACE`, two kinds of `MACHINES`,
`assert_conservation(state)`, and
`perturb_future_state(state)`, which changes what is still hidden after a reset and returns when that shows.
"""

from importlib import import_module

import gymnasium as gym
import pytest


@pytest.fixture
def env_case(name):
    return import_module(f"contract.cases.{name.replace('-', '_')}")


@pytest.fixture
def make(env_id, env_case):
    return lambda **settings: gym.make(env_id, **env_case.SMALL | settings)


@pytest.fixture
def make_vec(env_id, env_case):
    return lambda num_envs, **settings: gym.make_vec(env_id, num_envs, **env_case.SMALL | settings)

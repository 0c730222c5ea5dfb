import gymnasium as gym
import pytest

import cloudenvs
from cloudenvs import registry
from helpers.wide_environment import DEFINITION


@pytest.fixture
def wide_environment():
    """Register a user's environment with 20 features, negative costs, and no baseline but `random`."""
    env_id = cloudenvs.register_env(DEFINITION)
    yield DEFINITION.name
    for table in (registry.ENVIRONMENTS, registry.REGISTERED_POLICIES, registry._loaders):
        table.pop(DEFINITION.name)
    gym.registry.pop(env_id)

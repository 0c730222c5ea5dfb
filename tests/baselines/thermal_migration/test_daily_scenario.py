import gymnasium as gym
import numpy as np
import pytest

import cloudenvs
from cloudenvs.envs.thermal_migration.state import NO_OP
from helpers.rollouts import get_state, run_episode

ENV_ID = "cloudenvs/ThermalMigration-v0"
pytestmark = pytest.mark.xdist_group("thermal-migration")


def compute_mean_cost(policy_name, freeze_time_s):
    env = gym.make(ENV_ID, scenario="daily")
    policy, state = cloudenvs.make_policy(policy_name, env), get_state(env)

    def select_action(observation):
        return policy(observation) if state.now_s <= freeze_time_s else NO_OP

    return np.mean([run_episode(env, select_action, seed).metrics["cost"] for seed in range(5)])


@pytest.mark.parametrize("frozen_policy", ["headroom", "headroom(room=14, alarm=13.5, drain_room=15)"])
def test_freezing_migrations_after_two_hours_costs_15_percent_more_even_with_wide_margins(frozen_policy):
    assert compute_mean_cost(frozen_policy, 7200) > 1.15 * compute_mean_cost("headroom", np.inf)

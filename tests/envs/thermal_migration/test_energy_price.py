import gymnasium as gym
import numpy as np
import pytest

import cloudenvs
from cloudenvs.envs.thermal_migration.observation import ContextFeatures
from helpers.rollouts import run_episode

ENV_ID = "cloudenvs/ThermalMigration-v0"
CARBON_G_PER_KWH = 400 + 60 * np.sin(np.arange(24) / 4)
pytestmark = pytest.mark.xdist_group("thermal-migration")


def run_constant_demand(energy_price, sample_count=24):
    """Run one VM of constant demand on one host, without migrations."""
    trace = cloudenvs.Usage(names=["vm"], utilization=[[0.5] * sample_count], interval=3_600)
    env = gym.make(ENV_ID, trace=trace, vms=None, samples=None, hosts=1, energy_price=energy_price)
    return run_episode(env, lambda observation: int(observation["action_mask"].argmax()), seed=0)


@pytest.mark.parametrize(
    "prices", [[0.5, 1, 1, 1.5] * 24, [1, 2, 3, 4, 10], list(range(37)), [7], [0, 0]], ids=len
)
def test_constant_power_is_charged_the_mean_of_a_price_series_of_any_length(prices):
    metrics = run_constant_demand(prices).metrics
    assert metrics["priced_energy_kwh"] == pytest.approx(metrics["energy_kwh"] * np.mean(prices))


def test_the_price_feature_is_the_interval_mean_divided_by_the_episode_mean():
    """The second of three intervals is half at 100 and half at 300."""
    observations = run_constant_demand([100, 300], sample_count=3).observations
    index = ContextFeatures._fields.index("energy_price")
    assert [observation["context"][index] for observation in observations[:3]] == [0.5, 1.0, 1.5]


def test_the_unit_of_the_price_changes_neither_decisions_nor_cost():
    in_grams, relative = (
        cloudenvs.evaluate(ENV_ID, ["es"], 1, samples=48, energy_price=prices.tolist()).iloc[0]
        for prices in (CARBON_G_PER_KWH, CARBON_G_PER_KWH / CARBON_G_PER_KWH.mean())
    )
    for metric in "steps", "migrations", "energy_kwh":
        assert in_grams[metric] == relative[metric]
    assert in_grams["cost"] == pytest.approx(relative["cost"])
    assert in_grams["priced_energy_kwh"] == pytest.approx(
        relative["priced_energy_kwh"] * CARBON_G_PER_KWH.mean()
    )

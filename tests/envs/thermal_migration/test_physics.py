import gymnasium as gym
import numpy as np
import pytest

import cloudenvs
from cloudenvs.envs.thermal_migration.state import NO_OP
from contract.cases.thermal_migration import assert_conservation
from helpers.rollouts import get_state, make_random_policy, run_episode

ENV_ID = "cloudenvs/ThermalMigration-v0"
UNIFORM_INLETS = {"rack_rise_k": 0, "rack_spread_k": 0, "recirculation_k_per_w": 0}
G4, G5 = 1, 2  # as actions
pytestmark = pytest.mark.xdist_group("thermal-migration")


def run_actions(series, actions, **settings):
    """Take `actions` on two hosts, then no-ops. The VMs have 2,500 MIPS, then 2,000, and so on."""
    trace = cloudenvs.Usage(names=[f"vm{n}" for n in range(len(series))], utilization=series, interval=300)
    env = gym.make(
        ENV_ID,
        trace=trace,
        **{"vms": None, "samples": None, "hosts": 2, "vm_cores": 1} | UNIFORM_INLETS | settings,
    )
    action_iterator = iter(actions)
    return run_episode(env, lambda observation: next(action_iterator, NO_OP), seed=0).metrics, get_state(env)


def test_temperature_follows_the_closed_form():
    metrics, state = run_actions([[0.532] * 2], [G5], limit_k=335)  # a quarter of a G5: 103 W
    steady_k, time_s = 308 + 103 * 0.34, np.linspace(0, 600, 600_001)
    curve_k = steady_k - (steady_k - 318) * np.exp(-time_s / (0.34 * 340))
    assert state.temperature_k[1] == pytest.approx(curve_k[-1]) == metrics["peak_temperature_k"]
    assert state.temperature_k[0] == pytest.approx(308 + 10 * np.exp(-600 / (0.34 * 340)))
    assert metrics["degree_hours"] == pytest.approx(np.trapezoid(np.maximum(curve_k - 335, 0), time_s) / 3600)


def test_degree_hours_count_a_host_that_cools_down():
    metrics, _ = run_actions([[0.0] * 2], [G5], initial_k=360, limit_k=349)
    time_s = np.linspace(0, 600, 600_001)
    curves_k = [steady + (360 - steady) * np.exp(-time_s / 115.6) for steady in (308, 308 + 93.7 * 0.34)]
    assert metrics["degree_hours"] == pytest.approx(
        np.trapezoid(np.maximum(np.array(curves_k) - 349, 0), time_s).sum() / 3600
    )


def test_inlet_temperature_rises_with_rack_height_and_neighbor_power():
    _, state = run_actions(
        [[0.532] * 2], [G5], hosts=4, rack_size=3, rack_rise_k=4, recirculation_k_per_w=0.01
    )
    assert state.inlet_k == pytest.approx([308 + 1.03, 310, 312 + 1.03, 308])


def test_a_migration_at_the_last_tick_matches_the_manual_calculation():
    """1,330 MIPS move from a G5 (103 W) to a G4, which starts up and spends 133 MIPS during the 13.92 s."""
    metrics, _ = run_actions([[0.532] * 2], [G5, 1, G4], energy_price=(1, 3))
    receiving_w, running_w = np.interp([133 / 3720, 1330 / 3720], [0, 0.1, 0.3, 0.4], [86, 89.4, 96, 99.5])
    first_j, second_j = 103 * 300, 20_000 + (103 + receiving_w) * 13.92 + running_w * (300 - 13.92)
    assert metrics["energy_kwh"] == pytest.approx(1.33 * (first_j + second_j) / 3.6e6)
    assert metrics["priced_energy_kwh"] == pytest.approx(1.33 * (first_j + 3 * second_j) / 3.6e6)
    assert metrics["degree_hours"] == 0
    assert metrics["unserved"] == pytest.approx(0.1 * 13.92 / 600) == metrics["pdm"]
    assert (metrics["migrations"], metrics["host_shutdowns"], metrics["slatah"]) == (1, 1, 0)


def test_the_linear_power_model_matches_the_papers_formula():
    metrics, _ = run_actions([[0.532] * 2], [G5], power_model="linear", cooling_share=0)
    assert metrics["energy_kwh"] == pytest.approx(135 * (0.7 + 0.3 * 0.25) * 600 / 3.6e6)


def test_unserved_demand_counts_overload_between_ticks():
    """Three VMs on a G5 rise from 0 to 5,500 MIPS and fall again, so 180 MIPS are missing at the peak."""
    metrics, _ = run_actions([[0, 1, 0]] * 3, [G5] * 3)
    overload_s = 600 * 180 / 5500
    assert metrics["unserved"] == pytest.approx(180 * overload_s / (5500 * 600))
    assert metrics["overload_time"] == pytest.approx(overload_s / 900)


def test_a_vms_allocation_is_capped_at_its_core_speed():
    assert run_actions([[1, 1]], [G4])[0]["unserved"] == pytest.approx(1 - 1860 / 2500)


def test_first_valid_placement_overloads_and_overheats_both_host_types():
    env = gym.make(ENV_ID)
    peaks_k = []
    select_first_valid = lambda observation: int(observation["action_mask"].argmax())  # noqa: E731
    metrics = run_episode(
        env, select_first_valid, 0, lambda state: peaks_k.append(state.temperature_k.copy())
    ).metrics
    assert metrics["unserved"] > 0.1
    assert metrics["degree_hours"] > 100
    assert min(np.max(peaks_k, axis=0)[host_type::2].max() for host_type in (0, 1)) > 349


def test_vms_are_conserved_and_host_memory_is_never_exceeded():
    env = gym.make(ENV_ID, host_memory_mb=7_500, samples=6)
    episode = run_episode(env, make_random_policy(), seed=0, after_step=assert_conservation)
    assert episode.metrics["migrations"] > 50


def test_never_migrating_costs_over_10_percent_more():
    table = cloudenvs.evaluate(
        ENV_ID, ["headroom", "dvfs", "headroom(alarm=-20, drain_limit=0)"], episodes=20
    )
    costs = table.groupby("policy")["cost"].mean()
    assert costs.drop("headroom").min() > 1.1 * costs["headroom"]


def test_vms_that_cannot_be_placed_raise_input_error():
    for settings in ({"hosts": 3}, {"scenario": "cloudsim", "hosts": 100}):
        with pytest.raises(cloudenvs.InputError, match="do not fit"):
            gym.make(ENV_ID, **settings)

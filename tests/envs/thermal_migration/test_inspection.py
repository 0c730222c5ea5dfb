"""Records, the cluster state, and resampled futures."""

import gymnasium as gym
import numpy as np
import pytest

import cloudenvs
from cloudenvs.envs.thermal_migration.state import NO_OP
from helpers.rollouts import get_state

ENV_ID = "cloudenvs/ThermalMigration-v0"
# Each value, in ten-thousandths, is 100 * series index + sample index.
INDEXED_TRACE = cloudenvs.Usage((100 * np.arange(12)[:, None] + np.arange(60)) / 10_000)
pytestmark = pytest.mark.xdist_group("thermal-migration")


@pytest.mark.parametrize(
    ("scenario", "policy"), [("daily", "lr-mmt"), ("cloudsim", "lr-mmt"), ("default", "npa")]
)
def test_records_agree_with_the_metrics(scenario, policy):
    record = cloudenvs.record_episode(ENV_ID, policy, scenario=scenario, hosts=50, vms=40, samples=30)
    metrics, timeline, counts = record.metrics, record.timeline, record.events["kind"].value_counts()
    integrals = timeline[:-1].mul(np.diff(timeline["time_s"]), axis=0).sum()
    assert integrals["power_w"] / 3.6e6 == pytest.approx(metrics["energy_kwh"], rel=1e-12)
    assert integrals["active_hosts"] / timeline["time_s"].max() == pytest.approx(metrics["active_hosts"])
    assert integrals["unserved_mips"] / integrals["demand_mips"] == pytest.approx(metrics["unserved"])
    assert timeline["max_temperature_k"].max() == metrics["peak_temperature_k"]
    assert counts["migration"] == metrics["migrations"] == record.jobs["migrations"].sum()
    assert (counts["shutdown"], counts["finish"]) == (metrics["host_shutdowns"], metrics["deleted_vms"])
    assert counts["placement"] == len(record.jobs) == 40
    assert (record.jobs["host"] >= 0).all()


@cloudenvs.state_policy
def select_first_fit(state, action_mask):
    if state.phase != "initial_placement":
        return 0
    is_placed, vm, capacity = state.vm_host >= 0, state.selected_vm, state.host_capacity_mips
    reserved = np.bincount(state.vm_host[is_placed], state.vm_speed_mips[is_placed], len(capacity))
    is_valid = action_mask[1 : len(capacity) + 1] > 0
    limit = np.minimum(capacity - reserved, state.vm_cores[vm] * state.host_core_mips)
    fits = is_valid & (state.vm_speed_mips[vm] <= limit)
    return 1 + (fits.argmax() if fits.any() else np.where(is_valid, reserved - capacity, np.inf).argmin())


def test_dvfs_as_a_state_policy_has_the_same_costs():
    table = cloudenvs.evaluate(ENV_ID, {"mine": select_first_fit, "dvfs": "dvfs"}, 3, samples=12)
    costs = table.groupby("policy")["cost"].agg(list)
    assert costs["mine"] == costs["dvfs"]


def test_the_cluster_state_shows_planned_migrations():
    env = gym.make(ENV_ID, hosts=3, vms=2, samples=4).unwrapped
    env.reset(seed=0)
    env.step(2)
    assert env.get_cluster_state().vm_planned_host.tolist() == [1, -1]
    for action in (2, 1, 3):
        env.step(action)
    state = env.get_cluster_state()
    assert (state.phase, state.selected_vm, state.time_s) == ("select_vm", -1, 300)
    assert (state.vm_host.tolist(), state.vm_planned_host.tolist()) == ([1, 1], [2, 1])
    assert state.vm_history[:, -1] * state.vm_speed_mips == pytest.approx(state.vm_demand_mips)


def start_episode(tick_count, seed=0, **settings):
    """Return an environment that has run `tick_count` ticks without migrations."""
    env = gym.make(ENV_ID, **settings).unwrapped
    observation, _ = env.reset(seed=seed)
    while get_state(env).tick < tick_count:
        observation = env.step(observation["action_mask"].argmax())[0]
    return env


def collect_future(env, future_seed, tick_count):
    """Resample the future of `env`, and return the utilization at its next ticks, a row per VM."""
    env.restore_snapshot(env.get_snapshot(), future_seed=future_seed)
    for _ in range(tick_count):
        env.step(NO_OP)
    return env.get_cluster_state().vm_history[:, -tick_count:]


@pytest.mark.parametrize("scenario", ["default", "daily"])
def test_a_resampled_future_does_not_depend_on_the_hidden_parameters(scenario):
    envs = [start_episode(20, scenario=scenario) for _ in range(3)]
    state = get_state(envs[1])
    state.seed += 1
    state.usage_series[:], state.next_sample[:] = 31, 1
    state.usage_offset[:] = state.usage_drift[:] = state.usage_cosine[:] = state.usage_sine[:] = 2
    first, second, other = (collect_future(env, seed, 10) for env, seed in zip(envs, [7, 7, 8], strict=True))
    assert np.array_equal(first, second)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("settings", [{}, {"daily_amplitude": 0.9}])
def test_a_resampled_future_resembles_the_true_one_vm_by_vm(settings):
    true_future, future = (
        collect_future(start_episode(130, vms=2000, hosts=200, **settings), seed, 30) for seed in (None, 1)
    )
    assert future.mean() == pytest.approx(true_future.mean(), rel=0.04)
    assert future.std() == pytest.approx(true_future.std(), rel=0.04)
    assert np.corrcoef(future.mean(axis=1), true_future.mean(axis=1))[0, 1] > 0.9


def decode_indices(utilization):
    return np.divmod(np.rint(10_000 * utilization).astype(int), 100)


def test_under_replay_every_resample_draws_from_the_vms_own_past():
    env = start_episode(9, scenario="replay", trace=INDEXED_TRACE)
    own_series = decode_indices(env.get_cluster_state().vm_history[:, -1:])[0]
    for future_seed in range(3):
        series, samples = decode_indices(collect_future(env, future_seed, 15))
        assert (series == own_series).all()
        assert set(samples.ravel()) == set(range(10))


def test_with_a_short_past_the_future_comes_from_series_outside_the_episode():
    env = start_episode(1, trace=INDEXED_TRACE, vms=4)
    own_series = decode_indices(env.get_cluster_state().vm_history)[0]
    for future_seed in range(3):
        assert not np.isin(decode_indices(collect_future(env, future_seed, 15))[0], own_series).any()

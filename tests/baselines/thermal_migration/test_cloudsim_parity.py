"""The `cloudsim` scenario against the output of CloudSim 3.0.3."""

from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import cloudenvs
from cloudenvs.envs.thermal_migration.state import NO_OP, SELECT_VM
from cloudenvs_baselines.thermal_migration import planner
from helpers.rollouts import get_state

ENV_ID = "cloudenvs/ThermalMigration-v0"
SYNTHETIC_DIRECTORY = Path(__file__).parent / "cloudsim_synthetic"
pytestmark = pytest.mark.xdist_group("thermal-migration")


@pytest.fixture(scope="module")
def synthetic_trace():
    return cloudenvs.load_trace(SYNTHETIC_DIRECTORY / "demand.csv", format="usage-csv")


@pytest.fixture(scope="module")
def planetlab_traces(shared):
    return {
        day: cloudenvs.load_trace(shared / f"traces/planetlab/{day}.tar.gz", format="planetlab")
        for day in (20110303, 20110306)
    }


def take_first_series(usage, series_count):
    return cloudenvs.Usage(
        names=usage.names[:series_count], utilization=usage.utilization[:series_count], interval=300
    )


def get_policy_name(row):
    return row.detector if pd.isna(row.selector) else f"{row.detector}-{row.selector}"


def evaluate_policy(policy, trace, hosts):
    return cloudenvs.evaluate(ENV_ID, [policy], 1, scenario="cloudsim", trace=trace, hosts=hosts).iloc[0]


def assert_totals_match(row, trace, energy_tolerance=1e-9, pdm_tolerance=1e-9):
    actual = evaluate_policy(get_policy_name(row), trace, row.hosts)
    assert (actual.migrations, actual.host_shutdowns) == (row.migrations, row.host_shutdowns), row
    assert actual.energy_kwh == pytest.approx(row.energy_kwh, rel=energy_tolerance), row
    assert actual.slatah == pytest.approx(row.slatah, rel=1e-9, abs=0), row
    assert (actual.pdm, actual.slav) == pytest.approx((row.pdm, row.slav), rel=pdm_tolerance, abs=0), row


def list_migration_events(name, trace, hosts):
    """Return the tick, the VM, the source and the destination of each migration that is recorded."""
    events = cloudenvs.record_episode(ENV_ID, name, scenario="cloudsim", trace=trace, hosts=hosts).events
    migrations = events[events["kind"] == "migration"].assign(tick=lambda rows: rows["time_s"] // 300)
    return migrations[["tick", "subject", "source", "destination"]].to_numpy().tolist()


def collect_tick_totals(name, trace, hosts):
    """Return the initial placement, one row of totals per tick and the total energy."""
    env = gym.make(ENV_ID, scenario="cloudsim", trace=trace, hosts=hosts)
    policy, state = cloudenvs.make_policy(name, env), get_state(env)
    observation, done = env.reset(seed=0)[0], False
    placement, ticks = [], []
    while not done:
        action = policy(observation)
        if state.tick == 0:
            placement.append(action - 1)
        elif state.phase == SELECT_VM and action == NO_OP:
            ticks.append(
                [state.energy_j, (state.utilization > 0).sum(), state.move_count, (state.host >= 0).sum()]
            )
        observation, _, done, _, _ = env.step(action)
    return placement, np.array(ticks), state.energy_j


def read_moves(path):
    return pd.read_csv(path)[["interval", "vm", "from_host", "to_host"]].to_numpy().tolist()


@pytest.mark.parametrize(
    "row", list(pd.read_csv(SYNTHETIC_DIRECTORY / "totals.csv").itertuples()), ids=get_policy_name
)
def test_synthetic_totals_match(row, synthetic_trace):
    assert_totals_match(row, synthetic_trace)


@pytest.mark.parametrize("name", ["thr-mmt", "lr-mmt"])
def test_every_synthetic_migration_matches(name, synthetic_trace):
    assert list_migration_events(name, synthetic_trace, 50) == read_moves(
        SYNTHETIC_DIRECTORY / f"{name.replace('-', '_')}_migrations.csv"
    )


def test_every_800_host_row_matches(shared, planetlab_traces):
    rows = pd.read_csv(shared / "reference/cloudsim/planetlab_20110303.csv")
    assert len(rows) == 19
    for row in rows.itertuples():
        assert_totals_match(row, planetlab_traces[row.day], energy_tolerance=1e-8, pdm_tolerance=1e-5)


def test_every_small_case_matches_tick_by_tick(shared, planetlab_traces):
    directory = shared / "reference/cloudsim/small"
    rows = pd.read_csv(directory / "totals.csv")
    assert len(rows) >= 32
    for row in rows.itertuples():
        name, case = get_policy_name(row), f"h{row.hosts}_n{row.vms}"
        trace, stem = (
            take_first_series(planetlab_traces[row.day], row.vms),
            f"{case}_{name.replace('-', '_')}",
        )
        assert_totals_match(row, trace)
        placement, ticks, energy_j = collect_tick_totals(name, trace, row.hosts)
        assert placement == list(
            pd.read_csv(directory / f"{case}_placement.csv")["host_dvfs" if name == "dvfs" else "host"]
        )
        intervals = pd.read_csv(directory / f"{stem}_intervals.csv")
        assert np.diff([0, *ticks[:, 0], energy_j]) == pytest.approx(
            intervals["energy_j"], rel=1e-8, abs=1e-6
        )
        assert np.array_equal(ticks[:, 1:], intervals[["active_hosts", "migrations", "vms"]][:-1])
        moves = list_migration_events(name, trace, row.hosts)
        assert moves == ([] if name == "dvfs" else read_moves(directory / f"{stem}_migrations.csv"))


def is_above_80_percent(history, capacity):
    return history[-1] / capacity > 0.8


def select_least_memory(histories, memory_mb, host):
    return memory_mb.argmin()


def compute_added_power(history, host):
    loads = np.array([host.history[-1], host.history[-1] + history[-1]]) / host.capacity
    before_w, after_w = np.interp(loads, np.linspace(0, 1, 11), host.power_table_w)
    return after_w - before_w * (host.vms > 0)


def test_a_users_detector_and_selector_reproduce_thr_mmt(synthetic_trace):
    actual = evaluate_policy(
        planner(detector=is_above_80_percent, selector=select_least_memory), synthetic_trace, 50
    )
    assert actual["policy"] == "is_above_80_percent-select_least_memory"
    assert actual[2:].equals(evaluate_policy("thr-mmt", synthetic_trace, 50)[2:])


def test_a_detector_that_numba_cannot_compile_gives_the_same_result(synthetic_trace):
    with pytest.warns(UserWarning, match="runs in Python"):
        actual = evaluate_policy(
            planner(lambda history, capacity: pd.Series(history).iloc[-1] / capacity > 0.8),
            take_first_series(synthetic_trace, 12),
            8,
        )
    assert actual[2:].equals(evaluate_policy("thr-mmt", take_first_series(synthetic_trace, 12), 8)[2:])


def test_a_users_placement_agrees_with_the_built_in_equivalent(synthetic_trace):
    actual, expected = (
        evaluate_policy(planner(placement=rule), synthetic_trace, 50)
        for rule in (compute_added_power, "added_power")
    )
    assert actual.energy_kwh == pytest.approx(expected.energy_kwh, rel=0.03)
    assert actual.energy_kwh < 0.8 * evaluate_policy("thr-mmt", synthetic_trace, 50).energy_kwh


def test_headroom_beats_lr_mmt_on_a_real_day(planetlab_traces):
    actual, baseline = (
        evaluate_policy(name, planetlab_traces[20110303], 800) for name in ("headroom", "lr-mmt")
    )
    assert actual.energy_kwh <= 120
    assert actual.migrations <= 5_000
    assert actual.slav <= baseline.slav
    assert actual.unserved <= baseline.unserved

"""`planner`'s underload rule and whole placement, and the search among many destinations."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import cloudenvs
from cloudenvs_baselines.thermal_migration import destination_search, planner
from cloudenvs_baselines.thermal_migration.consolidator import Consolidator

ENV_ID = "cloudenvs/ThermalMigration-v0"
EXAMPLE = Path(__file__).parents[3] / "examples/genetic_placement.py"
SMALL = {
    "hosts": 4,
    "vms": 4,
    "samples": 4,
    "host_memory_mb": 6000,
}  # VMs of 1,740, 3,480, 3,480 and 1,226 MB
pytestmark = pytest.mark.xdist_group("thermal-migration")


def evaluate_metrics(policy, **settings):
    return cloudenvs.evaluate(ENV_ID, [policy], 1, **settings).loc[:, "steps":"deleted_vms"]


def test_an_underload_rule_that_is_a_threshold_equals_lower_threshold():
    policy = planner(underload=lambda history, capacity: history[-1] < 0.3 * capacity)
    # Demand is constant and low, so the measured and the planned loads agree.
    trace = cloudenvs.Usage(np.random.default_rng(0).uniform(0, 0.3, (40, 1)).repeat(10, axis=1))
    actual, expected, unrestricted = (
        evaluate_metrics(each, trace=trace, vms=None)
        for each in (policy, "thr-mmt(lower_threshold=0.3)", "thr-mmt")
    )
    assert actual.equals(expected)
    assert 0 < actual["migrations"].item() != unrestricted["migrations"].item()


def test_a_whole_placement_is_applied_with_one_migration_per_moved_vm():
    placements = {0: [0, 1, 2, 3], 300: [0, 1, 2, 3], 600: [1, 1, 2, 2], 900: [1, 0, 2, 2]}
    record = cloudenvs.record_episode(
        ENV_ID, planner(whole_placement=lambda state: placements[state.time_s]), **SMALL
    )
    migrations = record.events.query("kind == 'migration'")[["time_s", "subject", "source", "destination"]]
    assert migrations.to_numpy().tolist() == [[600, 0, 0, 1], [600, 3, 3, 2], [900, 1, 1, 0]]
    assert record.jobs["host"].tolist() == placements[900]


@pytest.mark.parametrize(
    ("first", "later", "message"),
    [
        ([0, 1, 1, 3], None, r"VM 2 on host 1 at 0 s.*3,480 MB.*2,520 MB free"),
        ([0, 1, 2, 3], [0, 2, 1, 3], r"VM 1 on host 2 at 300 s.*hold their memory"),
        ([0, 1, 2, 4], None, r"VM 3 on host 4; expected a host from 0 to 3"),
        ([0, 1, 2, 3], [0, -1, 2, 3], r"VM 1 on host -1"),
        ([0, 1.5, 2, 3], None, r"VM 1 on host 1.5"),
        ([0, 1], None, r"each of the 4 VMs"),
    ],
)
def test_an_infeasible_placement_names_the_vm_and_the_host(first, later, message):
    policy = planner(whole_placement=lambda state: later if state.time_s else first)
    with pytest.raises(Exception, match=message):
        cloudenvs.record_episode(ENV_ID, policy, **SMALL)


def test_a_whole_placement_excludes_the_other_arguments():
    with pytest.raises(cloudenvs.InputError, match="give it alone"):
        planner("lr", whole_placement=len)


def test_the_genetic_example_beats_lr_mmt(capsys):
    runpy.run_path(str(EXAMPLE), run_name="__main__")
    rows = [line.split() for line in capsys.readouterr().out.splitlines()[2:]]
    costs = {row[0]: float(row[1]) for row in rows}
    assert 0 < costs["genetic"] < 0.8 * costs["lr-mmt"]


class FullScan(Consolidator):
    def can_bound_scores(self):
        return False


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"detector": "lr"},
        {"detector": "iqr", "placement": "added_power"},
        {"placement": "tdr"},
        {"placement": "tdr", "ratio": "plain", "detector": "lr"},
        {"placement": "tdr", "ratio": "per_watt"},
    ],
    ids=str,
)
def test_the_bounded_search_makes_the_decisions_of_a_full_scan(parameters):
    host_count = 4 * destination_search.MIN_TABLE_CANDIDATES
    random = np.random.default_rng(0)
    machines = {
        "cores": [2, 4, 3],
        "core_mips": [2500, 1700, 3100],
        "memory_mb": [9e3, 30e3, 12e3],
        "idle_w": [5, 190, 60],
        "full_w": [120, 420, 75],
        "count": [host_count // 2] * 3,
    }
    for settings in (
        {"hosts": host_count, "vms": 800},
        {"machines": machines, "vms": None, "trace": cloudenvs.Usage(random.random((1000, 16)) ** 3)},
        {"scenario": "cloudsim", "vms": 1000, "trace": cloudenvs.Usage(random.random((50, 16)))},
    ):
        actual, expected = (
            evaluate_metrics(cloudenvs.PolicySpec(rule, "", parameters=parameters), samples=16, **settings)
            for rule in (Consolidator, FullScan)
        )
        assert actual.equals(expected)
        assert actual["migrations"].item() > 500

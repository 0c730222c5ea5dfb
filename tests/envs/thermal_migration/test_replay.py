"""The `replay` scenario, real VM sizes, and the thermal constants of a user's machines."""

import json
from itertools import product

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import cloudenvs
from cloudenvs import InputError, Usage
from cloudenvs.envs.thermal_migration import DEFINITION
from cloudenvs.envs.thermal_migration.feasibility import _can_place_largest_first
from cloudenvs.envs.thermal_migration.state import NO_OP
from contract.cases.thermal_migration import assert_conservation
from helpers.rollouts import get_state, make_random_policy, run_episode

ENV_ID = "cloudenvs/ThermalMigration-v0"
SERVERS = {
    "cores": [16],
    "core_mips": [2000],
    "memory_mb": [65536],
    "idle_w": [120],
    "full_w": [420],
    "count": [2],
}
TRACE = Usage([[0.25, 0.75, 0.75], [0.5, 0.5, 0.5], [1, 1, 1]], 600, ["web", "db", "cron"])
SIZES = {"name": ["cron", "web", "db"], "cores": [1, 4, 8], "memory": [2, 8, 32]}
pytestmark = pytest.mark.xdist_group("thermal-migration")


def run_actions(actions, trace=TRACE, **settings):
    env, action_iterator = gym.make(ENV_ID, trace=trace, **{"machines": SERVERS} | settings), iter(actions)
    return run_episode(env, lambda observation: next(action_iterator, NO_OP), seed=0).metrics, get_state(env)


def describe(trace, **settings):
    env = gym.make(ENV_ID, trace=trace, **settings)
    run_episode(env, cloudenvs.make_policy("dvfs", env), seed=0)
    return " ".join(DEFINITION.describe_simulation(env.unwrapped.config, trace, [get_state(env)]))


def test_a_replay_matches_the_manual_sum():
    metrics, _ = run_actions([1, 1, 2], vm_sizes=SIZES)  # db and web share a host
    core_s = 600 * (4 * (0.5 + 0.75 + 0.75) + 8 * 0.5 * 3 + 1 * 3)
    assert metrics["energy_kwh"] == pytest.approx((2 * 120 * 1800 + 300 * core_s / 16) / 3.6e6)
    assert metrics["unserved"] == 0


def test_every_vm_of_the_trace_runs_once_with_its_size():
    record = cloudenvs.record_episode(ENV_ID, "headroom", trace=TRACE, machines=SERVERS, vm_sizes=SIZES)
    jobs = record.jobs.sort_values("trace_index")
    assert jobs[["trace_index", "cores", "memory_mb", "finish_s"]].to_numpy().tolist() == [
        [0, 4, 8192, 1800],
        [1, 8, 32768, 1800],
        [2, 1, 2048, 1800],
    ]


def test_a_sample_of_the_vms_keeps_their_sizes():
    env, samples = gym.make(ENV_ID, trace=TRACE, machines=SERVERS, vm_sizes=SIZES, vms=2), set()
    for seed in range(20):
        env.reset(seed=seed)
        state = env.unwrapped.get_cluster_state()
        samples.add(tuple(zip(state.vm_cores, state.vm_history[:, 0], strict=True)))
    assert samples == {((8, 0.5), (4, 0.25)), ((8, 0.5), (1, 1)), ((4, 0.25), (1, 1))}


@pytest.mark.parametrize("has_sizes", [False, True])
def test_results_depend_neither_on_column_order_nor_under_replay_on_the_seed(has_sizes):
    random, names = np.random.default_rng(0), np.array([f"vm{index}" for index in range(30)])
    utilization, order = random.random((30, 20)) ** 2, random.permutation(30)
    sizes = pd.DataFrame(
        {"name": names, "cores": random.choice([1, 2], 30), "memory": random.choice([2, 4], 30)}
    )
    first, second = (
        cloudenvs.evaluate(
            ENV_ID,
            ["headroom", "lr-mmt", "ta-vmm"],
            1,
            seed=0 if has_sizes else seed,
            trace=Usage(utilization[rows], names=names[rows]),
            **{"vm_sizes": sizes.sample(frac=1, random_state=seed)} if has_sizes else {"scenario": "replay"},
        ).loc[:, "steps":"deleted_vms"]
        for seed, rows in enumerate([np.arange(30), order])
    )
    assert first.equals(second)
    assert first["migrations"].min() > 0


def test_a_traces_own_sizes_apply_under_replay_and_generated_hosts_grow_to_hold_them():
    sizes = cloudenvs.load_vm_sizes(SIZES | {"memory": [2, 8, 500], "core_mips": [1000] * 3})
    trace = Usage(TRACE.utilization, 600, TRACE.names, vm_sizes=sizes)
    record = cloudenvs.record_episode(ENV_ID, "headroom", trace=trace, scenario="replay")
    assert record.jobs["speed_mips"].tolist() == [8000, 4000, 1000]
    assert record.metrics["unserved"] == 0
    assert "migration times were capped below the interval for 1 VM" in describe(trace, scenario="replay")
    assert "CloudSim's four types, not the trace's" in describe(trace)


def test_a_vm_is_capped_at_its_own_cores():
    sizes = SIZES | {"core_mips": [3000, 2000, 2000]}  # cron asks for 3,000 MIPS of one 2,000 MIPS core
    assert run_actions([1, 1, 2], vm_sizes=sizes)[0]["unserved_core_h"] == pytest.approx(1000 / 2660 / 2)


def test_the_recorded_config_holds_the_sizes():
    config = gym.make(ENV_ID, trace=TRACE, machines=SERVERS, vm_sizes=SIZES).unwrapped.config
    assert type(config)(**json.loads(config.model_dump_json())) == config


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scenario": "replay"}, "needs a trace"),
        ({"vm_sizes": SIZES}, "needs a trace"),
        ({"trace": TRACE, "vm_sizes": {key: values[1:] for key, values in SIZES.items()}}, "'cron'"),
        ({"trace": TRACE, "machines": SERVERS, "vm_sizes": SIZES | {"memory": [2, 8, 65]}}, "66,560"),
        (
            {"machines": SERVERS | {"resistance_k_per_w": [0.1]}, "resistance_k_per_w": 1, "vms": 4},
            "only one",
        ),
    ],
)
def test_invalid_settings_name_the_cause(settings, message):
    with pytest.raises(InputError, match=message):
        gym.make(ENV_ID, **settings)


def can_get_stuck(vm_memory_mb, free_mb):
    """Return whether some choice of hosts leaves a VM without one, by exhaustive search."""
    if not len(vm_memory_mb):
        return False
    hosts = np.flatnonzero(free_mb >= vm_memory_mb[0])
    remainders = (free_mb - vm_memory_mb[0] * (np.arange(len(free_mb)) == host) for host in hosts)
    return not len(hosts) or any(can_get_stuck(vm_memory_mb[1:], remainder) for remainder in remainders)


def test_accepted_sizes_fit_under_every_placement_and_powers_of_two_may_fill_the_hosts():
    random = np.random.default_rng(0)
    cases = [(-np.sort(-random.integers(1.0, 9, 5)), random.integers(4, 16, 3)) for _ in range(300)]
    accepted = [
        case
        for case, is_sample in product(cases, [False, True])
        if _can_place_largest_first(*case, is_sample)
    ]
    assert 100 < len(accepted) < 500
    assert not any(can_get_stuck(*case) for case in accepted)
    assert _can_place_largest_first(np.array([64.0, 32, 16, 8, 8]), np.array([64.0, 64]), is_sample=False)


@pytest.mark.parametrize(
    ("columns", "settings", "resistance", "heat_capacity"),
    [
        ({}, {}, 0.34 * 135 / 420, 340 * 420 / 135),
        ({"resistance_k_per_w": [0.08], "heat_capacity_j_per_k": [9000]}, {}, 0.08, 9000),
        ({}, {"resistance_k_per_w": 0.2, "heat_capacity_j_per_k": 5000}, 0.2, 5000),
    ],
)
def test_thermal_constants_follow_the_power_unless_they_are_given(
    columns, settings, resistance, heat_capacity
):
    metrics, _ = run_actions([1], Usage([[1, 1]]), machines=SERVERS | columns, vm_cores=16, **settings)
    steady_k = 308 + 420 * resistance
    expected_k = steady_k - (steady_k - 318) * np.exp(-600 / (resistance * heat_capacity))
    assert metrics["peak_temperature_k"] == pytest.approx(expected_k)


def test_random_actions_on_real_sizes_conserve_memory():
    trace = Usage(np.tile(TRACE.utilization, 10), 600, TRACE.names)
    env = gym.make(ENV_ID, trace=trace, machines=SERVERS, vm_sizes=SIZES)
    episodes = [run_episode(env, make_random_policy(), seed, assert_conservation) for seed in range(3)]
    assert sum(episode.metrics["migrations"] for episode in episodes) > 0


def test_the_description_states_the_vms_the_load_and_unused_sizes():
    sizes = {key: [*values, "old" if key == "name" else 1] for key, values in SIZES.items()}
    text = describe(TRACE, machines=SERVERS, vm_sizes=sizes)
    assert "all 3 VMs of the trace for 30.0 minutes on your 2 hosts, at 24% of" in text  # 23 of 96 cores
    assert "1 VM that the trace lacks, such as 'old'" in text
    assert "2 of the trace's 3 VMs for a random 20.0 minutes" in describe(TRACE, vms=2, samples=2)


def test_the_description_states_the_share_of_deleted_vms():
    trace = Usage([[0.5] * 5, [0.5, 0.5, 0, 0, 0.5], [0.5, 0, 0.5, 0, 0.5], [0.1] * 5])
    assert "25% of the VMs were deleted" in describe(trace, scenario="cloudsim", hosts=4)

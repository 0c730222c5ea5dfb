import math

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import cloudenvs
from cloudenvs.envs.pool_balancing import balance
from cloudenvs.envs.pool_balancing.state import EVICT, PLACE, SELECT_CLUSTER
from contract.cases.pool_balancing import SMALL, assert_conservation, get_host_slots
from helpers.rollouts import get_state, make_random_policy, run_episode

ENV_ID = "cloudenvs/PoolBalancing-v0"
pytestmark = pytest.mark.xdist_group("pool-balancing")
NO_DISTURBANCES = {"use_swing": 0, "alarm_level": 10, "manual_rate": 0, "outage_rate": 0, "multi_vm_share": 0}


def test_identical_one_slot_hosts_match_erlang_c():
    server_count, load = 5, 0.8
    offered = server_count * load
    last_term = offered**server_count / math.factorial(server_count) / (1 - load)
    waiting_probability = last_term / (
        last_term + sum(offered**k / math.factorial(k) for k in range(server_count))
    )
    table = cloudenvs.evaluate(
        ENV_ID,
        ["random"],
        episodes=8,
        machines={"cpu": [1], "memory": [1], "count": [server_count]},
        **{"domains": 1, "vm_size": 1, "vms_per_host": 1, "ticks": 0.1} | NO_DISTURBANCES,
        **{"jobs": 200_000, "load": load, "burstiness": 0, "durations": "exponential"},
    )
    assert table["waiting_s"].mean() == pytest.approx(
        100 * waiting_probability / (server_count - offered), rel=0.03
    )


def compute_reference_deviation(state, domain):
    hosts = np.flatnonzero((state.domain[: state.host_count] == domain) & state.is_up)
    load = np.zeros((len(hosts), 3))
    for row, host in enumerate(hosts):
        for vm in get_host_slots(state, host):
            level = state.windowed_usage_level[vm]
            load[row] += state.request[vm] * [level, state.config.mean_use, level]
    capacity = state.capacity[hosts]
    return ((load / capacity - load.sum(axis=0) / capacity.sum(axis=0)) ** 2).sum() if len(hosts) else 0.0


@settings(max_examples=12)
@given(st.integers(0, 2**32), st.integers(1, 9), st.integers(1, 3), st.sampled_from(["fixed", "relative"]))
def test_incremental_variance_matches_numpy_and_outages_conserve_vms(seed, host_count, domain_count, alarm):
    def assert_invariants(state):
        assert_conservation(state)
        for domain in range(len(state.queue_length)):
            assert balance.compute_squared_deviation(state, domain) == pytest.approx(
                compute_reference_deviation(state, domain), abs=1e-9
            )

    overrides = {
        "jobs": 20,
        "hosts": host_count,
        "domains": domain_count,
        "alarm": alarm,
        "outage_rate": 0.05,
        "ticks": 3,
    }
    run_episode(gym.make(ENV_ID, **SMALL | overrides), make_random_policy(seed), seed, assert_invariants)


def test_min_variance_selects_the_host_that_minimizes_variance():
    env = gym.make(ENV_ID, jobs=60, hosts=6, domains=1, vm_size=0.15, **NO_DISTURBANCES)
    policy, state = cloudenvs.make_policy("min-variance", env), get_state(env)

    def select_checked_action(observation):
        scores = {}
        for action in np.flatnonzero(observation["action_mask"]):
            load = state.load[: state.host_count].copy()
            load[action - 1] += state.request[state.vm] * state.config.mean_use
            capacity = state.capacity[: state.host_count]
            scores[action] = ((load / capacity - load.sum(axis=0) / capacity.sum(axis=0)) ** 2).sum()
        assert scores[policy(observation)] == pytest.approx(min(scores.values()))
        return policy(observation)

    assert len(run_episode(env, select_checked_action, seed=0).actions) == 60


def test_an_overloaded_host_slows_its_tasks():
    """Two VMs request a whole host and use 1.25 times that, until the first ends at 125 s."""
    trace = cloudenvs.Jobs([0, 0], [100, 200], cpu=[0.5, 0.5])
    machine = {"cpu": [1], "memory": [1], "network": [1]}
    env = gym.make(
        ENV_ID, trace=trace, load=None, machines=machine, mean_use=1.25, network_spread=0, **NO_DISTURBANCES
    )
    run_episode(env, make_random_policy(), seed=0)
    assert get_state(env).finish_s == pytest.approx([125, 225])
    assert get_state(env).overload_s == pytest.approx(125)


def test_a_tasks_vms_stay_in_the_chosen_cluster_and_no_task_waits_while_it_fits():
    env = gym.make(ENV_ID, **SMALL | {"multi_vm_share": 0.5, "load": 1.5})
    is_in_cluster = []

    def assert_constraints(state):
        if state.phase == PLACE and state.vm_cluster >= 0 and not state.done:
            is_in_cluster.append(
                set(state.cluster[np.flatnonzero(env.unwrapped.action_masks()) - 1]) == {state.vm_cluster}
            )
        for task in np.flatnonzero(state.is_queued & (state.task_vm_count == 1)):
            request = state.job_cpu[task], state.job_memory[task], state.task_network[task]
            is_checked = ~state.is_freed & (state.domain[: state.host_count] == state.task_domain[task])
            assert not np.all(request <= state.free[is_checked], axis=1).any()

    assert run_episode(env, make_random_policy(), 0, assert_constraints).metrics["waiting_s"] > 0
    assert is_in_cluster
    assert all(is_in_cluster)


def test_alarms_precede_manual_requests_which_precede_tasks():
    env = gym.make(ENV_ID, jobs=150, hosts=6, load=1.2, manual_rate=0.3, outage_rate=0.02)
    order = []

    def record_decision(state):
        if not state.done and state.phase in (PLACE, SELECT_CLUSTER, EVICT):
            order.append((state.tick, int(state.is_manual) if state.phase == EVICT else 2))

    run_episode(env, make_random_policy(), 0, record_decision)
    assert order == sorted(order)
    assert {queue for _, queue in order} == {0, 1, 2}


def test_default_has_alarms_waiting_and_fragmentation():
    means = cloudenvs.evaluate(ENV_ID, ["min-variance"], episodes=30).mean(numeric_only=True)
    assert means["alarms"] > 50
    assert means["waiting_s"] > 0.3
    assert means["fragmentation"] > 0.1
    assert means["outages"] > 1

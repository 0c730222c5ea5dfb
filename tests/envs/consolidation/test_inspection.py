import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import cloudenvs
from cloudenvs.envs.consolidation.state import ON
from contract.cases.consolidation import SMALL, assert_conservation
from helpers.rollouts import get_state, make_random_policy, run_episode

ENV_ID = "cloudenvs/Consolidation-v0"
pytestmark = pytest.mark.xdist_group("consolidation")


@pytest.mark.parametrize("migration", ["live", "cold"])
def test_records_agree_with_the_metrics(migration):
    record = cloudenvs.record_episode(ENV_ID, "random", 1, migration=migration, **SMALL)
    timeline, jobs, metrics = record.timeline, record.jobs, record.metrics
    spans_s, counts = np.diff(timeline["time_s"]), record.events["kind"].value_counts()
    assert timeline["power_w"][:-1] @ spans_s == pytest.approx(metrics["energy_kwh"] * 3.6e6, rel=1e-12)
    assert np.average(timeline["active_hosts"][:-1], weights=spans_s) == pytest.approx(metrics["running_vms"])
    for kind in "migration", "boot", "failure":
        assert counts[kind] == metrics[f"{kind}s"] > 0
    assert (jobs["finish_s"] - jobs["arrival_s"]).mean() == pytest.approx(metrics["run_time_s"])
    assert (jobs["start_s"] - jobs["arrival_s"]).sum() == pytest.approx(metrics["waiting_h"] * 3600)


def test_each_migration_leaves_the_vm_that_last_received_the_application():
    events = cloudenvs.record_episode(ENV_ID, "random", 1, **SMALL).events
    assignments = events[events["kind"].isin(["placement", "migration"])]
    previous_vm = assignments.groupby("subject")["destination"].shift()
    is_migration = assignments["kind"] == "migration"
    assert (assignments["source"] == previous_vm)[is_migration].all()


def select_round_robin_action(state, action_mask):
    if state.phase == "reviewing":
        return 0
    vms = np.roll(np.arange(len(state.cpu)), -state.last_destination - 1)
    vms = vms[action_mask[1:][vms] > 0]
    return 1 + (vms[state.is_on[vms]][0] if state.is_on[vms].any() else vms[-1])


def test_a_heuristic_on_the_cluster_state_has_the_cost_of_the_compiled_one():
    env = gym.make(ENV_ID, **SMALL)

    def select_action(observation):
        state = env.unwrapped.get_cluster_state()
        assert np.bincount(state.app_vm, state.app_cpu, len(state.cpu)) == pytest.approx(state.used_cpu)
        return select_round_robin_action(state, observation["action_mask"])

    expected = cloudenvs.evaluate(ENV_ID, ["none"], 1, seed=3, **SMALL)["cost"].item()
    assert run_episode(env, select_action, seed=3).metrics["cost"] == expected


def start_episode(step_count, **config):
    env = gym.make(ENV_ID, **config)
    policy = cloudenvs.make_policy("none", env)
    observation, _ = env.reset(seed=0)
    for _ in range(step_count):
        observation = env.step(policy(observation))[0]
    return env, observation


@pytest.mark.parametrize("load", [0.3, None])
def test_a_resampled_episode_conserves_applications_and_ignores_the_previous_future(load):
    trace = (
        None if load else cloudenvs.Jobs(*np.random.default_rng(0).uniform(0, [[3e3], [900], [1]], (3, 90)))
    )
    env, observation = start_episode(25, trace=trace, load=load, **SMALL)
    snapshot, results = env.unwrapped.get_snapshot(), []
    for future_seeds in [1], [2, 1], [2]:
        env.unwrapped.restore_snapshot(snapshot)
        for future_seed in future_seeds:
            env.unwrapped.restore_snapshot(env.unwrapped.get_snapshot(), future_seed=future_seed)
        results.append(run_episode(env, make_random_policy(), None, assert_conservation, observation).metrics)
    assert results[0] == results[1] != results[2]


@pytest.mark.parametrize(
    ("durations", "distribution"),
    [
        ("lognormal", stats.lognorm(0.8, scale=1063 * np.exp(-0.32))),
        ("normal", stats.norm(1063, 0.8 * 1063)),
        ("exponential", stats.expon(scale=1063)),
    ],
)
def test_resampled_lifetimes_and_failure_times_are_conditional_on_age(durations, distribution):
    """One application is a negligible share of 400, so the episode's `load` does not constrain it."""
    env, _ = start_episode(250, **SMALL | {"durations": durations, "jobs": 400})
    state, snapshot = get_state(env), env.unwrapped.get_snapshot()
    app, vm = env.unwrapped.get_cluster_state().app.min(), np.flatnonzero(state.status == ON)[0]
    samples = []
    for future_seed in range(300):
        env.unwrapped.restore_snapshot(snapshot, future_seed=future_seed)
        samples.append((state.duration_s[app], state.transition_s[vm] - state.ready_s[vm]))
    ages_s = state.duration_s[app] - state.remaining_s[app], state.now_s - state.ready_s[vm]
    assert min(ages_s) > 100
    for values, age_s, prior in zip(
        np.transpose(samples), ages_s, (distribution, stats.weibull_min(0.75, scale=2_000)), strict=True
    ):
        assert stats.kstest(prior.sf(values) / prior.sf(age_s), "uniform").pvalue > 0.001

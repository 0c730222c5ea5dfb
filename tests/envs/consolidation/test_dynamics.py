import gymnasium as gym
import numpy as np
import pytest
from scipy import stats

import cloudenvs
from cloudenvs.envs.consolidation import event_queue
from cloudenvs.envs.consolidation.state import NO_OP, ON, REVIEW
from contract.cases.consolidation import assert_conservation
from helpers.rollouts import get_state, make_random_policy, run_episode

ENV_ID = "cloudenvs/Consolidation-v0"
pytestmark = pytest.mark.xdist_group("consolidation")

# Two applications start VMs 0 and 1 at time 0; a third joins VM 1 at 100. Only the first two wait for a boot.
THREE_APPS = cloudenvs.Jobs([0, 0, 100], [500, 500, 400], cpu=[0.2, 0.4, 0.1], memory=[0.1] * 3)


def run_three_vm_episode(actions, fail_at_s=None, **config):
    env = gym.make(ENV_ID, trace=THREE_APPS, load=None, vms=3, failure_scale_s=None, **config)
    action_iterator = iter(actions)

    def check_and_inject_failure(state):
        assert_conservation(state)
        if fail_at_s and state.step_count == 2:
            state.transition_s[1] = fail_at_s
            event_queue.schedule_vm_event(state, 1, fail_at_s)

    return run_episode(
        env, lambda observation: next(action_iterator, NO_OP), 0, check_and_inject_failure
    ).metrics


def test_a_live_drain_matches_the_hand_computed_cost():
    """VM 0 is drained into VM 1 at 300. The applications end at 590, 590 and 500."""
    metrics = run_three_vm_episode([1, 2, 2, 1, 2])
    idle_j, cpu_j = 100 * (300 + 590), 70 * (0.2 * 590 + 0.4 * 590 + 0.1 * 400)
    assert metrics["energy_kwh"] * 3.6e6 == pytest.approx(idle_j + cpu_j + 2 * 15_000 + 1_500)
    assert metrics["waiting_h"] * 3600 == pytest.approx(2 * 90)
    assert (metrics["downtime_h"], metrics["migrations"], metrics["boots"]) == (0, 1, 2)


def test_a_cold_drain_delays_the_application_by_its_transfer():
    metrics = run_three_vm_episode([1, 2, 2, 1, 2], migration="cold")
    idle_j, cpu_j = 100 * (300 + 620), 70 * (0.2 * 620 + 0.4 * 590 + 0.1 * 400)
    assert metrics["energy_kwh"] * 3.6e6 == pytest.approx(idle_j + cpu_j + 2 * 15_000)
    assert metrics["downtime_h"] * 3600 == pytest.approx(30)
    assert metrics["run_time_s"] == pytest.approx((620 + 590 + 400) / 3)


def test_a_failure_matches_the_hand_computed_cost():
    """VM 1 fails at 200. One application resumes on VM 0 at 230, and the other on a new VM 2 at 320."""
    metrics = run_three_vm_episode([1, 2, 2, 1, 3], fail_at_s=200)
    idle_j, cpu_j = 100 * (620 + 200 + 420), 70 * (0.2 * 590 + 0.4 * 620 + 0.1 * 520)
    assert metrics["energy_kwh"] * 3.6e6 == pytest.approx(idle_j + cpu_j + 3 * 15_000 + 2 * 1_500)
    assert metrics["downtime_h"] * 3600 == pytest.approx(30 + 120)
    assert metrics["failure_surge_wh"] * 3600 == pytest.approx(15_000 + 2 * 1_500)
    assert (metrics["failures"], metrics["migrations"], metrics["invalid_actions"]) == (1, 2, 0)


def collect_vm_lifetimes(policy, seed, **config):
    env = gym.make(ENV_ID, **config)
    lifetimes_s = {}

    def record_lifetime(state):
        if state.boot_count not in lifetimes_s:
            vm = state.last_action - 1
            lifetimes_s[state.boot_count] = (
                state.transition_s[vm] - state.ready_s[vm] if state.status[vm] == ON else np.nan
            )

    run_episode(env, cloudenvs.make_policy(policy, env), seed, record_lifetime)
    return np.array(list(lifetimes_s.values()))


def test_failure_times_are_weibull():
    lifetimes_s = np.concatenate(
        [collect_vm_lifetimes("random", seed, failure_scale_s=1e7) for seed in range(8)]
    )
    assert len(lifetimes_s) > 1_000
    assert stats.kstest(lifetimes_s, stats.weibull_min(0.75, scale=1e7).cdf).pvalue > 0.01


def test_the_nth_boot_has_the_same_lifetime_under_every_policy():
    first, second = (collect_vm_lifetimes(policy, 0, failure_scale_s=1e7) for policy in ("none", "threshold"))
    assert first == pytest.approx(second[: len(first)])


@pytest.mark.parametrize("migration", ["live", "cold"])
def test_no_application_is_lost_under_frequent_failures(migration):
    env = gym.make(
        ENV_ID, jobs=30, vms=2, load=2, failure_scale_s=200, migration=migration, duration_spread=0.5
    )
    assert run_episode(env, make_random_policy(), 0, assert_conservation).metrics["failures"] > 30


def test_a_vm_changes_at_most_once_in_a_review():
    env = gym.make(ENV_ID, jobs=60)
    review_actions = []

    def select_last_valid_action(observation):
        action = int(np.flatnonzero(observation["action_mask"])[-1])
        if get_state(env).phase == REVIEW and action != NO_OP:
            review_actions.append((get_state(env).review_count, action))
        return action

    run_episode(env, select_last_valid_action, seed=0)
    assert len(review_actions) == len(set(review_actions)) > 100


def test_a_policy_without_a_reserve_has_more_downtime_and_cost():
    no_reserve = "best-fit(reserve=0, margin=0, trend_weight=0)"
    means = (
        cloudenvs.evaluate(ENV_ID, ["best-fit", no_reserve], episodes=200)
        .groupby("policy")
        .mean(numeric_only=True)
    )
    assert means["failures"].min() > 5
    assert means["downtime_h"][no_reserve] > 1.15 * means["downtime_h"]["best-fit"]
    assert means["cost"][no_reserve] > means["cost"]["best-fit"]


def test_replayed_requests_that_fit_no_vm_are_rejected():
    with pytest.raises(cloudenvs.InputError, match=r"1 job.* fit on no machine.*cpu 4"):
        gym.make(ENV_ID, trace=cloudenvs.Jobs([0, 1], [1, 1], cpu=[0.5, 4]), load=None)

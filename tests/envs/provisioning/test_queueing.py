import gymnasium as gym
import numpy as np
import pytest
import simpy

import cloudenvs
from helpers.rollouts import get_state, make_random_policy, run_episode

ENV_ID = "cloudenvs/Provisioning-v0"
IDEAL_CONFIG = {"background_load": 0, "failure_rate": 0, "burstiness": 0}


def compute_mean_cost(policy, **settings):
    return cloudenvs.evaluate(ENV_ID, [policy], episodes=4, jobs=500_000, **settings)["cost"].mean()


@pytest.mark.parametrize(
    ("sizes", "second_moment"),
    [
        ({"durations": "exponential"}, 2.0),
        ({"duration_spread": 0.0}, 1.0),
        ({"duration_spread": 0.8}, np.exp(0.8**2)),
    ],
)
def test_random_dispatch_matches_pollaczek_khinchine(sizes, second_moment):
    load, mean_s = 0.7, 100
    expected = mean_s * (1 + load * second_moment / (2 * (1 - load)))
    assert compute_mean_cost("random", load=load, speeds=[1], **IDEAL_CONFIG, **sizes) == pytest.approx(
        expected, rel=0.015
    )


def test_shortest_queue_matches_simpy_job_by_job():
    env = gym.make(ENV_ID, jobs=3_000, background_load=0, failure_rate=0)
    episode = run_episode(env, cloudenvs.make_policy("shortest-queue", env), seed=0)
    state = get_state(env)

    simulation = simpy.Environment()
    servers = [simpy.Resource(simulation) for _ in state.nominal_speed]
    expected_actions, finish_s = [], {}

    def simulate_job(job_index):
        yield simulation.timeout(state.arrival_s[job_index])
        vm = int(np.argmin([server.count + len(server.queue) for server in servers]))
        expected_actions.append(vm)
        with servers[vm].request() as request:
            yield request
            yield simulation.timeout(state.duration_s[job_index] / state.nominal_speed[vm])
        finish_s[job_index] = simulation.now

    for job_index in range(3_000):
        simulation.process(simulate_job(job_index))
    simulation.run()

    turnaround = np.array([finish_s[job_index] for job_index in range(3_000)]) - state.arrival_s
    assert episode.actions == expected_actions
    assert state.finish_s - state.arrival_s == pytest.approx(turnaround)
    assert episode.metrics["cost"] == pytest.approx(turnaround.mean())
    assert episode.metrics["p99_s"] == pytest.approx(np.percentile(turnaround, 99))


def test_load_is_measured_after_slowdowns_and_retries():
    table = cloudenvs.evaluate(
        ENV_ID, ["random"], episodes=4, vms=1, jobs=300_000, load=0.6, failure_rate=0.2
    )
    assert table["utilization"].to_numpy() == pytest.approx(0.6, rel=0.02)


def test_runs_fail_at_each_vms_own_rate():
    env = gym.make(ENV_ID, jobs=30_000, failure_rate=0.2)
    run_episode(env, make_random_policy(), seed=0)
    state = get_state(env)
    assert state.failed_run_count / state.run_count == pytest.approx(state.failure_probability, abs=0.025)


def test_stale_readings_change_only_when_a_run_ends():
    env = gym.make(ENV_ID, scenario="paper")
    observations = run_episode(env, lambda observation: 0, seed=0).observations[:-1]
    speeds = np.array(
        [
            observation["candidates"][:, env.unwrapped.candidate_features.index("speed")]
            for observation in observations
        ]
    )
    assert np.ptp(speeds[:, 0]) > 0
    assert not np.ptp(speeds[:, 1:], axis=0).any()


@pytest.mark.parametrize("policy", ["fvpre", "earliest-finish", "size-aware"])
def test_good_policies_stay_stable_over_a_hundred_times_the_episode(policy):
    long, longer = (
        cloudenvs.evaluate(ENV_ID, [policy], 30, jobs=jobs)["cost"].mean() for jobs in (10_000, 30_000)
    )
    assert longer < 1.15 * long

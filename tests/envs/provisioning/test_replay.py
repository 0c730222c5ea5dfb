"""The `replay` scenario, and what describes and records an episode."""

import gymnasium as gym
import numpy as np
import pytest

import cloudenvs
from cloudenvs.envs.common import jobs
from cloudenvs.envs.provisioning import DEFINITION
from helpers.rollouts import get_state, run_episode

ENV_ID = "cloudenvs/Provisioning-v0"
pytestmark = pytest.mark.xdist_group("provisioning")
TRACE, MACHINES = cloudenvs.Jobs([100, 101, 102, 120], [8, 6, 4, 2]), {"speed": [2, 1]}


def describe_episode(**settings):
    env = gym.make(ENV_ID, **settings)
    run_episode(env, lambda observation: 0, seed=0)
    return DEFINITION.describe_simulation(env.unwrapped.config, settings.get("trace"), [get_state(env)])


@pytest.mark.parametrize("seed", range(2))
def test_a_replay_matches_a_sum_by_hand(seed):
    """The third job waits 2 s for the first, on the fast VM."""
    record = cloudenvs.record_episode(ENV_ID, "round-robin", seed, trace=TRACE, machines=MACHINES)
    assert record.metrics["cost"] == pytest.approx((4 + 6 + (2 + 2) + 2) / 4)
    assert record.jobs[["start_s", "finish_s", "host"]].to_numpy().tolist() == [
        [0, 4, 0],
        [1, 7, 1],
        [4, 6, 0],
        [20, 22, 1],
    ]
    assert record.timeline["time_s"].tolist() == [0, 1, 2, 4, 6, 7, 20, 22]
    assert record.timeline["queue_length"].tolist() == [0, 0, 1, 0, 0, 0, 0, 0]
    assert record.timeline["active_hosts"].tolist() == [1, 2, 2, 2, 1, 0, 1, 0]


def test_a_replay_without_machines_runs_every_job_once_for_its_recorded_duration():
    random = np.random.default_rng(0)
    trace = cloudenvs.Jobs(random.uniform(0, 9e3, 1_000), random.exponential(80, 1_000))
    record = cloudenvs.record_episode(ENV_ID, "size-aware", scenario="replay", trace=trace)
    assert np.array_equal(record.jobs["arrival_s"], trace.arrival - trace.arrival[0])
    assert np.allclose(record.jobs["finish_s"] - record.jobs["start_s"], trace.duration)
    assert sorted(record.events.query("kind == 'start'")["subject"]) == list(range(1_000))


def test_a_replay_needs_a_trace_and_never_truncates_it(monkeypatch):
    with pytest.raises(cloudenvs.InputError, match="needs a trace"):
        gym.make(ENV_ID, scenario="replay")
    monkeypatch.setattr(jobs, "MAX_JOBS", 3)
    with pytest.raises(cloudenvs.InputError, match=r"has 4 jobs.*at most 3"):
        gym.make(ENV_ID, scenario="replay", trace=TRACE)


def test_the_description_states_the_jobs_span_load_and_machines():
    """20 s of work arrive within 20 s, on a total speed of 3."""
    assert describe_episode(trace=TRACE, machines=MACHINES) == [
        "Each episode ran all 4 jobs of the trace, as recorded, on 2 given VMs; "
        "they arrived over 20 s at 33% load."
    ]
    sampled, generated = describe_episode(trace=TRACE, jobs=3)
    assert "3 of the trace's 4 jobs, with arrival times rescaled, on 10 VMs of generated speeds" in sampled
    assert generated == "Also generated: background load, failed runs, errors in size estimates."


def test_records_agree_with_the_metrics_when_runs_fail():
    record = cloudenvs.record_episode(ENV_ID, "shortest-queue", failure_rate=0.2)
    metrics, timeline, table = record.metrics, record.timeline, record.jobs
    assert (table["finish_s"] - table["arrival_s"]).mean() == pytest.approx(metrics["cost"])
    job_count = timeline["queue_length"] + timeline["active_hosts"]
    assert np.diff(timeline["time_s"]) @ job_count[:-1] / 300 == pytest.approx(metrics["cost"])
    assert (
        (record.events["kind"] == "failure").sum() == table["failed_runs"].sum() == metrics["failed_runs"] > 0
    )


def test_earliest_finish_can_be_written_on_the_cluster_state():
    env = gym.make(ENV_ID)

    def select_action(observation):
        state = env.unwrapped.get_cluster_state()
        return int(np.argmin(state.backlog_s + state.work_s / state.speed))

    expected = cloudenvs.evaluate(ENV_ID, ["earliest-finish"], 1)["cost"].item()
    assert run_episode(env, select_action, seed=0).metrics["cost"] == expected


def test_the_cluster_state_lists_each_unfinished_job_with_its_vm():
    env = gym.make(ENV_ID, trace=cloudenvs.Jobs([0, 1, 2, 3, 4], [1, 9, 8, 7, 6]), machines=MACHINES)
    env.reset(seed=0)
    for vm in (0, 1, 0, 1):
        env.step(vm)
    state = env.unwrapped.get_cluster_state()
    assert (state.job_index.tolist(), state.job_host.tolist()) == ([2, 1, 3], [0, 1, 1])
    assert (state.job_work_s.tolist(), state.backlog_s.tolist()) == ([8, 9, 7], [2, 6 + 7])

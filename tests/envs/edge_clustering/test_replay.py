"""The `replay` scenario, long gaps in traces, and what describes and records an episode."""

import gymnasium as gym
import numpy as np
import pytest

import cloudenvs
from cloudenvs.envs.edge_clustering import DEFINITION
from helpers.rollouts import get_state, run_episode

ENV_ID = "cloudenvs/EdgeClustering-v0"
pytestmark = pytest.mark.xdist_group("edge-clustering")
TRACE, MACHINES = cloudenvs.Jobs([100, 101, 102, 120], [8, 6, 4, 2]), {"speed": [2, 1]}


@pytest.mark.parametrize("seed", range(2))
def test_a_replay_matches_a_sum_by_hand(seed):
    """The third task waits 2 s for the fast device."""
    record = cloudenvs.record_episode(ENV_ID, "water-filling", seed, trace=TRACE, machines=MACHINES)
    assert record.metrics["cost"] == pytest.approx((4 + 6 + (2 + 2) + 1) / 4)
    assert record.jobs["host"].tolist() == [0, 1, 0, 0]


def test_a_replay_without_machines_runs_every_task_once_for_its_recorded_duration():
    random = np.random.default_rng(0)
    trace = cloudenvs.Jobs(random.uniform(0, 9e3, 1_000), random.exponential(120, 1_000))
    record = cloudenvs.record_episode(ENV_ID, "heft", scenario="replay", trace=trace)
    assert np.array_equal(record.jobs["arrival_s"], trace.arrival - trace.arrival[0])
    assert np.allclose(record.jobs["finish_s"] - record.jobs["start_s"], trace.duration)
    assert sorted(record.events.query("kind == 'start'")["subject"]) == list(range(1_000))


def test_the_description_states_the_tasks_span_load_and_devices():
    env = gym.make(ENV_ID, trace=TRACE, machines=MACHINES, max_workers=0)
    run_episode(env, cloudenvs.make_policy("heft", env), seed=0)
    assert DEFINITION.describe_simulation(env.unwrapped.config, TRACE, [get_state(env)]) == [
        "Each episode ran all 4 tasks of the trace, as recorded, on 2 given devices; "
        "they arrived over 20 s at 33% load."
    ]


def test_churn_is_skipped_in_a_long_gap_and_resumes_alike_for_every_policy():
    trace = cloudenvs.Jobs([0, 1e7], [1, 1])
    settings = {"trace": trace, "load": None, "devices": 400, "uptime": 30, "downtime": 10}
    absent_devices = []
    for policy in ("heft", "adaptive"):
        events = cloudenvs.record_episode(ENV_ID, policy, **settings).events
        assert len(events) < 1_000
        churn = events.query("time_s < 1e7 and kind in ('failure', 'repair')").groupby("destination").last()
        absent_devices.append(churn.index[churn["kind"] == "failure"].tolist())
    assert absent_devices[0] == absent_devices[1]
    assert len(absent_devices[0]) == pytest.approx(400 * 10 / (30 + 10), abs=26)  # three standard deviations


def test_records_agree_with_the_metrics_when_devices_leave():
    record = cloudenvs.record_episode(ENV_ID, "adaptive", uptime=10, downtime=2)
    metrics, timeline, table = record.metrics, record.timeline, record.jobs
    assert (table["finish_s"] - table["arrival_s"]).mean() == pytest.approx(metrics["cost"])
    task_count = timeline["queue_length"] + timeline["running_tasks"]
    assert np.diff(timeline["time_s"]) @ task_count[:-1] / 300 == pytest.approx(metrics["cost"])
    assert table["interruptions"].sum() == metrics["interruptions"] > 0
    assert record.events.query("kind == 'start'")["value"].mean() == pytest.approx(metrics["cluster_size"])
    assert (timeline["active_hosts"] + timeline["absent_hosts"]).max() == 16
    assert timeline["active_hosts"].iloc[-1] == 0


def test_fixed_size_can_be_written_on_the_cluster_state():
    env = gym.make(ENV_ID, jobs=100)

    def select_action(observation):
        state = env.unwrapped.get_cluster_state()
        if state.phase == "task":
            return 1 + int(state.window_work_s.argmin())
        if state.worker_count == 2:
            return 0
        return 1 + int(np.argmax(state.speed * state.is_present * (state.device_task < 0)))

    expected = cloudenvs.evaluate(ENV_ID, ["fixed-size"], 1, jobs=100)["cost"].item()
    assert run_episode(env, select_action, seed=0).metrics["cost"] == expected

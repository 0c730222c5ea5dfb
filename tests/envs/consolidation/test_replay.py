import gymnasium as gym
import numpy as np
import pytest

import cloudenvs
from cloudenvs.envs.consolidation import DEFINITION
from helpers.rollouts import get_state, make_random_policy, run_episode

ENV_ID = "cloudenvs/Consolidation-v0"
pytestmark = pytest.mark.xdist_group("consolidation")

TRACE = cloudenvs.Jobs([1_000, 1_100, 4_000], [600, 2_000, 1_000], cpu=[8, 4, 16], memory=[8, 8, 8])
MACHINES = {"cpu": [16], "memory": [64], "idle_w": [150], "full_w": [470], "count": [3]}  # 20 W per core
MIXED_MACHINES = {"cpu": [16, 96], "memory": [64, 512], "count": [9, 3]}
REPLAY = {"scenario": "replay", "trace": TRACE, "machines": MACHINES}
CPU_S = 8 * 600 + 4 * 2_000 + 16 * 1_000


def evaluate_replay(policy, **config):
    return cloudenvs.evaluate(ENV_ID, [policy], 1, **REPLAY | config).iloc[0]


@pytest.mark.parametrize("machine_count", [1, 3, 7])
def test_always_on_uses_the_idle_power_of_every_machine_for_the_whole_replay(machine_count):
    result = evaluate_replay("always-on", machine_count=machine_count)
    assert result["energy_kwh"] * 3.6e6 == pytest.approx(machine_count * 150 * 4_000 + 20 * CPU_S)
    assert (result["running_vms"], result["waiting_h"], result["migrations"]) == (machine_count, 0, 0)


def test_none_pays_for_one_boot_and_one_machine():
    """The first job reserves its cores during the boot of 90 s."""
    result = evaluate_replay("none")
    assert result["energy_kwh"] * 3.6e6 == pytest.approx(150 * 4_000 + 20 * (CPU_S + 8 * 90) + 15_000)
    assert result["waiting_h"] * 3600 == pytest.approx(90)


def test_the_lower_bound_holds_for_a_machine_that_was_already_running():
    config = REPLAY | {"trace": cloudenvs.Jobs([0], [100], cpu=[16]), "machine_count": 1}
    bound = cloudenvs.lower_bounds(ENV_ID, 1, **config)["lower_bound"].item()
    assert bound == pytest.approx(evaluate_replay("always-on", **config)["cost"])


def test_a_replay_runs_every_job_once_as_recorded_whatever_the_seed():
    random = np.random.default_rng(0)
    trace = cloudenvs.Jobs(*random.uniform(0, [[9e4], [3e3], [16], [64]], (4, 700)))
    first, second = (
        cloudenvs.record_episode(ENV_ID, "best-fit", seed, trace=trace, machines=MIXED_MACHINES)
        for seed in (0, 1)
    )
    expected = np.column_stack([trace.arrival - trace.arrival[0], trace.duration, trace.cpu, trace.memory])
    assert np.array_equal(first.jobs[["arrival_s", "duration_s", "cpu", "memory"]], expected)
    assert sorted(first.events.query("kind == 'finish'")["subject"]) == list(range(700))
    assert first.metrics == second.metrics


def test_a_job_that_fits_no_machine_is_named():
    trace = cloudenvs.Jobs([50, 60, 90], [1, 1, 1], cpu=[1, 1, 8], memory=[1, 1, 128])
    with pytest.raises(cloudenvs.InputError, match=r"job 2 .* 40 s after .* cpu 8 and memory 128"):
        evaluate_replay("none", trace=trace)


@pytest.mark.parametrize(
    ("machine_count", "expected"), [(2, [1, 1]), (8, [6, 2]), (12, [9, 3]), (28, [21, 7])]
)
def test_machine_count_keeps_the_proportions_of_the_types(machine_count, expected):
    state = get_state(gym.make(ENV_ID, machines=MIXED_MACHINES, machine_count=machine_count))
    assert [np.count_nonzero(state.cpu == cpu) for cpu in (16, 96)] == expected


def test_machine_count_requires_machines():
    with pytest.raises(cloudenvs.InputError, match="machine_count=4 resizes machines"):
        gym.make(ENV_ID, machine_count=4)


def describe_episode(trace, **config):
    env = gym.make(ENV_ID, trace=trace, **config)
    run_episode(env, make_random_policy(), seed=0)
    return " ".join(DEFINITION.describe_simulation(get_state(env).config, trace, [get_state(env)]))


def test_the_description_states_what_was_recorded_and_what_was_generated():
    replay = describe_episode(TRACE, machines=MACHINES)
    assert "all 3 jobs of the trace, as recorded, on 3 given machines" in replay
    assert f"over 50.0 minutes at {CPU_S / 48 / 3_000:.0%} load" in replay
    assert "Generated" not in replay
    sampled = describe_episode(cloudenvs.Jobs(TRACE.arrival, TRACE.duration, TRACE.cpu), jobs=2)
    assert "2 of the trace's 3 jobs, with requests and sparse arrivals rescaled" in sampled
    assert "Generated: memory requests, failures" in sampled


def test_a_replay_without_machines_sizes_the_vms_by_the_largest_requests():
    assert "each VM has cpu 16 and memory 8" in describe_episode(TRACE, scenario="replay")

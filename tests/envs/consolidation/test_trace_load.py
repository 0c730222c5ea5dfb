import gymnasium as gym
import numpy as np
import pytest

import cloudenvs
from helpers.rollouts import get_state

ENV_ID = "cloudenvs/Consolidation-v0"
MIXED_HOSTS = {"cpu": [16, 96], "memory": [64, 512], "count": [8, 24]}
pytestmark = pytest.mark.xdist_group("consolidation")


def make_trace(gap_s, job_count=200):
    """Return jobs of about 900 s whose requests span two orders of magnitude."""
    random = np.random.default_rng(0)
    return cloudenvs.Jobs(
        gap_s * np.arange(job_count),
        random.uniform(300, 1_500, job_count),
        cpu=2.0 ** random.integers(0, 8, job_count),
    )


def sample_episode(seed=0, **config):
    env = gym.make(ENV_ID, **config)
    env.reset(seed=seed)
    return get_state(env)


def compute_offered_load(state):
    cpu_load = state.job_cpu @ state.duration_s / state.cpu.sum()
    memory_load = state.job_memory @ state.duration_s / state.memory.sum()
    return max(cpu_load, memory_load) / np.ptp(state.arrival_s)


@pytest.mark.parametrize("machines", [None, MIXED_HOSTS], ids=["uniform", "mixed"])
@pytest.mark.parametrize("gap_s", [10, 500, 50_000])
@pytest.mark.parametrize("load", [0.05, 0.3, 0.6, 1.0, 2.0])
def test_a_trace_of_any_density_offers_the_configured_load(load, gap_s, machines):
    trace = make_trace(gap_s)
    state = sample_episode(trace=trace, load=load, machines=machines)
    assert compute_offered_load(state) == pytest.approx(load)
    assert state.job_cpu.max() <= state.cpu.max()
    assert state.job_memory.max() <= state.memory.max()
    assert np.array_equal(state.duration_s, trace.duration)


def test_a_dense_trace_keeps_its_arrival_times():
    trace = make_trace(gap_s=10)
    assert np.array_equal(sample_episode(trace=trace).arrival_s, trace.arrival)


def test_twice_the_load_on_a_sparse_trace_uses_twice_the_dynamic_energy():
    """With negligible idle power and no boots or failures to pay for, energy is proportional to CPU time."""
    config = {"idle_w": 1e-6, "boot_j": 0, "boot_s": 0, "migration_j": 0, "failure_scale_s": None}
    trace = cloudenvs.Jobs(500.0 * np.arange(60), [900] * 60, cpu=[1, 32] * 30, memory=[1, 32] * 30)
    low, high = (
        cloudenvs.evaluate(ENV_ID, ["best-fit"], 1, trace=trace, load=load, **config).iloc[0]
        for load in (0.3, 0.6)
    )
    assert high["energy_kwh"] == pytest.approx(2 * low["energy_kwh"])
    assert (low["offered_load"], high["offered_load"]) == pytest.approx((0.3, 0.6))


def test_offered_load_reports_the_limit_of_a_trace_with_fewer_jobs_than_the_load_needs():
    table = cloudenvs.evaluate(ENV_ID, ["best-fit"], 1, trace=make_trace(500, job_count=4), vms=32)
    assert table["offered_load"].item() == pytest.approx(4 / 32)


@pytest.mark.parametrize("load", [0.3, 0.6])
def test_the_nasa_log_offers_the_configured_load(shared, load):
    trace = cloudenvs.load_trace(shared / "traces/swf/NASA-iPSC-1993-3.1-cln.swf.gz", format="swf")
    for seed in range(3):
        assert compute_offered_load(sample_episode(seed, trace=trace, load=load)) == pytest.approx(load)

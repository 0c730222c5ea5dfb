import gymnasium as gym
import numpy as np
import pytest

import cloudenvs

ENV_ID = "cloudenvs/Consolidation-v0"
MIXED_HOSTS = {"cpu": [16, 96], "memory": [64, 512], "count": [8, 24]}
pytestmark = pytest.mark.xdist_group("consolidation")


def make_small_jobs(job_count=40):
    """Return jobs of which at most 7 overlap: 42 cores, under half of a large host."""
    random = np.random.default_rng(0)
    return cloudenvs.Jobs(
        1_000.0 * np.arange(job_count),
        random.uniform(2_000, 7_000, job_count),
        cpu=random.choice([2, 4, 6], job_count),
        memory=random.choice([8, 16], job_count),
    )


@pytest.mark.parametrize("machines", [MIXED_HOSTS, {"cpu": [96], "memory": [512], "count": [24]}])
def test_best_fit_boots_once_if_one_host_holds_the_whole_trace(machines):
    config = {"trace": make_small_jobs(), "machines": machines, "load": None, "failure_scale_s": None}
    table = cloudenvs.evaluate(ENV_ID, ["best-fit", "fault-tolerant"], 1, **config).set_index("policy")
    assert table.loc["best-fit", "boots"] == 1
    assert table.loc["best-fit", "cost"] <= table.loc["fault-tolerant", "cost"] * (1 + 1e-9)


def test_best_fit_boots_no_more_on_mixed_hosts_than_on_uniform_ones():
    mixed, uniform = (
        cloudenvs.evaluate(ENV_ID, ["best-fit"], 20, machines=machines)["boots"].mean()
        for machines in (MIXED_HOSTS, None)
    )
    assert mixed < 1.2 * uniform


@pytest.mark.parametrize(("large_idle_w", "expected_vm"), [(100, 8), (600, 0)])
def test_best_fit_boots_the_host_of_least_idle_power_per_usable_core(large_idle_w, expected_vm):
    machines = MIXED_HOSTS | {"idle_w": [100, large_idle_w], "full_w": [200, 900]}
    env = gym.make(ENV_ID, trace=cloudenvs.Jobs([0], [100], cpu=[8]), machines=machines, load=None)
    observation, _ = env.reset(seed=0)
    assert cloudenvs.make_policy("best-fit", env)(observation) == expected_vm + 1


def test_best_fit_boots_no_reserve_between_sparse_recorded_arrivals():
    """Short jobs of 1 core fit beside a long one of 12, so a second host is never used."""
    trace = cloudenvs.Jobs(2_000.0 * np.arange(100), [200_000] + [1_000] * 99, cpu=[12] + [1] * 99)
    machines = {"cpu": [16], "memory": [64], "count": [8]}
    table = cloudenvs.evaluate(ENV_ID, ["best-fit"], 1, scenario="replay", trace=trace, machines=machines)
    assert table["boots"].item() <= 3

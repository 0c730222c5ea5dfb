"""Memory, measured in a process of its own."""

import subprocess
import sys

import gymnasium as gym
import pytest

import cloudenvs

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's accounts of memory")

PAST_THE_LIMITS = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
import gymnasium as gym, pytest, cloudenvs
from cloudenvs.registry import load_definition

env_id = sys.argv[1]
fields = load_definition(env_id).config_class.model_fields
sizes = {"vms", "hosts", "devices", "jobs", "samples", "window"} & set(fields)
for key in sizes:
    with pytest.raises(cloudenvs.InputError, match=key):
        gym.make(env_id, **{key: 10**12})
with pytest.raises(cloudenvs.InputError, match="num_envs"):
    gym.make_vec(env_id, 10**12)
with pytest.raises(cloudenvs.InputError, match="the limit is 16 GiB"):
    gym.make_vec(env_id, 10**6, scenario="large")
with pytest.raises(cloudenvs.InputError, match="the limit is 10,000,000"):
    cloudenvs.evaluate(env_id, ["random", "es"], episodes=10**7)
print(len(sizes))
"""

# ru_maxrss would not do: a child inherits its parent's, which hides any smaller peak.
GROWTH = """
import os, sys
from pathlib import Path
import gymnasium as gym, cloudenvs

env_id, step_count, leaked_bytes_per_batch = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
envs, env = gym.make_vec(env_id, 256, autoreset_mode="SameStep"), gym.make(env_id)
policy, leak = cloudenvs.make_policy("random", envs), bytearray()

def measure_resident_kb(batch_count):
    envs.reset(seed=0)
    env.reset(seed=0)
    for _ in range(batch_count):
        envs.step(policy.select_action())
        leak.extend(b"x" * leaked_bytes_per_batch)
        if env.step(0)[2]:
            env.reset()
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") // 1024

print(-measure_resident_kb(4_000) + measure_resident_kb(step_count // 256))
"""
MAX_GROWTH_KB = 1_000


def run_and_read_integer(code, *arguments):
    return int(subprocess.check_output([sys.executable, "-c", code, *arguments]))


def test_sizes_past_the_limits_are_rejected_within_a_gigabyte(env_id):
    assert run_and_read_integer(PAST_THE_LIMITS, env_id) >= 2


@pytest.mark.xdist_group("provisioning")
def test_ten_million_steps_leak_no_memory():
    assert run_and_read_integer(GROWTH, "cloudenvs/Provisioning-v0", "10_000_000", "0") < MAX_GROWTH_KB


@pytest.mark.xdist_group("provisioning")
def test_the_measurement_detects_a_planted_leak_of_one_byte_per_step():
    assert run_and_read_integer(GROWTH, "cloudenvs/Provisioning-v0", "2_000_000", "256") > MAX_GROWTH_KB


@pytest.mark.xdist_group("provisioning")
def test_an_observation_batch_past_the_limit_is_rejected():
    with pytest.raises(cloudenvs.InputError, match=r"observations of 40,000 .* the limit is 4 GiB"):
        gym.make_vec("cloudenvs/EdgeClustering-v0", 40_000, window=4_000, jobs=4_000)

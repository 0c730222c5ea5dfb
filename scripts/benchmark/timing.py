"""Times workloads in this process and in new ones."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

BATCH_SIZE = 256
Workload = Callable[[], int]  # runs some steps, and returns their count
Rows = Iterator[Sequence[str]]


def measure_throughput(*workloads: Workload, rounds: int = 7) -> list[float]:
    """Time `workloads` alternately, `rounds` times after a warm-up. Return the best throughput of each."""
    best = [0.0] * len(workloads)
    for round_index in range(rounds + 1):
        for index, workload in enumerate(workloads):
            start_time = time.perf_counter()
            step_count = workload()
            if round_index:
                best[index] = max(best[index], step_count / (time.perf_counter() - start_time))
    return best


def measure_speedup(workload: Workload, other: Workload, rounds: int = 7) -> float:
    """Return the throughput of `workload` divided by that of `other`, over `rounds` rounds."""
    rate, other_rate = measure_throughput(workload, other, rounds=rounds)
    return rate / other_rate


def format_number(value: float) -> str:
    """Round `value` to three significant digits."""
    return f"{float(f'{value:.3g}'):,.10g}"


def record_actions(
    envs: Any, reset: Callable[[], Any], policy: Callable[[Any], Any], step_count: int
) -> list[Any]:
    """Record `step_count` actions of `policy` in `envs` after `reset`, so that it is not timed."""
    observation, actions = reset(), []
    for _ in range(step_count):
        actions.append(policy(observation))
        observation = envs.step(actions[-1])[0]
    return actions


def make_batch_replay(envs: Any, reset: Callable[[], Any], actions: list[Any]) -> Workload:
    """Return a workload that calls `reset` and replays `actions` in `envs`."""

    def run_workload() -> int:
        reset()
        for action in actions:
            envs.step(action)
        return len(actions) * len(actions[0])

    return run_workload


def make_single_replay(
    env: gym.Env[Any, Any], policy: Callable[[Any], Any], step_count: int = 30_000
) -> Workload:
    """Return a workload that replays `step_count` actions of `policy` in `env`."""

    def run_steps(select_action: Callable[[Any], Any]) -> int:
        observation, _ = env.reset(seed=0)
        for _ in range(step_count):
            observation, _, terminated, truncated, _ = env.step(select_action(observation))
            if terminated or truncated:
                observation, _ = env.reset()
        return step_count

    actions: list[int] = []

    def record_action(observation: Any) -> int:
        actions.append(policy(observation))
        return actions[-1]

    run_steps(record_action)
    return lambda: run_steps(partial(next, iter(actions)))


def sample_random_actions(step_count: int) -> list[Any]:
    """Return `step_count` batches of random CartPole actions."""
    return list(np.random.default_rng(0).integers(2, size=(step_count, BATCH_SIZE)))


@cache
def make_reference_workload() -> Workload:
    """Return Gymnasium's vectorized CartPole, which shows how fast the machine is."""
    envs = gym.make_vec("CartPole-v1", num_envs=BATCH_SIZE, vectorization_mode="vector_entry_point")
    return make_batch_replay(envs, lambda: envs.reset(seed=0), sample_random_actions(2_000))


class ResourceUsage(NamedTuple):
    """The time and the memory that a process used."""

    seconds: float
    megabytes: float  # the peak resident size


# `ru_maxrss` would start from the size of the parent.
_TIMED_SCRIPT = """
import sys, time
{setup}
start_time = time.perf_counter()
try:
    {timed}
finally:
    print(time.perf_counter() - start_time, open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def time_subprocess(setup: str, timed: str, *arguments: str, **variables: str) -> ResourceUsage:
    """Run the code `setup`, then time the code `timed`, in a process with `arguments` and `variables`."""
    command = [sys.executable, "-c", _TIMED_SCRIPT.format(setup=setup, timed=timed), *arguments]
    process = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)
    if process.returncode:
        raise RuntimeError(f"{timed} failed:\n{process.stderr}")
    seconds, kilobytes = map(float, process.stdout.split()[-2:])
    return ResourceUsage(seconds, kilobytes / 1024)

"""The single, vector and SB3 adapters, replaying the paper's policy."""

from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any

import gymnasium as gym

import cloudenvs
from benchmark.sizes import TENFOLD
from benchmark.timing import (
    BATCH_SIZE,
    Rows,
    Workload,
    format_number,
    make_batch_replay,
    make_single_replay,
    measure_throughput,
    record_actions,
)
from cloudenvs.policies.registry import get_paper_policy
from cloudenvs.registry import ENVIRONMENTS

# Above either limit, only the start of an episode is timed.
MAX_STEPS, MAX_ROWS = 3e6, 5e7


class Case:
    """The workloads of the environment `name` with the constructor arguments `settings`."""

    def __init__(self, name: str, **settings: Any) -> None:
        self.env_id, self.settings, self.policy = ENVIRONMENTS[name], settings, str(get_paper_policy(name))
        self.env = gym.make(self.env_id, **settings)
        episodes = 1 if settings else 20
        longest = cloudenvs.evaluate(name, [self.policy], episodes, **settings)["steps"].max()
        self.steps = max(int(longest) + 1, 1_505)  # so that every environment resets

    def make_single_workload(self) -> Workload:
        """Return a workload of `gym.make`."""
        return make_single_replay(self.env, cloudenvs.make_policy(self.policy, self.env))

    def make_vector_workload(self, num_envs: int, **options: Any) -> Workload:
        """Return a workload of `gym.make_vec`, with `num_envs` environments and further `options`."""
        envs = gym.make_vec(self.env_id, num_envs=num_envs, **options, **self.settings)
        return self._make_replay_workload(envs, lambda: envs.reset(seed=0)[0])

    def make_sb3_workload(self) -> Workload:
        """Return a workload of `make_sb3_vec`."""
        envs = cloudenvs.make_sb3_vec(self.env_id, num_envs=BATCH_SIZE, **self.settings)
        return self._make_replay_workload(envs, lambda: (envs.seed(0), envs.reset())[1])

    def _make_replay_workload(self, envs: Any, reset: Any) -> Workload:
        row_count = envs.num_envs * envs.engine.action_count
        steps = int(min(self.steps, MAX_STEPS / envs.num_envs, MAX_ROWS / row_count))
        return make_batch_replay(
            envs, reset, record_actions(envs, reset, cloudenvs.make_policy(self.policy, envs), steps)
        )


def generate_rows(names: Sequence[str]) -> Rows:
    """Yield the table for the environments `names`."""
    yield (
        "Environment",
        "Size",
        "`gym.make`, steps/s",
        "Vector of 256, steps/s",
        "SB3 of 256, steps/s",
    )
    for name in names:
        for size, settings in {
            "`default`": {},
            "tenfold": TENFOLD[name],
            "`large`": {"scenario": "large"},
        }.items():
            case = Case(name, **settings)
            workloads = [case.make_single_workload(), case.make_vector_workload(BATCH_SIZE)]
            workloads += [case.make_sb3_workload()] if find_spec("stable_baselines3") else []
            yield name, size, *map(format_number, measure_throughput(*workloads, rounds=1 if settings else 5))

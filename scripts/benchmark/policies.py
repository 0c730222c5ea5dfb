"""`evaluate` of the paper's policy and of an agent: the policy and the simulation together."""

import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import cloudenvs
from benchmark.sizes import TENFOLD
from benchmark.timing import Rows, Workload, format_number, measure_throughput
from cloudenvs.policies.registry import get_paper_policy
from cloudenvs.registry import load_definition

RUN_S = 0.2


def run_evaluation(name: str, policy: str, episodes: int, **settings: Any) -> int:
    """Evaluate `policy` on `episodes` episodes of the environment `name`, and return the step count."""
    return int(cloudenvs.evaluate(name, [policy], episodes, **settings)["steps"].sum())


def calibrate_episode_count(name: str, policy: str) -> int:
    """Return how many episodes of `policy` in the environment `name` take about `RUN_S` seconds."""
    trial_count = load_definition(name).get_episode_count("default") // 4 + 1
    return 2 + int(
        RUN_S
        * measure_throughput(lambda: run_evaluation(name, policy, trial_count) and trial_count, rounds=1)[0]
    )


def make_evaluation_workload(name: str, policy: str) -> Workload:
    """Return a workload that evaluates `policy` in the environment `name`."""
    return partial(run_evaluation, name, policy, calibrate_episode_count(name, policy))


def generate_rows(names: Sequence[str]) -> Rows:
    """Yield the table for the environments `names`."""
    yield (
        "Environment",
        "Policy",
        "`default`, steps/s",
        "Two threads, x one",
        "Tenfold, steps/s",
        "`large`, s per episode",
    )
    for name in names:
        for policy in (str(get_paper_policy(name)), "es"):
            episodes = calibrate_episode_count(name, policy)
            one, two, tenfold = measure_throughput(
                partial(run_evaluation, name, policy, episodes),
                partial(run_evaluation, name, policy, episodes, threads=2),
                partial(run_evaluation, name, policy, 1 + episodes // 50, **TENFOLD[name]),
                rounds=3,
            )
            start_time = time.perf_counter()
            run_evaluation(name, policy, 1, scenario="large")
            yield (
                name,
                f"`{policy}`",
                *map(format_number, (one, two / one, tenfold, time.perf_counter() - start_time)),
            )

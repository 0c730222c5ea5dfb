"""The options and tools around the plain environments, on `default` and at ten times its size."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

import cloudenvs
from benchmark.adapters import Case
from benchmark.sizes import TENFOLD
from benchmark.timing import BATCH_SIZE, Rows, format_number, measure_speedup, measure_throughput
from cloudenvs.experiments.suite.tuned_baselines import get_heuristic_name
from cloudenvs.policies.registry import get_paper_policy
from cloudenvs.registry import ENVIRONMENTS, load_definition

SNAPSHOT_COUNT, LOOKAHEAD_STEPS = 1_000, 60
REPLAY_SIZES = (100_000, 1_000_000)


def measure_seconds(function: Callable[[], object], rounds: int = 3) -> float:
    """Return the least time that `function` takes in `rounds` calls after a warm-up."""

    def run_workload() -> int:
        function()
        return 1

    return 1 / measure_throughput(run_workload, rounds=rounds)[0]


def measure_snapshot_us(name: str, future_seed: int | None, settings: dict[str, Any]) -> float:
    """Return the microseconds for one snapshot and one restore with `future_seed`."""
    env: Any = gym.make(ENVIRONMENTS[name], **settings).unwrapped
    env.reset(seed=0)

    def run_workload() -> int:
        for _ in range(SNAPSHOT_COUNT):
            env.restore_snapshot(env.get_snapshot(), future_seed)
        return SNAPSHOT_COUNT

    return 1e6 / measure_throughput(run_workload, rounds=3)[0]


@cloudenvs.batch_policy
def select_first_valid(observations: Any) -> Any:
    """Return the first valid action for each of a batch of `observations`."""
    return observations["action_mask"].argmax(axis=1)


def generate_rows(names: Sequence[str]) -> Rows:
    """Yield the table for the environments `names`."""
    yield (
        "Environment",
        "Size",
        "`variants`, x plain",
        "`reward_baseline`, x plain",
        "`info_terms`, x plain",
        "`@batch_policy`, steps/s",
        "Snapshot and restore, µs",
        "With `future_seed`, µs",
        "`record_episode`, ms",
    )
    for name in names:
        policy = str(get_paper_policy(name))
        for size, settings in {"`default`": {}, "tenfold": TENFOLD[name]}.items():
            case, num_envs = Case(name, **settings), BATCH_SIZE // (8 if settings else 1)
            plain = case.make_vector_workload(num_envs)
            options = {"variants": [{}] * 8, "reward_baseline": policy, "info_terms": True}
            cells = [
                measure_speedup(case.make_vector_workload(num_envs, **{key: value}), plain, rounds=2)
                for key, value in options.items()
            ]
            evaluate = partial(cloudenvs.evaluate, name, [select_first_valid], num_envs, **settings)
            cells += [
                evaluate()["steps"].sum() / measure_seconds(evaluate, rounds=1),
                measure_snapshot_us(name, None, settings),
                measure_snapshot_us(name, 1, settings),
                1e3 * measure_seconds(partial(cloudenvs.record_episode, name, policy, **settings), rounds=1),
            ]
            yield name, size, *map(format_number, cells)


def generate_replay_rows(names: Sequence[str]) -> Rows:
    """Yield the time to replay long job traces in the environments `names`, with the paper's policy."""
    yield "Environment", *(f"{job_count:,} jobs, s" for job_count in REPLAY_SIZES)
    generator = np.random.default_rng(0)
    traces = [
        cloudenvs.Jobs(
            np.cumsum(generator.exponential(20, size)),
            generator.exponential(100, size),
            *generator.uniform(0.05, 0.5, (2, size)),
        )
        for size in REPLAY_SIZES
    ]
    for name in names:
        if load_definition(name).trace_type is cloudenvs.Jobs:
            evaluate = partial(cloudenvs.evaluate, name, [str(get_paper_policy(name))], 1, scenario="replay")
            yield name, *(format_number(measure_seconds(partial(evaluate, trace=each), 1)) for each in traces)


def generate_suite_rows(names: Sequence[str]) -> Rows:
    """Yield the time of the suite's generated cases in the environments `names`, and lookahead's rate."""
    yield "Environment", "`run_suite` on two threads, s", "`lookahead` with its defaults, decisions/s"
    for name in names:
        suite_s = measure_seconds(partial(cloudenvs.run_suite, name, traces={}, threads=2), rounds=1)
        env = gym.make(ENVIRONMENTS[name])
        policy = cloudenvs.make_policy(cloudenvs.lookahead(get_heuristic_name(name)), env)
        env.reset(seed=0)
        decision_s = measure_seconds(partial(run_policy_steps, env, policy, LOOKAHEAD_STEPS), rounds=1)
        yield name, *map(format_number, (suite_s, LOOKAHEAD_STEPS / decision_s))


def run_policy_steps(env: gym.Env[Any, Any], policy: Any, step_count: int) -> None:
    """Take `step_count` actions of `policy` in `env`."""
    for _ in range(step_count):
        env.step(policy.select_action())

"""Prints the table of `docs/policy-gradient.md`: `pg` from random weights against the best heuristic.

Each run has a budget in steps, so its agent does not depend on the machine's speed. Its time includes
validation, but not compilation. The agent is then compared with the best heuristic on unseen seeds.
"""

import argparse
import time
from statistics import median
from tempfile import TemporaryDirectory

import pandas as pd

import cloudenvs
from cloudenvs.experiments.statistics import compute_ci_half_width
from cloudenvs.experiments.suite.tuned_baselines import get_heuristic_name
from cloudenvs_agents.training import train

STEP_BUDGETS = {
    "provisioning": 5e6,
    "consolidation": 8e6,
    "edge-clustering": 12e6,
    "pool-balancing": 6e7,
    "thermal-migration": 5e6,
}
FIRST_TEST_SEED = 1_000_000


def format_change(costs: pd.DataFrame, agent: str, baseline: str) -> str:
    """Format the paired change of `agent` from `baseline` in `costs`, with its 95% confidence interval."""
    difference = (costs[agent] - costs[baseline]) / costs[baseline].mean()
    return f"{difference.mean():+.1%} ± {compute_ci_half_width(difference):.1%}"


def measure_run(name: str, seed: int, threads: int) -> tuple[str, float, float]:
    """Train in the environment `name` with `seed` on `threads`. Return the cost change, CPU and wall time."""
    clocks: list[tuple[float, float]] = []
    with TemporaryDirectory() as directory:
        agent = train(
            name,
            algorithm="pg",
            steps=STEP_BUDGETS[name],
            out=directory,
            seed=seed,
            threads=threads,
            on_validation=lambda record, costs: clocks.append((time.process_time(), time.perf_counter())),
        )
    episode_count, heuristic = 200 if name == "thermal-migration" else 1_000, get_heuristic_name(name)
    table = cloudenvs.evaluate(
        name, [agent.to_policy(), heuristic], episode_count, FIRST_TEST_SEED, threads=threads
    )
    change = format_change(table.pivot(index="seed", columns="policy", values="cost"), "agent", heuristic)
    return change, clocks[-1][0] - clocks[0][0], clocks[-1][1] - clocks[0][1]


def main() -> None:
    """Print a row for each environment that the command line selects."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", nargs="+", choices=STEP_BUDGETS, default=list(STEP_BUDGETS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1, 2, 3])
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    seed_columns = [f"Seed {seed}" for seed in options.seeds]
    header = ["Environment", "Heuristic", "`--steps`", *seed_columns, "CPU seconds", "Wall seconds"]
    print(f"| {' | '.join(header)} |\n|{' --- |' * len(header)}")
    for name in options.env:
        changes, *times_s = zip(
            *(measure_run(name, seed, options.threads) for seed in options.seeds), strict=True
        )
        cells = [name, f"`{get_heuristic_name(name)}`", f"{STEP_BUDGETS[name]:,.0f}", *changes]
        print(f"| {' | '.join([*cells, *(f'{median(each):.0f}' for each in times_s)])} |", flush=True)


if __name__ == "__main__":
    main()

"""`pg` and SB3's MaskablePPO with the same network: decisions per second, updates included."""

from collections.abc import Sequence
from importlib.util import find_spec

lazy import torch

from benchmark.timing import Rows, Workload, format_number, measure_throughput
from cloudenvs_agents.algorithms.policy_gradient import PgLearner
from cloudenvs_agents.network.compiled import DEFAULT_LAYER_WIDTHS
from cloudenvs_agents.training_setup import TrainingSetup
lazy from cloudenvs_agents.sb3 import make_ppo

PG_STEP_COUNT, THREAD_COUNTS = 200_000, (1, 2)


def make_pg_workload(name: str, threads: int) -> Workload:
    """Return a workload that trains `pg` in the environment `name` on `threads`, from random weights."""
    setup = TrainingSetup(name, threads=threads)
    learner = PgLearner(setup, setup.initialize_agent())

    def run_iterations() -> int:
        step_count = 0
        while step_count < PG_STEP_COUNT:
            step_count += learner.run_iteration(0.0)
        return step_count

    return run_iterations


def make_ppo_workload(name: str, threads: int) -> Workload:
    """Return a workload of one rollout and its updates in the environment `name`, on `threads`."""
    model = make_ppo(name, seed=0, net_arch=list(DEFAULT_LAYER_WIDTHS))

    def run_iteration() -> int:
        torch.set_num_threads(threads)
        step_count = model.num_timesteps
        return int(model.learn(1, reset_num_timesteps=False).num_timesteps - step_count)

    return run_iteration


def generate_rows(names: Sequence[str]) -> Rows:
    """Yield the table for the environments `names`."""
    yield "Environment", "Threads", "`pg`, decisions/s", "MaskablePPO, decisions/s", "`pg`, x that"
    for name in names:
        for threads in THREAD_COUNTS:
            factories = [make_pg_workload, make_ppo_workload][: 2 if find_spec("sb3_contrib") else 1]
            pg_rate, *ppo_rates = measure_throughput(
                *(create(name, threads) for create in factories), rounds=3
            )
            ppo_cells = [format_number(value) for rate in ppo_rates for value in (rate, pg_rate / rate)]
            yield name, str(threads), format_number(pg_rate), *(ppo_cells or ["", ""])

"""How the time of an episode grows when one size grows tenfold."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from benchmark.policies import run_evaluation
from benchmark.timing import Rows, format_number, measure_speedup
from cloudenvs.experiments.suite.tuned_baselines import get_heuristic_name
from cloudenvs.policies.registry import get_paper_policy

GROWTH = 10
JOBS = {"jobs": 24_000}
# The smaller size along each axis, and the other keys that stay constant.
AXES: dict[str, list[tuple[dict[str, int], dict[str, int]]]] = {
    "provisioning": [(JOBS, {}), ({"vms": 100}, JOBS)],
    "pool-balancing": [(JOBS, {}), ({"hosts": 100}, JOBS)],
    "edge-clustering": [(JOBS, {}), ({"devices": 50}, JOBS)],
    "consolidation": [(JOBS, {}), ({"vms": 100}, JOBS)],
    "thermal-migration": [({"samples": 288}, {}), ({"hosts": 100}, {}), ({"vms": 80}, {"hosts": 500})],
}


def measure_growth(name: str, policy: str, sizes: dict[str, int], constants: dict[str, int]) -> float:
    """Return the time of `policy` in the environment `name` at ten times `sizes`, over that at `sizes`."""

    def run_workload(settings: dict[str, Any]) -> int:
        run_evaluation(name, policy, 2, **constants, **settings)
        return 1

    larger = {key: GROWTH * size for key, size in sizes.items()}
    return measure_speedup(partial(run_workload, sizes), partial(run_workload, larger), rounds=3)


def generate_rows(names: Sequence[str]) -> Rows:
    """Yield the table for the environments `names`."""
    yield "Environment", "Ten times", "Paper's policy, x time", "Heuristic, x time", "`pg`, x time"
    for name in names:
        policies = str(get_paper_policy(name)), get_heuristic_name(name), "pg"
        for sizes, constants in AXES[name]:
            label = ", ".join(f"`{key}={size}`" for key, size in sizes.items())
            ratios = [measure_growth(name, policy, sizes, constants) for policy in policies]
            yield name, label, *map(format_number, ratios)

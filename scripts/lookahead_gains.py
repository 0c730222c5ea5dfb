"""Prints what `lookahead` gains over three base policies on `default`, for `docs/inspection.md`."""

import sys
import time
from typing import Any

import cloudenvs
from cloudenvs.experiments.reproduction.estimates import estimate_relative_change
from cloudenvs.experiments.suite.tuned_baselines import get_heuristic_name
from cloudenvs.policies.registry import get_paper_policy

PARAMETERS = {"rollouts": 12, "horizon": 12, "width": 6}
# The episode count and the config. Episodes are shortened where rollouts are slow.
CASES: dict[str, tuple[int, dict[str, Any]]] = {
    "provisioning": (60, {"jobs": 150}),
    "pool-balancing": (70, {"jobs": 150}),
    "edge-clustering": (24, {"jobs": 100}),
    "consolidation": (30, {"jobs": 150}),
    "thermal-migration": (6, {"hosts": 8, "vms": 12, "samples": 24}),
}


def format_gain(name: str, base: str, episodes: int, config: dict[str, Any]) -> tuple[str, float]:
    """Return the change in cost from `base` to its lookahead, and the lookahead's CPU seconds per episode."""
    policy = cloudenvs.lookahead(base, **PARAMETERS)
    base_costs = cloudenvs.evaluate(name, [base], episodes, **config)["cost"]
    cloudenvs.evaluate(
        name, [cloudenvs.lookahead(base, rollouts=2, horizon=1, width=1)], 1, **config
    )  # compiles
    start_s = time.process_time()
    costs = cloudenvs.evaluate(name, [policy], episodes, **config)["cost"]
    episode_s, change = (
        (time.process_time() - start_s) / episodes,
        estimate_relative_change(costs, base_costs),
    )
    return f"{change.value:+.1%} ± {change.margin:.1%}", episode_s


if __name__ == "__main__":
    print("| Environment | Episodes | Over the paper's | Over the heuristic | Over `pg` | s per episode |")
    print("| --- | --- | --- | --- | --- | --- |")
    for name in sys.argv[1:] or CASES:
        episodes, config = CASES[name]
        bases = str(get_paper_policy(name)), get_heuristic_name(name), "pg"
        gains, seconds = zip(*(format_gain(name, base, episodes, config) for base in bases), strict=True)
        label = ", ".join([str(episodes), *(f"`{key}={value}`" for key, value in config.items())])
        print(
            f"| {name} | {label} | {' | '.join(gains)} | {', '.join(f'{each:.2g}' for each in seconds)} |",
            flush=True,
        )

"""Trains the shipped `pg` agents on the suite's distribution. The same command resumes it.

    python scripts/train_pg.py RUNS [ENVIRONMENT ...]

Each stage of an environment starts from the best agent of the previous one. The last is RUNS/ENVIRONMENT-pg.
"""

import argparse
from pathlib import Path
from typing import Any, NamedTuple

from cloudenvs import get_training_variants
from cloudenvs_agents.algorithms.policy_gradient import PgSettings
from cloudenvs_agents.training import train


class Stage(NamedTuple):
    """One run: its `steps`, `validation_episodes` and hyperparameters, on all variants or the small ones."""

    steps: float
    validation_episodes: int
    learning_rate: float
    group_count: int
    horizon: float
    entropy_weight: float
    small_only: bool = False

    def get_hyperparameters(self) -> dict[str, float]:
        """Return the fields that are settings of the policy gradient."""
        return {key: value for key, value in self._asdict().items() if key in PgSettings.model_fields}


STAGES = {
    "provisioning": [
        Stage(2.5e8, 3_200, 0.005, 32, 0.3, 0.002),
        Stage(1.2e8, 6_400, 0.002, 48, 0.7, 0.0),
        Stage(3e8, 16_000, 0.002, 96, 0.7, 0.0005, small_only=True),
        Stage(4.2e8, 16_000, 0.0012, 128, 0.7, 0.0, small_only=True),
    ],
    "pool-balancing": [Stage(9e8, 7_680, 0.002, 48, 0.06, 0.0)],
    "edge-clustering": [Stage(2.5e8, 3_200, 0.003, 16, 2.0, 0.001)],
    "consolidation": [Stage(2.5e8, 1_920, 0.005, 24, 0.03, 0.003), Stage(1.2e8, 3_840, 0.002, 32, 0.15, 0.0)],
    "thermal-migration": [
        Stage(1.5e7, 256, 0.006, 4, 0.1, 0.0),
        Stage(4e7, 256, 0.002, 12, 0.1, 0.0),
        Stage(7e7, 512, 0.0015, 16, 0.25, 0.0),
        Stage(1.2e8, 1_500, 0.002, 32, 0.25, 0.0, small_only=True),
        Stage(4e8, 2_000, 0.002, 48, 0.3, 0.0, small_only=True),
        Stage(6e7, 1_024, 0.0008, 32, 0.3, 0.0),
    ],
}
INITIAL_AGENTS: dict[str, dict[str, Any]] = {
    "provisioning": {"layer_widths": (64, 32)},
    "pool-balancing": {"warm_start": "thrifty", "layer_widths": (64, 32)},
    "edge-clustering": {"warm_start": "es"},
    "consolidation": {"layer_widths": (64, 32)},
    "thermal-migration": {},
}
MAX_SMALL_SIZES = {"provisioning": ("vms", 14), "thermal-migration": ("hosts", 50)}


def list_small_variants(name: str) -> list[dict[str, Any]]:
    """Return the training variants of the environment `name` with few machines, whose steps are cheaper."""
    key, max_size = MAX_SMALL_SIZES[name]
    return [variant for variant in get_training_variants(name) if variant.get(key, max_size) <= max_size]


def train_stages(name: str, runs: Path) -> None:
    """Run the stages of the environment `name`, each in a directory under `runs`."""
    initial_agent = INITIAL_AGENTS[name]
    for number, stage in enumerate(STAGES[name], start=1):
        directory = runs / (f"{name}-pg" if number == len(STAGES[name]) else f"{name}-stage-{number}")
        agent = train(
            name,
            algorithm="pg",
            variants=list_small_variants(name) if stage.small_only else "suite",
            steps=stage.steps,
            validation_episodes=stage.validation_episodes,
            hyperparameters=stage.get_hyperparameters(),
            out=directory,
            **initial_agent,
        )
        print(f"{directory}: validation cost {agent.training['validation_cost']:.4f}", flush=True)
        initial_agent = {"warm_start": directory}


def main() -> None:
    """Train the agents that the command line selects."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runs", type=Path)
    parser.add_argument("environments", nargs="*", choices=STAGES)
    options = parser.parse_args()
    for name in options.environments or STAGES:
        train_stages(name, options.runs)


if __name__ == "__main__":
    main()

"""Trains the shipped `ppo` agents, and draws PPO's learning curves with and without `reward_baseline`.

    python scripts/train_ppo.py RUNS

Each run is `make_ppo(ID, seed=0).learn(steps)` from random weights. Its curve and its best agent go to the
directory RUNS, and a run whose curve is there already is skipped.
"""

import sys
import time
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter
from stable_baselines3.common.callbacks import BaseCallback

import cloudenvs
from cloudenvs.policies.registry import PolicyName, get_paper_policy
from cloudenvs_agents import SHIPPED_DIRECTORY
from cloudenvs_agents.agent import Agent
from cloudenvs_agents.sb3 import make_ppo
from cloudenvs_agents.sb3.settings import get_settings
from cloudenvs_agents.training_setup import FIRST_VALIDATION_SEED

FIGURE = Path(__file__).resolve().parents[1] / "docs" / "images" / "ppo-curves.png"
STEP_COUNTS = {
    "provisioning": 1_200_000,
    "pool-balancing": 1_000_000,
    "edge-clustering": 1_500_000,
    "consolidation": 1_500_000,
    "thermal-migration": 600_000,
}
# A small fleet over a few hours gives many more episodes per second. Validation is on `default` all the same.
ARGUMENTS: dict[str, dict[str, Any]] = {
    "thermal-migration": {"vms": 16, "hosts": 10, "samples": 48, "num_envs": 128, "n_steps": 64}
}
VALIDATION_COUNT = 10
REWARD_LABELS = {"baseline": "With reward_baseline", "plain": "Plain reward"}


def compute_validation_cost(name: str, policy: PolicyName) -> float:
    """Return the mean cost of `policy` on the validation episodes of the environment `name`."""
    episode_count = 8 if name == "thermal-migration" else 100
    return float(cloudenvs.evaluate(name, [policy], episode_count, seed=FIRST_VALIDATION_SEED)["cost"].mean())


class ValidationCallback(BaseCallback):
    """Validates the greedy policy `VALIDATION_COUNT` times after its initial weights, and keeps the best."""

    best_agent: Agent

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name, self.start_time = name, time.process_time()
        self.rows: list[dict[str, Any]] = []

    def _on_step(self) -> bool:
        return True

    def _on_rollout_start(self) -> None:
        if self.model.num_timesteps * VALIDATION_COUNT >= len(self.rows) * STEP_COUNTS[self.name]:
            self._validate_policy()

    def _on_training_end(self) -> None:
        self._validate_policy()

    def _validate_policy(self) -> None:
        policy: Any = self.model.policy
        agent, seconds = policy.to_agent(self.name), time.process_time() - self.start_time
        cost = compute_validation_cost(self.name, agent.to_policy())
        progress = {"steps": self.model.num_timesteps, "seconds": seconds, "validation_cost": cost}
        # The initial weights are on the curve, but PPO has not trained them.
        if self.rows and all(cost < row["validation_cost"] for row in self.rows[1:]):
            settings = asdict(get_settings(self.name)) | ARGUMENTS.get(self.name, {})
            training = {"algorithm": "ppo", "scenario": "default", "seed": 0, "warm_start": None}
            self.best_agent = replace(agent, training=training | progress | {"settings": settings})
        self.rows.append(progress)


def train_agent(runs: Path, name: str, reward: str) -> pd.DataFrame:
    """Return the curve of the environment `name` under `reward`, training it unless `runs` has it."""
    path = runs / f"{name}-{reward}.csv"
    if not path.exists():
        baseline = get_settings(name).heuristic if reward == "baseline" else None
        model = make_ppo(name, reward_baseline=baseline, **ARGUMENTS.get(name, {}))
        callback = ValidationCallback(name)
        model.learn(STEP_COUNTS[name], callback)
        callback.best_agent.save(path.with_suffix(".safetensors"))
        pd.DataFrame(callback.rows).to_csv(path, index=False)
    return pd.read_csv(path)


def main(runs: Path) -> None:
    """Train what `runs` lacks, ship the agents of the default reward, and draw the figure."""
    torch.set_num_threads(1)
    runs.mkdir(parents=True, exist_ok=True)
    figure = Figure(figsize=(11, 6.4), layout="constrained")
    *panels, legend_axes = figure.subplots(2, 3).ravel()
    for name, axes in zip(STEP_COUNTS, panels, strict=True):
        settings = get_settings(name)
        heuristic_cost = compute_validation_cost(name, settings.heuristic)
        for reward, label in REWARD_LABELS.items():
            curve = train_agent(runs, name, reward)
            axes.plot(curve["steps"] / 1e6, curve["validation_cost"] / heuristic_cost, ".-", label=label)
        references = {"random": "random", "The paper's policy": str(get_paper_policy(name))}
        for (label, policy), style in zip(references.items(), (":", "-."), strict=True):
            ratio = compute_validation_cost(name, policy) / heuristic_cost
            axes.axhline(ratio, color="#777777", linestyle=style, linewidth=1, label=label)
        axes.axhline(1, color="#222222", linestyle="--", linewidth=1, label="The best heuristic")
        axes.set(title=name, xlabel="Million steps", ylabel="Cost / best heuristic's", yscale="log")
        limits = axes.get_ylim()
        ticks = (1, 1.1, 1.2, 1.4, 1.7, 2) if limits[1] < 2.2 else (1, 1.25, 1.5, 2, 3, 5, 10, 20)
        axes.set(yticks=ticks, ylim=limits)
        axes.yaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_formatter=NullFormatter())
        axes.spines[["top", "right"]].set_visible(False)
        default_reward = "baseline" if settings.uses_reward_baseline else "plain"
        agent = Agent.load(runs / f"{name}-{default_reward}.safetensors")
        agent.save(SHIPPED_DIRECTORY / f"{name}-ppo.safetensors")
    legend_axes.legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False)
    legend_axes.set_axis_off()
    figure.savefig(FIGURE, dpi=90)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

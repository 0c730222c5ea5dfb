"""Copies trained agents into the package, and draws the learning curves of the `pg` agents for the docs.

    python scripts/ship_agents.py RUNS

RUNS has the directories that `train_pg.py` writes, and optionally ENVIRONMENT-es.
`docs/training.md` has the commands.
"""

import sys
from pathlib import Path

import pandas as pd
from matplotlib.figure import Figure

from cloudenvs.registry import BUILT_IN_NAMES
from cloudenvs_agents import SHIPPED_DIRECTORY
from cloudenvs_agents.agent import AGENT_FILE, Agent
from cloudenvs_agents.checkpoint import CURVE_FILE

FIGURE_PATH = Path(__file__).resolve().parents[1] / "docs" / "images" / "learning-curves.png"
COST_LIMITS = (0.87, 1.02)  # an untrained agent's cost would flatten the rest of its curve


def draw_curves(runs: Path) -> None:
    """Plot the validation cost of each stage of the `pg` agents under `runs`, and save the figure."""
    figure = Figure(figsize=(12, 3), layout="constrained")
    for name, axes in zip(BUILT_IN_NAMES, figure.subplots(1, len(BUILT_IN_NAMES), sharey=True), strict=True):
        axes.axhline(1.0, color="#444444", linestyle="--", linewidth=1.2)
        first_step = 0
        for directory in [*sorted(runs.glob(f"{name}-stage-*")), runs / f"{name}-pg"]:
            curve = pd.read_csv(directory / CURVE_FILE)
            steps, best_index = first_step + curve["steps"], curve.index[curve["kept"]].tolist()[-1:]
            axes.plot(steps / 1e6, curve["cost"], marker="o", markevery=best_index)
            first_step = steps.iloc[-1]
        axes.set(title=name, xlabel="Millions of steps", ylim=COST_LIMITS)
        axes.spines[["top", "right"]].set_visible(False)
    figure.axes[0].set_ylabel("Relative validation cost")
    figure.savefig(FIGURE_PATH, dpi=100)


def main(runs: Path) -> None:
    """Ship the agents of the training directories under `runs`."""
    for name in BUILT_IN_NAMES:
        for directory in [runs / f"{name}-pg", *runs.glob(f"{name}-es")]:
            Agent.load(directory / AGENT_FILE).save(SHIPPED_DIRECTORY / f"{directory.name}.safetensors")
    draw_curves(runs)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

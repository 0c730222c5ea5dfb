"""Plots a training run's learning curve."""

from collections.abc import Mapping
from io import BytesIO
from itertools import cycle

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

_MAX_BASELINE_RATIO = 1.25  # a baseline with a higher relative cost is outside the axis limits
_BASELINE_STYLES = (("#444444", "--"), ("#c2571a", ":"))


def draw_curve(axes: Axes, curve: pd.DataFrame, baseline_costs: Mapping[str, float], label: str) -> None:
    """Plot validation cost over time. A dot marks the saved agent.

    Args:
        axes: Where to plot.
        curve: The rows of `curve.csv`.
        baseline_costs: Each is drawn as a horizontal line.
        label: The curve's name in the legend.
    """
    minutes, best_index = curve["seconds"] / 60, curve.index[curve["kept"]][-1:]
    (line,) = axes.plot(minutes, curve["cost"], label=label)
    axes.plot(minutes[best_index], curve["cost"][best_index], "o", color=line.get_color())
    for (name, cost), (color, dashes) in zip(baseline_costs.items(), cycle(_BASELINE_STYLES)):
        axes.axhline(cost, color=color, linestyle=dashes, linewidth=1.2, label=f"{name} ({cost:.3g})")
    # Limit the axis, since an untrained agent's cost would flatten the rest of the curve.
    costs = baseline_costs.values()
    lowest, typical = min(*costs, curve["cost"].min()), max(min(costs), curve["cost"].median())
    highest = max([typical, *(cost for cost in costs if cost < _MAX_BASELINE_RATIO * typical)])
    margin = 0.1 * (highest - lowest) or 0.1
    axes.set(
        xlabel="Minutes of training", ylabel="Validation cost", ylim=(lowest - margin, highest + 3 * margin)
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)


def render_curve(curve: pd.DataFrame, baseline_costs: Mapping[str, float], title: str, label: str) -> bytes:
    """Return a PNG image with `title`. `draw_curve` describes `curve`, `baseline_costs` and `label`."""
    figure, image = Figure(figsize=(7, 4), layout="constrained"), BytesIO()
    draw_curve(figure.add_subplot(title=title), curve, baseline_costs, label)
    figure.savefig(image, format="png", dpi=130)
    return image.getvalue()

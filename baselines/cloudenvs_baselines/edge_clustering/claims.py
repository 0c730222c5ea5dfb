"""The paper's claims, all about the time to finish all tasks."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from cloudenvs.envs.edge_clustering.state import SELECT_TASK, START
from cloudenvs.experiments.reproduction.estimates import Estimate, estimate_relative_change
from cloudenvs.experiments.reproduction.runner import PaperSpec, ReproductionRunner
from cloudenvs.experiments.reproduction.verdicts import Claim, ClaimResults, check_decrease, check_reduction
from cloudenvs.experiments.results import Chart
from cloudenvs.jit import Float64Array
from cloudenvs.reports import claims_charts

SINGLE_CLUSTER = "single-cluster"
DEVICE_COUNT = 10
HIGH_COMPLEXITY_S = 3 * 0.35


@dataclass(frozen=True)
class _Experiment:
    name: str
    times: pd.DataFrame
    reference: str
    claimed: dict[str, float]  # each policy's time as a fraction of the reference policy's
    is_fitted: bool = False

    def estimate_change(self, policy: str) -> Estimate:
        """Estimate the change in the time of `policy`, relative to the reference policy."""
        return estimate_relative_change(self.times[policy], self.times[self.reference])

    def build_claims(self) -> list[Claim]:
        """Return a claim for each policy's time, and one for the order of the two policies."""
        rows = [
            Claim(
                f"{self.name}: {policy} against {self.reference}",
                f"{fraction - 1:.0%}",
                [check_reduction("", self.estimate_change(policy), 1 - fraction)],
                self.is_fitted,
            )
            for policy, fraction in self.claimed.items()
        ]
        faster, slower = sorted(self.claimed, key=self.claimed.__getitem__)
        order = check_decrease("", estimate_relative_change(self.times[faster], self.times[slower]))
        return [*rows, Claim(f"{self.name}: {faster} against {slower}", "faster", [order], self.is_fitted)]


def _build_split_policies(device_count: int, *master_counts: int) -> dict[str, str]:
    """Return the paper's policy for each of `master_counts`, labeled "masters:workers"."""
    return {
        f"{count}:{device_count - count}": f"dynamic-clustering(masters={count})" for count in master_counts
    }


def evaluate_claims(runner: ReproductionRunner) -> ClaimResults:
    """Run the paper's experiments with `runner`, and return the claims, charts and notes."""
    ten_device_policies, seven_device_policies = (
        _build_split_policies(DEVICE_COUNT, 3, 5) | {SINGLE_CLUSTER: SINGLE_CLUSTER},
        _build_split_policies(7, 2, 3) | {SINGLE_CLUSTER: SINGLE_CLUSTER},
    )
    low_times = pd.DataFrame(
        runner.evaluate_policies(
            ten_device_policies | {name: name for name in ("cta-hwa", "water-filling", "heft")}
        )["cost"]
    )
    high_times = pd.DataFrame(
        runner.evaluate_policies(ten_device_policies, mean_duration_s=HIGH_COMPLEXITY_S)["cost"]
    )
    trial_times = pd.DataFrame(runner.evaluate_policies(seven_device_policies, "trial")["cost"])
    experiments = [
        _Experiment("Low complexity", low_times, SINGLE_CLUSTER, {"3:7": 0.81, "5:5": 0.78}, is_fitted=True),
        _Experiment(
            "High complexity", high_times, SINGLE_CLUSTER, {"3:7": 0.83, "5:5": 0.86}, is_fitted=True
        ),
        _Experiment("Baselines", low_times, "cta-hwa", {"water-filling": 0.97, "5:5": 0.75}),
        _Experiment("Seven devices", trial_times, SINGLE_CLUSTER, {"2:5": 0.81, "3:4": 0.60}),
    ]
    schedules = {label: _record_schedule(runner, policy) for label, policy in ten_device_policies.items()}
    running = {label: _count_running_tasks(schedule) for label, schedule in schedules.items()}
    heft_fraction = 1 + estimate_relative_change(low_times["heft"], low_times[SINGLE_CLUSTER]).value
    return ClaimResults(
        [claim for experiment in experiments for claim in experiment.build_claims()],
        [
            Chart(
                "times",
                "Time to finish all tasks, claimed and measured.",
                partial(_plot_relative_times, experiments=experiments),
                11,
            ),
            Chart(
                "devices",
                "Which devices ran each task under 3:7, in one episode.",
                partial(_plot_device_heatmap, schedules["3:7"]),
                11,
            ),
            claims_charts.build_time_series_chart(
                "Running tasks over time, in one episode.", running, "time (s)", "running tasks"
            ),
        ],
        [
            "3:7 is dynamic-clustering with 3 masters and 7 workers.",
            f"Without clusters, heft takes {heft_fraction:.0%} of {SINGLE_CLUSTER}'s time at low complexity.",
        ],
    )


def _record_schedule(runner: ReproductionRunner, policy: str) -> pd.DataFrame:
    """Return a row for each device of each task's cluster, with the device's index in descending speed."""
    joins = []
    for state, action in runner.iterate_states(policy):
        if action not in (None, START) and state.phase != SELECT_TASK:
            joins.append((state.task, list(state.devices_by_speed + 1).index(action), state.now_s))
    schedule = pd.DataFrame(joins, columns=["task", "device", "start_s"])
    return schedule.assign(end_s=state.finish_s[schedule["task"]])


def _count_running_tasks(schedule: pd.DataFrame) -> pd.Series[float]:
    rows = schedule.drop_duplicates("task")
    steps = pd.concat([pd.Series(1.0, rows["start_s"]), pd.Series(-1.0, rows["end_s"])])
    return steps.groupby(level=0).sum().cumsum()


def _plot_device_heatmap(schedule: pd.DataFrame, axes: Axes) -> None:
    order = pd.factorize(schedule["task"])[0]
    seconds: Float64Array = np.full((DEVICE_COUNT, order.max() + 1), np.nan)
    seconds[schedule["device"], order] = schedule["end_s"] - schedule["start_s"]
    mesh = axes.pcolormesh(np.arange(order.max() + 1) + 1, np.arange(DEVICE_COUNT) + 1, seconds, vmin=0)
    axes.figure.colorbar(mesh, label="run time (s)")
    axes.set(
        xlabel="task, in order of starting", ylabel="device, fastest first", yticks=range(1, DEVICE_COUNT + 1)
    )
    axes.invert_yaxis()


def _plot_relative_times(axes: Axes, experiments: list[_Experiment]) -> None:
    pairs = [(experiment, policy) for experiment in experiments for policy in experiment.claimed]
    rows = np.arange(len(pairs))
    measured = [experiment.estimate_change(policy) for experiment, policy in pairs]
    claimed = [100 * experiment.claimed[policy] for experiment, policy in pairs]
    percents, margins = (
        [100 * (1 + estimate.value) for estimate in measured],
        [100 * estimate.margin for estimate in measured],
    )
    for bars in (
        axes.barh(rows - 0.2, claimed, 0.4, color="#afb8c1", label="claimed"),
        axes.barh(
            rows + 0.2,
            percents,
            0.4,
            xerr=np.nan_to_num(margins),
            color=claims_charts.COLORS[0],
            label="measured",
        ),
    ):
        axes.bar_label(bars, fmt="%.0f", padding=2, fontsize=8)
    axes.set_yticks(rows, [f"{experiment.name}, {policy}" for experiment, policy in pairs])
    axes.set_xlabel("% of the reference's time")
    axes.margins(x=0.1, y=0.02)
    axes.invert_yaxis()
    claims_charts.add_legend_above(axes)


PAPER = PaperSpec(evaluate_claims, episode_count=1_000)

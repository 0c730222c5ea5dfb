"""Settings and scenarios. Speed 1 is 1,000 Mcycles a second, so a duration of 0.35 s is 350 Mcycles."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from cloudenvs.envs.common.jobs import REPLAY_WORKLOAD, WorkloadConfig
from cloudenvs.envs.common.machines import MAX_MACHINES
from cloudenvs.envs.common.speeds import SpeedsConfig


class EdgeClusteringConfig(SpeedsConfig, WorkloadConfig):
    """Settings of the edge clustering environment."""

    replaced_by_machines = ("devices", "speeds", "speed_spread")

    load: float | None = Field(
        0.58,
        ge=0.001,
        le=100,
        description="Offered work divided by the total device speed; None replays a trace as recorded",
    )
    mean_duration_s: float = Field(
        1.05, ge=1e-6, le=1e9, description="Mean duration of a generated task, at speed 1"
    )
    devices: int = Field(16, ge=1, le=MAX_MACHINES, description="Number of devices")
    window: int = Field(
        16,
        ge=1,
        le=MAX_MACHINES,
        description="Number of waiting tasks, oldest first, that a policy can select from",
    )
    max_workers: int = Field(15, ge=0, le=MAX_MACHINES, description="Maximum number of workers in a cluster")
    objective: Literal["flow_time", "makespan"] = Field(
        "flow_time", description="The metric used as the cost: `flow_time` or `makespan`"
    )

    formation_s: float = Field(0.00055, ge=0, le=1e9, description="Time to form a cluster, per worker")
    communication: float = Field(
        0.028, ge=0, le=100, description="Fraction by which each worker increases the compute time"
    )
    coordination: float = Field(
        0.01, ge=0, le=0.99, description="Fraction of its speed that a master loses if it has workers"
    )
    serial_share: float = Field(
        0.25,
        ge=0,
        le=0.5,
        description="Mean fraction of a task that only the master can run; uniform from 0 to twice this",
    )

    uptime: float | None = Field(
        100.0,
        ge=0.1,
        le=1e12,
        description="Mean time until a device leaves, in mean task durations; None disables churn",
    )
    downtime: float = Field(
        10.0, gt=0, le=1e6, description="Mean time until a device returns, in mean task durations"
    )

    @model_validator(mode="after")
    def _validate_downtime(self) -> Self:
        if self.uptime is not None and self.downtime > 100 * self.uptime:
            raise ValueError(
                f"downtime must be at most 100 times uptime={self.uptime:g}, not {self.downtime:g}."
            )
        return self


_PAPER: dict[str, Any] = {
    "devices": 10,
    "jobs": 100,
    "window": 100,
    "arrival_gap_s": 0.0,
    "durations": "normal",
    "mean_duration_s": 0.35,
    "duration_spread": 0.6,
    "serial_share": 0.0,
    "uptime": None,
    "objective": "makespan",
}

SCENARIOS: dict[str, dict[str, Any]] = {
    "paper": _PAPER,
    "trial": _PAPER
    | {
        "devices": 7,
        "jobs": 50,
        "window": 50,
        "duration_spread": 0.1,
        "speeds": (1.5, 1.5, 1.5, 1.4, 1.4, 1.2, 1.2),
    },
    "default": {},
    "large": {"devices": 200, "window": 200, "jobs": 4_000},
    "replay": REPLAY_WORKLOAD | {"speed_spread": 0.0, "serial_share": 0.0, "uptime": None},
}

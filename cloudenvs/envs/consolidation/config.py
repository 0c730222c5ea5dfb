"""The config and the scenarios."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from cloudenvs.envs.common.jobs import MAX_JOBS, REPLAY_WORKLOAD
from cloudenvs.envs.common.machines import MAX_MACHINES, MachinesConfig
from cloudenvs.envs.common.resource_requests import RequestConfig


class ConsolidationConfig(MachinesConfig, RequestConfig):
    """The config keys of consolidation."""

    machine_columns = ("cpu", "memory")
    optional_machine_columns = ("idle_w", "full_w")
    replaced_by_machines = ("vms",)

    jobs: int | None = Field(
        600,
        ge=1,
        le=MAX_JOBS,
        description="Applications in an episode; a shorter trace is used whole, as is any trace with None",
    )
    load: float | None = Field(
        0.3,
        ge=0.001,
        le=100,
        description="Mean demand as a fraction of the capacity of all VMs; None replays a trace as recorded",
    )
    mean_duration_s: float = Field(
        1063.0, ge=1e-6, le=1e9, description="Mean lifetime of a generated application"
    )
    vms: int = Field(
        32,
        ge=1,
        le=MAX_MACHINES,
        description="Maximum number of running VMs, each with CPU and memory capacity 1",
    )
    machine_count: int | None = Field(
        None,
        ge=1,
        le=MAX_MACHINES,
        description="Shrinks or grows `machines` to this many, keeping the proportions of its types",
    )
    period_s: float = Field(300.0, ge=1, le=1e9, description="Time between reviews")
    initial_review: bool = Field(
        False,
        description="Begin with a review whose boots take no time or energy: those VMs were already running",
    )

    idle_w: float = Field(100.0, gt=0, le=1e6, description="Power of a running, empty VM")
    full_w: float = Field(170.0, gt=0, le=1e6, description="Power of a VM at full CPU")
    boot_s: float = Field(90.0, ge=0, le=1e9, description="Time from starting a VM until it can run anything")
    boot_j: float = Field(15_000.0, ge=0, le=1e12, description="Extra energy of a boot")
    migration: Literal["live", "cold"] = Field(
        "live", description="Migration mode: `live` costs energy, and `cold` costs downtime"
    )
    migration_j: float = Field(
        1_500.0, ge=0, le=1e12, description="Extra energy of a live migration or a recovery"
    )
    transfer_s: float = Field(30.0, ge=0, le=1e9, description="Downtime of a cold migration or a recovery")

    failure_scale_s: float | None = Field(
        14_400.0,
        ge=1,
        le=1e15,
        description="Weibull scale of a VM's time to failure after its boot; None disables failures",
    )
    failure_shape: float = Field(
        0.75, ge=0.2, le=10, description="Weibull shape; below 1, the failure rate falls with a VM's age"
    )
    repair_s: float = Field(600.0, ge=0, le=1e9, description="Time until a failed VM can be started again")
    overrun_margin: float = Field(
        0.1,
        ge=0,
        le=1e3,
        description="Fraction by which a run time may exceed the lifetime before it counts as an overrun",
    )

    downtime_weight: float = Field(
        1.0, ge=0, le=1e9, description="kWh charged per application-hour of downtime"
    )
    waiting_weight: float = Field(
        0.5, ge=0, le=1e9, description="kWh charged per application-hour of waiting"
    )

    @model_validator(mode="after")
    def _validate_related_keys(self) -> Self:
        if self.load is None and self.arrival_gap_s is not None:
            raise ValueError(
                f"load=None replays a trace as recorded, so arrival_gap_s={self.arrival_gap_s} cannot apply."
            )
        if self.machine_count is not None and self.machines is None:
            raise ValueError(
                f"machine_count={self.machine_count} resizes machines, which is not set. "
                "For generated hardware, set vms."
            )
        if self.full_w <= self.idle_w:
            raise ValueError(f"full_w must be above idle_w; got {self.full_w} and {self.idle_w}.")
        if self.boot_s + self.transfer_s > 0.9 * self.period_s:
            raise ValueError(
                "boot_s plus transfer_s must be at most 90% of period_s, or migrations might never finish; "
                f"got boot_s={self.boot_s}, transfer_s={self.transfer_s} and period_s={self.period_s}."
            )
        if self.failure_scale_s is not None and self.failure_scale_s < 2 * self.transfer_s:
            raise ValueError(
                "failure_scale_s must be at least twice transfer_s, or recoveries might never finish; "
                f"got {self.failure_scale_s} and {self.transfer_s}."
            )
        return self


SCENARIOS: dict[str, dict[str, Any]] = {
    "paper": {"vms": 96, "load": 0.1, "downtime_weight": 0.0, "waiting_weight": 0.0},
    "default": {},
    "large": {"vms": 1_024, "jobs": 19_200},
    "replay": REPLAY_WORKLOAD | {"failure_scale_s": None, "initial_review": True},
}

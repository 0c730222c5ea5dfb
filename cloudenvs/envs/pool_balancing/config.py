"""The config and the scenarios."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from cloudenvs.envs.common.jobs import MAX_JOBS, REPLAY_WORKLOAD
from cloudenvs.envs.common.machines import MAX_MACHINES, MachinesConfig
from cloudenvs.envs.common.resource_requests import RequestConfig

MAX_VMS_PER_HOST = 10_000


class PoolBalancingConfig(MachinesConfig, RequestConfig):
    """The config keys of pool balancing."""

    machine_columns = ("cpu", "memory")
    optional_machine_columns = ("network", "domain")
    replaced_by_machines = ("hosts",)

    jobs: int | None = Field(
        800,
        ge=1,
        le=MAX_JOBS,
        description="Tasks in an episode; a shorter trace is used whole, as is any trace with None",
    )
    load: float | None = Field(
        0.55,
        ge=0.001,
        le=100,
        description="Requested resources as a fraction of capacity; None replays a trace as recorded",
    )
    hosts: int = Field(
        20,
        ge=1,
        le=MAX_MACHINES,
        description="Number of hosts; general-purpose, compute-heavy and memory-heavy types alternate",
    )
    domains: int | None = Field(
        2,
        ge=1,
        le=MAX_MACHINES,
        description="Number of scheduling domains, each a range of consecutive hosts; None makes one, "
        "even if `machines` has a domain column",
    )
    cluster_size: int = Field(
        5, ge=1, le=MAX_MACHINES, description="Hosts per cluster; a cluster lies within one domain"
    )
    vms_per_host: int | None = Field(
        24,
        ge=1,
        le=MAX_VMS_PER_HOST,
        description="Maximum number of VMs on a host; None allows as many as fit, up to 10,000",
    )
    vm_size: float = Field(
        0.08, gt=0, le=1, description="Mean VM request, as a fraction of the mean host capacity"
    )
    multi_vm_share: float = Field(0.1, ge=0, le=1, description="Fraction of the tasks that have several VMs")
    task_vms: int = Field(4, ge=2, le=64, description="Maximum VM count of such a task; the minimum is 2")
    network_spread: float | None = Field(
        0.5,
        ge=0,
        le=4,
        description="Log-normal sigma of the ratio of network request to CPU request; None for no network",
    )

    mean_use: float = Field(0.9, ge=0.01, le=2, description="A VM's mean usage, as a fraction of its request")
    use_swing: float = Field(
        0.8,
        ge=0,
        le=1,
        description="Amplitude of the variation in CPU and network usage, as a fraction of the mean",
    )
    ticks: float = Field(10.0, ge=0.01, le=1_000, description="Monitoring ticks per mean task duration")
    window: float = Field(2.0, ge=1, le=1e6, description="Length of the moving average of the load, in ticks")
    alarm: Literal["fixed", "relative"] = Field(
        "fixed",
        description="Alarm rule: above a `fixed` utilization, or `relative` to the domain means",
    )
    alarm_level: float = Field(
        0.8, ge=0, le=10, description="Fixed rule: the utilization threshold, for any resource"
    )
    alarm_margin: float = Field(
        0.2, ge=0, le=10, description="Relative rule: allowed excess of any utilization over its domain mean"
    )
    composite_margin: float = Field(
        0.15, ge=0, le=10, description="Relative rule: allowed mean excess over the three resources"
    )
    manual_rate: float = Field(
        0.005, ge=0, le=1, description="Probability of a manual migration request, per host and tick"
    )
    manual_target: float = Field(
        0.5, ge=0, le=10, description="Composite load above which a manual request starts an eviction"
    )
    outage_rate: float = Field(0.001, ge=0, le=0.5, description="Probability of an outage, per host and tick")
    outage_ticks: int = Field(10, ge=1, le=10_000, description="Duration of an outage, in ticks")
    migration_ticks: float = Field(
        0.1, ge=0, le=0.2, description="Work that a migration adds to its VM, in ticks"
    )

    waiting_weight: float = Field(
        1.0, ge=0, le=1e9, description="Cost of a mean waiting time equal to the mean task duration"
    )
    overload_weight: float = Field(
        10.0, ge=0, le=1e9, description="Cost of all hosts being overloaded for the whole episode"
    )
    migration_weight: float = Field(0.1, ge=0, le=1e9, description="Cost of one migration per task")

    @model_validator(mode="after")
    def _validate_outage_fraction(self) -> Self:
        if self.outage_rate * self.outage_ticks * self.task_vms > 4:
            raise ValueError(
                f"outage_rate={self.outage_rate} x outage_ticks={self.outage_ticks} x "
                f"task_vms={self.task_vms} must be at most 4, or tasks might never start."
            )
        return self


SCENARIOS: dict[str, dict[str, Any]] = {
    "paper": {
        "hosts": 100,
        "jobs": 1_000,
        "load": 2.0,
        "vm_size": 0.25,
        "burstiness": 0.0,
        "durations": "exponential",
    },
    "default": {},
    "large": {"hosts": 1_000, "domains": 20, "jobs": 40_000},
    "replay": REPLAY_WORKLOAD
    | {"domains": None, "vms_per_host": None, "multi_vm_share": 0.0, "network_spread": None}
    | {"mean_use": 1.0, "use_swing": 0.0, "manual_rate": 0.0, "outage_rate": 0.0},
}

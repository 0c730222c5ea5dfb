"""Settings and scenarios."""

from typing import Any

from pydantic import Field

from cloudenvs.envs.common.jobs import REPLAY_WORKLOAD, WorkloadConfig
from cloudenvs.envs.common.machines import MAX_MACHINES
from cloudenvs.envs.common.speeds import SpeedsConfig


class ProvisioningConfig(SpeedsConfig, WorkloadConfig):
    """Settings of the provisioning environment."""

    replaced_by_machines = ("vms", "speeds", "speed_spread")

    vms: int = Field(10, ge=1, le=MAX_MACHINES, description="Number of VMs")
    background_load: float = Field(
        0.25,
        ge=0,
        le=0.25,
        description="Mean fraction of a VM's CPU, memory and network that other tenants use",
    )
    background_slowdown: float = Field(
        0.8, ge=0, le=0.95, description="Fraction of its speed that a VM loses under full background load"
    )
    drift_jobs: float = Field(
        1.0,
        ge=0.01,
        le=1e9,
        description="Mean number of arrivals per VM between updates of the background load",
    )
    failure_rate: float = Field(
        0.03,
        ge=0,
        le=0.45,
        description="Mean probability that a run fails and is retried; per VM, uniform from 0 to twice this",
    )
    estimate_error: float = Field(
        0.3, ge=0, le=4, description="Log-normal sigma of the error in job size estimates"
    )
    stale_readings: bool = Field(
        False, description="If True, a VM reports its load and speed only when a run ends"
    )
    deadline: float = Field(
        2.0,
        ge=1,
        le=1e9,
        description="A job meets its deadline if its turnaround is at most this multiple of its run time",
    )
    reliability_memory: float = Field(
        0.8,
        ge=0,
        le=0.98,
        description="Decay per dispatched job of the moving average that gives a VM's reliability",
    )


SCENARIOS: dict[str, dict[str, Any]] = {
    "paper": {
        "speeds": (21, 20, 18, 17, 15, 14, 13, 11, 10, 8),
        "arrival_gap_s": 2.0,
        "burstiness": 0.0,
        "durations": "exponential",
        "mean_duration_s": 117.0,
        "stale_readings": True,
    },
    "default": {},
    "large": {"vms": 1_000, "jobs": 30_000},
    "replay": REPLAY_WORKLOAD
    | {"speed_spread": 0.0, "background_load": 0.0, "failure_rate": 0.0, "estimate_error": 0.0},
}

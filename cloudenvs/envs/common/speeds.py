"""Machines that differ only in speed."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from cloudenvs.envs.common.machines import MachinesConfig
from cloudenvs.formatting import format_count
from cloudenvs.jit import Float64Array, kernel
from cloudenvs.kernels.random import get_stream_id, random_uniform

_SPEED = get_stream_id("vm speed")


class SpeedsConfig(MachinesConfig):
    """Settings of machines that differ only in speed."""

    machine_columns = ("speed",)

    speeds: tuple[Annotated[float, Field(ge=1e-6, le=1e9)], ...] | None = Field(
        None,
        min_length=1,
        description="Fixed speeds, repeated cyclically over the machines; None samples them per episode",
    )
    speed_spread: float = Field(
        0.5, ge=0, le=0.99, description="Sampled speeds are uniform between 1 minus and 1 plus this value"
    )

    def resolve_fixed_speeds(self, default_count: int) -> tuple[int, Float64Array]:
        """Return the machine count and the fixed speeds, which are empty if speeds are sampled.

        The count is `default_count` unless `machines` is set.
        """
        if self.machines:
            return len(self.get_machine_column("speed")), self.get_machine_column("speed")
        return default_count, np.array(self.speeds or (), float)

    def describe_machines(self, default_count: int, noun: str) -> str:
        """Describe `machines`, or else `default_count` of `noun`, such as "10 VMs of speed 1"."""
        count, speeds = self.resolve_fixed_speeds(default_count)
        if self.machines:
            return format_count(count, f"given {noun}")
        kind = "fixed speeds" if len(speeds) else "generated speeds" if self.speed_spread else "speed 1"
        return f"{format_count(count, noun)} of {kind}"


@kernel
def sample_speed(state: Any, machine: int) -> float:
    """Return the fixed or sampled speed of `machine` in the episode of `state`."""
    if len(state.fixed_speeds):
        return state.fixed_speeds[machine % len(state.fixed_speeds)]
    return 1.0 + state.config.speed_spread * (2.0 * random_uniform(state.seed, _SPEED, machine, 0) - 1.0)

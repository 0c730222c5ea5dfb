"""The strongest heuristic: packs efficient, cool hosts, with a safety margin for bursts of demand."""

import math

from pydantic import Field

from cloudenvs.envs.thermal_migration.hardware import get_max_vm_mips
from cloudenvs.envs.thermal_migration.state import ThermalMigrationObservable
from cloudenvs.jit import BoolArray, Float64Array, Int64Array, array_field
from cloudenvs.kernels.sorting import sort_by_key
from cloudenvs_baselines.thermal_migration.migration_planner import MigrationPlanner


class Headroom(MigrationPlanner):
    """Keeps each host's forecast demand plus a margin, in standard deviations, within its usable capacity.

    A destination needs a margin of `room`, and a VM leaves a host only below a margin of `alarm`. This
    hysteresis keeps migrations rare. A host is switched on only if no running host has enough margin.
    """

    room: float = Field(
        1.3, ge=0, le=20, description="Margin required of a destination, in standard deviations of its demand"
    )
    alarm: float = Field(
        0.671, ge=-20, le=20, description="Margin below which a host is overloaded, in standard deviations"
    )
    drain_room: float = Field(
        2.55, ge=0, le=20, description="Replaces `room` when a host is evacuated to switch it off"
    )
    recency: float = Field(
        0.328,
        ge=0,
        le=1,
        description="Weight of the current demand in the forecast; the rest is the moving average",
    )
    heat_tolerance: float = Field(
        0.587, ge=0, le=1, description="Utilization allowed above a host's `cool_load`"
    )
    doubt: float = Field(
        0.139, ge=0, le=1, description="Prior standard deviation of a VM's demand, as a fraction of its speed"
    )
    drain_limit: float = Field(
        43.3, ge=0, le=1e6, description="Maximum number of VMs on a host that is evacuated"
    )

    forecast: Float64Array = array_field("hosts")
    variance: Float64Array = array_field("hosts")
    usable_capacity: Float64Array = array_field("hosts")
    is_excluded: BoolArray = array_field("hosts")
    running_hosts: Int64Array = array_field("hosts")
    running_count: int
    sources: Int64Array = array_field("hosts")
    priority: Float64Array = array_field("hosts")
    margin_std: float  # the margin that `find_destination` requires, in standard deviations
    placed_vm_count: int

    def predict_vm_demand(self, state: ThermalMigrationObservable, vm: int) -> float:
        """Return the demand forecast of `vm`, in MIPS."""
        return state.mean_demand[vm] + self.recency * (state.demand[vm] - state.mean_demand[vm])

    def estimate_vm_variance(self, state: ThermalMigrationObservable, vm: int) -> float:
        """Return the variance of the demand of `vm`, plus a prior that decays as the history grows."""
        prior = (self.doubt * state.vm_speed[vm]) ** 2 / max(state.history_length, 1)
        return state.demand_std[vm] ** 2 + prior

    def clear_totals(self, state: ThermalMigrationObservable, host: int) -> None:
        """Reset the forecast and variance of `host`."""
        self.forecast[host] = self.variance[host] = 0.0

    def add_to_totals(self, state: ThermalMigrationObservable, host: int, vm: int) -> None:
        """Add the forecast and variance of `vm` to those of `host`."""
        self.forecast[host] += self.predict_vm_demand(state, vm)
        self.variance[host] += self.estimate_vm_variance(state, vm)

    def compute_slack(self, host: int, forecast: float, variance: float, margin_std: float) -> float:
        """Return the free MIPS of `host` with `forecast` and `variance` added, at the margin `margin_std`."""
        required = (
            self.forecast[host] + forecast + margin_std * math.sqrt(abs(self.variance[host] + variance))
        )
        return self.usable_capacity[host] - required

    def update_host_priorities(self, state: ThermalMigrationObservable) -> None:
        """Recompute each host's usable capacity and startup priority, and list the running hosts."""
        self.running_count = 0
        for host in range(len(self.usable_capacity)):
            max_load = (
                min(state.cool_load[host] + self.heat_tolerance, 1.0) if state.config.heat_weight else 1.0
            )
            self.usable_capacity[host] = max_load * state.capacity[host]
            self.priority[host] = state.efficiency[host] * max_load - 1e-4 * state.inlet_k[host]
            self.is_excluded[host] = False
            if self.vm_count[host]:
                self.add_running_host(host)

    def add_running_host(self, host: int) -> None:
        """Append `host` to `running_hosts`."""
        self.running_hosts[self.running_count] = host
        self.running_count += 1

    def can_host(self, state: ThermalMigrationObservable, host: int, vm: int) -> bool:
        """Return whether `host` is an allowed destination for `vm`, regardless of CPU load."""
        if state.tick == 0:
            return state.is_valid(host + 1)
        return not self.is_excluded[host] and self.has_memory(state, host, vm)

    def find_destination(self, state: ThermalMigrationObservable, vm: int) -> int:
        """Return the running host that fits `vm` with the least slack, or -1."""
        forecast, variance = self.predict_vm_demand(state, vm), self.estimate_vm_variance(state, vm)
        best_host, best_slack = -1, math.inf
        for host in self.running_hosts[: self.running_count]:
            slack = self.compute_slack(host, forecast, variance, self.margin_std)
            if (
                0.0 <= slack < best_slack
                and forecast <= get_max_vm_mips(state, host, vm)
                and self.can_host(state, host, vm)
            ):
                best_host, best_slack = host, slack
        return best_host

    def find_or_wake_destination(self, state: ThermalMigrationObservable, vm: int) -> int:
        """Return a running host for `vm`, or else the empty host of highest priority, or -1."""
        self.margin_std = self.room
        best_host = self.find_destination(state, vm)
        if best_host >= 0:
            return best_host
        for host in range(len(self.usable_capacity)):
            is_available = not self.vm_count[host] and self.can_host(state, host, vm)
            if is_available and (best_host < 0 or self.priority[host] > self.priority[best_host]):
                best_host = host
        if best_host >= 0:
            self.add_running_host(best_host)
        return best_host

    def select_initial_host(self, state: ThermalMigrationObservable) -> int:
        """Return a host with enough margin for `state.moving_vm`, or else the one with the most slack."""
        for vm in range(self.placed_vm_count, state.moving_vm):
            self.vm_count[state.host[vm]] += 1
            self.add_to_totals(state, state.host[vm], vm)
        self.placed_vm_count = state.moving_vm
        self.update_host_priorities(state)
        best_host = self.find_or_wake_destination(state, state.moving_vm)
        if best_host >= 0:
            return best_host
        for host in range(len(self.usable_capacity)):
            has_more_slack = best_host < 0 or self.compute_slack(host, 0.0, 0.0, 0.0) > self.compute_slack(
                best_host, 0.0, 0.0, 0.0
            )
            if has_more_slack and state.is_valid(host + 1):
                best_host = host
        return best_host

    def plan_migrations(self, state: ThermalMigrationObservable) -> None:
        """Plan the moves of `state` off overloaded hosts, then off hosts that can be switched off."""
        self.update_host_priorities(state)
        for host in self.running_hosts[: self.running_count]:
            self.resolve_overload(state, host)
        self.evacuate_hosts(state)

    def resolve_overload(self, state: ThermalMigrationObservable, source: int) -> None:
        """While `source` is overloaded, migrate the smallest VM that restores `room`, or else the largest."""
        while self.vm_count[source] > 1 and self.compute_slack(source, 0.0, 0.0, self.alarm) < 0.0:
            self.is_excluded[source] = True
            best_vm, best_score = -1, math.inf
            for vm in self.vm_buffer[: self.list_vms(state, source)]:
                remaining_slack = self.compute_slack(
                    source,
                    -self.predict_vm_demand(state, vm),
                    -self.estimate_vm_variance(state, vm),
                    self.room,
                )
                score = (
                    remaining_slack if remaining_slack >= 0.0 else state.capacity[source] - remaining_slack
                )
                if score < best_score and state.host[vm] == source:
                    best_vm, best_score = vm, score
            host = -1 if best_vm < 0 else self.find_or_wake_destination(state, best_vm)
            if host < 0:
                return
            self.unassign_vm(state, source, best_vm)
            self.assign_vm(state, host, best_vm)
            self.add_move(state, best_vm, host)

    def evacuate_hosts(self, state: ThermalMigrationObservable) -> None:
        """Evacuate the hosts of `state` with the least demand per idle watt, while the others have slack."""
        total_slack = 0.0
        for index in range(self.running_count):
            host = self.sources[index] = self.running_hosts[index]
            self.priority[host] = self.forecast[host] / state.power_table_w[host, 0]
            total_slack += max(self.compute_slack(host, 0.0, 0.0, self.drain_room), 0.0)
        sort_by_key(self.sources[: self.running_count], self.priority)
        self.margin_std = self.drain_room
        for source in self.sources[: self.running_count]:
            is_unchanged = (
                not self.is_excluded[source] and self.used_memory_mb[source] == state.used_memory_mb[source]
            )
            required_slack = self.forecast[source] + max(
                self.compute_slack(source, 0.0, 0.0, self.drain_room), 0.0
            )
            if is_unchanged and self.vm_count[source] <= self.drain_limit and required_slack <= total_slack:
                self.is_excluded[source] = True
                if self.try_evacuate_host(state, source):
                    total_slack -= required_slack
                else:
                    self.is_excluded[source] = False

"""The planner of Beloglazov and Buyya (2012), as in CloudSim 3.0.3. TA-VMM replaces two of its components."""

import math

from pydantic import Field

from cloudenvs.envs.thermal_migration.hardware import compute_power_w
from cloudenvs.envs.thermal_migration.state import ThermalMigrationObservable
from cloudenvs.jit import BoolArray, Int64Array, array_field
from cloudenvs.kernels.sorting import sort_by_key
from cloudenvs_baselines.thermal_migration.components import NO_VM
from cloudenvs_baselines.thermal_migration.destination_search import DestinationSearch
from cloudenvs_baselines.thermal_migration.detectors import FALLBACK_THRESHOLD
from cloudenvs_baselines.thermal_migration.initial_placement import InitialPlacement


class Consolidator(InitialPlacement, DestinationSearch):
    """Migrates VMs off overloaded hosts, then evacuates as many other hosts as it can, least loaded first."""

    lower_threshold: float = Field(
        1.0, ge=0, le=1, description="Only hosts below this utilization are evacuated"
    )
    one_per_host: bool = Field(False, description="Migrate at most one VM per overloaded host and tick")

    is_protected: BoolArray = array_field("hosts")  # from evacuation
    is_type_listed: BoolArray = array_field("hosts")
    sources: Int64Array = array_field("hosts")

    def compute_initial_cost(self, state: ThermalMigrationObservable, host: int) -> float:
        """Return the power of `host` above idle with `state.moving_vm` added, at full VM speeds."""
        speed, capacity = state.vm_speed[state.moving_vm], state.capacity[host]
        threshold = self.safety if self.detector == "thr" else FALLBACK_THRESHOLD
        if self.reserved[host] > 0.0 and speed / capacity > threshold:
            return math.inf
        return compute_power_w(state, host, (self.reserved[host] + speed) / capacity) - compute_power_w(
            state, host, 0.0
        )

    def plan_migrations(self, state: ThermalMigrationObservable) -> None:
        """Plan the moves of `state` off overloaded hosts, then off underloaded ones."""
        queue_length = 0
        for host in range(len(self.is_excluded)):
            self.is_protected[host] = False
            self.is_excluded[host] = self.vm_count[host] > 0 and self.is_overloaded(state, host, NO_VM)
            if self.is_excluded[host]:
                queue_length = self.resolve_overload(state, host, queue_length)
        self.place_queue(state, queue_length)
        self.evacuate_underloaded_hosts(state)

    def resolve_overload(self, state: ThermalMigrationObservable, host: int, queue_length: int) -> int:
        """Move VMs from `host` to `queue` until it is not overloaded. Return the new `queue_length`."""
        while True:
            self.queue[queue_length] = self.select_vm(state, host)
            self.unassign_vm(state, host, self.queue[queue_length])
            queue_length += 1
            if self.one_per_host or not self.vm_count[host] or not self.is_overloaded(state, host, NO_VM):
                return queue_length

    def place_queue(self, state: ThermalMigrationObservable, queue_length: int) -> None:
        """Plan a move for each of the first `queue_length` VMs of `queue`, largest first.

        Among empty hosts with equal scores only the first is a candidate, because it would win the tie.
        """
        has_equal_scores = self.has_equal_empty_host_scores(state)
        self.candidate_count, self.has_table = 0, False
        self.is_type_listed[:] = False
        for host in range(len(self.is_excluded)):
            if self.is_unused(state, host) and has_equal_scores:
                if self.is_type_listed[state.host_type[host]]:
                    continue
                self.is_type_listed[state.host_type[host]] = True
            self.add_candidate(state, host)
        if queue_length:
            self.index_candidates(state)
        self.sort_queue(state, queue_length)
        for vm in self.queue[:queue_length]:
            host = self.find_destination(state, vm)
            if host < 0:
                continue
            if self.is_unused(state, host) and has_equal_scores:
                self.add_next_unused_host(state, host)
            self.assign_vm(state, host, vm)
            self.add_move(state, vm, host)
            self.is_protected[host] = not state.config.repeat_moves

    def is_unused(self, state: ThermalMigrationObservable, host: int) -> bool:
        """Return whether `host` holds no VM or memory, and may receive VMs."""
        return self.vm_count[host] == 0 and self.used_memory_mb[host] == 0.0 and not self.is_excluded[host]

    def add_next_unused_host(self, state: ThermalMigrationObservable, used_host: int) -> None:
        """Make the next unused host of the same type as `used_host` a candidate."""
        for host in range(used_host + 1, len(self.is_excluded)):
            if state.host_type[host] == state.host_type[used_host] and self.is_unused(state, host):
                self.add_candidate(state, host)
                return

    def is_underloaded(self, state: ThermalMigrationObservable, host: int) -> bool:
        """Return whether to try to evacuate `host`, which is below `lower_threshold`."""
        return True

    def evacuate_underloaded_hosts(self, state: ThermalMigrationObservable) -> None:
        """Try to evacuate each running host of `state` below `lower_threshold`, least loaded first."""
        source_count = 0
        for host in range(len(self.is_excluded)):
            is_off = state.utilization[host] == 0.0 and (
                state.config.off_at_zero_demand or not state.planned_vm_count[host]
            )
            self.is_excluded[host] |= is_off
            is_low = not self.is_excluded[host] and state.utilization[host] < self.lower_threshold
            if is_low and self.is_underloaded(state, host):
                self.sources[source_count] = host
                source_count += 1
        self.index_candidates(state)
        sort_by_key(self.sources[:source_count], state.utilization)
        for source in self.sources[:source_count]:
            if not self.is_protected[source]:
                self.exclude_candidate(state, source)
                for host in self.queue_host[: self.try_evacuate_host(state, source)]:
                    self.is_protected[host] = True

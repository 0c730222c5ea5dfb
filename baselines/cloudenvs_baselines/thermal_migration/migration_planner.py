"""The base of the policies that plan all migrations of a tick on a scratch copy of the placement."""

from collections.abc import Mapping
from typing import Any

from cloudenvs.engine.rule import MultiStepRule
from cloudenvs.envs.thermal_migration.state import (
    INITIAL_PLACEMENT,
    NO_OP,
    SELECT_HOST,
    ThermalMigrationObservable,
    get_list_head,
)
from cloudenvs.jit import Float64Array, Int64Array, array_field
from cloudenvs.kernels import linked_list
from cloudenvs.kernels.sorting import sort_by_key


class MigrationPlanner(MultiStepRule):
    """Holds the scratch placement. Subclasses implement the methods that raise `NotImplementedError`."""

    links: Int64Array = array_field("nodes", 2)
    vm_count: Int64Array = array_field("hosts")
    used_memory_mb: Float64Array = array_field("hosts")  # a migrating VM counts on source and destination
    vm_buffer: Int64Array = array_field("vms")  # filled by `list_vms`
    queue: Int64Array = array_field("vms")  # VMs that need a host
    queue_host: Int64Array = array_field("vms")
    sort_order: Int64Array = array_field("vms")
    sort_keys: Float64Array = array_field("vms")
    is_initialized: bool  # if set, `copy_placement` skips the hosts that stay empty

    @classmethod
    def compute_sizes(cls, env_sizes: Mapping[str, int], parameters: Mapping[str, Any]) -> dict[str, int]:
        """Return `env_sizes` and the plan length: two moves of two actions per VM, then the no-op."""
        return {**env_sizes, "max_plan_length": 4 * env_sizes["vms"] + 1}

    def select_initial_host(self, state: ThermalMigrationObservable) -> int:
        """Return the host for `state.moving_vm` in the initial placement."""
        raise NotImplementedError

    def plan_migrations(self, state: ThermalMigrationObservable) -> None:
        """Call `add_move` for each migration of the current tick of `state`."""
        raise NotImplementedError

    def clear_totals(self, state: ThermalMigrationObservable, host: int) -> None:
        """Reset the subclass's sums over the VMs of `host`."""
        raise NotImplementedError

    def add_to_totals(self, state: ThermalMigrationObservable, host: int, vm: int) -> None:
        """Add `vm` to the subclass's sums for `host`."""
        raise NotImplementedError

    def update_host(self, state: ThermalMigrationObservable, host: int) -> None:
        """Called after the destination `host` gains a VM or loses one again. By default it does nothing."""

    def make_plan(self, state: ThermalMigrationObservable) -> None:
        """Plan the next initial placement in `state`, or all actions of its current tick."""
        if state.phase == INITIAL_PLACEMENT:
            self.append_action(self.select_initial_host(state) + 1)
            return
        if state.phase != SELECT_HOST:  # otherwise another policy selected the VM, and the no-op cancels that
            self.copy_placement(state)
            self.plan_migrations(state)
        self.append_action(NO_OP)

    def copy_placement(self, state: ThermalMigrationObservable) -> None:
        """Copy the placement of `state` to the scratch lists, with its planned moves applied."""
        for node in range(len(state.links)):
            self.links[node, 0], self.links[node, 1] = state.links[node, 0], state.links[node, 1]
        for move in range(state.move_count):
            linked_list.remove_node(self.links, state.move_vm[move])
            linked_list.append_node(
                self.links, get_list_head(state, state.move_host[move]), state.move_vm[move]
            )
        for host in range(len(self.vm_count)):
            self.used_memory_mb[host] = state.used_memory_mb[host]
            if state.planned_vm_count[host] or self.vm_count[host] or not self.is_initialized:
                self.recompute_totals(state, host)
        self.is_initialized = True

    def list_vms(self, state: ThermalMigrationObservable, host: int) -> int:
        """Write the VMs of `host` to `vm_buffer` in list order, and return their count."""
        return linked_list.copy_nodes(self.links, get_list_head(state, host), self.vm_buffer)

    def recompute_totals(self, state: ThermalMigrationObservable, host: int) -> None:
        """Recompute the sums of `host`. Subtracting a VM instead would round differently from CloudSim."""
        self.clear_totals(state, host)
        self.vm_count[host] = self.list_vms(state, host)
        for vm in self.vm_buffer[: self.vm_count[host]]:
            self.add_to_totals(state, host, vm)

    def unassign_vm(self, state: ThermalMigrationObservable, host: int, vm: int) -> None:
        """Remove `vm` from the scratch list of `host`. Its memory stays in use."""
        linked_list.remove_node(self.links, vm)
        self.recompute_totals(state, host)

    def assign_vm(self, state: ThermalMigrationObservable, host: int, vm: int) -> None:
        """Append `vm` to the scratch list of `host`."""
        linked_list.append_node(self.links, get_list_head(state, host), vm)
        self.vm_count[host] += 1
        self.used_memory_mb[host] += (host != state.host[vm]) * state.vm_memory_mb[vm]
        self.add_to_totals(state, host, vm)
        self.update_host(state, host)

    def has_memory(self, state: ThermalMigrationObservable, host: int, vm: int) -> bool:
        """Return whether memory allows `vm` on `host`."""
        fits = self.used_memory_mb[host] + state.vm_memory_mb[vm] <= state.memory_mb[host]
        return fits | state.config.memory_only_at_start | (host == state.host[vm])

    def sort_queue(self, state: ThermalMigrationObservable, queue_length: int) -> None:
        """Sort the first `queue_length` VMs of `queue` by descending demand. The sort is stable."""
        for index in range(queue_length):
            self.sort_order[index], self.sort_keys[index] = index, -state.demand[self.queue[index]]
            self.vm_buffer[index] = self.queue[index]
        sort_by_key(self.sort_order[:queue_length], self.sort_keys)
        for index in range(queue_length):
            self.queue[index] = self.vm_buffer[self.sort_order[index]]

    def add_move(self, state: ThermalMigrationObservable, vm: int, host: int) -> None:
        """Append the actions that migrate `vm` to `host`, unless it is there or cannot be selected again."""
        if state.remaining_move_count[vm] and host != state.host[vm]:
            self.append_action(vm + 1)
            self.append_action(host + 1)

    def find_destination(self, state: ThermalMigrationObservable, vm: int) -> int:
        """Return the destination host for `vm`, or -1 if there is none."""
        raise NotImplementedError

    def try_evacuate_host(self, state: ThermalMigrationObservable, source: int) -> int:
        """Move all VMs off `source`, largest first, or none if one has no destination.

        Return the number of moves. Their destinations are at the start of `queue_host`.
        """
        queue_length = linked_list.copy_nodes(self.links, get_list_head(state, source), self.queue)
        self.sort_queue(state, queue_length)
        placed_count = 0
        while placed_count < queue_length:
            vm, host = self.queue[placed_count], self.find_destination(state, self.queue[placed_count])
            if host < 0:
                break
            linked_list.remove_node(self.links, vm)
            self.assign_vm(state, host, vm)
            self.queue_host[placed_count] = host
            placed_count += 1
        for index in range(placed_count):
            vm, host = self.queue[index], self.queue_host[index]
            if placed_count == queue_length:
                self.add_move(state, vm, host)
            else:
                self.unassign_vm(state, host, vm)
                self.used_memory_mb[host] -= (host != state.host[vm]) * state.vm_memory_mb[vm]
                self.update_host(state, host)
                linked_list.append_node(self.links, get_list_head(state, source), vm)
        if placed_count < queue_length:
            return 0
        self.recompute_totals(state, source)
        return queue_length

"""CloudSim's initial placement, and the policy that never migrates."""

import math
import sys

from cloudenvs.engine.rule import Rule
from cloudenvs.envs.thermal_migration.dynamics import can_reserve
from cloudenvs.envs.thermal_migration.state import INITIAL_PLACEMENT, NO_OP, ThermalMigrationObservable
from cloudenvs.jit import Float64Array, Int64Array, array_field, kernel
from cloudenvs.kernels.sorting import argmin_branchless

_MAX_FINITE_COST = sys.float_info.max
_BLOCK_SIZE = 64  # hosts


@kernel
def _have_equal_sizes(state: ThermalMigrationObservable, vm: int, other_vm: int) -> bool:
    return bool(
        state.vm_speed[vm] == state.vm_speed[other_vm]
        and state.vm_memory_mb[vm] == state.vm_memory_mb[other_vm]
        and state.vm_cores[vm] == state.vm_cores[other_vm]
    )


class InitialPlacement(Rule):
    """Places each VM on a host that can reserve its full speed, or else on the one with most MIPS free."""

    reserved: Float64Array = array_field("hosts")
    placed_vm_count: int
    initial_cost: Float64Array = array_field("hosts")  # of the last VM; infinite if it cannot be reserved
    block_best_host: Int64Array = array_field("hosts")  # the argmin of each block of `initial_cost`
    has_initial_costs: bool

    def compute_initial_cost(self, state: ThermalMigrationObservable, host: int) -> float:
        """Return the cost of placing `state.moving_vm` on `host`. A constant gives first fit."""
        return 0.0

    def update_initial_cost(self, state: ThermalMigrationObservable, host: int) -> None:
        """Recompute the entry of `host` in `initial_cost`, for `state.moving_vm`."""
        self.initial_cost[host] = math.inf
        if can_reserve(state, host, state.moving_vm, self.reserved[host]):
            self.initial_cost[host] = min(self.compute_initial_cost(state, host), _MAX_FINITE_COST)

    def update_block(self, block: int) -> None:
        """Recompute the entry `block` of `block_best_host`."""
        start = block * _BLOCK_SIZE
        self.block_best_host[block] = start + argmin_branchless(
            self.initial_cost[start : start + _BLOCK_SIZE]
        )

    def select_initial_host(self, state: ThermalMigrationObservable) -> int:
        """Return the host of lowest cost for `state.moving_vm`. Ties go to the lowest index."""
        vm, previous_vm = state.moving_vm, self.placed_vm_count
        for placed_vm in range(previous_vm, vm):
            self.reserved[state.host[placed_vm]] += state.vm_speed[placed_vm]
        self.placed_vm_count = vm
        block_count = (len(self.reserved) + _BLOCK_SIZE - 1) // _BLOCK_SIZE
        if self.has_initial_costs and vm == previous_vm + 1 and _have_equal_sizes(state, vm, previous_vm):
            self.update_initial_cost(state, state.host[previous_vm])
            self.update_block(state.host[previous_vm] // _BLOCK_SIZE)
        else:
            for host in range(len(self.reserved)):
                self.update_initial_cost(state, host)
            for block in range(block_count):
                self.update_block(block)
        self.has_initial_costs = True
        best_host, best_cost = -1, math.inf
        for host in self.block_best_host[:block_count]:
            if self.initial_cost[host] < best_cost:
                best_host, best_cost = host, self.initial_cost[host]
        if best_host >= 0:
            return best_host
        for host in range(len(self.reserved)):
            cost = self.reserved[host] - state.capacity[host]
            if cost < best_cost and state.is_valid(host + 1):
                best_host, best_cost = host, cost
        return best_host


class FirstFit(InitialPlacement):
    """CloudSim's DVFS and NPA policies: first fit, and no migration."""

    def select_action(self, state: ThermalMigrationObservable) -> int:
        """Return the first-fit host during the initial placement of `state`, and the no-op afterwards."""
        return self.select_initial_host(state) + 1 if state.phase == INITIAL_PLACEMENT else NO_OP

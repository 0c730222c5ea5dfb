"""Turns a function that returns the whole placement into actions. See `planner`."""

from collections import deque
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from cloudenvs.envs.thermal_migration.cluster_state import ClusterState
from cloudenvs.envs.thermal_migration.state import NO_OP
from cloudenvs.errors import InputError
from cloudenvs.jit import Int8Array, Int64Array


class WholePlacementPlanner:
    """A state policy that applies the placement that `function` returns at the start and at each tick."""

    def __init__(self, function: Callable[[ClusterState], ArrayLike]) -> None:
        self.function, self.__name__ = function, getattr(function, "__name__", type(function).__name__)
        self._planned_time_s: float | None = None
        self._placement = np.empty(0, np.int64)
        self._pending_vms: deque[int] = deque()

    def reset(self) -> None:
        """Discard the plan, and reset `function` if it has a `reset` method."""
        self._planned_time_s = None
        if hasattr(self.function, "reset"):
            self.function.reset()

    def __call__(self, state: ClusterState, action_mask: Int8Array) -> int:
        """Return the next action of the plan for `state`, which `action_mask` must allow."""
        if state.time_s != self._planned_time_s:
            self._placement, self._planned_time_s = self._compute_placement(state), state.time_s
            is_moved = (self._placement != state.vm_host) & (state.vm_host >= 0)
            self._pending_vms = deque(np.flatnonzero(is_moved).tolist())
        if state.phase == "select_vm":
            return self._pending_vms.popleft() + 1 if self._pending_vms else NO_OP
        vm, host = state.selected_vm, int(self._placement[state.selected_vm])
        if not action_mask[host + 1]:
            raise InputError(
                f"{self.__name__} placed VM {vm} on host {host} at {state.time_s:g} s, which is infeasible: "
                f"{_explain_infeasibility(state, vm, host)}."
            )
        return host + 1

    def _compute_placement(self, state: ClusterState) -> Int64Array:
        placement, host_count = np.asarray(self.function(state)), len(state.host_capacity_mips)
        if placement.shape != state.vm_host.shape or placement.dtype.kind not in "iuf":
            raise InputError(
                f"{self.__name__} returned {placement.dtype} values of shape {placement.shape}; expected one "
                f"host index for each of the {len(state.vm_host):,} VMs."
            )
        exists = (state.vm_host >= 0) | (state.phase == "initial_placement")
        is_invalid = exists & ~np.isin(placement, np.arange(host_count))
        if is_invalid.any():
            vm = is_invalid.argmax()
            raise InputError(
                f"{self.__name__} placed VM {vm} on host {placement[vm]}; expected a host from 0 to "
                f"{host_count - 1}."
            )
        return np.where(exists, placement, -1).astype(np.int64)


def _explain_infeasibility(state: ClusterState, vm: int, host: int) -> str:
    free_mb = state.host_memory_mb[host] - state.host_used_memory_mb[host]
    if state.vm_memory_mb[vm] <= free_mb:
        return f"the host cannot reserve the VM's full speed of {state.vm_speed_mips[vm]:,.0f} MIPS"
    note = " (VMs that leave it hold their memory until the next tick)" * (state.phase == "select_host")
    return f"the VM needs {state.vm_memory_mb[vm]:,.0f} MB, and the host has {free_mb:,.0f} MB free{note}"

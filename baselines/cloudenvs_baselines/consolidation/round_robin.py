"""The paper's three policies. All place applications round robin; they differ in which VMs they drain."""

import math
from typing import Literal

from pydantic import Field

from cloudenvs.envs.consolidation.state import NO_OP, ON, REVIEW, ConsolidationObservable, compute_utilization
from cloudenvs_baselines.consolidation.bin_packing import NO_VM, FirstFitDecreasingCheck


class RoundRobin(FirstFitDecreasingCheck):
    """Places on the next running VM with capacity, and boots a VM only if there is none. Never drains."""

    last_review: int
    next_vm: int  # a review visits each VM once

    def should_drain(self, state: ConsolidationObservable, vm: int) -> bool:
        """Return whether to drain the running `vm` in this review."""
        return False

    def select_action(self, state: ConsolidationObservable) -> int:
        """Return the action to take in `state`."""
        if state.phase != REVIEW:
            return self.select_destination(state)
        if self.last_review != state.review_count:
            self.last_review, self.next_vm = state.review_count, 0
        while self.next_vm < len(state.cpu):
            vm = self.next_vm
            if state.status[vm] == ON and state.is_valid(vm + 1) and self.should_drain(state, vm):
                return vm + 1
            self.next_vm += 1
        return NO_OP

    def select_destination(self, state: ConsolidationObservable) -> int:
        """Return the action for the next valid VM after `state.last_destination`, preferring running VMs."""
        vm, new_vm = state.last_destination, NO_OP
        for _ in range(len(state.cpu)):
            vm = vm + 1 if vm + 1 < len(state.cpu) else 0
            if state.is_valid(vm + 1):
                if state.status[vm] == ON:
                    return vm + 1
                new_vm = vm + 1
        return new_vm


class Threshold(RoundRobin):
    """Drains every VM whose utilization, the larger of CPU and memory, is below `level`."""

    level: float = Field(
        0.5, ge=0, le=1, description="Utilization below which a VM is a candidate for draining"
    )

    def should_drain(self, state: ConsolidationObservable, vm: int) -> bool:
        """Return whether the utilization of `vm` is below `level`."""
        return compute_utilization(state, vm) < self.level


class CarefulThreshold(Threshold):
    """Drains a VM below `level` only if its applications fit on the other running VMs."""

    def should_drain(self, state: ConsolidationObservable, vm: int) -> bool:
        """Return whether `vm` is below `level` and its applications fit elsewhere."""
        return compute_utilization(state, vm) < self.level and self.can_repack_apps(state, vm, NO_VM)


class FaultTolerant(Threshold):
    """Drains a candidate only if its applications and a guaranteed VM's would both fit on the rest."""

    guarantee: Literal["max", "mean", "min"] = Field(
        "max",
        description="The VM whose failure must be tolerable: that of maximum, mean or minimum utilization",
    )

    def should_drain(self, state: ConsolidationObservable, vm: int) -> bool:
        """Return whether `vm` is below `level`, and it and the guaranteed VM could both be emptied."""
        return compute_utilization(state, vm) < self.level and self.can_repack_apps(
            state, vm, self.find_guaranteed_vm(state, vm)
        )

    def find_guaranteed_vm(self, state: ConsolidationObservable, candidate: int) -> int:
        """Return the running VM other than `candidate` that `guarantee` selects, or NO_VM."""
        target = 1.0 if self.guarantee == "max" else 0.0
        if self.guarantee == "mean":
            for vm in range(len(state.cpu)):
                target += compute_utilization(state, vm) / state.running_vm_count
        best, best_distance = NO_VM, math.inf
        for vm in range(len(state.cpu)):
            distance = abs(compute_utilization(state, vm) - target)
            if state.status[vm] == ON and vm != candidate and distance < best_distance:
                best, best_distance = vm, distance
        return best

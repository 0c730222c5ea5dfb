"""The strongest heuristic for consolidation, and the same placement without power management."""

import math
from typing import Any

from pydantic import Field

from cloudenvs.engine.rule import Rule
from cloudenvs.envs.consolidation.state import (
    NO_OP,
    OFF,
    ON,
    PLACE,
    REVIEW,
    ConsolidationObservable,
    compute_app_size,
    compute_utilization,
)
from cloudenvs.jit import BoolArray, array_field
from cloudenvs_baselines.consolidation.bin_packing import NO_VM, FirstFitDecreasingCheck

MAX_RESERVE_DEVIATIONS = 4.0  # standard deviations of the demand
IDLE_FRACTION_WEIGHT = 0.125  # of each review period, in the moving average
MAX_IDLE_FRACTION = 1 / 3  # of the review periods; above it, recorded arrivals count as sparse


class AlwaysOn(Rule):
    """Places on the fullest ready VM. A review boots every stopped VM, and drains none."""

    def select_action(self, state: ConsolidationObservable) -> int:
        """Return the action to take in `state`."""
        return self.select_review_action(state) if state.phase == REVIEW else self.select_destination(state)

    def select_destination(self, state: ConsolidationObservable) -> int:
        """Return the action for the fullest VM that fits `state.app`, penalizing remaining boot time."""
        best, best_score = NO_OP, math.inf
        for vm in range(len(state.cpu)):
            if state.status[vm] == ON and state.is_valid(vm + 1):
                free = 2.0 - state.used_cpu[vm] / state.cpu[vm] - state.used_memory[vm] / state.memory[vm]
                score = free + 2.0 * max(state.ready_s[vm] - state.now_s, 0.0)
                if score < best_score:
                    best, best_score = vm + 1, score
        if best == NO_OP and state.phase == PLACE:
            request = compute_app_size(state, state.app)
            return self.select_boot_action(state, request * (1.0 + MAX_RESERVE_DEVIATIONS))
        return best

    def select_boot_action(self, state: ConsolidationObservable, extra_capacity: float) -> int:
        """Return the action that boots the VM of least idle power per usable capacity, or the no-op.

        Capacity beyond the current demand plus `extra_capacity` would stay idle, so it does not count.
        """
        usable_capacity = max(self.compute_demand(state) + extra_capacity, 1e-9)
        best, best_idle_w = NO_OP, math.inf
        for vm in range(len(state.cpu)):
            if state.status[vm] == OFF and state.is_valid(vm + 1):
                capacity = min(state.cpu[vm] / state.mean_cpu, state.memory[vm] / state.mean_memory)
                idle_w = state.idle_w[vm] / min(capacity, usable_capacity)
                if idle_w < best_idle_w:
                    best, best_idle_w = vm + 1, idle_w
        return best

    def compute_demand(self, state: ConsolidationObservable) -> float:
        """Return the demand for the dominant resource in `state`."""
        return max(state.total_cpu / state.mean_cpu, state.total_memory / state.mean_memory)

    def select_review_action(self, state: ConsolidationObservable) -> int:
        """Boot a stopped VM, if `state` has one."""
        return self.select_boot_action(state, 0.0)


class BestFit(AlwaysOn, FirstFitDecreasingCheck):
    """Places as `AlwaysOn` does, but runs only enough spare VMs that few applications wait for a boot.

    The reserve grows with the square root of the running capacity, as the standard deviation of demand does.
    Capacities and requests are measured in mean VM capacities.
    """

    reserve: float = Field(
        1.36, ge=0, le=100, description="Spare VMs to keep, per square root of the running VM count"
    )
    margin: float = Field(
        0.0, ge=0, le=100, description="Additional spare VMs that must remain after a drain"
    )
    trend_weight: float = Field(
        0.0, ge=0, le=100, description="Reserve added per VM of demand growth since the last review"
    )
    patience: float = Field(
        1.04,
        ge=0,
        le=1e9,
        description="Half-life of the reserve while no application arrives, in review periods",
    )
    drain_limit: float = Field(
        7.88, ge=0, le=1e6, description="Maximum number of applications on a VM that is drained"
    )

    last_review: int
    mean_request: float  # of the running applications; retained while there are none
    idle_fraction: float  # moving average of the review periods without an arrival
    is_undrainable: BoolArray = array_field("vms")  # in this review, its applications did not fit elsewhere

    def compute_reserve(self, state: ConsolidationObservable) -> float:
        """Return the spare capacity to keep in `state`."""
        reserve = self.reserve * math.sqrt(max(state.running_cpu, 0.0) / state.mean_cpu)
        load: Any = state.config.load  # None reads as NaN
        if math.isnan(load):
            # Recorded requests are not scaled to the VMs, and may be so small that one spare VM is excessive.
            app_count = int(state.app_count.sum())
            if app_count:
                self.mean_request = self.compute_demand(state) / app_count
            reserve = min(reserve, MAX_RESERVE_DEVIATIONS * self.mean_request * math.sqrt(max(app_count, 1)))
        idle_periods = (state.now_s - state.last_arrival_s) / state.config.period_s
        growth = (state.total_cpu - state.reviewed_cpu) / state.mean_cpu
        reserve += self.trend_weight * max(growth, 0.0)
        return reserve * math.pow(0.5, idle_periods / (self.patience + 1e-9))

    def select_review_action(self, state: ConsolidationObservable) -> int:
        """Boot a VM if `state` has less spare capacity than the reserve; otherwise try to drain one."""
        if self.last_review != state.review_count:
            self.last_review, self.is_undrainable[:] = state.review_count, False
            was_idle = state.now_s - state.last_arrival_s >= state.config.period_s
            self.idle_fraction += IDLE_FRACTION_WEIGHT * (was_idle - self.idle_fraction)
        reserve = self.compute_reserve(state)
        cpu_surplus = (state.running_cpu - state.total_cpu) / state.mean_cpu - reserve
        memory_surplus = (state.running_memory - state.total_memory) / state.mean_memory - reserve
        if min(cpu_surplus, memory_surplus) < 0.0:
            # Between sparse recorded arrivals the reserve decays, so a spare VM would be drained unused.
            load: Any = state.config.load
            is_sparse = math.isnan(load) and self.idle_fraction > MAX_IDLE_FRACTION
            return NO_OP if is_sparse else self.select_boot_action(state, reserve)
        while True:
            vm = self.find_drain_candidate(state, cpu_surplus, memory_surplus)
            if vm == NO_VM:
                return NO_OP
            if self.can_repack_apps(state, vm, NO_VM):
                return vm + 1
            self.is_undrainable[vm] = True

    def find_drain_candidate(
        self, state: ConsolidationObservable, cpu_surplus: float, memory_surplus: float
    ) -> int:
        """Return the least utilized VM within `cpu_surplus` and `memory_surplus`, so that no boot follows."""
        best = NO_VM
        for vm in range(len(state.cpu)):
            drainable = (
                state.status[vm] == ON and state.is_valid(vm + 1) and state.app_count[vm] <= self.drain_limit
            )
            if (
                drainable
                and not self.is_undrainable[vm]
                and cpu_surplus >= state.cpu[vm] / state.mean_cpu + self.margin
                and memory_surplus >= state.memory[vm] / state.mean_memory + self.margin
                and (best == NO_VM or compute_utilization(state, vm) < compute_utilization(state, best))
            ):
                best = vm
        return best

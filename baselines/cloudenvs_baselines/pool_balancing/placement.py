"""Placement policies. All select evictions as the paper does, and score a cluster as one large host."""

import math
from typing import Literal

from pydantic import Field

from cloudenvs.engine.rule import LowestScore
from cloudenvs.envs.pool_balancing import balance
from cloudenvs.envs.pool_balancing.state import (
    CPU,
    EVICT,
    MEMORY,
    NO_OP,
    RESOURCE_COUNT,
    SELECT_CLUSTER,
    PoolBalancingObservable,
)
from cloudenvs.jit import Float64Array, array_field


class FirstFit(LowestScore):
    """Places on the first valid host. Subclasses override `score_placement`.

    Evicts the VM that brings its host's composite load nearest `manual_target`, and migrates it if any host
    has capacity.
    """

    def score_placement(self, state: PoolBalancingObservable, action: int) -> float:
        """Return the score of the host or cluster of `action`. The lowest is selected."""
        return 0.0

    def select_action(self, state: PoolBalancingObservable) -> int:
        """Return the action to take in `state`."""
        return max(self.find_best_action(state, 1), NO_OP)

    def score(self, state: PoolBalancingObservable, action: int) -> float:
        """Return the score of the valid `action` in `state`. The lowest is selected."""
        if state.phase != EVICT:
            return self.score_placement(state, action)
        load = 0.0
        for resource in range(RESOURCE_COUNT):
            load += balance.compute_utilization_after(state, action, resource) / 3
        return abs(load - state.config.manual_target)


class MinVariance(FirstFit):
    """Minimizes the squared deviation from the domain means after the placement.

    The available text of the paper omits its formula; `literal` selects the other interpretation.
    """

    literal: bool = Field(
        False, description="Select the host that is nearest the domain means before the placement"
    )

    def score_placement(self, state: PoolBalancingObservable, action: int) -> float:
        """Return the variance change of `action`, or its unit's current squared deviation if `literal`."""
        if not self.literal:
            return balance.compute_variance_change(state, action)
        unit, distance = balance.get_action_unit(state, action), 0.0
        for resource in range(RESOURCE_COUNT):
            distance += (
                balance.get_utilization(state, unit, resource)
                - balance.get_domain_mean(state, state.vm_domain, resource)
            ) ** 2
        return distance


class UtilizationProduct(FirstFit):
    """Minimizes 1 / ((1 - cpu)(1 - memory)(1 - network))."""

    def score_placement(self, state: PoolBalancingObservable, action: int) -> float:
        """Return minus the product of the unused fractions of the unit of `action`."""
        unused_product = 1.0
        for resource in range(RESOURCE_COUNT):
            unused_product *= max(
                1.0 - balance.get_utilization(state, balance.get_action_unit(state, action), resource), 1e-9
            )
        return -unused_product


class RoundRobin(FirstFit):
    """Selects the least recently selected unit, so that each domain has its own rotation."""

    virtual_time: Float64Array = array_field("units")
    last_step_count: int
    last_phase_plus_one: int  # 0 before the first decision

    def select_action(self, state: PoolBalancingObservable) -> int:
        """Return the action to take in `state`."""
        if (
            state.step_count == self.last_step_count + 1
            and self.last_phase_plus_one not in (0, EVICT + 1)
            and state.last_action
        ):
            self.record_selection(
                state,
                state.last_action - 1 + state.host_count * (self.last_phase_plus_one == SELECT_CLUSTER + 1),
            )
        self.last_phase_plus_one, self.last_step_count = state.phase + 1, state.step_count
        return max(self.find_best_action(state, 1), NO_OP)

    def record_selection(self, state: PoolBalancingObservable, unit: int) -> None:
        """Move `unit` to the end of the rotation."""
        self.virtual_time[unit] = state.step_count

    def score_placement(self, state: PoolBalancingObservable, action: int) -> float:
        """Return the virtual time of the unit of `action`."""
        return self.virtual_time[balance.get_action_unit(state, action)]


class WeightedRoundRobin(RoundRobin):
    """Selects units in proportion to their CPU capacity."""

    def record_selection(self, state: PoolBalancingObservable, unit: int) -> None:
        """Advance the virtual time of `unit` by the inverse of its CPU capacity."""
        self.virtual_time[unit] += 1.0 / state.capacity[unit, CPU]


class LeastLoad(FirstFit):
    """Selects the unit of lowest composite load."""

    def score_placement(self, state: PoolBalancingObservable, action: int) -> float:
        """Return the composite load of the unit of `action`."""
        return balance.compute_composite_load(state, balance.get_action_unit(state, action))


class BestFit(FirstFit):
    """Selects the unit with the least unreserved capacity after the placement."""

    def score_placement(self, state: PoolBalancingObservable, action: int) -> float:
        """Return the sum of the unreserved fractions after `action`."""
        free = 0.0
        for resource in range(RESOURCE_COUNT):
            free += 1.0 - balance.compute_reserved_after(state, action, resource)
        return free


class DotProduct(FirstFit):
    """Maximizes the dot product of the request and the free resources, both as fractions of capacity."""

    def score_placement(self, state: PoolBalancingObservable, action: int) -> float:
        """Return minus the dot product for the unit of `action`."""
        unit, product = balance.get_action_unit(state, action), 0.0
        for resource in range(RESOURCE_COUNT):
            scale = state.inverse_capacity[unit, resource]
            product += (
                state.request[state.vm, resource] * scale * (1.0 - state.reserved[unit, resource] * scale)
            )
        return -product


class Kubernetes(FirstFit):
    """kube-scheduler's LeastAllocated and BalancedAllocation scores on CPU and memory, equally weighted."""

    balance_score: Literal["change", "absolute"] = Field(
        "change",
        description="Score the change in a host's balance, as kube-scheduler does, or the balance after "
        "the placement, as its earlier versions did",
    )

    def score_placement(self, state: PoolBalancingObservable, action: int) -> float:
        """Return the combined score of `action`, negated and rescaled so that the lowest is best."""
        cpu, memory = (
            balance.compute_reserved_after(state, action, CPU),
            balance.compute_reserved_after(state, action, MEMORY),
        )
        allocation, imbalance = (cpu + memory) / 2, math.fabs(cpu - memory)
        if self.balance_score == "absolute":
            return allocation + imbalance / 2
        unit = balance.get_action_unit(state, action)
        cpu_before = state.reserved[unit, CPU] * state.inverse_capacity[unit, CPU]
        memory_before = state.reserved[unit, MEMORY] * state.inverse_capacity[unit, MEMORY]
        return allocation + (imbalance - math.fabs(cpu_before - memory_before)) / 4

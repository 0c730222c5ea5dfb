"""The features. Each candidate pairs a VM with a host, in the state after the moves planned at this tick.

During VM selection, candidate i + 1 is VM i on its host. Otherwise it is the moving VM on host i.
"""

import math
from typing import Annotated, NamedTuple

from cloudenvs.envs.thermal_migration.state import (
    INITIAL_PLACEMENT,
    NO_OP,
    SELECT_HOST,
    SELECT_VM,
    ThermalMigrationObservable,
)
from cloudenvs.jit import inline_kernel


class CandidateFeatures(NamedTuple):
    """The features of one action."""

    is_pass: Annotated[float, "1 for action 0, the no-op, whose other features are 0"]
    vm_demand: Annotated[float, "The VM's demand divided by the host's capacity"]
    vm_mean: Annotated[float, "Moving average of `vm_demand`, over about 30 ticks"]
    vm_deviation: Annotated[float, "Moving standard deviation of `vm_demand`"]
    host_load: Annotated[float, "The host's demand, including this VM, divided by its capacity"]
    host_mean: Annotated[float, "`host_load` computed from the VMs' moving averages"]
    host_deviation: Annotated[float, "Standard deviation of `host_load`, assuming independent VMs"]
    host_memory: Annotated[float, "Fraction of the host's memory in use, before the moving VM is added"]
    host_vms: Annotated[float, "Number of other VMs on the host, divided by 10"]
    host_is_idle: Annotated[float, "1 if the host would be off without this VM"]
    cool_load: Annotated[float, "The highest load whose steady-state temperature is within `limit_k`"]
    efficiency: Annotated[float, "The host's capacity per watt, relative to the most efficient host"]
    being_left: Annotated[float, "1 if the host is the source of a move planned at this tick"]


class ContextFeatures(NamedTuple):
    """The features that all actions share."""

    placing: Annotated[float, "1 during the initial placement"]
    picking_vm: Annotated[float, "1 if the action selects a VM to migrate"]
    picking_host: Annotated[float, "1 if the action selects a destination host"]
    fleet_load: Annotated[float, "Total demand divided by the used hosts' capacity at `cool_load`, at most 2"]
    moved: Annotated[float, "Moves planned at this tick divided by the number of VMs"]
    energy_price: Annotated[float, "The current energy price divided by the episode's mean"]
    time: Annotated[float, "Fraction of the episode that has elapsed"]


@inline_kernel
def get_candidate_features(state: ThermalMigrationObservable, action: int) -> CandidateFeatures:
    """Return the features of the valid `action` in `state`."""
    if action == NO_OP:
        return CandidateFeatures(1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    if state.phase == SELECT_VM:
        return _compute_pair_features(state, action - 1, state.planned_host[action - 1], 0.0)
    return _compute_pair_features(state, state.moving_vm, action - 1, 1.0)


@inline_kernel
def _compute_pair_features(
    state: ThermalMigrationObservable, vm: int, host: int, vm_weight: float
) -> CandidateFeatures:
    """`vm_weight` is 1 to add `vm` to the planned totals of `host`, or 0 if they already include it."""
    scale, demand, mean = state.inverse_capacity[host], state.demand[vm], state.mean_demand[vm]
    deviation = state.demand_std[vm]
    other_vm_count = state.planned_vm_count[host] + vm_weight - 1.0
    return CandidateFeatures(
        is_pass=0.0,
        vm_demand=demand * scale,
        vm_mean=mean * scale,
        vm_deviation=deviation * scale,
        host_load=(state.planned_demand[host] + vm_weight * demand) * scale,
        host_mean=(state.planned_mean[host] + vm_weight * mean) * scale,
        host_deviation=math.sqrt(abs(state.planned_variance[host] + vm_weight * deviation**2)) * scale,
        host_memory=state.used_memory_mb[host] / state.memory_mb[host],
        host_vms=0.1 * other_vm_count,
        host_is_idle=1.0 * (other_vm_count == 0.0),
        cool_load=state.cool_load[host],
        efficiency=state.efficiency[host],
        being_left=1.0 * state.is_migration_source[host],
    )


@inline_kernel
def get_context_features(state: ThermalMigrationObservable) -> ContextFeatures:
    """Return the context features of `state`."""
    return ContextFeatures(
        placing=state.phase == INITIAL_PLACEMENT,
        picking_vm=state.phase == SELECT_VM,
        picking_host=state.phase == SELECT_HOST,
        fleet_load=min(state.total_demand / max(state.planned_capacity, 1.0), 2.0),
        moved=state.move_count / len(state.demand),
        energy_price=state.price,
        time=state.tick / state.samples,
    )

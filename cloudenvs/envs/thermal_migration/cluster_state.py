"""The observable state in real units, for `@state_policy` and `planner(whole_placement=...)`."""

from typing import Annotated, NamedTuple

import numpy as np

from cloudenvs.envs.thermal_migration.state import MAX_HISTORY, SELECT_VM, ThermalMigrationObservable
from cloudenvs.jit import Float64Array, Int64Array

PHASES = ("initial_placement", "select_vm", "select_host")


class ClusterState(NamedTuple):
    """The data center at one decision. `vm_` arrays have a row per VM, and `host_` arrays one per host."""

    time_s: Annotated[float, "The simulated time"]
    interval_s: Annotated[float, "The time between ticks"]
    phase: Annotated[
        str,
        "`select_vm`, in which action i + 1 is VM i; or `initial_placement` or `select_host`, in which it is "
        "host i",
    ]
    selected_vm: Annotated[int, "The VM for which a host is being selected, or -1"]
    energy_price: Annotated[float, "The current energy price divided by the episode's mean"]
    vm_host: Annotated[Int64Array, "Each VM's host; -1 before its placement and after its deletion"]
    vm_planned_host: Annotated[Int64Array, "`vm_host` after the migrations planned at this tick"]
    vm_cores: Annotated[Float64Array, "The number of host cores that the VM can use"]
    vm_speed_mips: Annotated[Float64Array, "Its demand at 100% utilization"]
    vm_memory_mb: Annotated[Float64Array, "Its memory"]
    vm_demand_mips: Annotated[Float64Array, "Its current demand"]
    vm_mean_demand_mips: Annotated[Float64Array, "The moving average of its demand, over about 30 ticks"]
    vm_demand_std_mips: Annotated[Float64Array, "The moving standard deviation of its demand"]
    vm_history: Annotated[
        Float64Array, "Its utilization from 0 to 1 at the last ticks (at most 30), oldest first"
    ]
    host_capacity_mips: Annotated[Float64Array, "The host's CPU capacity"]
    host_core_mips: Annotated[Float64Array, "The speed of one of its cores"]
    host_memory_mb: Annotated[Float64Array, "Its memory"]
    host_used_memory_mb: Annotated[
        Float64Array, "The memory of its VMs and of those planned to migrate to it"
    ]
    host_planned_demand_mips: Annotated[Float64Array, "The demand of its VMs after the planned migrations"]
    host_utilization: Annotated[Float64Array, "Its measured CPU utilization, from 0 to 1"]
    host_power_table_w: Annotated[Float64Array, "Its power at 0%, 10%, ... 100% utilization"]
    host_temperature_k: Annotated[Float64Array, "Its temperature"]
    host_inlet_k: Annotated[Float64Array, "The temperature of its inlet air"]
    host_resistance_k_per_w: Annotated[Float64Array, "Its steady-state temperature rise per watt"]
    host_cool_load: Annotated[Float64Array, "The highest utilization whose steady state is within `limit_k`"]


def get_cluster_state(state: ThermalMigrationObservable) -> ClusterState:
    """Return the cluster state of `state`. Most arrays are views."""
    return ClusterState(
        time_s=state.now_s,
        interval_s=state.interval_s,
        phase=PHASES[state.phase],
        selected_vm=-1 if state.phase == SELECT_VM else state.moving_vm,
        energy_price=state.price,
        vm_host=state.host,
        vm_planned_host=np.where(state.host < 0, -1, state.planned_host),
        vm_cores=state.vm_cores,
        vm_speed_mips=state.vm_speed,
        vm_memory_mb=state.vm_memory_mb,
        vm_demand_mips=state.demand,
        vm_mean_demand_mips=state.mean_demand,
        vm_demand_std_mips=state.demand_std,
        vm_history=state.history[:, MAX_HISTORY - state.history_length :],
        host_capacity_mips=state.capacity,
        host_core_mips=state.core_mips,
        host_memory_mb=state.memory_mb,
        host_used_memory_mb=state.used_memory_mb,
        host_planned_demand_mips=state.planned_demand,
        host_utilization=state.utilization,
        host_power_table_w=state.power_table_w,
        host_temperature_k=state.temperature_k,
        host_inlet_k=state.inlet_k,
        host_resistance_k_per_w=state.resistance_k_per_w,
        host_cool_load=state.cool_load,
    )

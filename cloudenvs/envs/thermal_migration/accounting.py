"""Allocates each host's CPU to its VMs, and accumulates energy and service metrics between events.

An event is a tick, or the completion of migrations. The order of operations in every sum is CloudSim's.
"""

import math
from typing import NamedTuple

from cloudenvs.engine.event_log import NO_HOST
from cloudenvs.envs.thermal_migration.hardware import compute_power_w, get_max_vm_mips
from cloudenvs.envs.thermal_migration.state import BOOT, SHUTDOWN, ThermalMigrationState, get_list_head
from cloudenvs.envs.thermal_migration.thermal_model import update_temperatures
from cloudenvs.jit import inline_kernel, kernel
from cloudenvs.kernels.linked_list import NEXT

# A migrating VM receives 90% of its CPU allocation, and loads its destination with another 10%.
MIGRATING_CPU_FRACTION, MIGRATION_OVERHEAD = 0.9, 0.1


class CpuAllocation(NamedTuple):
    """Sums over the VMs of one host, in MIPS."""

    is_oversubscribed: bool
    capped_demand: float
    used: float
    requested: float
    resident_demand: float
    outgoing_demand: float
    outgoing_shortfall: float
    mean_over_limit: float  # mean demand above `get_max_vm_mips` since the previous event


@inline_kernel
def compute_positive_mean(start: float, end: float) -> tuple[float, float]:
    """For x linear from `start` to `end`, return the mean of max(x, 0) and the fraction with x > 0."""
    high, low = max(start, end), min(start, end)
    if high <= 0.0:
        return 0.0, 0.0
    if low >= 0.0:
        return 0.5 * (start + end), 1.0
    fraction = high / (high - low)
    return 0.5 * high * fraction, fraction


@inline_kernel
def _allocate_cpu(state: ThermalMigrationState, host: int, scale: float) -> CpuAllocation:
    """Sum over the VMs of `host`. A nonzero `scale` multiplies each allocation, which is rounded down."""
    vm_count, head = len(state.demand), get_list_head(state, host)
    free, is_oversubscribed = state.capacity[host], False
    capped_demand = used = requested = resident = outgoing = shortfall = over_limit = 0.0
    node = state.links[head, NEXT]
    while node != head:
        is_incoming = node >= vm_count
        vm = state.move_vm[node - vm_count] if is_incoming else node
        demand, limit = state.demand[vm], get_max_vm_mips(state, host, vm)
        capped = min(demand, limit) * MIGRATION_OVERHEAD if is_incoming else min(demand, limit)
        is_oversubscribed |= capped > free
        free -= capped
        capped_demand += capped
        if is_incoming:
            used += math.floor(capped * scale) if scale else capped
            requested += demand if state.config.incoming_counts_in_full else capped
        else:
            if state.is_outgoing[vm]:
                allocated = (
                    math.floor((capped * scale) * MIGRATING_CPU_FRACTION)
                    if scale
                    else capped * MIGRATING_CPU_FRACTION
                )
                used += allocated / MIGRATING_CPU_FRACTION
                outgoing += capped
                shortfall += demand - allocated
            else:
                used += math.floor(capped * scale) if scale else capped
            requested += demand
            resident += demand
            over_limit += compute_positive_mean(state.previous_demand[vm] - limit, demand - limit)[0]
        node = state.links[node, NEXT]
    return CpuAllocation(
        is_oversubscribed, capped_demand, used, requested, resident, outgoing, shortfall, over_limit
    )


@kernel
def _measure_host(state: ThermalMigrationState, host: int) -> float:
    """Update the measurement of `host`, and return its `mean_over_limit`."""
    allocation = _allocate_cpu(state, host, 0.0)
    if allocation.is_oversubscribed:
        allocation = _allocate_cpu(state, host, state.capacity[host] / allocation.capped_demand)
    tolerance = 0.0 if state.config.incoming_counts_in_full else 1e-6
    state.utilization[host] = min(allocation.used / state.capacity[host], 1.0)
    state.in_violation[host] = allocation.used < allocation.requested - tolerance
    state.capped_demand[host] = allocation.capped_demand
    state.resident_demand[host] = allocation.resident_demand
    state.outgoing_demand[host] = allocation.outgoing_demand
    state.outgoing_shortfall[host] = allocation.outgoing_shortfall
    return allocation.mean_over_limit


@inline_kernel
def _has_vms(state: ThermalMigrationState, host: int) -> bool:
    return state.links[get_list_head(state, host), NEXT] != get_list_head(state, host)


@inline_kernel
def _run_host(state: ThermalMigrationState, host: int, duration_s: float) -> None:
    """Measure `host`, and accumulate its metrics over the `duration_s` since its previous measurement."""
    start_w = compute_power_w(state, host, state.utilization[host])
    capped_demand, resident, outgoing = (
        state.capped_demand[host],
        state.resident_demand[host],
        state.outgoing_demand[host],
    )
    state.stepwise_demand_mips_s += resident * duration_s
    state.migration_shortfall_mips_s += state.outgoing_shortfall[host] * duration_s
    state.violation_s[host] += (state.in_violation[host] & state.is_on[host]) * duration_s

    over_limit = _measure_host(state, host)
    capacity = state.capacity[host]
    excess, overloaded_fraction = compute_positive_mean(
        capped_demand - capacity, state.capped_demand[host] - capacity
    )
    migration_loss = MIGRATION_OVERHEAD * 0.5 * (outgoing + state.outgoing_demand[host])
    demand = 0.5 * (resident + state.resident_demand[host])
    state.unserved_mips_s += min(excess + over_limit + migration_loss, demand) * duration_s
    state.demand_mips_s += demand * duration_s
    if state.is_on[host]:
        end_w = compute_power_w(state, host, state.utilization[host])
        state.interval_energy_j[host] += (start_w + (end_w - start_w) / 2) * duration_s
        state.on_s[host] += duration_s
        state.overload_s += overloaded_fraction * duration_s


@inline_kernel
def interpolate_utilization(state: ThermalMigrationState, vm: int, elapsed_s: float) -> float:
    """Return the utilization of `vm` at `elapsed_s` after the start of the current interval."""
    return state.sample[vm] + ((state.next_sample[vm] - state.sample[vm]) / state.interval_s) * elapsed_s


@kernel
def run_until(state: ThermalMigrationState, time_s: float, is_charged: bool) -> None:
    """Advance the clock to the event at `time_s`. The elapsed time enters the metrics if `is_charged`."""
    elapsed_s = time_s - state.interval_s * state.tick
    for vm in range(len(state.demand)):
        state.previous_demand[vm] = state.demand[vm]
        state.demand[vm] = interpolate_utilization(state, vm, elapsed_s) * state.vm_speed[vm]
    duration_s = time_s - state.now_s if is_charged else 0.0
    state.now_s = time_s
    for host in range(len(state.capacity)):
        if _has_vms(state, host):
            _run_host(state, host, duration_s)


@kernel
def update_host_power_states(state: ThermalMigrationState, wake_energy_j: float) -> None:
    """Measure the stale hosts, and switch hosts on or off. Each startup uses `wake_energy_j`."""
    for host in range(len(state.capacity)):
        if state.is_stale[host]:
            state.is_stale[host] = False
            _measure_host(state, host)
        is_on = state.utilization[host] > 0.0 if state.config.off_at_zero_demand else _has_vms(state, host)
        if is_on != state.is_on[host]:
            state.is_on[host] = is_on
            state.record_event(state.now_s, BOOT if is_on else SHUTDOWN, -1, NO_HOST, host, 0.0)
            state.shutdown_count += not is_on
            state.startup_energy_j += is_on * wake_energy_j


@kernel
def close_interval(state: ThermalMigrationState) -> None:
    """Update the temperatures and energy totals of `state` from the energy used since the previous tick."""
    duration_s = state.now_s - state.interval_start_s
    if duration_s == 0.0:
        return
    if not state.config.power_management:
        for host in range(len(state.capacity)):
            state.interval_energy_j[host] = compute_power_w(state, host, 1.0) * duration_s
    update_temperatures(state, duration_s)
    energy_j = (state.interval_energy_j.sum() + state.startup_energy_j * state.config.power_management) * (
        1.0 + state.config.cooling_share
    )
    state.energy_j += energy_j
    state.priced_energy_j += energy_j * state.price
    state.interval_energy_j[:] = state.startup_energy_j = 0.0
    state.interval_start_s = state.now_s
    state.record_sample(state.now_s)

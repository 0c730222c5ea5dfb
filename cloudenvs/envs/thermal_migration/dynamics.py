"""The transitions. After the initial placement, each tick alternates VM and host selections until a no-op."""

import math

from cloudenvs.engine.event_log import NO_HOST
from cloudenvs.envs.common.cpu_usage import reset_usage, sample_usage
from cloudenvs.envs.thermal_migration.accounting import (
    close_interval,
    interpolate_utilization,
    run_until,
    update_host_power_states,
)
from cloudenvs.envs.thermal_migration.generator import sample_inlet_temperatures
from cloudenvs.envs.thermal_migration.hardware import get_max_vm_mips
from cloudenvs.envs.thermal_migration.state import (
    BOOT,
    FINISH,
    INITIAL_PLACEMENT,
    MAX_HISTORY,
    MIGRATION,
    NO_OP,
    PLACEMENT,
    SELECT_HOST,
    SELECT_VM,
    ThermalMigrationObservable,
    ThermalMigrationState,
    get_list_head,
)
from cloudenvs.envs.thermal_migration.thermal_model import set_inlet_temperature
from cloudenvs.envs.thermal_migration.vm_sizes import assign_vm_sizes
from cloudenvs.jit import inline_kernel, kernel
from cloudenvs.kernels import linked_list

CLOUDSIM_DELAY_S = 0.1


@kernel
def reset_state(state: ThermalMigrationState) -> None:
    """Initialize the zeroed `state` up to the placement of the first VM."""
    sample_inlet_temperatures(state)
    linked_list.clear_lists(state.links)
    for host in range(len(state.capacity)):
        set_inlet_temperature(state, host, state.base_inlet_k[host])
    state.temperature_k[:] = state.peak_k = state.config.initial_k
    state.host[:] = -1
    state.price = state.energy_price[0]
    reset_usage(state)
    assign_vm_sizes(state)
    sample_usage(state, 0, state.next_sample)
    advance_sample(state)
    for vm in range(len(state.demand)):
        utilization = 1.0 if state.config.memory_only_at_start else state.sample[vm]
        state.demand[vm] = state.mean_demand[vm] = utilization * state.vm_speed[vm]
    if not state.config.cloudsim_clock:
        record_history(state)
    state.phase = INITIAL_PLACEMENT
    begin_placement(state, 0)
    state.record_sample(0.0)


@inline_kernel
def has_memory_for(state: ThermalMigrationObservable, host: int, vm: int) -> bool:
    """Return whether the memory of `vm` fits on `host`."""
    return state.used_memory_mb[host] + state.vm_memory_mb[vm] <= state.memory_mb[host]


@inline_kernel
def can_reserve(state: ThermalMigrationObservable, host: int, vm: int, reserved: float) -> bool:
    """Return whether `host`, with `reserved` MIPS taken, has the full speed and the memory of `vm` free."""
    speed = state.vm_speed[vm]
    has_speed = (get_max_vm_mips(state, host, vm) >= speed) & (state.capacity[host] - reserved >= speed)
    return has_speed & has_memory_for(state, host, vm)


@inline_kernel
def is_valid(state: ThermalMigrationObservable, action: int) -> bool:
    """Return whether `action` is allowed in the current phase of `state`."""
    if action == NO_OP:
        return state.phase != INITIAL_PLACEMENT
    if state.phase == SELECT_VM:
        return action <= len(state.demand) and state.remaining_move_count[action - 1] > 0
    host, vm = action - 1, state.moving_vm
    if host >= len(state.capacity):
        return False
    if state.must_reserve:
        return can_reserve(state, host, vm, state.planned_demand[host])
    is_other_host = state.phase == INITIAL_PLACEMENT or (host != state.host[vm]) & (
        host != state.planned_host[vm]
    )
    return is_other_host & (state.config.memory_only_at_start or has_memory_for(state, host, vm))


@inline_kernel
def advance_state(state: ThermalMigrationState, action: int) -> None:
    """Apply `action` to `state`, and run to the next decision."""
    if state.phase == INITIAL_PLACEMENT:
        place_vm(state, state.moving_vm, action - 1)
    elif state.phase == SELECT_HOST:
        if action != NO_OP:
            plan_move(state, state.moving_vm, action - 1)
        state.phase = SELECT_VM
    elif action != NO_OP:
        state.moving_vm, state.phase = action - 1, SELECT_HOST
        state.remaining_move_count[action - 1] -= 1
    else:
        run_migrations(state)
        advance_tick(state)


@kernel
def begin_placement(state: ThermalMigrationState, vm: int) -> None:
    """Make `vm` the next VM to place. The reservation constraint is dropped if no host satisfies it."""
    state.moving_vm, state.must_reserve = vm, False
    if state.config.memory_only_at_start:
        for host in range(len(state.capacity) - 1, -1, -1):
            if can_reserve(state, host, vm, state.planned_demand[host]):
                state.must_reserve = True
                return


@kernel
def place_vm(state: ThermalMigrationState, vm: int, host: int) -> None:
    """Assign the unplaced `vm` to `host`. After the last VM, run to the first tick."""
    linked_list.append_node(state.links, get_list_head(state, host), vm)
    state.host[vm], state.is_stale[host] = host, True
    state.record_event(0.0, PLACEMENT, vm, NO_HOST, host, 0.0)
    state.used_memory_mb[host] += state.vm_memory_mb[vm]
    update_planned_totals(state, vm, host, 1)
    if vm + 1 < len(state.demand):
        begin_placement(state, vm + 1)
        return
    state.must_reserve = False
    if state.config.cloudsim_clock:
        state.tick_s = CLOUDSIM_DELAY_S
    else:
        run_until(state, 0.0, False)
        update_host_power_states(state, 0.0)
    advance_tick(state)


@inline_kernel
def update_planned_totals(state: ThermalMigrationState, vm: int, host: int, sign: int) -> None:
    """Add `vm` to the planned totals of `host` if `sign` is 1, or subtract it if `sign` is -1."""
    was_used = state.planned_vm_count[host] > 0
    state.planned_host[vm] = host
    state.planned_vm_count[host] += sign
    state.planned_demand[host] += sign * state.demand[vm]
    state.planned_mean[host] += sign * state.mean_demand[vm]
    state.planned_variance[host] += sign * state.demand_std[vm] ** 2
    state.total_demand += sign * state.demand[vm]
    used_host_delta = int(state.planned_vm_count[host] > 0) - int(was_used)
    state.planned_capacity += used_host_delta * state.capacity[host] * state.cool_load[host]


@inline_kernel
def plan_move(state: ThermalMigrationState, vm: int, host: int) -> None:
    """Record that `vm` migrates to `host` at this tick."""
    state.move_vm[state.move_count], state.move_host[state.move_count] = vm, host
    state.move_count += 1
    state.migration_count += 1
    state.used_memory_mb[host] += state.vm_memory_mb[vm]
    state.is_migration_source[state.planned_host[vm]] = True
    update_planned_totals(state, vm, state.planned_host[vm], -1)
    update_planned_totals(state, vm, host, 1)


@kernel
def run_migrations(state: ThermalMigrationState) -> None:
    """Start the planned moves of `state`, and run until the last of them completes."""
    for move in range(state.move_count):
        vm, host = state.move_vm[move], state.move_host[move]
        linked_list.append_node(state.links, get_list_head(state, host), len(state.demand) + move)
        state.is_outgoing[vm] = state.is_stale[state.host[vm]] = state.is_stale[host] = True
        state.record_event(state.now_s, MIGRATION, vm, state.host[vm], host, state.migration_s[vm])
    update_host_power_states(state, state.config.wake_energy_j)
    for duration_s in state.distinct_migration_s:
        has_advanced = False
        for move in range(state.move_count):
            if state.migration_s[state.move_vm[move]] == duration_s:
                if not has_advanced:
                    run_until(state, state.tick_s + duration_s, True)
                has_advanced = True
                complete_move(state, move)
        if has_advanced:
            update_host_power_states(state, state.config.wake_energy_j)


@inline_kernel
def unassign_vm(state: ThermalMigrationState, vm: int) -> None:
    """Remove `vm` from its host and release its memory."""
    source = state.host[vm]
    linked_list.remove_node(state.links, vm)
    state.used_memory_mb[source] -= state.vm_memory_mb[vm]
    state.host[vm], state.is_stale[source] = -1, True


@inline_kernel
def complete_move(state: ThermalMigrationState, move: int) -> None:
    """Transfer the VM of the planned move with index `move` to its destination."""
    vm, host = state.move_vm[move], state.move_host[move]
    unassign_vm(state, vm)
    linked_list.remove_node(state.links, len(state.demand) + move)
    linked_list.append_node(state.links, get_list_head(state, host), vm)
    state.host[vm], state.is_outgoing[vm], state.is_stale[host] = host, False, True


@kernel
def advance_sample(state: ThermalMigrationState) -> None:
    """Load the utilization samples of the next interval. After the last sample, demand is constant."""
    for vm in range(len(state.demand)):
        state.sample[vm] = state.next_sample[vm]
    if state.tick + 1 < state.samples:
        sample_usage(state, state.tick + 1, state.next_sample)


@kernel
def advance_tick(state: ThermalMigrationState) -> None:
    """Run `state` to the next tick and start an empty plan, or end the episode."""
    is_cloudsim_clock = state.config.cloudsim_clock
    state.tick += 1
    state.tick_s += state.interval_s
    state.done = state.tick == state.samples
    advance_sample(state)
    if not (is_cloudsim_clock and state.done):
        run_until(state, state.tick_s, not (is_cloudsim_clock and state.tick == 1))
    close_interval(state)
    if state.done:
        return
    if is_cloudsim_clock and state.tick == 1:
        for host in range(len(state.capacity)):  # CloudSim counts one shutdown for a host that is never used
            state.is_on[host] = True
            state.record_event(state.now_s, BOOT, -1, NO_HOST, host, 0.0)
    state.price = state.energy_price[state.tick]
    if state.config.delete_idle_vms:
        delete_idle_vms(state)
    record_history(state)
    reset_plan(state)


@kernel
def delete_idle_vms(state: ThermalMigrationState) -> None:
    """Delete every VM of `state` whose demand is 0."""
    for vm in range(len(state.demand)):
        if state.host[vm] >= 0 and state.demand[vm] == 0.0:
            state.record_event(state.now_s, FINISH, vm, state.host[vm], NO_HOST, 0.0)
            unassign_vm(state, vm)
            state.deleted_vm_count += 1


@kernel
def record_history(state: ThermalMigrationState) -> None:
    """Append each VM's utilization to `state.history`, and update the moving statistics of its demand."""
    state.history_length = min(state.history_length + 1, MAX_HISTORY)
    weight = 1.0 / state.history_length
    elapsed_s = state.now_s - state.interval_s * state.tick
    for vm in range(len(state.demand)):
        for index in range(MAX_HISTORY - 1):
            state.history[vm, index] = state.history[vm, index + 1]
        state.history[vm, MAX_HISTORY - 1] = interpolate_utilization(state, vm, elapsed_s)
    for vm in range(len(state.demand)):
        error = state.demand[vm] - state.mean_demand[vm]
        state.mean_demand[vm] += weight * error
        state.demand_std[vm] = math.sqrt((1 - weight) * (state.demand_std[vm] ** 2 + weight * error**2))


@kernel
def reset_plan(state: ThermalMigrationState) -> None:
    """Clear the planned moves of `state`, and recompute the planned totals from the current placement."""
    state.phase, state.move_count = SELECT_VM, 0
    state.planned_capacity = state.total_demand = 0.0
    state.planned_vm_count[:] = 0
    state.planned_demand[:] = state.planned_mean[:] = state.planned_variance[:] = 0.0
    state.is_migration_source[:] = False
    for vm in range(len(state.demand)):
        exists = state.host[vm] >= 0
        state.remaining_move_count[vm] = exists * (1 + state.config.repeat_moves)
        if exists:
            update_planned_totals(state, vm, state.host[vm], 1)

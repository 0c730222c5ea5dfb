"""State transitions of VMs (boot, stop, failure) and applications (assignment, removal, completion)."""

import math

from cloudenvs.engine.event_log import NO_HOST
from cloudenvs.envs.consolidation import event_queue
from cloudenvs.envs.consolidation.generator import sample_vm_lifetime_s
from cloudenvs.envs.consolidation.state import (
    BOOT,
    FAILED,
    FAILURE,
    FINISH,
    OFF,
    ON,
    REVIEW,
    START,
    ConsolidationState,
    get_backlog_head,
    get_list_head,
)
from cloudenvs.jit import inline_kernel, kernel
from cloudenvs.kernels import linked_list
from cloudenvs.kernels.linked_list import NEXT


@inline_kernel
def add_energy(state: ConsolidationState, energy_j: float) -> None:
    """Add `energy_j` to the total, and to the failure surge within one period after a failure."""
    state.energy_j += energy_j
    state.surge_j += energy_j * (state.now_s < state.surge_until_s)


@kernel
def set_vm_status(state: ConsolidationState, vm: int, status: int, transition_s: float) -> None:
    """Set the `status` of the empty `vm`, and schedule its failure or repair at `transition_s`."""
    running_delta = int(status == ON) - int(state.status[vm] == ON)
    state.running_vm_count += running_delta
    state.running_cpu += running_delta * state.cpu[vm]
    state.running_memory += running_delta * state.memory[vm]
    state.power_w += running_delta * state.idle_w[vm]
    state.status[vm], state.backlog_changed = status, True
    state.transition_s[vm] = transition_s
    event_queue.schedule_vm_event(state, vm, transition_s)
    update_candidate_vms(state)


@kernel
def update_candidate_vms(state: ConsolidationState) -> None:
    """Mark the running VMs of `state`, and the first stopped VM of each type, as candidates."""
    state.type_has_candidate[:] = False
    for vm in range(len(state.cpu)):
        is_first_off = (state.status[vm] == OFF) & (not state.type_has_candidate[state.vm_type[vm]])
        state.type_has_candidate[state.vm_type[vm]] |= is_first_off
        state.is_candidate[vm] = is_first_off | (state.status[vm] == ON)


@kernel
def boot_vm(state: ConsolidationState, vm: int) -> None:
    """Start `vm`, schedule its failure and charge the boot energy."""
    is_initial_review = state.phase == REVIEW and state.review_count == 0
    boot_s, boot_j = (0.0, 0.0) if is_initial_review else (state.config.boot_s, state.config.boot_j)
    state.ready_s[vm], state.last_change_review[vm] = state.now_s + boot_s, state.review_count
    set_vm_status(state, vm, ON, state.ready_s[vm] + sample_vm_lifetime_s(state, state.boot_count, 0.0))
    state.boot_count += 1
    add_energy(state, boot_j)
    state.record_event(state.now_s, BOOT, -1, NO_HOST, vm, boot_j)


@inline_kernel
def _update_usage(state: ConsolidationState, app: int, vm: int, sign: int) -> None:
    cpu, memory = sign * state.app_cpu[app], sign * state.app_memory[app]
    state.app_count[vm] += sign
    occupied = state.app_count[vm] > 0  # an empty VM gets exact zeros
    state.used_cpu[vm] = (state.used_cpu[vm] + cpu) * occupied
    state.used_memory[vm] = (state.used_memory[vm] + memory) * occupied
    state.arrival_sum_s[vm] = (state.arrival_sum_s[vm] + sign * state.arrival_s[app]) * occupied
    state.total_cpu += cpu
    state.total_memory += memory
    state.power_w += cpu * state.w_per_cpu[vm]


@inline_kernel
def assign_app(state: ConsolidationState, app: int, vm: int, resume_s: float) -> None:
    """Reserve capacity for `app` on `vm` now, and run it from `resume_s`. The delay is charged in advance."""
    charge_delay(state, app, resume_s - state.now_s)
    state.resume_s[app], state.finish_s[app] = resume_s, resume_s + state.remaining_s[app]
    linked_list.append_node(state.links, get_list_head(state, vm), app)
    event_queue.schedule_completion(state, app, vm, len(state.finish_s) + state.step_count)
    _update_usage(state, app, vm, 1)
    state.last_destination = vm


@inline_kernel
def charge_delay(state: ConsolidationState, app: int, delay_s: float) -> None:
    """Add `delay_s` to the downtime if `app` has started, otherwise to the waiting time."""
    if state.has_started[app]:
        state.downtime_s += delay_s
    else:
        state.waiting_s += delay_s


@inline_kernel
def _remove_app(state: ConsolidationState, app: int, vm: int) -> None:
    if not state.has_started[app] and state.resume_s[app] <= state.now_s:
        state.record_event(state.resume_s[app], START, app, NO_HOST, vm, 0.0)
    linked_list.remove_node(state.links, app)
    event_queue.cancel_completion(state, app)
    _update_usage(state, app, vm, -1)


@kernel
def unassign_app(state: ConsolidationState, app: int, vm: int) -> None:
    """Remove the unfinished `app` from `vm`, keep its progress, and refund any delay that has not elapsed."""
    _remove_app(state, app, vm)
    # The clock still stops at the cancelled completion, which affects how the integrals are rounded.
    event_queue.schedule_vm_event(state, vm, min(state.vm_event_s[vm], state.finish_s[app]))
    charge_delay(state, app, min(state.now_s - state.resume_s[app], 0.0))
    state.has_started[app] |= state.resume_s[app] <= state.now_s
    state.completed_s[app] += max(state.now_s - state.resume_s[app], 0.0)
    state.remaining_s[app] = state.finish_s[app] - max(state.now_s, state.resume_s[app])


@inline_kernel
def finish_due_apps(state: ConsolidationState, vm: int) -> None:
    """Remove the completed applications of `vm`, and schedule its failure as its next event."""
    while event_queue.is_completion_due(state, vm):
        app = event_queue.get_next_app(state)
        _remove_app(state, app, vm)
        state.finished_count += 1
        state.record_event(state.now_s, FINISH, app, NO_HOST, vm, 0.0)
    event_queue.schedule_vm_event(state, vm, state.transition_s[vm])
    state.backlog_changed = True


@kernel
def fail_vm(state: ConsolidationState, vm: int) -> None:
    """Fail `vm`, and move its applications to the front of the backlog, in order."""
    head, front = get_list_head(state, vm), state.links[get_backlog_head(state), NEXT]
    while state.app_count[vm]:
        app = state.links[head, NEXT]
        unassign_app(state, app, vm)
        enqueue_app(state, app, front)
        state.failed_vm[app] = vm
    state.failure_count += 1
    state.record_event(state.now_s, FAILURE, -1, NO_HOST, vm, 0.0)
    state.surge_until_s = state.now_s + state.config.period_s
    set_vm_status(state, vm, FAILED, state.now_s + state.config.repair_s)


@inline_kernel
def enqueue_app(state: ConsolidationState, app: int, before: int) -> None:
    """Insert `app` into the backlog, ahead of the node `before`."""
    linked_list.append_node(state.links, before, app)
    update_backlog_counts(state, app, 1)


@inline_kernel
def update_backlog_counts(state: ConsolidationState, app: int, sign: int) -> None:
    """Count `app` as entering the backlog if `sign` is 1, or as leaving it if `sign` is -1."""
    state.down_app_count += sign * state.has_started[app]
    state.waiting_app_count += sign * (not state.has_started[app])
    state.backlog_changed = True


@inline_kernel
def stop_vm(state: ConsolidationState, vm: int) -> None:
    """Switch the empty `vm` off."""
    set_vm_status(state, vm, OFF, math.inf)

"""Applications are placed as they arrive or lose their VM. At each review the policy drains or starts VMs."""

import math

from cloudenvs.engine.event_log import NO_HOST
from cloudenvs.envs.consolidation import event_queue, lifecycle
from cloudenvs.envs.consolidation.generator import sample_applications
from cloudenvs.envs.consolidation.state import (
    ARRIVAL,
    DRAIN,
    MIGRATION,
    NO_OP,
    OFF,
    ON,
    PLACE,
    PLACEMENT,
    REPAIR,
    REVIEW,
    SHUTDOWN,
    ConsolidationObservable,
    ConsolidationState,
    compute_app_size,
    get_backlog_head,
    get_list_head,
    has_capacity,
)
from cloudenvs.jit import inline_kernel, kernel
from cloudenvs.kernels import binary_heap, linked_list
from cloudenvs.kernels.linked_list import NEXT


@kernel
def reset_state(state: ConsolidationState) -> None:
    """Sample the workload of `state`, and run to the first decision."""
    sample_applications(state)
    linked_list.clear_lists(state.links)
    state.transition_s[:] = state.vm_event_s[:] = math.inf
    state.last_change_review[:] = state.last_destination = state.draining_vm = -1
    lifecycle.update_candidate_vms(state)
    state.now_s = state.arrival_s[0]
    state.next_review_s = state.now_s + state.config.period_s
    run_to_decision(state)
    if state.config.initial_review:  # the first application stays in the backlog until the review ends
        state.phase, state.backlog_changed = REVIEW, True


@inline_kernel
def is_valid(state: ConsolidationObservable, action: int) -> bool:
    """Return whether `action` is allowed in the current phase of `state`."""
    if action == NO_OP:
        return state.phase != PLACE
    vm = action - 1
    if state.phase == REVIEW:
        return state.is_candidate[vm] & (state.last_change_review[vm] != state.review_count)
    fits = has_capacity(state, vm, state.app_cpu[state.app], state.app_memory[state.app])
    return state.is_candidate[vm] & (vm != state.draining_vm) & fits


@inline_kernel
def advance_state(state: ConsolidationState, action: int) -> None:
    """Apply the valid `action` to `state`, and run to the next decision."""
    vm = action - 1
    if action != NO_OP and state.status[vm] == OFF:
        lifecycle.boot_vm(state, vm)
    elif action != NO_OP and state.phase == REVIEW:
        start_drain(state, vm)
        return
    if state.phase == DRAIN:
        if action == NO_OP:
            end_drain(state)
        else:
            migrate_app(state, state.app, vm)
            continue_drain(state)
    elif state.phase == PLACE or action == NO_OP:
        if state.phase == PLACE:
            place_app(state, state.app, vm)
        else:
            state.reviewed_cpu = state.total_cpu
        run_to_decision(state)


@inline_kernel
def place_app(state: ConsolidationState, app: int, vm: int) -> None:
    """Move `app` from the backlog to `vm`. A recovery costs a transfer delay and migration energy."""
    linked_list.remove_node(state.links, app)
    lifecycle.update_backlog_counts(state, app, -1)
    lifecycle.assign_app(
        state, app, vm, max(state.now_s, state.ready_s[vm]) + state.is_recovering * state.config.transfer_s
    )
    lifecycle.add_energy(state, state.is_recovering * state.config.migration_j)
    state.migration_count += state.is_recovering
    if state.is_recovering:
        state.record_event(state.now_s, MIGRATION, app, state.failed_vm[app], vm, state.config.migration_j)
    else:
        state.record_event(state.now_s, PLACEMENT, app, NO_HOST, vm, 0.0)


@kernel
def migrate_app(state: ConsolidationState, app: int, vm: int) -> None:
    """Migrate `app` from the draining VM to `vm`.

    A live migration to a booting VM is charged the source's idle power until the boot ends.
    """
    source, ready_s = state.draining_vm, max(state.now_s, state.ready_s[vm])
    resume_s = max(state.now_s, state.resume_s[app])
    lifecycle.unassign_app(state, app, source)
    state.migration_count += 1
    if state.config.migration == "cold":
        lifecycle.assign_app(state, app, vm, ready_s + state.config.transfer_s)
        state.record_event(state.now_s, MIGRATION, app, source, vm, 0.0)
        return
    lifecycle.assign_app(state, app, vm, resume_s)
    source_idle_j = state.idle_w[source] * max(ready_s - state.source_charged_until_s, 0.0)
    lifecycle.add_energy(state, state.config.migration_j + source_idle_j)
    state.record_event(state.now_s, MIGRATION, app, source, vm, state.config.migration_j + source_idle_j)
    state.source_charged_until_s = max(state.source_charged_until_s, ready_s)


@kernel
def start_drain(state: ConsolidationState, vm: int) -> None:
    """Start draining `vm`: order its applications by descending size, then by their time of assignment."""
    state.draining_vm, state.last_change_review[vm] = vm, state.review_count
    state.phase, state.is_recovering, state.source_charged_until_s = DRAIN, False, state.now_s
    app = get_list_head(state, vm)
    binary_heap.clear_heap(state.drain_entries)
    for rank in range(state.app_count[vm]):
        app = state.links[app, NEXT]
        key = -compute_app_size(state, app)
        binary_heap.insert_item(state.drain_entries, state.drain_nodes, app, key, rank)
    continue_drain(state)


@kernel
def continue_drain(state: ConsolidationState) -> None:
    """Select the largest application of `state.draining_vm` for migration, or stop that VM if it is empty."""
    if not binary_heap.get_size(state.drain_entries):
        lifecycle.stop_vm(state, state.draining_vm)
        state.record_event(state.now_s, SHUTDOWN, -1, NO_HOST, state.draining_vm, 0.0)
        end_drain(state)
        return
    state.app = binary_heap.get_min_item(state.drain_entries)
    binary_heap.remove_item(state.drain_entries, state.drain_nodes, state.app)


@inline_kernel
def end_drain(state: ConsolidationState) -> None:
    """Return `state` to the review phase."""
    state.phase, state.draining_vm = REVIEW, -1


@inline_kernel
def select_next_backlog_app(state: ConsolidationState) -> bool:
    """Select the first application in the backlog of `state`, and return whether it fits on any VM."""
    state.app, state.phase, state.backlog_changed = state.links[get_backlog_head(state), NEXT], PLACE, False
    if state.app == get_backlog_head(state):
        return False
    state.is_recovering = state.has_started[state.app]
    for action in range(1, state.action_count):
        if is_valid(state, action):
            return True
    return False


@kernel
def run_to_decision(state: ConsolidationState) -> None:
    """Process the events of `state` in time order, until a decision is due or the episode ends."""
    job_count = len(state.arrival_s)
    while state.finished_count < job_count:
        if state.backlog_changed and select_next_backlog_app(state):
            return
        queued_s = event_queue.get_next_time_s(state)
        arrival_s = state.arrival_s[state.arrived_count] if state.arrived_count < job_count else math.inf
        event_s = min(queued_s, arrival_s)
        if state.next_review_s < event_s:
            if start_review(state, event_s):
                return
        elif queued_s <= arrival_s:
            advance_clock(state, event_s)
            handle_vm_event(state, event_queue.get_next_vm(state))
        else:
            advance_clock(state, event_s)
            admit_app(state, state.arrived_count)
    state.done = True
    state.record_sample(state.now_s)


@inline_kernel
def start_review(state: ConsolidationState, next_event_s: float) -> bool:
    """Start the due review, and return whether it needs a decision.

    While no VM runs, reviews are skipped until `next_event_s`, so idle intervals in a trace take no steps.
    """
    period_s = state.config.period_s
    if not state.running_vm_count:
        state.next_review_s = next_event_s + (state.next_review_s - next_event_s) % period_s
        return False
    advance_clock(state, state.next_review_s)
    state.next_review_s += period_s
    state.review_count += 1
    state.phase = REVIEW
    return True


@inline_kernel
def advance_clock(state: ConsolidationState, time_s: float) -> None:
    """Advance `state` to `time_s`, and accumulate its time integrals."""
    state.record_sample(state.now_s)
    span_s, state.now_s = time_s - state.now_s, time_s
    state.energy_j += state.power_w * span_s
    state.vm_seconds += state.running_vm_count * span_s
    state.waiting_s += state.waiting_app_count * span_s
    state.downtime_s += state.down_app_count * span_s


@inline_kernel
def handle_vm_event(state: ConsolidationState, vm: int) -> None:
    """Process the due event of `vm`: a repair, or application completions and a possible failure."""
    if state.status[vm] != ON:
        lifecycle.stop_vm(state, vm)
        state.record_event(state.now_s, REPAIR, -1, NO_HOST, vm, 0.0)
        return
    lifecycle.finish_due_apps(state, vm)
    if state.transition_s[vm] <= state.now_s:
        lifecycle.fail_vm(state, vm)


@inline_kernel
def admit_app(state: ConsolidationState, app: int) -> None:
    """Make the requests of the arriving `app` observable, and append it to the backlog."""
    state.app_cpu[app], state.app_memory[app] = state.job_cpu[app], state.job_memory[app]
    state.remaining_s[app] = state.duration_s[app]
    state.arrived_count += 1
    state.last_arrival_s = state.now_s
    state.record_event(state.now_s, ARRIVAL, app, NO_HOST, NO_HOST, 0.0)
    lifecycle.enqueue_app(state, app, get_backlog_head(state))

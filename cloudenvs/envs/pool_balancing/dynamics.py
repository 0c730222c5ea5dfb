"""The event loop. Each tick serves alarms, then manual requests; tasks are placed whenever they fit."""

import math

from cloudenvs.engine.event_log import NO_HOST
from cloudenvs.envs.pool_balancing import hosts, task_queue
from cloudenvs.envs.pool_balancing.balance import (
    compute_composite_load,
    has_capacity,
    has_cluster_capacity,
    is_in_alarm,
    update_decision_cache,
)
from cloudenvs.envs.pool_balancing.generator import sample_tasks, sample_ticks_to_event
from cloudenvs.envs.pool_balancing.state import (
    ARRIVAL,
    EVICT,
    MEMORY,
    MIGRATE,
    MIGRATION,
    NO_OP,
    PENDING_ROW,
    PLACE,
    PLACEMENT,
    REPAIR,
    SELECT_CLUSTER,
    START,
    PoolBalancingObservable,
    PoolBalancingState,
    get_displaced_head,
    get_displaced_row,
    get_first_slot,
    get_free_list_head,
    record_vm_event,
)
from cloudenvs.jit import inline_kernel, kernel, prefetch_element
from cloudenvs.kernels import linked_list
from cloudenvs.kernels.linked_list import NEXT
from cloudenvs.kernels.random import get_stream_id
from cloudenvs.kernels.sorting import argmin_branchless

_MANUAL_REQUEST_STREAM = get_stream_id("manual request")


@kernel
def reset_state(state: PoolBalancingState) -> None:
    """Sample the workload of `state`, and run to the first decision."""
    sample_tasks(state)
    task_queue.clear_queue(state)
    linked_list.clear_lists(state.links)
    for node in range(state.displaced_capacity):
        linked_list.append_node(state.links, get_free_list_head(state), node)
    state.progress_rate[:] = 1.0
    state.first_finish_progress_s[:] = state.next_finish_s[:] = math.inf
    for host in range(state.host_count):
        hosts.set_host_availability(state, host, True)
    state.tick_s = state.typical_duration_s / state.config.ticks
    run_to_decision(state)
    update_decision_cache(state)


@inline_kernel
def is_valid(state: PoolBalancingObservable, action: int) -> bool:
    """Return whether `action` is allowed in the current phase of `state`."""
    if action == NO_OP:
        return state.phase == EVICT or state.phase == MIGRATE
    if state.phase == EVICT:
        return action <= state.evictable_count
    if state.phase == SELECT_CLUSTER:
        unit = state.host_count + action - 1
        in_domain = unit < len(state.domain) and state.domain[unit] == state.vm_domain
        return in_domain and has_cluster_capacity(state, unit, state.vm, state.pending_vm_count)
    host = action - 1
    if host >= state.host_count or state.domain[host] != state.vm_domain:
        return False
    allowed = (
        host != state.source_host
        if state.phase == MIGRATE
        else state.vm_cluster < 0 or state.cluster[host] == state.vm_cluster
    )
    return allowed & has_capacity(state, host, state.vm, 1)


@inline_kernel
def advance_state(state: PoolBalancingState, action: int) -> None:
    """Apply the valid `action` to `state`, and run to the next decision."""
    _prefetch_task(state, state.arrived_count)
    apply_action(state, action)
    update_decision_cache(state)


@inline_kernel
def _prefetch_task(state: PoolBalancingState, task: int) -> None:
    """Overlap the cache misses that admitting `task` would have one by one, in a large batch."""
    prefetch_element(state.arrival_s, task)
    prefetch_element(state.duration_s, task)
    prefetch_element(state.job_cpu, task)
    prefetch_element(state.job_memory, task)
    prefetch_element(state.task_network, task)
    prefetch_element(state.task_domain, task)
    prefetch_element(state.task_vm_count, task)


@inline_kernel
def apply_action(state: PoolBalancingState, action: int) -> None:
    """Apply `action`, and run the event loop unless the placement or migration needs another decision."""
    if state.phase == SELECT_CLUSTER:
        state.phase, state.vm_cluster = PLACE, state.host_count + action - 1
        return
    if state.phase == EVICT and action != NO_OP:
        state.phase, state.vm = MIGRATE, state.evictable[action - 1]
        state.was_selected[state.vm] = True
        return
    if state.phase == PLACE:
        hosts.assign_pending_vm(state, action - 1)
        record_vm_event(state, PLACEMENT, PENDING_ROW, NO_HOST, action - 1)
        state.pending_vm_count -= 1
        if state.pending_vm_count:
            state.vm_id[PENDING_ROW] += len(state.arrival_s)
            return
    elif action != NO_OP:
        migrate_vm(state, action - 1)
    if state.phase == EVICT or (state.phase == MIGRATE and state.is_manual):
        state.scan_index += 1
    run_to_decision(state)


@kernel
def migrate_vm(state: PoolBalancingState, host: int) -> None:
    """Migrate `state.vm` from the source host to `host`, and add the migration overhead to its work."""
    hosts.begin_host_update(state, state.source_host)
    hosts.unassign_vm(state, state.vm, state.source_host, PENDING_ROW)
    hosts.end_host_update(state, state.source_host)
    state.work_s[PENDING_ROW] += state.config.migration_ticks * state.tick_s
    hosts.assign_pending_vm(state, host)
    record_vm_event(state, MIGRATION, PENDING_ROW, state.source_host, host)
    state.migration_count += 1


@kernel
def select_next_source_host(state: PoolBalancingState) -> bool:
    """Begin an eviction on the next host in alarm or, after those, with a manual request.

    Returns whether `state` has such a host with an evictable VM.
    """
    while state.scan_index < state.scan_end:
        state.is_manual = state.scan_index >= state.host_count
        host = state.scan_index - state.host_count * state.is_manual
        if _has_manual_request(state, host) if state.is_manual else is_in_alarm(state, host):
            state.phase, state.source_host, state.vm_domain, state.evictable_count = (
                EVICT,
                host,
                state.domain[host],
                0,
            )
            for vm in range(
                get_first_slot(state, host), get_first_slot(state, host) + state.hosted_vm_count[host]
            ):
                state.evictable[state.evictable_count] = vm
                state.evictable_count += not state.was_selected[vm]
            if state.evictable_count:
                return True
        state.scan_index += 1
    return False


@inline_kernel
def _has_manual_request(state: PoolBalancingState, host: int) -> bool:
    return (
        state.manual_request_tick[host] == state.tick
        and compute_composite_load(state, host) > state.config.manual_target
    )


@inline_kernel
def select_next_task(state: PoolBalancingState) -> bool:
    """Begin placing the first displaced VM or queued task that fits, and return whether `state` has one.

    None fitted before, so only hosts in `freed_hosts` are checked.
    """
    while state.freed_count:
        host = state.freed_hosts[state.freed_count - 1]
        if state.queue_length[state.domain[host]] and _dequeue_first_fit(state, host):
            return True
        state.is_freed[host] = False
        state.freed_count -= 1
    return False


@kernel
def _dequeue_first_fit(state: PoolBalancingState, host: int) -> bool:
    """Begin placing the first queue entry that fits on `host`, and return whether there is one."""
    domain = state.domain[host]
    head = get_displaced_head(state, domain)
    node = state.links[head, NEXT] if state.displaced_count else head
    while node != head and not has_capacity(state, host, get_displaced_row(state, node), 1):
        node = state.links[node, NEXT]
    if node != head:
        hosts.dequeue_displaced_vm(state, node)
        _begin_placement(state, domain, 1)
    else:
        task = task_queue.remove_first_fit(state, host)
        if task == task_queue.NO_TASK:
            return False
        _start_task(state, task)
    state.queue_length[domain] -= 1
    state.waiting_count -= 1
    return True


@inline_kernel
def _begin_placement(state: PoolBalancingState, domain: int, vm_count: int) -> None:
    state.vm, state.pending_vm_count, state.vm_domain, state.vm_cluster = PENDING_ROW, vm_count, domain, -1
    state.phase = SELECT_CLUSTER if vm_count > 1 else PLACE


@inline_kernel
def _start_task(state: PoolBalancingState, task: int) -> None:
    """Put the first VM of `task` in `PENDING_ROW`, and begin its placement."""
    task_queue.load_pending_request(state, task)
    state.usage_level[PENDING_ROW] = state.windowed_usage_level[PENDING_ROW] = state.config.mean_use
    state.work_s[PENDING_ROW], state.started_s[PENDING_ROW] = state.duration_s[task], state.arrival_s[task]
    state.vm_id[PENDING_ROW] = task
    _begin_placement(state, state.task_domain[task], state.task_vm_count[task])
    state.record_event(state.now_s, START, task, NO_HOST, NO_HOST, 0.0)


@kernel
def admit_task(state: PoolBalancingState, task: int) -> bool:
    """Begin placing the arriving `task` and return True if it fits; otherwise enqueue it."""
    state.arrived_count += 1
    state.record_event(state.now_s, ARRIVAL, task, NO_HOST, NO_HOST, 0.0)
    domain = state.task_domain[task]
    for host in range(state.host_count):
        if state.domain[host] == domain and task_queue.is_placeable(state, host, task):
            _start_task(state, task)
            return True
    task_queue.insert_task(state, task)
    state.queue_length[domain] += 1
    state.waiting_count += 1
    return False


@kernel
def run_tick(state: PoolBalancingState) -> None:
    """Run one monitoring tick of `state`: outages and usage, then alarms and manual requests."""
    state.tick += 1
    for host in range(state.host_count):
        if state.tick >= state.transition_tick[host] and hosts.can_start_outage(state, host):
            if state.is_up[host]:
                hosts.start_outage(state, host)
            else:
                hosts.set_host_availability(state, host, True)
                state.record_event(state.now_s, REPAIR, -1, NO_HOST, host, 0.0)
        elif state.hosted_vm_count[host]:
            hosts.sample_vm_usage(state, host)
    state.scan_index, state.scan_end = 2 * state.host_count, 0
    for host in range(state.host_count):
        if state.manual_request_tick[host] < state.tick:
            state.manual_request_tick[host] = (
                state.tick
                - 1
                + sample_ticks_to_event(state, state.config.manual_rate, _MANUAL_REQUEST_STREAM, host)
            )
        if state.manual_request_tick[host] == state.tick:
            state.scan_index, state.scan_end = (
                min(state.scan_index, state.host_count + host),
                state.host_count + host + 1,
            )
        if is_in_alarm(state, host):  # migrations from it can put any later host in alarm
            state.scan_index, state.scan_end = (
                min(state.scan_index, host),
                max(state.scan_end, state.host_count),
            )
            state.alarm_count += 1


@kernel
def run_to_decision(state: PoolBalancingState) -> None:
    """Process the events of `state` in time order, until a decision is due or the episode ends."""
    job_count = len(state.arrival_s)
    while state.arrived_count < job_count or state.running_count or state.waiting_count:
        if (state.scan_index < state.scan_end and select_next_source_host(state)) or select_next_task(state):
            return
        host = argmin_branchless(state.next_finish_s)
        arrival_s = state.arrival_s[state.arrived_count] if state.arrived_count < job_count else math.inf
        if not (
            state.running_count or state.waiting_count
        ):  # skip the ticks of an idle interval, but for the last
            state.tick = max(state.tick, int(arrival_s / state.tick_s) - 1)
        time_s = min(state.next_finish_s[host], arrival_s, (state.tick + 1) * state.tick_s)
        advance_clock(state, time_s)
        if time_s == state.next_finish_s[host]:
            hosts.finish_due_vms(state, host)
        elif time_s != arrival_s:
            run_tick(state)
        elif admit_task(state, state.arrived_count):
            return
    state.done = True
    state.record_sample(state.now_s)


@inline_kernel
def advance_clock(state: PoolBalancingState, time_s: float) -> None:
    """Advance `state` to `time_s`, and accumulate its time integrals."""
    state.record_sample(state.now_s)
    span_s, state.now_s = time_s - state.now_s, time_s
    state.imbalance_s += hosts.compute_imbalance(state) * span_s
    state.waiting_s += state.waiting_count * span_s
    state.overload_s += state.overloaded_host_count * span_s
    if state.waiting_count:
        for domain in range(len(state.queue_length)):
            if state.queue_length[domain] and state.up_host_count[domain]:
                used = (
                    state.total_load[domain, MEMORY]
                    / state.total_capacity[domain, MEMORY]
                    / state.config.mean_use
                )
                state.fragmented_s += (1.0 - used) * span_s
                state.queueing_s += span_s

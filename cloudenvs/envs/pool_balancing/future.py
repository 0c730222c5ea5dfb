"""Redraws later tasks, remaining work, outages and manual requests, given the observed past."""

import math

from cloudenvs.envs.common.job_resampling import resample_arrivals, resample_jobs
from cloudenvs.envs.common.jobs import compute_interarrival_s
from cloudenvs.envs.common.running_jobs import sample_remaining_s
from cloudenvs.envs.pool_balancing import hosts
from cloudenvs.envs.pool_balancing.generator import compute_busy_times_s, sample_task_shapes
from cloudenvs.envs.pool_balancing.state import (
    PENDING_ROW,
    PLACE,
    SELECT_CLUSTER,
    PoolBalancingState,
    get_displaced_head,
    get_displaced_row,
    get_first_slot,
    get_task_index,
)
from cloudenvs.jit import kernel
from cloudenvs.kernels.linked_list import NEXT

# A VM's completed work is derived from its old duration. Rounding it keeps that out of the last bits.
WORK_RESOLUTION = 1e-10  # in mean durations
_TO_COMPLETED_WORK, _FIND_MAX_WORK, _TO_REMAINING_WORK = range(3)


@kernel
def resample_future(state: PoolBalancingState) -> None:
    """Redraw from `state.seed` all that policies cannot observe. Usage noise follows the seed by itself."""
    resample_jobs(state, state.arrived_count)
    _resample_unfinished_tasks(state)
    sample_task_shapes(state, state.arrived_count)
    expected_busy_s, sampled_busy_s = compute_busy_times_s(state)
    interarrival_s = compute_interarrival_s(state, expected_busy_s, sampled_busy_s)
    resample_arrivals(state, state.arrived_count, interarrival_s)
    for host in range(state.host_count):
        _reschedule_host_events(state, host)


@kernel
def _has_hidden_duration(state: PoolBalancingState, task: int) -> bool:
    """Return whether no VM of `task` has finished. Its VMs share one duration, which the first reveals."""
    return state.finish_s[task] == 0.0


@kernel
def _resample_unfinished_tasks(state: PoolBalancingState) -> None:
    """Redraw each hidden duration, given that it exceeds the completed work of each of the task's VMs."""
    _update_all_vms(state, _TO_COMPLETED_WORK)
    for task in range(state.arrived_count):
        if _has_hidden_duration(state, task):
            state.duration_s[task] = 0.0
    _update_all_vms(state, _FIND_MAX_WORK)
    for task in range(state.arrived_count):
        if _has_hidden_duration(state, task):
            state.duration_s[task] += sample_remaining_s(state, task, state.duration_s[task])
    _update_all_vms(state, _TO_REMAINING_WORK)


@kernel
def _update_all_vms(state: PoolBalancingState, operation: int) -> None:
    """Apply `operation` to the running and the displaced VMs, and to the one being placed."""
    for host in range(state.host_count):
        elapsed_s = state.now_s - state.updated_s[host]
        progress_s = state.progress_s[host] + elapsed_s * state.progress_rate[host]
        for slot in range(state.hosted_vm_count[host]):
            _update_vm(state, get_first_slot(state, host) + slot, progress_s, operation)
    for domain in range(len(state.queue_length)):
        node = state.links[get_displaced_head(state, domain), NEXT]
        while node != get_displaced_head(state, domain):
            _update_vm(state, get_displaced_row(state, node), 0.0, operation)
            node = state.links[node, NEXT]
    if state.phase == PLACE or state.phase == SELECT_CLUSTER:
        _update_vm(state, PENDING_ROW, 0.0, operation)


@kernel
def _update_vm(state: PoolBalancingState, vm: int, progress_s: float, operation: int) -> None:
    """Apply `operation` to row `vm`, whose host is at `progress_s`.

    Between the first and the last operation, `work_s` holds the VM's completed work.
    """
    task = get_task_index(state, vm)
    if not _has_hidden_duration(state, task):
        return
    if operation == _FIND_MAX_WORK:
        state.duration_s[task] = max(state.duration_s[task], state.work_s[vm])
        return
    state.work_s[vm] = state.duration_s[task] - state.work_s[vm] + progress_s
    if operation == _TO_COMPLETED_WORK:
        resolution_s = WORK_RESOLUTION * state.typical_duration_s
        state.work_s[vm] = round(state.work_s[vm] / resolution_s) * resolution_s


@kernel
def _reschedule_host_events(state: PoolBalancingState, host: int) -> None:
    """Update the next finish time of `host`, and redraw its memoryless outage and manual request."""
    first_finish = math.inf
    for slot in range(state.hosted_vm_count[host]):
        first_finish = min(first_finish, state.work_s[get_first_slot(state, host) + slot])
    state.first_finish_progress_s[host] = first_finish
    finish_s = state.updated_s[host] + (first_finish - state.progress_s[host]) / state.progress_rate[host]
    state.next_finish_s[host] = max(finish_s, state.now_s)
    if state.is_up[host]:
        hosts.schedule_transition(state, host)
    if state.manual_request_tick[host] > state.tick:
        state.manual_request_tick[host] = -1  # the next tick draws it

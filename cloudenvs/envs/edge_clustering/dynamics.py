"""While a task waits and a device is idle, the policy selects a task, its master and workers, or waits."""

import math
from typing import Any

from cloudenvs.engine.event_log import NO_HOST
from cloudenvs.envs.edge_clustering.generator import (
    sample_episode,
    sample_presence,
    sample_serial_fraction,
    sample_sojourn_time_s,
)
from cloudenvs.envs.edge_clustering.state import (
    ARRIVAL,
    CLUSTER_START,
    FAILURE,
    FINISH,
    INTERRUPTION,
    NO_TASK,
    PLACEMENT,
    RELEASE,
    REPAIR,
    SELECT_MASTER,
    SELECT_TASK,
    SELECT_WORKER,
    START,
    WAIT,
    EdgeClusteringObservable,
    EdgeClusteringState,
    compute_run_time_s,
    is_idle,
)
from cloudenvs.jit import inline_kernel, kernel
from cloudenvs.kernels.sorting import argmin_branchless

INTERARRIVAL_DECAY = 0.7
LONG_GAP_CYCLES = 100  # churn is skipped in a trace's gaps of more than this many times uptime plus downtime


@kernel
def reset_state(state: EdgeClusteringState) -> None:
    """Sample an episode into `state`, and advance to the first decision."""
    sample_episode(state)
    state.device_task[:] = NO_TASK
    state.next_churn_device = argmin_branchless(state.next_churn_s)
    advance_to_decision(state)


@inline_kernel
def is_valid(state: EdgeClusteringObservable, action: int) -> bool:
    """Return whether `action` is allowed in the current phase of `state`."""
    if state.phase == SELECT_TASK:
        return state.running_task_count > 0 if action == WAIT else action <= state.window_task_count
    if action == START:
        return state.phase == SELECT_WORKER
    return action <= len(state.speed) and is_idle(state, action - 1)


@inline_kernel
def advance_state(state: EdgeClusteringState, action: int) -> None:
    """Apply `action`, and advance `state` to the next decision or the episode's end."""
    if state.phase == SELECT_TASK:
        if action == WAIT:
            advance_to_decision(state)
        else:
            dequeue_task(state, action - 1)
        return
    if action != START:
        assign_device(state, action - 1)
        if state.idle_device_count and state.worker_count < state.config.max_workers:
            return
    start_cluster(state)
    if not (state.window_task_count and state.idle_device_count):
        advance_to_decision(state)


@inline_kernel
def dequeue_task(state: EdgeClusteringState, window_index: int) -> None:
    """Remove the task at `window_index` from the window of `state`, and begin forming its cluster."""
    state.task, state.phase = state.window[window_index], SELECT_MASTER
    for later_index in range(window_index + 1, state.window_task_count):
        state.window[later_index - 1] = state.window[later_index]
    state.window_task_count -= 1
    state.waiting_task_count -= 1
    fill_window(state)


@inline_kernel
def fill_window(state: EdgeClusteringState) -> None:
    """Move waiting tasks into the free slots of the window of `state`, displaced tasks first."""
    while state.window_task_count < min(len(state.window), state.waiting_task_count):
        if state.overflow_count:
            state.overflow_count -= 1
            state.window[state.window_task_count] = state.overflow[state.overflow_count]
        else:
            state.window[state.window_task_count] = state.next_window_task
            state.next_window_task += 1
        state.window_task_count += 1


@inline_kernel
def assign_device(state: EdgeClusteringState, device: int) -> None:
    """Add `device` to the cluster that `state` is forming, as its master or as a worker."""
    if state.phase == SELECT_MASTER:
        state.master, state.worker_count, state.worker_speed, state.phase = device, 0, 0.0, SELECT_WORKER
    else:
        state.worker_count += 1
        state.worker_speed += state.speed[device]
    state.device_task[device] = state.task
    state.record_event(state.now_s, PLACEMENT, state.task, NO_HOST, device, 0.0)
    update_idle_statistics(state)


@kernel
def update_idle_statistics(state: EdgeClusteringState) -> None:
    """Recompute the count, total speed and maximum speed of the idle devices in `state`."""
    idle_count, total_speed, max_speed = 0, 0.0, 0.0
    for device in range(len(state.speed)):
        speed = is_idle(state, device) * state.speed[device]
        idle_count, total_speed, max_speed = (
            idle_count + (speed > 0.0),
            total_speed + speed,
            max(max_speed, speed),
        )
    state.idle_device_count, state.idle_speed, state.fastest_idle_speed = idle_count, total_speed, max_speed


@kernel
def start_cluster(state: EdgeClusteringState) -> None:
    """Start the cluster that `state` has formed, and add its whole run time to the cost.

    Charging at the start simplifies credit assignment. `interrupt_task` subtracts the unused time.
    """
    run_s = compute_run_time_s(
        state, state.task, state.speed[state.master], state.worker_count, state.worker_speed
    )
    for device in range(len(state.speed)):
        if state.device_task[device] == state.task:
            state.busy_until_s[device] = state.now_s + run_s
            state.compute_start_s[device] = state.now_s + state.worker_count * state.config.formation_s
    state.record_event(state.now_s, CLUSTER_START, state.task, NO_HOST, state.master, 1 + state.worker_count)
    state.flow_time_sum_s += run_s
    state.running_task_count += 1
    state.cluster_count += 1
    state.cluster_size_sum += 1 + state.worker_count
    state.phase = SELECT_TASK


@kernel
def release_cluster(state: EdgeClusteringState, task: int) -> None:
    """Unassign every device of `state` that runs `task`."""
    for device in range(len(state.speed)):
        if state.device_task[device] == task:
            state.device_task[device], state.busy_until_s[device] = NO_TASK, math.inf
            state.record_event(state.now_s, RELEASE, task, device, NO_HOST, 0.0)
    state.running_task_count -= 1


@kernel
def interrupt_task(state: EdgeClusteringState, device: int) -> None:
    """Move the task of `device` to the front of the queue of `state`. It keeps its progress."""
    task, end_s, start_s = (
        state.device_task[device],
        state.busy_until_s[device],
        state.compute_start_s[device],
    )
    if state.now_s > start_s:
        state.work[task] *= (end_s - state.now_s) / (end_s - start_s)
    state.flow_time_sum_s -= end_s - state.now_s
    state.interruption_count += 1
    state.record_event(state.now_s, INTERRUPTION, task, device, NO_HOST, state.work[task])
    release_cluster(state, task)
    if state.window_task_count == len(state.window):
        state.window_task_count -= 1
        state.overflow[state.overflow_count] = state.window[state.window_task_count]
        state.overflow_count += 1
    for window_index in range(state.window_task_count, 0, -1):
        state.window[window_index] = state.window[window_index - 1]
    state.window[0] = task
    state.window_task_count += 1
    state.waiting_task_count += 1


@inline_kernel
def set_presence(state: EdgeClusteringState, device: int, is_present: bool) -> None:
    """Set the presence of `device` in `state` to `is_present`, and record a change."""
    if is_present != state.is_present[device]:
        state.record_event(state.now_s, REPAIR if is_present else FAILURE, NO_TASK, NO_HOST, device, 0.0)
    state.is_present[device] = is_present


@kernel
def toggle_device_presence(state: EdgeClusteringState, device: int) -> None:
    """Make `device` leave or return, and schedule its next churn event in `state`."""
    if state.device_task[device] != NO_TASK:
        interrupt_task(state, device)
    set_presence(state, device, not state.is_present[device])
    state.churn_count[device] += 1
    min_sojourn_s = state.now_s * 2.0**-52  # a shorter one would be lost in rounding, and stop the clock
    state.next_churn_s[device] += max(sample_sojourn_time_s(state, device), min_sojourn_s)
    state.next_churn_device = argmin_branchless(state.next_churn_s)


@kernel
def is_in_long_gap(state: EdgeClusteringState, arrival_s: float) -> bool:
    """Return whether `state` has no task, and its trace has a long gap before the next `arrival_s`."""
    config: Any = state.config
    long_gap_s = LONG_GAP_CYCLES * (config.uptime + config.downtime) * state.typical_duration_s
    return (
        len(state.trace_arrival_s) > 0
        and state.finished_task_count == state.arrived_task_count
        and arrival_s - state.last_arrival_s > long_gap_s
    )


@kernel
def skip_churn(state: EdgeClusteringState, arrival_s: float) -> None:
    """Give the devices of `state` the presence that they have at `arrival_s`, after a long gap."""
    for device in range(len(state.speed)):
        # The counter must not depend on when the policy finished its last task.
        state.churn_count[device] = state.arrived_task_count << 32
        set_presence(state, device, sample_presence(state, device))
        state.next_churn_s[device] = arrival_s + sample_sojourn_time_s(state, device)
    state.next_churn_device = argmin_branchless(state.next_churn_s)


@inline_kernel
def admit_task(state: EdgeClusteringState, task: int) -> None:
    """Append the arriving `task` to the queue of `state`."""
    state.work[task], state.serial_fraction[task] = (
        state.duration_s[task],
        sample_serial_fraction(state, task),
    )
    interarrival_s = state.now_s - state.arrived_s[max(task - 1, 0)]
    state.recent_interarrival_s = interarrival_s + INTERARRIVAL_DECAY * (
        state.recent_interarrival_s - interarrival_s
    )
    state.arrived_s[task] = state.last_arrival_s = state.now_s
    state.record_event(state.now_s, ARRIVAL, task, NO_HOST, NO_HOST, state.work[task])
    state.arrived_task_count += 1
    state.waiting_task_count += 1
    fill_window(state)


@kernel
def advance_to_decision(state: EdgeClusteringState) -> None:
    """Process the events of `state` until a task can start. Simultaneous events are all processed first."""
    job_count, can_start_task = len(state.arrival_s), False
    while state.finished_task_count < job_count:
        device = argmin_branchless(state.busy_until_s)
        arrival_s = (
            state.arrival_s[state.arrived_task_count] if state.arrived_task_count < job_count else math.inf
        )
        time_s = min(state.busy_until_s[device], arrival_s, state.next_churn_s[state.next_churn_device])
        if can_start_task and time_s > state.now_s:
            return
        state.flow_time_sum_s += state.waiting_task_count * (time_s - state.now_s)
        state.now_s = time_s
        if time_s == state.busy_until_s[device]:
            state.finish_s[state.device_task[device]] = time_s
            state.finished_task_count += 1
            state.record_event(time_s, FINISH, state.device_task[device], NO_HOST, NO_HOST, 0.0)
            release_cluster(state, state.device_task[device])
        elif time_s == arrival_s:
            admit_task(state, state.arrived_task_count)
        elif is_in_long_gap(state, arrival_s):
            skip_churn(state, arrival_s)
        else:
            toggle_device_presence(state, state.next_churn_device)
        update_idle_statistics(state)
        can_start_task = state.window_task_count > 0 and state.idle_device_count > 0
    state.done = True

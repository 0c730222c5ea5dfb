"""Jobs arrive one by one, and each VM serves its own first-come, first-served queue."""

import math
import sys

from cloudenvs.engine.event_log import NO_HOST
from cloudenvs.envs.provisioning.generator import sample_episode, schedule_drift, update_vm_load
from cloudenvs.envs.provisioning.metrics import compute_utilization
from cloudenvs.envs.provisioning.observation import estimate_turnaround_s
from cloudenvs.envs.provisioning.state import (
    ARRIVAL,
    FAILURE,
    FINISH,
    PLACEMENT,
    REPORTED_DRIFT_COUNT,
    RUN_DRIFT_COUNT,
    RUN_SPEED,
    RUN_START_S,
    START,
    ProvisioningObservable,
    ProvisioningState,
)
from cloudenvs.jit import inline_kernel, kernel
from cloudenvs.kernels.random import get_stream_id, random_uniform

INTERARRIVAL_DECAY = 0.9
MAX_TIME_S = sys.float_info.max  # later than any run's end, but below the infinity that marks an idle VM
_FAILURE = get_stream_id("run failure")


@kernel
def reset_state(state: ProvisioningState) -> None:
    """Sample an episode into `state`, and advance to the first arrival."""
    sample_episode(state)
    for vm in range(state.action_count):
        publish_readings(state, vm)
    state.now_s = state.arrival_s[0]
    state.estimated_work = state.duration_estimate_s[0]


@kernel
def is_valid(state: ProvisioningObservable, vm: int) -> bool:
    """Return True: every `vm` accepts jobs in every `state`."""
    return True


@inline_kernel
def advance_state(state: ProvisioningState, vm: int) -> None:
    """Dispatch the pending job to `vm`, and advance `state` to the next arrival or the episode's end."""
    charge_expected_turnaround(state, vm, state.job)
    enqueue_job(state, vm, state.job)
    state.job += 1
    state.done = state.job == len(state.arrival_s)
    if state.done:
        state.utilization = compute_utilization(state)
    next_s = MAX_TIME_S if state.done else state.arrival_s[state.job]
    process_runs_until(state, next_s)
    if state.done:
        return
    interarrival_s = next_s - state.now_s
    state.recent_interarrival_s = interarrival_s + INTERARRIVAL_DECAY * (
        state.recent_interarrival_s - interarrival_s
    )
    state.now_s = next_s
    state.estimated_work = state.duration_estimate_s[state.job]
    if next_s > state.next_drift_s:
        update_background_load(state)


@inline_kernel
def charge_expected_turnaround(state: ProvisioningState, vm: int, job: int) -> None:
    """Add the estimated turnaround of `job` on `vm` to the cost in `state`.

    Charging at dispatch simplifies credit assignment. `finish_job` adds the estimation error.
    """
    expected_s = estimate_turnaround_s(state, vm)
    state.finish_s[job] = state.now_s + expected_s
    state.turnaround_sum_s += expected_s


@inline_kernel
def enqueue_job(state: ProvisioningState, vm: int, job: int) -> None:
    """Append `job` to the queue of `vm` in `state`, or start it if `vm` is idle."""
    state.record_event(state.now_s, ARRIVAL, job, NO_HOST, NO_HOST, state.duration_estimate_s[job])
    state.record_event(state.now_s, PLACEMENT, job, NO_HOST, vm, 0.0)
    if state.queue_length[vm]:
        state.next_in_queue[state.last_job[vm]] = job
        state.queued_work[vm] += state.duration_estimate_s[job]
    else:
        start_run(state, vm, job, state.now_s)
    state.last_job[vm] = job
    state.queue_length[vm] += 1
    state.reliability[vm] *= state.config.reliability_memory  # see credit_reliability
    state.active_job_count += 1


@inline_kernel
def start_run(state: ProvisioningState, vm: int, job: int, start_s: float) -> None:
    """Start `job` on `vm` at `start_s`. The run keeps the speed that `vm` now has in `state`."""
    state.record_event(start_s, START, job, NO_HOST, vm, state.true_speed[vm])
    state.running_job[vm] = job
    state.history[vm, RUN_START_S], state.history[vm, RUN_SPEED] = start_s, state.true_speed[vm]
    state.history[vm, RUN_DRIFT_COUNT] = state.drift_count
    state.run_s[vm] = state.duration_s[job] / state.true_speed[vm]
    state.run_end_s[vm] = start_s + state.run_s[vm]
    expected_s = state.duration_estimate_s[job] * state.inverse_speed[vm]
    state.expected_end_s[vm] = start_s + expected_s
    state.overrun_s[vm] = min(state.config.estimate_error, 1.0) * expected_s


@inline_kernel
def process_runs_until(state: ProvisioningState, until_s: float) -> None:
    """End every run of `state` that is due by `until_s`. VMs are independent, so any order works."""
    due_count = 0
    for vm in range(state.action_count):  # branchless, since the condition is unpredictable
        state.due_vms[due_count] = vm
        due_count += state.run_end_s[vm] <= until_s
    for vm in state.due_vms[:due_count]:
        while state.run_end_s[vm] <= until_s:
            end_run(state, vm)


@inline_kernel
def end_run(state: ProvisioningState, vm: int) -> None:
    """End the current run of `vm` in `state`: retry the job if the run failed, or else finish it."""
    job, end_s = state.running_job[vm], state.run_end_s[vm]
    has_failed = (
        random_uniform(state.seed, _FAILURE, job, state.retry_count[vm]) < state.failure_probability[vm]
    )
    state.run_count[vm] += 1
    state.busy_s[vm] += state.run_s[vm]
    if state.config.stale_readings:
        publish_readings(state, vm)
        state.history[vm, REPORTED_DRIFT_COUNT] = state.drift_count
    state.record_event(end_s, FAILURE if has_failed else FINISH, job, NO_HOST, vm, state.run_s[vm])
    if has_failed:
        state.failed_run_count[vm] += 1
        state.retry_count[vm] += 1
        start_run(state, vm, job, end_s)
    else:
        finish_job(state, vm, job, end_s)


@inline_kernel
def finish_job(state: ProvisioningState, vm: int, job: int, end_s: float) -> None:
    """Record in `state` that `job` finished at `end_s`, and start the next job on `vm`."""
    state.turnaround_sum_s += end_s - state.finish_s[job]
    state.finish_s[job] = end_s
    state.finished_job_count += 1
    state.active_job_count -= 1
    state.queue_length[vm] -= 1
    credit_reliability(state, vm, end_s - state.arrival_s[job])
    state.retry_count[vm] = 0
    if state.queue_length[vm]:
        next_job = state.next_in_queue[job]
        state.queued_work[vm] -= state.duration_estimate_s[next_job]
        start_run(state, vm, next_job, end_s)
    else:
        state.run_end_s[vm] = math.inf
        state.queued_work[vm] = state.expected_end_s[vm] = state.overrun_s[vm] = 0.0


@inline_kernel
def credit_reliability(state: ProvisioningState, vm: int, turnaround_s: float) -> None:
    """Raise the reliability of `vm` in `state` if the job had no retry and `turnaround_s` is on time."""
    config = state.config
    is_success = (state.retry_count[vm] == 0) & (turnaround_s <= config.deadline * state.run_s[vm])
    later_job_count = min(state.queue_length[vm], len(state.reliability_weights) - 1)
    state.reliability[vm] += is_success * state.reliability_weights[later_job_count]


@kernel
def update_background_load(state: ProvisioningState) -> None:
    """Update the background load of every VM in `state`, and schedule the next update."""
    state.drift_count += 1
    state.last_drift_s = state.now_s
    schedule_drift(state)
    for vm in range(state.action_count):
        update_vm_load(state, vm, state.drift_count)
        if not state.config.stale_readings:
            publish_readings(state, vm)


@inline_kernel
def publish_readings(state: ProvisioningState, vm: int) -> None:
    """Copy the true speed and load of `vm` to the observable fields of `state`."""
    state.speed[vm] = state.true_speed[vm]
    state.inverse_speed[vm] = 1.0 / state.true_speed[vm]
    for resource in range(3):
        state.reported_load[vm, resource] = state.load[vm, resource]

"""Observation features. The time unit is the typical run: a task of mean size on a device of mean speed."""

import math
from typing import Annotated, NamedTuple

from cloudenvs.envs.edge_clustering.state import (
    SELECT_MASTER,
    SELECT_TASK,
    SELECT_WORKER,
    WAIT,
    EdgeClusteringObservable,
    compute_run_time_s,
)
from cloudenvs.jit import inline_kernel, select_branchless
from cloudenvs.kernels.sorting import argmin_branchless


class CandidateFeatures(NamedTuple):
    """The features of one action: a task, a device or the no-op."""

    is_pass: Annotated[
        float,
        "1 for action 0, which starts the cluster or waits. When it waits, the row describes "
        "the smallest task on the busy device that would finish it first",
    ]
    run_time: Annotated[
        float, "Run time of the task after this action; for a task, on the fastest idle device alone"
    ]
    time_saved: Annotated[
        float, "Fraction of the run time saved by adding this worker, or by waiting for a faster device"
    ]
    efficiency: Annotated[
        float, "The task's work divided by the work that the cluster could do in `run_time`"
    ]
    thrift: Annotated[
        float, "r / (1 + r), where r is the time this worker saves divided by the device time it adds"
    ]
    speed: Annotated[float, "Speed of the device divided by the mean speed"]
    size: Annotated[float, "w / (1 + w), where w is the task's remaining work divided by the mean task size"]
    serial_share: Annotated[float, "Fraction of the task that only its master can run"]
    waited: Annotated[float, "t / (1 + t), where t is the time since the task arrived"]


class ContextFeatures(NamedTuple):
    """The features that all candidates share."""

    picking_task: Annotated[float, "1 if the action selects a task"]
    picking_master: Annotated[float, "1 if the action selects the master"]
    picking_worker: Annotated[float, "1 if the action adds a worker or starts the cluster"]
    queue: Annotated[float, "q / (1 + q), where q is the number of waiting tasks per device"]
    idle: Annotated[float, "Fraction of the total speed that is idle"]
    running: Annotated[float, "Running tasks per device"]
    workers: Annotated[float, "Number of workers in the cluster being formed, divided by 10"]
    next_finish: Annotated[
        float, "t / (1 + t), where t is the time until the next task completes; 1 if none is running"
    ]
    next_freed: Annotated[float, "Fraction of the total speed that the next completion releases"]
    committed: Annotated[
        float, "t / (1 + t), where t is the capacity committed to running tasks over the total speed"
    ]
    queued_work: Annotated[float, "t / (1 + t), where t is the work in the window divided by the total speed"]
    arrival_rate: Annotated[float, "r / (1 + r), where r is the offered load at the recent arrival rate"]
    quiet: Annotated[
        float, "t / (1 + t), where t is the time since the last arrival multiplied by the device count"
    ]


@inline_kernel
def _apply_softsign(value: float) -> float:
    return 1.0 - 1.0 / (1.0 + value)


@inline_kernel
def _get_wait_features(state: EdgeClusteringObservable) -> CandidateFeatures:
    """Describe the smallest task on the busy device that would finish it first."""
    work = math.inf
    for task in state.window[: state.window_task_count]:
        work = min(work, state.work[task])
    best_s, best_speed = math.inf, 0.0  # waiting is valid only while some device is busy
    for device in range(len(state.speed)):
        time_s = state.busy_until_s[device] - state.now_s + work / state.speed[device]
        if time_s < best_s:
            best_s, best_speed = time_s, state.speed[device]
    saved_fraction = 1.0 - best_s * state.fastest_idle_speed / work if work else -1.0
    speed = best_speed * (len(state.speed) / state.total_speed)
    size = work / (work + state.typical_duration_s)
    return CandidateFeatures(
        1.0, best_s * state.inverse_typical_run_s, max(saved_fraction, -1.0), 0.0, 0.0, speed, size, 0.0, 0.0
    )


@inline_kernel
def get_candidate_features(state: EdgeClusteringObservable, action: int) -> CandidateFeatures:
    """Return the features of `action` in the current phase of `state`."""
    if state.phase == SELECT_TASK and action == WAIT:
        return _get_wait_features(state)
    if state.phase == SELECT_TASK:
        task, speed = state.window[action - 1], state.fastest_idle_speed
    else:
        task, speed = state.task, state.speed[action - 1] if action else 0.0
    work, inverse_mean_speed = state.work[task], len(state.speed) / state.total_speed
    time_s, saved_fraction, efficiency, saving_ratio = work / speed if action else 0.0, 0.0, 1.0, 0.0
    if state.phase == SELECT_WORKER:
        master_speed = state.speed[state.master]
        before_s = compute_run_time_s(state, task, master_speed, state.worker_count, state.worker_speed)
        time_s = compute_run_time_s(
            state, task, master_speed, state.worker_count + (action > 0), state.worker_speed + speed
        )
        saved_fraction = max(1.0 - time_s / before_s, -1.0) if before_s else 0.0
        cluster_speed = master_speed + state.worker_speed
        efficiency = work / (time_s * (cluster_speed + speed)) if time_s else 1.0
        if time_s < before_s:
            added_s = (
                max(time_s * (cluster_speed + speed) - before_s * cluster_speed, 0.0) * inverse_mean_speed
            )
            saving_ratio = (before_s - time_s) / (before_s - time_s + added_s)
    return CandidateFeatures(
        is_pass=1.0 * (action == 0),
        run_time=time_s * state.inverse_typical_run_s,
        time_saved=saved_fraction,
        efficiency=efficiency,
        thrift=saving_ratio,
        speed=speed * inverse_mean_speed,
        size=work / (work + state.typical_duration_s),
        serial_share=state.serial_fraction[task],
        waited=_apply_softsign((state.now_s - state.arrived_s[task]) * state.inverse_typical_run_s),
    )


@inline_kernel
def get_context_features(state: EdgeClusteringObservable) -> ContextFeatures:
    """Return the context features of `state`."""
    device_count, next_s = len(state.speed), state.busy_until_s[argmin_branchless(state.busy_until_s)]
    freed_speed = committed_work = queued_work = 0.0
    for device in range(device_count):
        until_s, speed = state.busy_until_s[device], state.speed[device]
        freed_speed += select_branchless(until_s == next_s, speed, 0.0)
        committed_work += select_branchless(until_s < math.inf, speed * (until_s - state.now_s), 0.0)
    for task in state.window[: state.window_task_count]:
        queued_work += state.work[task]
    inverse_typical_work = 1.0 / (device_count * state.typical_duration_s)
    return ContextFeatures(
        picking_task=state.phase == SELECT_TASK,
        picking_master=state.phase == SELECT_MASTER,
        picking_worker=state.phase == SELECT_WORKER,
        queue=state.waiting_task_count / (state.waiting_task_count + device_count),
        idle=state.idle_speed / state.total_speed,
        running=state.running_task_count / device_count,
        workers=0.1 * state.worker_count * (state.phase == SELECT_WORKER),
        next_finish=_apply_softsign((next_s - state.now_s) * state.inverse_typical_run_s),
        next_freed=freed_speed / state.total_speed * (state.running_task_count > 0),
        committed=_apply_softsign(committed_work * inverse_typical_work),
        queued_work=_apply_softsign(queued_work * inverse_typical_work),
        arrival_rate=1.0 / (1.0 + state.recent_interarrival_s * device_count * state.inverse_typical_run_s),
        quiet=_apply_softsign(
            (state.now_s - state.last_arrival_s) * device_count * state.inverse_typical_run_s
        ),
    )

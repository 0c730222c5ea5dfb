"""The observable state in real units, for `@state_policy`."""

from typing import Annotated, NamedTuple

import numpy as np

from cloudenvs.envs.provisioning.state import RUN_START_S, ProvisioningState
from cloudenvs.jit import Float64Array, Int64Array
from cloudenvs.jit.cache import compile_entry_point, get_array_type


class ClusterState(NamedTuple):
    """The VMs and their jobs. Action `i` dispatches the pending job to VM `i`."""

    time_s: Annotated[float, "The time of the decision, at which the pending job arrived"]
    job: Annotated[int, "Index of the pending job, in order of arrival"]
    work_s: Annotated[float, "Estimated run time of the pending job at speed 1"]
    mean_work_s: Annotated[float, "Mean run time of a job at speed 1"]
    speed: Annotated[Float64Array, "Per VM (action `i` is VM `i`): reported speed, slowdown included"]
    speed_rank: Annotated[Float64Array, "Per VM: fraction of VMs with a lower nominal speed"]
    background_load: Annotated[Float64Array, "Per VM: reported fractions of CPU, memory and network in use"]
    queue_length: Annotated[Int64Array, "Per VM: number of jobs, the running one included"]
    backlog_s: Annotated[Float64Array, "Per VM: estimated time until it is free"]
    run_start_s: Annotated[Float64Array, "Per VM: start time of the current run; NaN while it is idle"]
    reliability: Annotated[Float64Array, "Per VM: moving average of on-time completions without a retry"]
    run_count: Annotated[Int64Array, "Per VM: number of runs that have ended"]
    failed_run_count: Annotated[Int64Array, "Per VM: number of runs that have failed"]
    busy_s: Annotated[Float64Array, "Per VM: total length of the runs that have ended"]
    job_index: Annotated[Int64Array, "Per running or queued job, by VM and then in queue order: its index"]
    job_host: Annotated[Int64Array, "Per such job: its VM"]
    job_arrival_s: Annotated[Float64Array, "Per such job: its arrival time"]
    job_work_s: Annotated[Float64Array, "Per such job: its estimated run time at speed 1"]


def _copy_queues(
    first_jobs: Int64Array, queue_lengths: Int64Array, next_in_queue: Int64Array, output: Int64Array
) -> None:
    index = 0
    for vm in range(len(first_jobs)):
        job = first_jobs[vm]
        for _ in range(queue_lengths[vm]):
            output[index], job = job, next_in_queue[job]
            index += 1


def get_cluster_state(state: ProvisioningState) -> ClusterState:
    """Return what a dispatcher can observe of `state`."""
    queue_length, jobs = state.queue_length, np.empty(state.active_job_count, np.int64)
    copy_queues = compile_entry_point("cluster state", _copy_queues, *[get_array_type(int)] * 4).call
    copy_queues(state.running_job, queue_length, state.next_in_queue, jobs)
    running_s = np.maximum(state.expected_end_s - state.now_s, state.overrun_s)
    return ClusterState(
        time_s=state.now_s,
        job=state.job,
        work_s=state.estimated_work,
        mean_work_s=state.typical_duration_s,
        speed=state.speed,
        speed_rank=state.speed_rank,
        background_load=state.reported_load,
        queue_length=queue_length,
        backlog_s=running_s + state.queued_work * state.inverse_speed,
        run_start_s=np.where(queue_length, state.history[:, RUN_START_S], np.nan),
        reliability=state.reliability,
        run_count=state.run_count,
        failed_run_count=state.failed_run_count,
        busy_s=state.busy_s,
        job_index=jobs,
        job_host=np.arange(len(queue_length)).repeat(queue_length),
        job_arrival_s=state.arrival_s[jobs],
        job_work_s=state.duration_estimate_s[jobs],
    )

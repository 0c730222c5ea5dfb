"""The state of one cluster of VMs. Work is in seconds at speed 1."""

from cloudenvs.engine.definition import ObservableState
from cloudenvs.envs.common.jobs import WorkloadState
from cloudenvs.envs.provisioning.config import ProvisioningConfig
from cloudenvs.jit import Float64Array, Int64Array, array_field, shared_field

CPU, MEMORY, NETWORK = range(3)
# Columns of `history`: the time, true speed and `drift_count` at the start of the VM's run, and `drift_count`
# at its last stale reading.
RUN_START_S, RUN_SPEED, RUN_DRIFT_COUNT, REPORTED_DRIFT_COUNT = range(4)
ARRIVAL, PLACEMENT, START, FAILURE, FINISH = range(5)  # see `recorder.EVENT_KINDS`


class ProvisioningObservable(ObservableState):
    """The fields that policies and observations may read."""

    config: ProvisioningConfig
    typical_duration_s: float = shared_field()

    estimated_work: float  # of the pending job, which the next action dispatches
    active_job_count: int  # running or queued
    mean_speed: float
    inverse_mean_speed: float
    inverse_typical_run_s: float  # mean_speed / typical_duration_s; normalizes times in features
    recent_interarrival_s: float  # exponential moving average

    speed_rank: Float64Array = array_field("vms")  # the fraction of VMs with a lower nominal speed
    speed: Float64Array = array_field("vms")  # as last reported, slowdown included
    inverse_speed: Float64Array = array_field("vms")
    reported_load: Float64Array = array_field("vms", 3)
    queue_length: Int64Array = array_field("vms")  # the running job included
    queued_work: Float64Array = array_field("vms")  # estimated, behind the running job
    expected_end_s: Float64Array = array_field("vms")  # of the running job, by its estimate
    overrun_s: Float64Array = array_field("vms")  # the minimum estimate of the running job's remaining time
    reliability: Float64Array = array_field("vms")  # moving average of first-run, on-time completions
    run_count: Int64Array = array_field("vms")
    failed_run_count: Int64Array = array_field("vms")
    busy_s: Float64Array = array_field("vms")  # the total duration of ended runs


class ProvisioningState(WorkloadState, ProvisioningObservable):
    """All fields, including true job sizes, true speeds and future arrivals."""

    fixed_speeds: Float64Array = shared_field(1)  # empty if speeds are sampled
    reliability_weights: Float64Array = shared_field(1)  # a job's weight, by the number of later jobs
    duration_quantiles_s: Float64Array = shared_field(1)  # of the trace; empty unless estimates have errors

    job: int  # the index of the pending job
    finished_job_count: int
    turnaround_sum_s: float  # actual for finished jobs, estimated for the others
    capacity: float  # work finished per second, after slowdowns and retries
    mean_interarrival_s: float
    utilization: float  # as of the last arrival
    drift_count: int
    last_drift_s: float
    next_drift_s: float

    nominal_speed: Float64Array = array_field("vms")
    true_speed: Float64Array = array_field("vms")
    failure_probability: Float64Array = array_field("vms")
    mean_load: Float64Array = array_field("vms", 3)
    load: Float64Array = array_field("vms", 3)
    running_job: Int64Array = array_field("vms")
    last_job: Int64Array = array_field("vms")
    retry_count: Int64Array = array_field("vms")  # of the running job
    run_s: Float64Array = array_field("vms")
    run_end_s: Float64Array = array_field("vms")  # infinite while idle
    due_vms: Int64Array = array_field("vms")  # scratch buffer

    # What `resample_future` conditions on. One wide array is laid out after those that every step reads.
    history: Float64Array = array_field("vms", 4)

    duration_estimate_s: Float64Array = array_field("jobs")
    next_in_queue: Int64Array = array_field("jobs")
    finish_s: Float64Array = array_field("jobs")  # estimated at dispatch, replaced at completion

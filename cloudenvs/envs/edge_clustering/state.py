"""The state of one edge site. Work is in seconds at speed 1."""

from cloudenvs.engine.definition import ObservableState
from cloudenvs.envs.common.jobs import WorkloadState
from cloudenvs.envs.edge_clustering.config import EdgeClusteringConfig
from cloudenvs.jit import BoolArray, Float64Array, Int64Array, array_field, inline_kernel, shared_field

SELECT_TASK, SELECT_MASTER, SELECT_WORKER = range(3)
WAIT = START = 0  # action i + 1 is device i, or index i of the window
NO_TASK = -1
# See `recorder.EVENT_KINDS`.
ARRIVAL, PLACEMENT, CLUSTER_START, FINISH, INTERRUPTION, RELEASE, FAILURE, REPAIR = range(8)


class EdgeClusteringObservable(ObservableState):
    """The fields that policies and observations may read."""

    config: EdgeClusteringConfig
    typical_duration_s: float = shared_field()

    phase: int
    total_speed: float
    inverse_typical_run_s: float  # mean speed / typical_duration_s; normalizes times in features
    idle_device_count: int
    idle_speed: float
    fastest_idle_speed: float
    running_task_count: int
    waiting_task_count: int  # in the window and behind it
    last_arrival_s: float
    recent_interarrival_s: float  # exponential moving average

    # The cluster that is being formed.
    task: int
    master: int
    worker_count: int
    worker_speed: float

    speed: Float64Array = array_field("devices")
    devices_by_speed: Int64Array = array_field("devices")  # fastest first
    is_present: BoolArray = array_field("devices")
    device_task: Int64Array = array_field("devices")  # NO_TASK while it is idle or absent
    busy_until_s: Float64Array = array_field("devices")  # infinite unless it runs a task

    window_task_count: int
    window: Int64Array = array_field("window")  # the first `window_task_count` are tasks, oldest first
    work: Float64Array = array_field("jobs")  # remaining; zero until the task arrives
    serial_fraction: Float64Array = array_field("jobs")
    arrived_s: Float64Array = array_field("jobs")


class EdgeClusteringState(WorkloadState, EdgeClusteringObservable):
    """All fields, including future arrivals and device churn."""

    fixed_speeds: Float64Array = shared_field(1)

    arrived_task_count: int
    next_window_task: int  # the oldest task that has never been in the window
    finished_task_count: int
    next_churn_device: int  # the device that leaves or returns next

    next_churn_s: Float64Array = array_field("devices")
    churn_count: Int64Array = array_field("devices")
    compute_start_s: Float64Array = array_field("devices")  # when the device's cluster finishes forming
    overflow: Int64Array = array_field("jobs")  # a stack of tasks displaced from the window by interruptions
    overflow_count: int
    finish_s: Float64Array = array_field("jobs")

    flow_time_sum_s: float  # waiting time so far, plus run time until each planned end
    cluster_count: int
    cluster_size_sum: int
    interruption_count: int


@inline_kernel
def is_idle(state: EdgeClusteringObservable, device: int) -> bool:
    """Return whether `device` is present and unassigned in `state`."""
    return state.is_present[device] & (state.device_task[device] == NO_TASK)


@inline_kernel
def compute_run_time_s(
    state: EdgeClusteringObservable, task: int, master_speed: float, worker_count: int, worker_speed: float
) -> float:
    """Return the time that a cluster needs for a task, including its formation.

    Args:
        state: The observable state.
        task: The index of the task.
        master_speed: The speed of the master.
        worker_count: The number of workers.
        worker_speed: The total speed of the workers.
    """
    config, serial_fraction = state.config, state.serial_fraction[task]
    effective_master_speed = master_speed * (1.0 - config.coordination * (worker_count > 0))
    computing_s = state.work[task] * (
        serial_fraction / effective_master_speed
        + (1.0 - serial_fraction) / (effective_master_speed + worker_speed)
    )
    return worker_count * config.formation_s + computing_s * (1.0 + worker_count * config.communication)

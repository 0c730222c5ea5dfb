"""The observable state in real units, for `@state_policy`."""

from typing import Annotated, NamedTuple

from cloudenvs.engine.event_log import NO_HOST
from cloudenvs.envs.edge_clustering.state import NO_TASK, SELECT_TASK, SELECT_WORKER, EdgeClusteringObservable
from cloudenvs.jit import BoolArray, Float64Array, Int64Array

_PHASE_NAMES = ("task", "master", "worker")


class ClusterState(NamedTuple):
    """The devices, the window of waiting tasks and the cluster that is being formed."""

    time_s: Annotated[float, "The time of the decision"]
    phase: Annotated[
        str,
        'What action `i + 1` selects: `"task"` (index `i` of the window; action 0 waits), `"master"` '
        '(device `i`) or `"worker"` (device `i`; action 0 starts the cluster)',
    ]
    task: Annotated[int, "The task whose cluster is being formed, numbered by arrival; -1 if there is none"]
    work_s: Annotated[float, "Remaining run time of that task at speed 1; 0 if there is none"]
    serial_fraction: Annotated[float, "Fraction of that task that only its master can run"]
    master: Annotated[int, "The master of that cluster; -1 until it is selected"]
    worker_count: Annotated[int, "Number of workers in that cluster"]
    mean_work_s: Annotated[float, "Mean run time of a task at speed 1"]
    waiting_task_count: Annotated[int, "Number of waiting tasks, in the window and behind it"]
    speed: Annotated[Float64Array, "Per device: its speed"]
    is_present: Annotated[BoolArray, "Per device: False while it has left the site"]
    device_task: Annotated[Int64Array, "Per device: the task whose cluster it is in, or -1"]
    busy_until_s: Annotated[Float64Array, "Per device: planned end of its task; infinite unless it runs one"]
    window_task: Annotated[Int64Array, "Per task in the window: its number"]
    window_work_s: Annotated[Float64Array, "Per task in the window: its remaining run time at speed 1"]
    window_serial_fraction: Annotated[Float64Array, "Per task in the window: its serial fraction"]
    window_arrival_s: Annotated[Float64Array, "Per task in the window: its arrival time"]


def get_cluster_state(state: EdgeClusteringObservable) -> ClusterState:
    """Return what a scheduler can observe of `state`."""
    window = state.window[: state.window_task_count]
    has_task, has_master = state.phase != SELECT_TASK, state.phase == SELECT_WORKER
    return ClusterState(
        time_s=state.now_s,
        phase=_PHASE_NAMES[state.phase],
        task=state.task if has_task else NO_TASK,
        work_s=float(state.work[state.task]) if has_task else 0.0,
        serial_fraction=float(state.serial_fraction[state.task]) if has_task else 0.0,
        master=state.master if has_master else NO_HOST,
        worker_count=state.worker_count if has_master else 0,
        mean_work_s=state.typical_duration_s,
        waiting_task_count=state.waiting_task_count,
        speed=state.speed,
        is_present=state.is_present,
        device_task=state.device_task,
        busy_until_s=state.busy_until_s,
        window_task=window,
        window_work_s=state.work[window],
        window_serial_fraction=state.serial_fraction[window],
        window_arrival_s=state.arrived_s[window],
    )

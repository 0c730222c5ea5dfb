"""Rules that add idle devices to a cluster fastest first, and differ in the cluster size."""

from pydantic import Field

from cloudenvs.engine.rule import Rule
from cloudenvs.envs.edge_clustering.state import (
    SELECT_MASTER,
    SELECT_TASK,
    START,
    WAIT,
    EdgeClusteringObservable,
    compute_run_time_s,
    is_idle,
)
from cloudenvs.jit import Int64Array, inline_kernel


@inline_kernel
def select_first_idle(state: EdgeClusteringObservable, devices: Int64Array) -> int:
    """Return the action of the first of `devices` that is idle in `state`, or START if none is."""
    for device in devices:
        if is_idle(state, device):
            return device + 1
    return START


@inline_kernel
def select_task_by_work(state: EdgeClusteringObservable, sign: float) -> int:
    """Return the action of the smallest task in the window of `state`, or the largest if `sign` is -1."""
    best_index = 0
    for window_index in range(1, state.window_task_count):
        if sign * state.work[state.window[window_index]] < sign * state.work[state.window[best_index]]:
            best_index = window_index
    return best_index + 1


class ShortestFirst(Rule):
    """Base of the rules that start the smallest task on the fastest idle devices."""

    def select_task(self, state: EdgeClusteringObservable) -> int:
        """Return the action of the task to start in `state`, or WAIT."""
        return select_task_by_work(state, 1.0)

    def should_add_worker(self, state: EdgeClusteringObservable, worker: int) -> bool:
        """Return whether to add device `worker` to the cluster that `state` is forming."""
        raise NotImplementedError

    def select_action(self, state: EdgeClusteringObservable) -> int:
        if state.phase == SELECT_TASK:
            return self.select_task(state)
        action = select_first_idle(state, state.devices_by_speed)
        return action if state.phase == SELECT_MASTER or self.should_add_worker(state, action - 1) else START


class SingleCluster(ShortestFirst):
    """The paper's reference policy: runs tasks in arrival order, each on all devices."""

    def select_task(self, state: EdgeClusteringObservable) -> int:
        return WAIT if state.running_task_count and state.idle_device_count <= state.config.max_workers else 1

    def should_add_worker(self, state: EdgeClusteringObservable, worker: int) -> bool:
        return True


class FixedSize(ShortestFirst):
    """Runs the smallest task on a master and up to `workers` workers."""

    workers: int = Field(
        2, ge=0, le=100_000, description="Number of workers per cluster, if enough devices are idle"
    )

    def should_add_worker(self, state: EdgeClusteringObservable, worker: int) -> bool:
        return state.worker_count < self.workers


class Adaptive(ShortestFirst):
    """Adds a worker while the run time saved exceeds a price times the device time added."""

    base_price: float = Field(0.084, ge=0, le=100, description="Price of device time when no task is waiting")
    queue_price: float = Field(2.57, ge=0, le=100, description="Price increase per waiting task per device")
    busy_price: float = Field(
        0.033, ge=0, le=100, description="Price increase per fraction of the total speed that is not idle"
    )
    length_price: float = Field(
        0.075, ge=0, le=100, description="Price increase per typical run of the task's run time"
    )
    wait_price: float = Field(
        0.65, ge=0.01, le=1e6, description="Weight of the time spent waiting for a faster device"
    )

    def select_task(self, state: EdgeClusteringObservable) -> int:
        """Wait if a busy device in `state` would finish the task sooner, counting the weighted wait."""
        action = select_task_by_work(state, 1.0)
        work = state.work[state.window[action - 1]]
        wait_price = self.wait_price * (1.0 + state.waiting_task_count)
        for device in range(len(state.speed)):
            deferred_s = wait_price * (state.busy_until_s[device] - state.now_s) + work / state.speed[device]
            if deferred_s < work / state.fastest_idle_speed:
                return WAIT
        return action

    def should_add_worker(self, state: EdgeClusteringObservable, worker: int) -> bool:
        device_count, effective_master_speed = len(state.speed), state.speed[state.master]
        before_s = compute_run_time_s(
            state, state.task, effective_master_speed, state.worker_count, state.worker_speed
        )
        after_s = compute_run_time_s(
            state,
            state.task,
            effective_master_speed,
            state.worker_count + 1,
            state.worker_speed + state.speed[worker],
        )
        speed = effective_master_speed + state.worker_speed
        added_device_time_s = (
            (after_s * (speed + state.speed[worker]) - before_s * speed) * device_count / state.total_speed
        )
        price = self.base_price + self.queue_price * state.waiting_task_count / device_count
        price += self.busy_price * (1.0 - state.idle_speed / state.total_speed)
        length = after_s * state.inverse_typical_run_s
        return before_s - after_s > (price + self.length_price * length) * added_device_time_s

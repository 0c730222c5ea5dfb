"""The paper's baselines that run each task on one device. Its experiment has no cloud or deadlines."""

import math
from typing import Literal

from pydantic import Field

from cloudenvs.engine.rule import Rule
from cloudenvs.envs.edge_clustering.state import (
    NO_TASK,
    SELECT_MASTER,
    SELECT_TASK,
    START,
    WAIT,
    EdgeClusteringObservable,
    is_idle,
)
from cloudenvs.jit import Float64Array, Int64Array, array_field
from cloudenvs.kernels.sorting import sort_by_key
from cloudenvs_baselines.edge_clustering.clusters import select_first_idle


class ListScheduler(Rule):
    """Schedules the window's tasks in `order`, and starts the first whose assigned device is idle."""

    order: Literal["arrival", "shortest", "longest"] = Field(
        "longest", description="Order in which tasks are scheduled: `arrival`, `shortest` or `longest`"
    )

    window_indices: Int64Array = array_field("window")
    sort_keys: Float64Array = array_field("window")
    free_s: Float64Array = array_field("devices")
    device: int

    def select_action(self, state: EdgeClusteringObservable) -> int:
        if state.phase == SELECT_TASK:
            return self.select_task(state)
        if state.phase == SELECT_MASTER:
            return (
                self.device + 1
                if is_idle(state, self.device)
                else select_first_idle(state, state.devices_by_speed)
            )
        return START

    def select_task(self, state: EdgeClusteringObservable) -> int:
        """Return the action of the first task in `state` that is scheduled on an idle device, or WAIT."""
        for device in range(len(state.speed)):
            free_s = state.now_s if state.device_task[device] == NO_TASK else state.busy_until_s[device]
            self.free_s[device] = free_s if state.is_present[device] else math.inf
        sign = 0.0 if self.order == "arrival" else 1.0 if self.order == "shortest" else -1.0
        for window_index in range(state.window_task_count):
            self.window_indices[window_index], self.sort_keys[window_index] = (
                window_index,
                sign * state.work[state.window[window_index]],
            )
        sort_by_key(self.window_indices[: state.window_task_count], self.sort_keys)
        for window_index in self.window_indices[: state.window_task_count]:
            work = state.work[state.window[window_index]]
            self.device = self.find_earliest_finish_device(state, 0.0 if self.order == "arrival" else work)
            if is_idle(state, self.device):
                return window_index + 1
            self.free_s[self.device] += work / state.speed[self.device]
        return WAIT

    def find_earliest_finish_device(self, state: EdgeClusteringObservable, work: float) -> int:
        """Return the device of `state` that would finish `work` first, given the schedule so far."""
        best_device, best_s = 0, math.inf
        for device in state.devices_by_speed:
            run_s = work / state.speed[device]
            if state.now_s + run_s >= best_s:  # the remaining devices are slower
                break
            finish_s = self.free_s[device] + run_s
            if finish_s < best_s:
                best_device, best_s = device, finish_s
        return best_device

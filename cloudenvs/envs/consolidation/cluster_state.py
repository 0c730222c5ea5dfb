"""The observable state in real units, for `@state_policy`."""

from typing import Annotated, NamedTuple

import numpy as np

from cloudenvs.envs.consolidation.state import FAILED, ON, REVIEW, ConsolidationState, get_list_head
from cloudenvs.envs.rendering.text import iterate_linked_list
from cloudenvs.jit import BoolArray, Float64Array, Int64Array

_PHASE_NAMES = ("placing", "reviewing", "draining")


class ClusterState(NamedTuple):
    """The VMs and their applications. Action i + 1 is VM i. CPU and memory are in the units of `machines`."""

    time_s: Annotated[float, "The time of the decision, in seconds"]
    phase: Annotated[str, "`placing`, `reviewing` or `draining`"]
    review: Annotated[int, "Number of periodic reviews so far"]
    pending_app: Annotated[int, "The application that needs a VM, by arrival order; -1 when `reviewing`"]
    pending_cpu: Annotated[float, "Its CPU request"]
    pending_memory: Annotated[float, "Its memory request"]
    draining_vm: Annotated[int, "The VM that it leaves when `draining`; otherwise -1"]
    last_destination: Annotated[int, "The VM that last received an application, or -1"]
    backlog_length: Annotated[int, "Number of applications without a VM"]

    is_on: Annotated[BoolArray, "By VM: whether it is booting or running"]
    is_failed: Annotated[BoolArray, "By VM: whether it is under repair"]
    ready_s: Annotated[Float64Array, "By VM: the time at which its latest boot ends, in seconds"]
    cpu: Annotated[Float64Array, "By VM: CPU capacity"]
    memory: Annotated[Float64Array, "By VM: memory capacity"]
    used_cpu: Annotated[Float64Array, "By VM: the sum of its applications' CPU requests"]
    used_memory: Annotated[Float64Array, "By VM: the sum of its applications' memory requests"]
    idle_w: Annotated[Float64Array, "By VM: power when on and empty, in watts"]
    full_w: Annotated[Float64Array, "By VM: power at full CPU, in watts"]

    app: Annotated[Int64Array, "By application on a VM: its index in arrival order"]
    app_vm: Annotated[Int64Array, "By application on a VM: that VM"]
    app_cpu: Annotated[Float64Array, "By application on a VM: CPU request"]
    app_memory: Annotated[Float64Array, "By application on a VM: memory request"]
    app_arrival_s: Annotated[Float64Array, "By application on a VM: arrival time, in seconds"]


def get_cluster_state(state: ConsolidationState) -> ClusterState:
    """Return what an operator could monitor in `state`."""
    links, first_head = state.links, get_list_head(state, 0)
    occupied_vms = np.flatnonzero(state.app_count)
    apps = np.array(
        [app for vm in occupied_vms.tolist() for app in iterate_linked_list(links, first_head + vm)], np.int64
    )
    has_pending_app = state.phase != REVIEW and not state.done
    return ClusterState(
        time_s=state.now_s,
        phase=_PHASE_NAMES[state.phase],
        review=state.review_count,
        pending_app=state.app if has_pending_app else -1,
        pending_cpu=float(state.app_cpu[state.app]) if has_pending_app else 0.0,
        pending_memory=float(state.app_memory[state.app]) if has_pending_app else 0.0,
        draining_vm=state.draining_vm,
        last_destination=state.last_destination,
        backlog_length=state.waiting_app_count + state.down_app_count,
        is_on=state.status == ON,
        is_failed=state.status == FAILED,
        ready_s=state.ready_s,
        cpu=state.cpu,
        memory=state.memory,
        used_cpu=state.used_cpu,
        used_memory=state.used_memory,
        idle_w=state.idle_w,
        full_w=state.idle_w + state.w_per_cpu * state.cpu,
        app=apps,
        app_vm=occupied_vms.repeat(state.app_count[occupied_vms]),
        app_cpu=state.app_cpu[apps],
        app_memory=state.app_memory[apps],
        app_arrival_s=state.arrival_s[apps],
    )

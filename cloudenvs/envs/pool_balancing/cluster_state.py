"""The observable state in real units, for `@state_policy`."""

from typing import Annotated, NamedTuple

import numpy as np

from cloudenvs.envs.pool_balancing.state import EVICT, MEMORY, MIGRATE, PoolBalancingState, get_first_slot
from cloudenvs.jit import BoolArray, Float64Array, Int64Array

_PHASE_NAMES = ("placing", "clustering", "evicting", "moving")


class ClusterState(NamedTuple):
    """The hosts and their VMs. Resources are CPU, memory and network, in the units of `machines`."""

    time_s: Annotated[float, "The time of the decision, in seconds"]
    phase: Annotated[str, "`placing`, `clustering`, `evicting` or `moving`"]
    domain: Annotated[int, "The domain of the decision"]
    pending_vm_count: Annotated[int, "Number of equal VMs that need a host; 0 when `evicting`"]
    pending_request: Annotated[Float64Array, "By resource: the request of each"]
    pending_load: Annotated[Float64Array, "By resource: the windowed usage of each"]
    source_host: Annotated[int, "The host that a VM leaves when `evicting` or `moving`; otherwise -1"]
    evictable_vms: Annotated[Int64Array, "When `evicting`: action i + 1 selects this index of the VM arrays"]
    queue_length: Annotated[Int64Array, "By domain: number of queued tasks and displaced VMs"]

    is_up: Annotated[BoolArray, "By host: False during an outage"]
    host_domain: Annotated[Int64Array, "By host: its domain"]
    host_cluster: Annotated[Int64Array, "By host: its cluster; when `clustering`, action i + 1 is cluster i"]
    capacity: Annotated[Float64Array, "By host and resource: capacity"]
    reserved: Annotated[Float64Array, "By host and resource: the sum of its VMs' requests"]
    load: Annotated[Float64Array, "By host and resource: the sum of its VMs' windowed usage"]

    vm_task: Annotated[Int64Array, "By running VM: its task's index in arrival order"]
    vm_host: Annotated[Int64Array, "By running VM: its host"]
    vm_request: Annotated[Float64Array, "By running VM and resource: request"]
    vm_load: Annotated[Float64Array, "By running VM and resource: windowed usage"]
    vm_arrival_s: Annotated[Float64Array, "By running VM: its task's arrival time, in seconds"]


def _compute_vm_loads(state: PoolBalancingState, rows: Int64Array) -> Float64Array:
    requests = state.request[rows]
    loads = requests * state.windowed_usage_level[rows, None]
    loads[:, MEMORY] = requests[:, MEMORY] * state.config.mean_use
    return loads


def get_cluster_state(state: PoolBalancingState) -> ClusterState:
    """Return what an operator could monitor in `state`."""
    host_count, phase, vm_counts = state.host_count, state.phase, state.hosted_vm_count
    vm_hosts = np.arange(host_count).repeat(vm_counts)
    slots = np.arange(len(vm_hosts)) - (vm_counts.cumsum() - vm_counts)[vm_hosts]
    rows = get_first_slot(state, 0) + vm_hosts * len(state.evictable) + slots
    pending_vm_count = (
        0 if phase == EVICT or state.done else 1 if phase == MIGRATE else state.pending_vm_count
    )
    evictable_rows = state.evictable[: state.evictable_count if phase == EVICT and not state.done else 0]
    return ClusterState(
        time_s=state.now_s,
        phase=_PHASE_NAMES[phase],
        domain=state.vm_domain,
        pending_vm_count=pending_vm_count,
        pending_request=state.request[state.vm] * bool(pending_vm_count),
        pending_load=_compute_vm_loads(state, np.array([state.vm]))[0] * bool(pending_vm_count),
        source_host=state.source_host if phase in (EVICT, MIGRATE) else -1,
        evictable_vms=rows.searchsorted(evictable_rows),
        queue_length=state.queue_length,
        is_up=state.is_up,
        host_domain=state.domain[:host_count],
        host_cluster=state.cluster - host_count,
        capacity=state.capacity[:host_count],
        reserved=state.reserved[:host_count],
        load=state.load[:host_count],
        vm_task=state.vm_id[rows].astype(np.int64) % len(state.arrival_s),
        vm_host=vm_hosts,
        vm_request=state.request[rows],
        vm_load=_compute_vm_loads(state, rows),
        vm_arrival_s=state.started_s[rows],
    )

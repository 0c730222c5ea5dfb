"""The state of a pool.

A unit is a host or a whole cluster; clusters are indexed after the hosts.

A VM is addressed by its row in the per-VM arrays: `PENDING_ROW` while it is being placed, one of its host's
slots while it runs, and a row after the slots while an outage has displaced it. A queued task has no row.
That keeps the state small and a host's VMs contiguous, since memory bandwidth limits a large batch.
"""

import numpy as np
from numpy.typing import NDArray

from cloudenvs.engine.definition import ObservableState
from cloudenvs.envs.common.resource_requests import RequestState
from cloudenvs.envs.pool_balancing.config import PoolBalancingConfig
from cloudenvs.jit import (
    BoolArray,
    Float64Array,
    Int8Array,
    Int64Array,
    array_field,
    inline_kernel,
    shared_field,
)

RESOURCE_COUNT = 3
CPU, MEMORY, NETWORK = range(RESOURCE_COUNT)
PLACE, SELECT_CLUSTER, EVICT, MIGRATE = range(4)
NO_OP = 0  # action i + 1 is host i, cluster i or the source host's VM i
PENDING_ROW = 0
ARRIVAL, START, PLACEMENT, FINISH, MIGRATION, DISPLACEMENT, FAILURE, REPAIR = range(8)  # event kinds

Int32Array = NDArray[np.int32]


class PoolBalancingObservable(ObservableState):
    """The fields that policies and observations may read."""

    config: PoolBalancingConfig
    typical_duration_s: float = shared_field()
    host_count: int = shared_field()
    vms_per_host: int = shared_field()  # the config's, or as many as fit
    capacity: Float64Array = shared_field(2)  # by unit and resource
    mean_capacity: Float64Array = shared_field(1)  # of a host
    domain: Int64Array = shared_field(1)  # by unit
    cluster: Int64Array = shared_field(1)  # the unit index of each host's cluster
    first_host: Int64Array = shared_field(1)  # by unit; a cluster's hosts are consecutive
    end_host: Int64Array = shared_field(1)  # by unit; exclusive

    phase: int
    vm: int  # the row of the VM that needs a host
    pending_vm_count: int  # replicas of `vm` still to be placed, itself included
    vm_domain: int
    vm_cluster: int  # the cluster that `vm` is restricted to, or -1
    source_host: int  # the host to evict from
    is_manual: bool  # a manual request started the eviction, not an alarm
    added_load: Float64Array = array_field(RESOURCE_COUNT)  # to the selected unit
    added_request: Float64Array = array_field(RESOURCE_COUNT)
    next_mean: Float64Array = array_field(RESOURCE_COUNT)  # the domain means after the action

    is_up: BoolArray = array_field("hosts")
    hosted_vm_count: Int64Array = array_field("hosts")
    free: Float64Array = array_field("hosts", RESOURCE_COUNT)  # unreserved; -1 if the host accepts no VM
    inverse_capacity: Float64Array = array_field("units", RESOURCE_COUNT)  # 1 / the capacity that is up
    reserved: Float64Array = array_field("units", RESOURCE_COUNT)
    load: Float64Array = array_field("units", RESOURCE_COUNT)  # windowed usage, in the units of `capacity`
    evictable: Int64Array = array_field("slots")  # source host VMs not yet selected in this tick
    evictable_count: int

    # Sums over each domain's hosts that are up. They give the variance in constant time.
    up_host_count: Int64Array = array_field("domains")
    queue_length: Int64Array = array_field("domains")
    total_capacity: Float64Array = array_field("domains", RESOURCE_COUNT)
    inverse_total_capacity: Float64Array = array_field("domains", RESOURCE_COUNT)
    total_load: Float64Array = array_field("domains", RESOURCE_COUNT)
    utilization_sum: Float64Array = array_field("domains", RESOURCE_COUNT)
    utilization_squares: Float64Array = array_field("domains", RESOURCE_COUNT)

    request: Float64Array = array_field("rows", RESOURCE_COUNT)
    windowed_usage_level: Float64Array = array_field("rows")  # moving average of `usage_level`
    started_s: Float64Array = array_field("rows")


class PoolBalancingState(RequestState, PoolBalancingObservable):
    """All fields, including the future workload and the accumulated metrics."""

    min_capacity: Float64Array = shared_field(1)  # by resource, over the hosts
    displaced_capacity: int = shared_field()  # the number of rows for displaced VMs

    arrived_count: int
    running_count: int
    waiting_count: int  # entries in the queues
    tick: int
    tick_s: float
    scan_index: int  # host index for alarms, then `host_count` + host index for manual requests
    scan_end: int  # exclusive end of this tick's scan
    freed_count: int
    displaced_count: int
    horizon_s: float  # the nominal length of the episode
    overloaded_host_count: int

    usage: Float64Array = array_field("hosts", RESOURCE_COUNT)  # instantaneous
    progress_rate: Float64Array = array_field("hosts")  # 1 unless overloaded
    progress_s: Float64Array = array_field("hosts")  # integral of `progress_rate` until `updated_s`
    updated_s: Float64Array = array_field("hosts")
    first_finish_progress_s: Float64Array = array_field("hosts")  # `progress_s` at which the next VM ends
    next_finish_s: Float64Array = array_field("hosts")
    transition_tick: Int64Array = array_field("hosts")  # when the host next goes down or comes up
    manual_request_tick: Int64Array = array_field("hosts")  # of the next request
    freed_hosts: Int64Array = array_field("hosts")  # stack of hosts on which a queued task may now fit
    is_freed: BoolArray = array_field("hosts")
    squared_deviation: Float64Array = array_field("domains")  # cached; invalid if `is_stale`
    is_stale: BoolArray = array_field("domains")

    task_domain: Int32Array = array_field("jobs")
    task_vm_count: Int8Array = array_field("jobs")
    task_network: Float64Array = array_field("jobs")
    finish_s: Float64Array = array_field("jobs")  # of its latest VM to finish so far
    is_queued: BoolArray = array_field("jobs")
    queue_min_request: Float64Array = array_field("queue_nodes", RESOURCE_COUNT)  # see `task_queue`
    queue_domain_bits: Int64Array = array_field("queue_nodes")
    links: Int64Array = array_field("nodes", 2)  # nodes: displaced VMs, a head per domain, the free list head

    vm_id: Int32Array = array_field("rows")  # task t has the VMs t, t + jobs, t + 2 jobs, ...
    usage_level: Float64Array = array_field("rows")  # CPU and network usage divided by the request
    work_s: Float64Array = array_field("rows")  # remaining work; while running, the `progress_s` at its end
    was_selected: BoolArray = array_field("rows")  # for eviction, in this tick

    imbalance_s: float
    waiting_s: float
    overload_s: float
    fragmented_s: float  # the integral of free memory in domains with a queue
    queueing_s: float
    migration_count: int
    alarm_count: int
    outage_count: int
    finished_vm_count: int


@inline_kernel
def get_task_index(state: PoolBalancingState, vm: int) -> int:
    """Return the task that the VM in row `vm` belongs to."""
    vm_id, job_count = int(state.vm_id[vm]), len(state.arrival_s)
    return vm_id if vm_id < job_count else vm_id % job_count


@inline_kernel
def get_first_slot(state: PoolBalancingObservable, host: int) -> int:
    """Return the row of the first VM on `host`."""
    return PENDING_ROW + 1 + host * len(state.evictable)


@inline_kernel
def get_displaced_row(state: PoolBalancingState, node: int) -> int:
    """Return the row of the displaced VM at `node` of `state.links`."""
    return get_first_slot(state, state.host_count) + node


@inline_kernel
def get_displaced_head(state: PoolBalancingState, domain: int) -> int:
    """Return the head node of the displaced VMs of `domain` in `state.links`."""
    return state.displaced_capacity + domain


@inline_kernel
def get_free_list_head(state: PoolBalancingState) -> int:
    """Return the head node of the unused rows for displaced VMs in `state.links`."""
    return len(state.links) - 1


@inline_kernel
def record_vm_event(state: PoolBalancingState, kind: int, vm: int, source: int, destination: int) -> None:
    """Record an event of `kind` for the VM in row `vm`, between the hosts `source` and `destination`."""
    vm_id, job_count = state.vm_id[vm], len(state.arrival_s)
    state.record_event(state.now_s, kind, vm_id % job_count, source, destination, vm_id // job_count)

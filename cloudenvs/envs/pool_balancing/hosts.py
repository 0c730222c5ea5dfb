"""Host operations: VM assignment, usage sampling, slowdown under overload, and outages."""

import math

from cloudenvs.engine.event_log import NO_HOST
from cloudenvs.envs.common.resource_requests import FIT_TOLERANCE
from cloudenvs.envs.pool_balancing.balance import compute_squared_deviation, compute_vm_load, get_utilization
from cloudenvs.envs.pool_balancing.generator import sample_ticks_to_event
from cloudenvs.envs.pool_balancing.state import (
    CPU,
    DISPLACEMENT,
    FAILURE,
    FINISH,
    MEMORY,
    NETWORK,
    PENDING_ROW,
    RESOURCE_COUNT,
    PoolBalancingState,
    get_displaced_head,
    get_displaced_row,
    get_first_slot,
    get_free_list_head,
    get_task_index,
    record_vm_event,
)
from cloudenvs.jit import inline_kernel, kernel, prefetch_element, store_tuple
from cloudenvs.jit.state import CACHE_LINE_WORDS
from cloudenvs.kernels import linked_list
from cloudenvs.kernels.linked_list import NEXT
from cloudenvs.kernels.random import get_stream_id, random_uniform

USAGE_AUTOCORRELATION = 0.6  # autoregression coefficient of a VM's usage, per tick
_PREFETCHED_REQUEST_WORDS = 8 * RESOURCE_COUNT
_OUTAGE_STREAM = get_stream_id("host outage")
_USAGE_STREAM = get_stream_id("vm use")


@inline_kernel
def _update_aggregates(state: PoolBalancingState, host: int, sign: int) -> None:
    """Add the load of `host` to its cluster's and domain's sums, or subtract it if `sign` is -1."""
    domain, cluster = state.domain[host], state.cluster[host]
    for resource in range(RESOURCE_COUNT):
        host_utilization = get_utilization(state, host, resource)
        state.utilization_sum[domain, resource] += sign * host_utilization
        state.utilization_squares[domain, resource] += sign * host_utilization * host_utilization
        state.total_load[domain, resource] += sign * state.load[host, resource]
        state.load[cluster, resource] += sign * state.load[host, resource]
        state.reserved[cluster, resource] += sign * state.reserved[host, resource]


@inline_kernel
def begin_host_update(state: PoolBalancingState, host: int) -> None:
    """Bring the progress of `host` up to date, and subtract its load from the aggregates."""
    state.progress_s[host] += (state.now_s - state.updated_s[host]) * state.progress_rate[host]
    state.updated_s[host] = state.now_s
    _update_aggregates(state, host, -1)


@inline_kernel
def end_host_update(state: PoolBalancingState, host: int) -> None:
    """Recompute the totals of `host` from its VMs, so that rounding errors do not accumulate."""
    first_slot, first_finish = get_first_slot(state, host), math.inf
    cpu = memory = network = cpu_load = network_load = cpu_usage = network_usage = 0.0
    for vm in range(first_slot, first_slot + state.hosted_vm_count[host]):
        request = state.request[vm]
        cpu, memory, network = cpu + request[CPU], memory + request[MEMORY], network + request[NETWORK]
        cpu_load += request[CPU] * state.windowed_usage_level[vm]
        network_load += request[NETWORK] * state.windowed_usage_level[vm]
        cpu_usage += request[CPU] * state.usage_level[vm]
        network_usage += request[NETWORK] * state.usage_level[vm]
        first_finish = min(first_finish, state.work_s[vm])
    memory_usage = memory * state.config.mean_use
    store_tuple(state.reserved[host], (cpu, memory, network))
    store_tuple(state.load[host], (cpu_load, memory_usage, network_load))
    store_tuple(state.usage[host], (cpu_usage, memory_usage, network_usage))
    _update_progress_rate(state, host, first_finish)


@inline_kernel
def _update_progress_rate(state: PoolBalancingState, host: int, first_finish: float) -> None:
    """Update the progress rate and next finish time of `host`, and add its load to the aggregates."""
    usage, scale = state.usage[host], state.inverse_capacity[host]
    peak_usage = max(usage[CPU] * scale[CPU], usage[MEMORY] * scale[MEMORY], usage[NETWORK] * scale[NETWORK])
    overloaded = peak_usage > FIT_TOLERANCE
    state.overloaded_host_count += int(overloaded) - int(state.progress_rate[host] < 1.0)
    state.progress_rate[host] = 1.0 / peak_usage if overloaded else 1.0
    state.first_finish_progress_s[host] = first_finish
    state.next_finish_s[host] = (
        state.now_s + max(first_finish - state.progress_s[host], 0.0) / state.progress_rate[host]
    )
    _update_aggregates(state, host, 1)
    _update_free_capacity(state, host)
    state.is_stale[state.domain[host]] = True


@inline_kernel
def _update_free_capacity(state: PoolBalancingState, host: int) -> None:
    accepts_vms = state.is_up[host] & (state.hosted_vm_count[host] < state.vms_per_host)
    for resource in range(RESOURCE_COUNT):
        free = state.capacity[host, resource] * FIT_TOLERANCE - state.reserved[host, resource]
        state.free[host, resource] = free if accepts_vms else -1.0


@inline_kernel
def compute_imbalance(state: PoolBalancingState) -> float:
    """Return the root mean square deviation of the host utilizations in `state` from their domain means."""
    total, host_count = 0.0, 0
    for domain in range(len(state.squared_deviation)):
        if state.is_stale[domain]:
            state.squared_deviation[domain], state.is_stale[domain] = (
                compute_squared_deviation(state, domain),
                False,
            )
        total, host_count = total + state.squared_deviation[domain], host_count + state.up_host_count[domain]
    return math.sqrt(total / (3 * host_count)) if state.running_count else 0.0


@inline_kernel
def _prefetch_slots(state: PoolBalancingState, host: int) -> None:
    """Start loading the first slots of `host`, which a large batch has evicted from the cache."""
    slot = get_first_slot(state, host)
    for offset in range(0, _PREFETCHED_REQUEST_WORDS, CACHE_LINE_WORDS):
        prefetch_element(state.request, RESOURCE_COUNT * slot + offset)
    prefetch_element(state.usage_level, slot)
    prefetch_element(state.windowed_usage_level, slot)
    prefetch_element(state.work_s, slot)
    prefetch_element(state.vm_id, slot)


@inline_kernel
def _copy_row(state: PoolBalancingState, source: int, target: int) -> None:
    for resource in range(RESOURCE_COUNT):
        state.request[target, resource] = state.request[source, resource]
    state.usage_level[target], state.windowed_usage_level[target] = (
        state.usage_level[source],
        state.windowed_usage_level[source],
    )
    state.work_s[target], state.started_s[target] = state.work_s[source], state.started_s[source]
    state.vm_id[target], state.was_selected[target] = state.vm_id[source], state.was_selected[source]


@kernel
def assign_pending_vm(state: PoolBalancingState, host: int) -> None:
    """Start a copy of the VM in `PENDING_ROW` in the next free slot of `host`."""
    begin_host_update(state, host)
    vm = get_first_slot(state, host) + state.hosted_vm_count[host]
    _copy_row(state, PENDING_ROW, vm)
    # The slot's cache lines may still be loading, so the values are read from `PENDING_ROW`.
    finish_progress_s = state.work_s[vm] = state.work_s[PENDING_ROW] + state.progress_s[host]
    state.hosted_vm_count[host] += 1
    state.running_count += 1
    for resource in range(RESOURCE_COUNT):
        request = state.request[PENDING_ROW, resource]
        state.reserved[host, resource] += request
        state.load[host, resource] += compute_vm_load(state, PENDING_ROW, resource)
        state.usage[host, resource] += request * (
            state.config.mean_use if resource == MEMORY else state.usage_level[PENDING_ROW]
        )
    _update_progress_rate(state, host, min(state.first_finish_progress_s[host], finish_progress_s))


@inline_kernel
def unassign_vm(state: PoolBalancingState, vm: int, host: int, target: int) -> None:
    """Move the VM in slot `vm` of `host` to the row `target`.

    Call it between `begin_host_update` and `end_host_update`.
    """
    _copy_row(state, vm, target)
    state.work_s[target] = max(state.work_s[vm] - state.progress_s[host], 0.0)
    _free_slot(state, vm, host)


@inline_kernel
def _free_slot(state: PoolBalancingState, slot: int, host: int) -> None:
    state.hosted_vm_count[host] -= 1
    state.running_count -= 1
    for later in range(slot, get_first_slot(state, host) + state.hosted_vm_count[host]):
        _copy_row(state, later + 1, later)
    mark_host_freed(state, host)


@inline_kernel
def mark_host_freed(state: PoolBalancingState, host: int) -> None:
    """Record that a queued task may now fit on `host`."""
    if not state.is_freed[host]:
        state.is_freed[host], state.freed_hosts[state.freed_count] = True, host
        state.freed_count += 1


@kernel
def finish_due_vms(state: PoolBalancingState, host: int) -> None:
    """Remove the VMs of `host` whose work is complete."""
    _prefetch_slots(state, host)
    begin_host_update(state, host)
    first_slot = get_first_slot(state, host)
    for vm in range(first_slot + state.hosted_vm_count[host] - 1, first_slot - 1, -1):
        if state.work_s[vm] <= state.first_finish_progress_s[host]:
            state.finish_s[get_task_index(state, vm)] = state.now_s
            state.finished_vm_count += 1
            record_vm_event(state, FINISH, vm, NO_HOST, host)
            _free_slot(state, vm, host)
    end_host_update(state, host)


@kernel
def sample_vm_usage(state: PoolBalancingState, host: int) -> None:
    """Advance the autoregressive usage level of each VM on `host` by one tick."""
    config, first_slot = state.config, get_first_slot(state, host)
    seed, tick = state.seed, state.tick  # as locals, their hash is computed once
    _prefetch_slots(state, host + 1)
    begin_host_update(state, host)
    for vm in range(first_slot, first_slot + state.hosted_vm_count[host]):
        noise = 2.0 * random_uniform(seed, _USAGE_STREAM, state.vm_id[vm], tick) - 1.0
        target = config.mean_use * (1.0 + config.use_swing * noise)
        state.usage_level[vm] = target + USAGE_AUTOCORRELATION * (state.usage_level[vm] - target)
        state.windowed_usage_level[vm] += (state.usage_level[vm] - state.windowed_usage_level[vm]) * (
            1.0 / config.window
        )
        state.was_selected[vm] = False
    end_host_update(state, host)


@kernel
def set_host_availability(state: PoolBalancingState, host: int, is_up: bool) -> None:
    """Set the empty `host` up or down according to `is_up`, and schedule its next transition."""
    domain, cluster, sign = state.domain[host], state.cluster[host], 1 if is_up else -1
    state.is_up[host], state.is_stale[domain] = is_up, True
    state.up_host_count[domain] += sign
    for resource in range(RESOURCE_COUNT):
        state.total_capacity[domain, resource] += sign * state.capacity[host, resource]
        total = state.total_capacity[domain, resource]
        state.inverse_total_capacity[domain, resource] = 1.0 / total if state.up_host_count[domain] else 0.0
        state.inverse_capacity[host, resource] = 1.0 / state.capacity[host, resource]
        capacity = 0.0
        for member in range(state.first_host[cluster], state.end_host[cluster]):
            capacity += state.is_up[member] * state.capacity[member, resource]
        state.inverse_capacity[cluster, resource] = 1.0 / capacity if capacity else 0.0
    schedule_transition(state, host)
    _update_free_capacity(state, host)
    mark_host_freed(state, host)


@kernel
def schedule_transition(state: PoolBalancingState, host: int) -> None:
    """Set the tick at which `host` next goes down if it is up, or comes up if it is down."""
    state.transition_tick[host] = state.tick + (
        sample_ticks_to_event(state, state.config.outage_rate, _OUTAGE_STREAM, host)
        if state.is_up[host]
        else state.config.outage_ticks
    )


@inline_kernel
def can_start_outage(state: PoolBalancingState, host: int) -> bool:
    """Return whether `state` has a free row for each VM that an outage of `host` would displace."""
    return state.displaced_count + state.hosted_vm_count[host] <= state.displaced_capacity


@kernel
def start_outage(state: PoolBalancingState, host: int) -> None:
    """Take `host` down. Its VMs keep their progress, and join the front of the queue individually."""
    domain, vm_count = state.domain[host], state.hosted_vm_count[host]
    front = state.links[get_displaced_head(state, domain), NEXT]
    state.record_event(state.now_s, FAILURE, -1, NO_HOST, host, 0.0)
    begin_host_update(state, host)
    for _ in range(vm_count):
        node = state.links[get_free_list_head(state), NEXT]
        linked_list.remove_node(state.links, node)
        linked_list.append_node(state.links, front, node)
        unassign_vm(state, get_first_slot(state, host), host, get_displaced_row(state, node))
        record_vm_event(state, DISPLACEMENT, get_displaced_row(state, node), host, NO_HOST)
    end_host_update(state, host)
    set_host_availability(state, host, False)
    state.displaced_count += vm_count
    state.queue_length[domain] += vm_count
    state.waiting_count += vm_count
    state.outage_count += 1
    for other in range(state.host_count):
        if state.domain[other] == domain:
            mark_host_freed(state, other)


@kernel
def dequeue_displaced_vm(state: PoolBalancingState, node: int) -> None:
    """Move the displaced VM at `node` of `state.links` to `PENDING_ROW`, and free its row."""
    _copy_row(state, get_displaced_row(state, node), PENDING_ROW)
    linked_list.remove_node(state.links, node)
    linked_list.append_node(state.links, get_free_list_head(state), node)
    state.displaced_count -= 1

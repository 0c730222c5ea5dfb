"""The tasks that wait for their first placement, searched in arrival order for one that fits a host.

Under overload the queue grows with the episode, so a segment tree over the task indices prunes the search.
Each node holds a lower bound on the queued requests in its range, and a bit for each of their domains. A
removal leaves the bounds valid, so they are tightened only when a search finds nothing under a node.
"""

import math

from cloudenvs.envs.pool_balancing.balance import has_cluster_capacity
from cloudenvs.envs.pool_balancing.state import PENDING_ROW, RESOURCE_COUNT, PoolBalancingState
from cloudenvs.jit import inline_kernel, kernel, store_tuple

NO_TASK = -1
TASKS_PER_LEAF = 16
_ROOT = 1  # node i has the children 2i and 2i + 1


def compute_node_count(task_count: int) -> int:
    """Return the length of the tree's arrays for `task_count` tasks."""
    return 2 << ((task_count - 1) // TASKS_PER_LEAF).bit_length()


@kernel
def clear_queue(state: PoolBalancingState) -> None:
    """Initialize the tree of the zeroed `state`."""
    state.queue_min_request[:] = math.inf


@inline_kernel
def _get_request(state: PoolBalancingState, task: int) -> tuple[float, float, float]:
    return state.job_cpu[task], state.job_memory[task], state.task_network[task]


@inline_kernel
def _get_domain_bit(domain: int) -> int:
    return 1 << (int(domain) & 63)


@inline_kernel
def _get_first_leaf(state: PoolBalancingState) -> int:
    return len(state.queue_domain_bits) // 2


@inline_kernel
def load_pending_request(state: PoolBalancingState, task: int) -> None:
    """Copy the request of `task` to `PENDING_ROW`."""
    store_tuple(state.request[PENDING_ROW], _get_request(state, task))


@inline_kernel
def is_placeable(state: PoolBalancingState, host: int, task: int) -> bool:
    """Return whether a VM of `task` fits on `host`, and all in its cluster. May overwrite `PENDING_ROW`."""
    request, fits = _get_request(state, task), True
    for resource in range(RESOURCE_COUNT):
        fits &= request[resource] <= state.free[host, resource]
    if not fits or state.task_vm_count[task] == 1:
        return fits
    load_pending_request(state, task)
    return has_cluster_capacity(state, state.cluster[host], PENDING_ROW, int(state.task_vm_count[task]))


@inline_kernel
def _include_task(state: PoolBalancingState, node: int, task: int) -> None:
    request, bounds = _get_request(state, task), state.queue_min_request[node]
    for resource in range(RESOURCE_COUNT):
        bounds[resource] = min(bounds[resource], request[resource])
    state.queue_domain_bits[node] |= _get_domain_bit(state.task_domain[task])


@kernel
def insert_task(state: PoolBalancingState, task: int) -> None:
    """Add `task` to the queue."""
    state.is_queued[task] = True
    node = _get_first_leaf(state) + task // TASKS_PER_LEAF
    while node:
        _include_task(state, node, task)
        node //= 2


@inline_kernel
def _search_leaf(state: PoolBalancingState, leaf: int, host: int) -> int:
    """Return the first queued task of `leaf` that fits on `host`, or tighten the leaf and return NO_TASK."""
    first_task = (leaf - _get_first_leaf(state)) * TASKS_PER_LEAF
    tasks = range(first_task, min(first_task + TASKS_PER_LEAF, state.arrived_count))
    for task in tasks:
        is_eligible = state.is_queued[task] & (state.task_domain[task] == state.domain[host])
        if is_eligible and is_placeable(state, host, task):
            return task
    state.queue_min_request[leaf, :], state.queue_domain_bits[leaf] = math.inf, 0
    for task in tasks:
        if state.is_queued[task]:
            _include_task(state, leaf, task)
    return NO_TASK


@inline_kernel
def _tighten_node(state: PoolBalancingState, node: int) -> None:
    bounds, domain_bits = state.queue_min_request, state.queue_domain_bits
    for resource in range(RESOURCE_COUNT):
        bounds[node, resource] = min(bounds[2 * node, resource], bounds[2 * node + 1, resource])
    domain_bits[node] = domain_bits[2 * node] | domain_bits[2 * node + 1]


@inline_kernel
def remove_first_fit(state: PoolBalancingState, host: int) -> int:
    """Remove and return the earliest queued task of the domain of `host` that fits on it, or NO_TASK."""
    node, domain_bit = _ROOT, _get_domain_bit(state.domain[host])
    while True:
        may_fit = state.queue_domain_bits[node] & domain_bit != 0
        for resource in range(RESOURCE_COUNT):
            may_fit &= state.queue_min_request[node, resource] <= state.free[host, resource]
        if may_fit and node < _get_first_leaf(state):
            node *= 2
            continue
        task = _search_leaf(state, node, host) if may_fit else NO_TASK
        if task != NO_TASK:
            state.is_queued[task] = False
            return task
        while node % 2:  # the root or a right child, so the search under its parent is complete
            if node == _ROOT:
                return NO_TASK
            node //= 2
            _tighten_node(state, node)
        node += 1

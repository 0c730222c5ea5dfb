"""Utilizations, their means and variance, and capacity checks."""

from cloudenvs.envs.pool_balancing.state import (
    CPU,
    EVICT,
    MEMORY,
    MIGRATE,
    NETWORK,
    RESOURCE_COUNT,
    SELECT_CLUSTER,
    PoolBalancingObservable,
    PoolBalancingState,
)
from cloudenvs.jit import inline_kernel, kernel


@inline_kernel
def get_utilization(state: PoolBalancingObservable, unit: int, resource: int) -> float:
    """Return the windowed load of `resource` on `unit`, as a fraction of its capacity."""
    return state.load[unit, resource] * state.inverse_capacity[unit, resource]


@inline_kernel
def compute_composite_load(state: PoolBalancingObservable, host: int) -> float:
    """Return the mean of the three utilizations of `host`."""
    return (
        get_utilization(state, host, CPU)
        + get_utilization(state, host, MEMORY)
        + get_utilization(state, host, NETWORK)
    ) * (1 / 3)


@inline_kernel
def compute_peak_utilization(state: PoolBalancingObservable, host: int) -> float:
    """Return the highest of the three utilizations of `host`."""
    return max(
        get_utilization(state, host, CPU),
        get_utilization(state, host, MEMORY),
        get_utilization(state, host, NETWORK),
    )


@inline_kernel
def get_domain_mean(state: PoolBalancingObservable, domain: int, resource: int) -> float:
    """Return the capacity-weighted mean utilization of `resource` in `domain` (the paper's V)."""
    return state.total_load[domain, resource] * state.inverse_total_capacity[domain, resource]


@inline_kernel
def compute_squared_deviation(state: PoolBalancingObservable, domain: int) -> float:
    """Return the sum of (utilization - domain mean)^2 over the hosts of `domain` and the resources."""
    total = 0.0
    for resource in range(RESOURCE_COUNT):
        mean = get_domain_mean(state, domain, resource)
        total += state.utilization_squares[domain, resource] + mean * (
            state.up_host_count[domain] * mean - 2.0 * state.utilization_sum[domain, resource]
        )
    return max(total, 0.0)


@inline_kernel
def is_in_alarm(state: PoolBalancingObservable, host: int) -> bool:
    """Return whether `host` exceeds the thresholds of the configured alarm rule."""
    if state.config.alarm == "fixed":
        return compute_peak_utilization(state, host) > state.config.alarm_level
    total = largest = 0.0
    for resource in range(RESOURCE_COUNT):
        excess = get_utilization(state, host, resource) - get_domain_mean(state, state.domain[host], resource)
        total, largest = total + excess, max(largest, excess)
    return largest > state.config.alarm_margin or total / 3 > state.config.composite_margin


@inline_kernel
def compute_vm_load(state: PoolBalancingObservable, vm: int, resource: int) -> float:
    """Return the windowed usage of `resource` by `vm`. Memory usage is constant."""
    level = state.config.mean_use if resource == MEMORY else state.windowed_usage_level[vm]
    return state.request[vm, resource] * level


@inline_kernel
def get_action_unit(state: PoolBalancingObservable, action: int) -> int:
    """Return the host or cluster whose load `action` changes."""
    return (
        state.source_host
        if state.phase == EVICT
        else action - 1 + state.host_count * (state.phase == SELECT_CLUSTER)
    )


@inline_kernel
def get_action_vm(state: PoolBalancingObservable, action: int) -> int:
    """Return the row of the VM that `action` places or evicts."""
    return state.evictable[action - 1] if state.phase == EVICT else state.vm


@inline_kernel
def update_decision_cache(state: PoolBalancingState) -> None:
    """Precompute the values in `state` that all candidates of the next decision share."""
    vm_count = 0 if state.phase == EVICT else state.pending_vm_count if state.phase == SELECT_CLUSTER else 1
    for resource in range(RESOURCE_COUNT):
        state.added_load[resource] = vm_count * compute_vm_load(state, state.vm, resource)
        state.added_request[resource] = vm_count * state.request[state.vm, resource]
        load = (
            state.total_load[state.vm_domain, resource]
            + (state.phase != MIGRATE) * state.added_load[resource]
        )
        state.next_mean[resource] = load * state.inverse_total_capacity[state.vm_domain, resource]


@inline_kernel
def compute_utilization_after(state: PoolBalancingObservable, action: int, resource: int) -> float:
    """Return the utilization of `resource` on the unit of `action`, after that action."""
    unit = get_action_unit(state, action)
    added = (
        -compute_vm_load(state, get_action_vm(state, action), resource)
        if state.phase == EVICT
        else state.added_load[resource]
    )
    return (state.load[unit, resource] + added) * state.inverse_capacity[unit, resource]


@inline_kernel
def compute_reserved_after(state: PoolBalancingObservable, action: int, resource: int) -> float:
    """Return the reserved fraction of `resource` on the unit of `action`, after that action."""
    unit, added = get_action_unit(state, action), state.added_request[resource]
    if state.phase == EVICT:
        added = -state.request[get_action_vm(state, action), resource]
    return (state.reserved[unit, resource] + added) * state.inverse_capacity[unit, resource]


@inline_kernel
def compute_variance_change(state: PoolBalancingObservable, action: int) -> float:
    """Return how `action` changes its unit's squared deviation from the domain means after the action.

    Those means are the same for every candidate, so the smallest change gives the smallest variance.
    """
    change = 0.0
    for resource in range(RESOURCE_COUNT):
        before = get_utilization(state, get_action_unit(state, action), resource)
        after = compute_utilization_after(state, action, resource)
        change += (after - before) * (after + before - 2.0 * state.next_mean[resource])
    return change


@inline_kernel
def has_capacity(state: PoolBalancingObservable, host: int, vm: int, vm_count: int) -> bool:
    """Return whether `host` can reserve `vm_count` replicas of `vm`."""
    fits = vm_count == 1 or state.hosted_vm_count[host] + vm_count <= state.vms_per_host
    for resource in range(RESOURCE_COUNT):
        fits &= vm_count * state.request[vm, resource] <= state.free[host, resource]
    return fits


@kernel
def has_cluster_capacity(state: PoolBalancingObservable, cluster: int, vm: int, vm_count: int) -> bool:
    """Return whether `cluster` fits `vm_count` replicas of `vm`. First fit is exact for equal sizes."""
    for host in range(state.first_host[cluster], state.end_host[cluster]):
        fitted_count = 0
        while fitted_count < vm_count and has_capacity(state, host, vm, fitted_count + 1):
            fitted_count += 1
        vm_count -= fitted_count
    return vm_count == 0

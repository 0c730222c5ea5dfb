"""The features. A candidate row describes a host or cluster as it would be after the action."""

from typing import Annotated, NamedTuple

from cloudenvs.envs.pool_balancing import balance
from cloudenvs.envs.pool_balancing.state import (
    CPU,
    EVICT,
    MEMORY,
    MIGRATE,
    NETWORK,
    NO_OP,
    PLACE,
    RESOURCE_COUNT,
    SELECT_CLUSTER,
    PoolBalancingObservable,
)
from cloudenvs.jit import inline_kernel


class CandidateFeatures(NamedTuple):
    """One row of the observation's `candidates`."""

    is_pass: Annotated[float, "1 for the no-op (row 0), whose other features are 0"]
    variance_change: Annotated[
        float, "Change in the host's or cluster's squared deviation from the domain means"
    ]
    cpu: Annotated[float, "Windowed CPU utilization"]
    memory: Annotated[float, "Windowed memory utilization"]
    network: Annotated[float, "Windowed network utilization"]
    peak: Annotated[float, "The highest of the three utilizations"]
    most_reserved: Annotated[float, "Highest reserved fraction among the three resources"]
    least_reserved: Annotated[float, "Lowest reserved fraction among the three resources"]
    vm_share: Annotated[float, "Change in the composite load; negative for an eviction"]
    vm_age: Annotated[float, "The VM's age a, in mean task durations, as a / (1 + a)"]


class ContextFeatures(NamedTuple):
    """The observation's `context`."""

    placing: Annotated[float, "1 when a new or displaced VM needs a host"]
    clustering: Annotated[float, "1 when a task of several VMs needs a cluster"]
    evicting: Annotated[float, "1 when a VM may be evicted from the source host"]
    moving: Annotated[float, "1 when the evicted VM needs a destination host"]
    manual: Annotated[float, "1 if a manual request started the eviction, not an alarm"]
    source_peak: Annotated[float, "Highest utilization of the source host"]
    source_relief: Annotated[float, "When `moving`: the `variance_change` of the source host"]
    domain_load: Annotated[float, "Mean of the domain's three mean utilizations"]
    queue: Annotated[float, "The domain's queued tasks per host q, as q / (1 + q)"]


@inline_kernel
def get_candidate_features(state: PoolBalancingObservable, action: int) -> CandidateFeatures:
    """Return the features of the valid `action` in `state`."""
    if action == NO_OP:
        return CandidateFeatures(1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    cpu, memory = (
        balance.compute_utilization_after(state, action, CPU),
        balance.compute_utilization_after(state, action, MEMORY),
    )
    network = balance.compute_utilization_after(state, action, NETWORK)
    reserved = (
        balance.compute_reserved_after(state, action, CPU),
        balance.compute_reserved_after(state, action, MEMORY),
        balance.compute_reserved_after(state, action, NETWORK),
    )
    age_s = state.now_s - state.started_s[balance.get_action_vm(state, action)]
    return CandidateFeatures(
        is_pass=0.0,
        variance_change=balance.compute_variance_change(state, action),
        cpu=cpu,
        memory=memory,
        network=network,
        peak=max(cpu, memory, network),
        most_reserved=max(reserved),
        least_reserved=min(reserved),
        vm_share=(cpu + memory + network) * (1 / 3)
        - balance.compute_composite_load(state, balance.get_action_unit(state, action)),
        vm_age=age_s / (age_s + state.typical_duration_s),
    )


@inline_kernel
def compute_source_relief(state: PoolBalancingObservable) -> float:
    """Return the change in the source host's squared deviation when `state.vm` leaves it."""
    change = 0.0
    for resource in range(RESOURCE_COUNT):
        vm_utilization = (
            balance.compute_vm_load(state, state.vm, resource)
            * state.inverse_capacity[state.source_host, resource]
        )
        excess = balance.get_utilization(state, state.source_host, resource) - balance.get_domain_mean(
            state, state.vm_domain, resource
        )
        change += vm_utilization * (vm_utilization - 2.0 * excess)
    return change


@inline_kernel
def get_context_features(state: PoolBalancingObservable) -> ContextFeatures:
    """Return the features of `state` that all candidates share."""
    is_migrating, domain = state.phase == EVICT or state.phase == MIGRATE, state.vm_domain
    domain_load = 0.0
    for resource in range(RESOURCE_COUNT):
        domain_load += balance.get_domain_mean(state, domain, resource) / 3
    return ContextFeatures(
        placing=state.phase == PLACE,
        clustering=state.phase == SELECT_CLUSTER,
        evicting=state.phase == EVICT,
        moving=state.phase == MIGRATE,
        manual=is_migrating and state.is_manual,
        source_peak=balance.compute_peak_utilization(state, state.source_host) if is_migrating else 0.0,
        source_relief=compute_source_relief(state) if state.phase == MIGRATE else 0.0,
        domain_load=domain_load,
        queue=state.queue_length[domain] / (state.queue_length[domain] + state.up_host_count[domain]),
    )

"""Builds the hosts, clusters and domains, and samples the tasks."""

import math
import sys
from typing import Any

import numpy as np

from cloudenvs.engine.definition import AllocationSpec
from cloudenvs.envs.common.jobs import build_workload_constants, sample_jobs, scale_arrival_times
from cloudenvs.envs.common.resource_requests import (
    FIT_TOLERANCE,
    build_request_constants,
    compute_capacity_scale,
    sample_requests,
)
from cloudenvs.envs.pool_balancing.config import MAX_VMS_PER_HOST, PoolBalancingConfig
from cloudenvs.envs.pool_balancing.state import CPU, MEMORY, NETWORK, PoolBalancingState
from cloudenvs.envs.pool_balancing.task_queue import compute_node_count
from cloudenvs.jit import Float64Array, kernel
from cloudenvs.kernels.random import (
    fill_lognormal,
    get_stream_id,
    random_exponential,
    random_int,
    random_uniform,
)
lazy from cloudenvs.traces import Jobs

# A row per host type: cores, GB of memory and Gbit/s of network, normalized by each column's maximum.
HOST_SHAPES = np.array([[64, 256, 25], [96, 192, 25], [48, 384, 20]]) / [96, 384, 25]
MAX_RARE_OUTAGE_PROBABILITY = 0.05  # that a host is down, or goes down during a task of mean duration

_NETWORK_STREAM = get_stream_id("network request")
_DOMAIN_STREAM = get_stream_id("task domain")
_VM_COUNT_STREAM = get_stream_id("task vms")


def build_allocation_spec(config: PoolBalancingConfig, trace: Jobs | None) -> AllocationSpec:
    """Return the array sizes and shared constants for `config` and the optional `trace`."""
    if config.machines is None:
        capacity = HOST_SHAPES[np.arange(config.hosts) % len(HOST_SHAPES)]
        capacity[:, :NETWORK] *= compute_capacity_scale(config, trace, HOST_SHAPES[0, :NETWORK])
    else:
        capacity = np.column_stack(
            [config.get_machine_column(name, 1.0) for name in ("cpu", "memory", "network")]
        )
    host_count = len(capacity)
    domain = np.arange(host_count) * min(config.domains or 1, host_count) // host_count
    if config.domains and config.machines and "domain" in config.machines:
        domain = np.unique(config.get_machine_column("domain"), return_inverse=True)[1]
        capacity, domain = capacity[np.argsort(domain, kind="stable")], np.sort(domain)
    starts_cluster = (np.arange(host_count) - np.searchsorted(domain, domain)) % config.cluster_size == 0
    cluster_starts = np.flatnonzero(starts_cluster)

    job_count, constants = build_workload_constants(config, trace)
    constants |= build_request_constants(config, trace, capacity[:, CPU], capacity[:, MEMORY]) | {
        "host_count": host_count,
        "capacity": np.concatenate([capacity, np.add.reduceat(capacity, cluster_starts)]),
        "mean_capacity": capacity.mean(axis=0),
        "min_capacity": capacity.min(axis=0),
        "domain": np.concatenate([domain, domain[cluster_starts]]),
        "cluster": host_count + starts_cluster.cumsum() - 1,
        "first_host": np.concatenate([np.arange(host_count), cluster_starts]),
        "end_host": np.concatenate([np.arange(host_count) + 1, cluster_starts[1:], [host_count]]),
    }
    vm_count = job_count * (config.task_vms if config.multi_vm_share else 1)
    vms_per_host = config.vms_per_host or _count_fitting_vms(config, constants, capacity, vm_count)
    slot_count, domain_count = min(vms_per_host, vm_count), int(domain[-1]) + 1
    displaced_capacity = min(_compute_displaced_capacity(config, host_count, slot_count), vm_count)
    constants |= {"vms_per_host": vms_per_host, "displaced_capacity": displaced_capacity}
    sizes = {
        "hosts": host_count,
        "units": host_count + len(cluster_starts),
        "domains": domain_count,
        "slots": slot_count,
        "jobs": job_count,
        "rows": 1 + host_count * slot_count + displaced_capacity,
        "nodes": displaced_capacity + domain_count + 1,
        "queue_nodes": compute_node_count(job_count),
    }
    return AllocationSpec(1 + max(host_count, vms_per_host), sizes, constants)


def _count_fitting_vms(
    config: PoolBalancingConfig, constants: dict[str, Any], capacity: Float64Array, vm_count: int
) -> int:
    """Return an upper bound on the number of VMs that fit on one host, up to `MAX_VMS_PER_HOST`."""
    counts = [vm_count, MAX_VMS_PER_HOST]
    if config.is_as_recorded:
        for name, resource in ("trace_cpu", CPU), ("trace_memory", MEMORY):
            totals = np.sort(constants[name]).cumsum()
            counts.append(int(totals.searchsorted(capacity[:, resource].max() * FIT_TOLERANCE, "right")))
    return min(counts)


def _compute_displaced_capacity(config: PoolBalancingConfig, host_count: int, slot_count: int) -> int:
    """Return how many displaced VMs may wait at once. Only rare outages get a limit, far above their need."""
    if config.outage_rate * (config.ticks + config.outage_ticks) > MAX_RARE_OUTAGE_PROBABILITY:
        return sys.maxsize
    return max(128, 5 * slot_count, host_count * slot_count // 4) if config.outage_rate else 0


@kernel
def sample_tasks(state: PoolBalancingState) -> None:
    """Sample the arrival time, duration, requests, domain and VM count of every task in `state`."""
    sample_jobs(state)
    sample_task_shapes(state, 0)
    expected_busy_s, sampled_busy_s = compute_busy_times_s(state)
    interarrival_s = scale_arrival_times(state, expected_busy_s, sampled_busy_s)
    state.horizon_s = max(interarrival_s * len(state.arrival_s), state.typical_duration_s)


@kernel
def sample_task_shapes(state: PoolBalancingState, first_task: int) -> None:
    """Sample the requests, domain and VM count of the tasks in `state` from `first_task` on."""
    config: Any = state.config  # None reads as NaN
    sample_requests(state, first_task)
    if not np.isnan(config.network_spread):
        fill_lognormal(state.task_network[first_task:], config.network_spread, state.seed, _NETWORK_STREAM)
    is_replay = np.isnan(config.load) and np.isnan(config.arrival_gap_s)
    for task in range(first_task, len(state.arrival_s)):
        if not is_replay:
            state.job_cpu[task] = _scale_request(state, state.job_cpu[task], CPU)
            state.job_memory[task] = _scale_request(state, state.job_memory[task], MEMORY)
        network = state.job_cpu[task] / state.mean_capacity[CPU] / config.vm_size
        state.task_network[task] = _scale_request(state, network * state.task_network[task], NETWORK)
        _sample_domain_and_vm_count(state, task, 0.0 if is_replay else config.multi_vm_share)


@kernel
def compute_busy_times_s(state: PoolBalancingState) -> tuple[float, float]:
    """Return the expected and the sampled work per task in `state`, each divided by the total capacity."""
    config, job_count, cpu_s, memory_s = state.config, len(state.arrival_s), 0.0, 0.0
    for task in range(job_count):
        cpu_s += state.job_cpu[task] * state.task_vm_count[task] * state.duration_s[task]
        memory_s += state.job_memory[task] * state.task_vm_count[task] * state.duration_s[task]
    mean_vm_count = 1.0 + config.multi_vm_share * config.task_vms / 2
    expected_s = state.typical_duration_s * mean_vm_count * config.vm_size
    sampled_s = max(cpu_s / state.mean_capacity[CPU], memory_s / state.mean_capacity[MEMORY]) / job_count
    return expected_s / state.host_count, sampled_s / state.host_count


@kernel
def _scale_request(state: PoolBalancingState, relative: float, resource: int) -> float:
    return min(relative * state.config.vm_size * state.mean_capacity[resource], state.min_capacity[resource])


@kernel
def _is_within_capacity(state: PoolBalancingState, host: int, task: int) -> bool:
    return (
        state.job_cpu[task] <= state.capacity[host, CPU]
        and state.job_memory[task] <= state.capacity[host, MEMORY]
    )


@kernel
def _sample_domain_and_vm_count(state: PoolBalancingState, task: int, multi_vm_share: float) -> None:
    """Use the domain of a random host that fits `task`, and at most one VM per host of its cluster."""
    host = random_int(state.host_count, state.seed, _DOMAIN_STREAM, task, 0)
    while not _is_within_capacity(state, host, task):
        host = (host + 1) % state.host_count
    state.task_domain[task], state.task_vm_count[task] = state.domain[host], 1
    if random_uniform(state.seed, _VM_COUNT_STREAM, task, 0) < multi_vm_share:
        cluster = state.cluster[host]
        requested_count = 2 + random_int(state.config.task_vms - 1, state.seed, _VM_COUNT_STREAM, task, 1)
        state.task_vm_count[task] = min(requested_count, state.end_host[cluster] - state.first_host[cluster])


@kernel
def sample_ticks_to_event(state: PoolBalancingState, probability: float, stream_id: int, host: int) -> int:
    """Sample the ticks until an event on `host` that has `probability` per tick, from stream `stream_id`."""
    return 1 + int(
        min(random_exponential(state.seed, stream_id, host, state.tick) / abs(math.log1p(-probability)), 1e15)
    )

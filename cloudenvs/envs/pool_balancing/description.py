"""The sentences that say what a ranking simulated."""

from collections.abc import Iterable

from cloudenvs.envs.common.job_description import describe_jobs
from cloudenvs.envs.common.resource_requests import (
    compute_capacity_scale,
    describe_capacity,
    list_generated_requests,
)
from cloudenvs.envs.pool_balancing.config import PoolBalancingConfig
from cloudenvs.envs.pool_balancing.generator import HOST_SHAPES
from cloudenvs.envs.pool_balancing.state import CPU, MEMORY, NETWORK, PoolBalancingState
from cloudenvs.formatting import format_count
lazy from cloudenvs.traces import Jobs


def _compute_busy_s(state: PoolBalancingState) -> float:
    vm_s, capacity = state.task_vm_count * state.duration_s, state.mean_capacity * state.host_count
    return float(max(state.job_cpu @ vm_s / capacity[CPU], state.job_memory @ vm_s / capacity[MEMORY]))


def describe_simulation(
    config: PoolBalancingConfig, trace: Jobs | None, states: Iterable[PoolBalancingState]
) -> list[str]:
    """Describe the workload, the hosts and what was generated, for the finished episodes `states`."""
    columns = config.machines or {}
    host_count = len(columns["cpu"]) if columns else config.hosts
    hosts = format_count(host_count, "given host" if columns else "generated host")
    domain_count = (
        len(set(columns["domain"])) if "domain" in columns else min(config.domains or 1, host_count)
    )
    sentences = [
        describe_jobs(
            config, trace, states, _compute_busy_s, hosts, noun="tasks", rescaled="requests and arrival times"
        )
    ]
    is_generated = {
        "network requests": config.network_spread is not None,
        "each task's domain": config.domains and domain_count > 1,
        "tasks of several VMs": config.multi_vm_share and not config.is_as_recorded,
        "variation in usage": config.use_swing,
        "manual requests": config.manual_rate,
        "outages": config.outage_rate,
    }
    if generated := list_generated_requests(config, trace) + [
        key for key in is_generated if is_generated[key]
    ]:
        sentences.append(f"Generated: {', '.join(generated)}.")
    if config.domains is None and domain_count > 1:
        sentences.append(
            f"The {domain_count} given domains ran as one, because tasks have no recorded domain."
        )
    scale = compute_capacity_scale(config, trace, HOST_SHAPES[0, :NETWORK])
    if scale.max() > 1.0:
        cpu, memory = scale * HOST_SHAPES[0, :NETWORK]
        sentences.append(describe_capacity(cpu, memory, "general-purpose host"))
    return sentences

"""Builds the VM pool, and samples applications and failures. `load` never rescales lifetimes."""

import math
from typing import Any

import numpy as np

from cloudenvs.engine.definition import AllocationSpec
from cloudenvs.envs.common.jobs import (
    EPISODE_SPAN,
    build_workload_constants,
    sample_jobs,
    scale_arrival_times,
)
from cloudenvs.envs.common.machines import assign_machine_types, get_power_range_w
from cloudenvs.envs.common.resource_requests import (
    build_request_constants,
    compute_capacity_scale,
    sample_requests,
)
from cloudenvs.envs.consolidation.config import ConsolidationConfig
from cloudenvs.envs.consolidation.state import ConsolidationState
from cloudenvs.errors import InputError
from cloudenvs.jit import Float64Array, Int64Array, kernel
from cloudenvs.kernels.random import get_stream_id, random_exponential
lazy from cloudenvs.traces import Jobs

MAX_PERIODS = 10_000_000
LOW_LOAD_MEAN_REQUEST = 0.25  # in VMs: the limit on a trace's mean request while `load` is below this
_SATURATING_SCALE = 1e100  # scales every positive request up to its cap
_LIFETIME_STREAM = get_stream_id("vm life")


def build_allocation_spec(config: ConsolidationConfig, trace: Jobs | None) -> AllocationSpec:
    """Return the array sizes and shared constants for `config` and the optional `trace`."""
    job_count, constants = build_workload_constants(config, trace)
    if config.machines is None:
        vm = [*compute_capacity_scale(config, trace, 1.0), config.idle_w, config.full_w]
        cpu, memory, idle_w, full_w = np.outer(vm, np.ones(config.vms))
    else:
        cpu, memory = config.get_machine_column("cpu"), config.get_machine_column("memory")
        idle_w, full_w = get_power_range_w(config, config.idle_w, config.full_w)
    if config.machine_count is not None:
        rows = _select_machine_rows(assign_machine_types(cpu, memory, idle_w, full_w), config.machine_count)
        cpu, memory, idle_w, full_w = cpu[rows], memory[rows], idle_w[rows], full_w[rows]
    longest_s = constants["trace_duration_s"].max(initial=config.mean_duration_s if trace is None else 0)
    if max(longest_s, config.arrival_gap_s or 0) > MAX_PERIODS * config.period_s:
        raise InputError(
            f"A lifetime or arrival_gap_s exceeds {MAX_PERIODS:,} periods of period_s={config.period_s}. "
            "Raise period_s."
        )
    constants |= build_request_constants(config, trace, cpu, memory) | {
        "vm_type": assign_machine_types(cpu, memory, idle_w, full_w),
        "cpu": cpu,
        "memory": memory,
        "idle_w": idle_w,
        "w_per_cpu": (full_w - idle_w) / cpu,
        "mean_cpu": cpu.mean(),
        "mean_memory": memory.mean(),
    }
    vm_count = len(cpu)
    sizes = {"vms": vm_count, "jobs": job_count, "nodes": job_count + vm_count + 1}
    return AllocationSpec(1 + vm_count, sizes, constants)


def _select_machine_rows(machine_types: Int64Array, machine_count: int) -> Int64Array:
    """Return `machine_count` ascending rows, with repeats, in the proportions of `machine_types`.

    Each type gets one machine before any gets two, and a larger count only adds machines.
    """
    order = np.argsort(machine_types, kind="stable")
    sorted_types = machine_types[order]
    rank_in_type = np.empty_like(order)
    rank_in_type[order] = np.arange(len(order)) - np.searchsorted(sorted_types, sorted_types)
    rows = np.argsort(rank_in_type / np.bincount(machine_types)[machine_types], kind="stable")
    return np.sort(np.resize(rows, machine_count))


@kernel
def sample_applications(state: ConsolidationState) -> None:
    """Sample the arrival time, lifetime and requests of every application in `state`."""
    config: Any = state.config  # None reads as NaN
    sample_jobs(state)
    sample_requests(state, 0)
    has_fixed_interarrival = not np.isnan(config.arrival_gap_s)
    if has_fixed_interarrival or not len(state.trace_arrival_s):
        scale_arrival_times(state, compute_expected_busy_s(state), 0.0)
    elif not np.isnan(config.load):
        _compress_sparse_arrivals(state, config.load)
    if not np.isnan(config.load):
        _scale_requests(state, config.load)


@kernel
def compute_expected_busy_s(state: ConsolidationState) -> float:
    """Return the work per application, over total capacity, for an episode of `EPISODE_SPAN` lifetimes."""
    config: Any = state.config
    return EPISODE_SPAN * config.mean_duration_s / len(state.arrival_s) * config.load


@kernel
def compute_load_window_s(state: ConsolidationState) -> float:
    """Return the interval over which `load` is measured in `state`: the arrival span, or a longer mean
    lifetime.
    """
    return max(state.arrival_s[len(state.arrival_s) - 1] - state.arrival_s[0], state.duration_s.mean())


@kernel
def compute_max_span_s(state: ConsolidationState, load: float) -> float:
    """Return the longest arrival span at which requests capped at one VM can offer `load`.

    For `load` from `LOW_LOAD_MEAN_REQUEST` to 1, that is one application per VM on average, so those loads
    share their arrival times and differ only in the requests.
    """
    total_lifetime_s = 0.0
    for app in range(len(state.arrival_s)):
        total_lifetime_s += state.duration_s[app] * (state.job_cpu[app] > 0.0)
    max_mean_request = min(max(load, LOW_LOAD_MEAN_REQUEST), 1.0)
    return max(total_lifetime_s * max_mean_request / (load * len(state.cpu)), state.duration_s.mean())


@kernel
def _compress_sparse_arrivals(state: ConsolidationState, load: float) -> None:
    max_span_s, span_s = compute_max_span_s(state, load), state.arrival_s[len(state.arrival_s) - 1]
    if 0.0 < max_span_s < span_s:
        for app in range(len(state.arrival_s)):
            state.arrival_s[app] *= max_span_s / span_s


@kernel
def _solve_capped_scale(
    requests: Float64Array, duration_s: Float64Array, cap: float, target_work: float, scale: float
) -> float:
    """Raise `scale` until the sum of `min(scale * requests, cap) * duration_s` is `target_work`.

    The sum is concave and piecewise linear in `scale`, so Newton's method from below ends at the root.
    """
    while True:
        capped_work = uncapped_work = 0.0
        for app in range(len(requests)):
            if requests[app] * scale >= cap:
                capped_work += cap * duration_s[app]
            else:
                uncapped_work += requests[app] * duration_s[app]
        if uncapped_work == 0.0:
            return scale if capped_work >= target_work else _SATURATING_SCALE
        next_scale = (target_work - capped_work) / uncapped_work
        if next_scale <= scale:
            return scale
        scale = next_scale


@kernel
def _scale_requests(state: ConsolidationState, load: float) -> None:
    """Scale the dominant resource's mean demand to `load` of total capacity, capping requests at one VM."""
    job_count, cpu_s, memory_s = len(state.arrival_s), 0.0, 0.0
    for app in range(job_count):
        cpu_s += state.job_cpu[app] * state.duration_s[app]
        memory_s += state.job_memory[app] * state.duration_s[app]
    target_work = load * len(state.cpu) * compute_load_window_s(state)
    scale = target_work / max(cpu_s, memory_s) if max(cpu_s, memory_s) else 0.0
    largest_vm = state.cpu.argmax()
    if scale and len(state.trace_arrival_s):  # -v0 generated workloads do not compensate for the cap
        cpu_cap, memory_cap = (
            state.cpu[largest_vm] / state.mean_cpu,
            state.memory[largest_vm] / state.mean_memory,
        )
        scale = min(
            _solve_capped_scale(state.job_cpu, state.duration_s, cpu_cap, target_work, scale),
            _solve_capped_scale(state.job_memory, state.duration_s, memory_cap, target_work, scale),
        )
    apply_request_scale(state, 0, scale)


@kernel
def apply_request_scale(state: ConsolidationState, first_app: int, scale: float) -> None:
    """Multiply the requests from `first_app` on by `scale` mean VM capacities, up to the largest VM's."""
    largest_vm = state.cpu.argmax()
    for app in range(first_app, len(state.arrival_s)):
        state.job_cpu[app] = min(state.job_cpu[app] * scale * state.mean_cpu, state.cpu[largest_vm])
        state.job_memory[app] = min(
            state.job_memory[app] * scale * state.mean_memory, state.memory[largest_vm]
        )


@kernel
def sample_vm_lifetime_s(state: ConsolidationState, boot_index: int, age_s: float) -> float:
    """Sample the time to failure of boot number `boot_index`, given that it exceeds `age_s`.

    It is the same under every policy.
    """
    config: Any = state.config
    if np.isnan(config.failure_scale_s):
        return math.inf
    cumulative_hazard = random_exponential(state.seed, _LIFETIME_STREAM, boot_index, 0)
    if age_s > 0.0:
        cumulative_hazard += (age_s / config.failure_scale_s) ** config.failure_shape
    return config.failure_scale_s * cumulative_hazard ** (1 / config.failure_shape)

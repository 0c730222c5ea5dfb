"""Samples an episode's VMs, background load and jobs."""

import math

import numpy as np

from cloudenvs.engine.definition import AllocationSpec
from cloudenvs.envs.common.jobs import build_workload_constants, sample_jobs, scale_arrival_times
from cloudenvs.envs.common.speeds import sample_speed
from cloudenvs.envs.provisioning.config import ProvisioningConfig
from cloudenvs.envs.provisioning.state import CPU, MEMORY, NETWORK, ProvisioningState
from cloudenvs.jit import inline_kernel, kernel
from cloudenvs.kernels.random import fill_lognormal, get_stream_id, random_bits, random_uniform
from cloudenvs.kernels.sorting import sort_by_key
lazy from cloudenvs.traces import Trace

LOAD_PERSISTENCE = 0.7  # the weight of the previous background load in an update
QUANTILE_COUNT = 1_025  # summarize a trace's durations, as the prior of a job's true size

_FAILURE_PROBABILITY = get_stream_id("failure chance")
_MEAN_LOAD = get_stream_id("usual load")
_DRIFT = get_stream_id("drift")
_ESTIMATE = get_stream_id("estimate")


def build_allocation_spec(config: ProvisioningConfig, trace: Trace | None) -> AllocationSpec:
    """Return the array sizes and shared fields for `config` and `trace`."""
    job_count, constants = build_workload_constants(config, trace)
    vm_count, constants["fixed_speeds"] = config.resolve_fixed_speeds(config.vms)
    constants["reliability_weights"] = (
        1 - config.reliability_memory
    ) * config.reliability_memory ** np.arange(1_000)
    constants["duration_quantiles_s"] = np.empty(0)
    if trace is not None and config.estimate_error:
        ranks = np.linspace(0, len(trace) - 1, QUANTILE_COUNT)
        sorted_durations_s = np.sort(constants["trace_duration_s"])  # far faster than np.quantile
        constants["duration_quantiles_s"] = np.interp(ranks, np.arange(len(trace)), sorted_durations_s)
    return AllocationSpec(vm_count, {"vms": vm_count, "jobs": job_count}, constants)


@inline_kernel
def compute_effective_speed(state: ProvisioningState, vm: int) -> float:
    """Return the speed of `vm` in `state` under its current background load."""
    mean_load = (state.load[vm, CPU] + state.load[vm, MEMORY] + state.load[vm, NETWORK]) * (1 / 3)
    return state.nominal_speed[vm] * (1.0 - state.config.background_slowdown * mean_load)


@inline_kernel
def update_vm_load(state: ProvisioningState, vm: int, drift_count: int) -> None:
    """Apply update number `drift_count` to the background load of `vm` in `state`.

    The load moves toward a random target from 0 to twice its mean.
    """
    bits = random_bits(state.seed, _DRIFT, vm, drift_count)
    for resource in range(3):
        uniform = np.int64((bits >> np.uint64(20 * resource)) & np.uint64(0xFFFFF)) * 2.0**-20
        target_load = 2.0 * uniform * state.mean_load[vm, resource]
        state.load[vm, resource] = target_load + LOAD_PERSISTENCE * (state.load[vm, resource] - target_load)
    state.true_speed[vm] = compute_effective_speed(state, vm)


@kernel
def _sample_vm(state: ProvisioningState, vm: int) -> None:
    config, seed = state.config, state.seed
    state.nominal_speed[vm] = sample_speed(state, vm)
    state.failure_probability[vm] = (
        2.0 * config.failure_rate * random_uniform(seed, _FAILURE_PROBABILITY, vm, 0)
    )
    for resource in range(3):
        mean_load = 2.0 * config.background_load * random_uniform(seed, _MEAN_LOAD, vm, resource)
        state.mean_load[vm, resource] = state.load[vm, resource] = mean_load
    state.true_speed[vm] = compute_effective_speed(state, vm)
    state.run_end_s[vm] = math.inf
    state.reliability[vm] = 1.0


@kernel
def _rank_speeds(state: ProvisioningState) -> None:
    order = state.due_vms
    for vm in range(len(order)):
        order[vm] = vm
    sort_by_key(order, state.nominal_speed)
    for rank in range(len(order)):
        state.speed_rank[order[rank]] = rank / len(order)


@kernel
def sample_estimates(state: ProvisioningState, first_job: int) -> None:
    """Sample the size estimates of the jobs of `state` from `first_job` on."""
    estimates_s, durations_s = state.duration_estimate_s[first_job:], state.duration_s[first_job:]
    fill_lognormal(estimates_s, state.config.estimate_error, state.seed, _ESTIMATE)
    for job in range(len(estimates_s)):
        estimates_s[job] *= durations_s[job]


@inline_kernel
def schedule_drift(state: ProvisioningState) -> None:
    """Set the time of the next update of the background load in `state`."""
    period_s = state.config.drift_jobs * state.action_count * state.mean_interarrival_s
    state.next_drift_s = state.last_drift_s + period_s


@kernel
def sample_episode(state: ProvisioningState) -> None:
    """Sample the VMs and jobs of `state`, and scale the arrivals to the configured load."""
    for vm in range(state.action_count):
        _sample_vm(state, vm)
        state.mean_speed += state.true_speed[vm] / state.action_count
        state.capacity += state.true_speed[vm] * (1.0 - state.failure_probability[vm])
    _rank_speeds(state)
    state.inverse_mean_speed = 1.0 / state.mean_speed
    state.inverse_typical_run_s = state.mean_speed / state.typical_duration_s

    sample_jobs(state)
    sample_estimates(state, 0)
    state.recent_interarrival_s = state.typical_duration_s / state.capacity
    state.mean_interarrival_s = scale_arrival_times(
        state, state.recent_interarrival_s, state.duration_s.mean() / state.capacity
    )

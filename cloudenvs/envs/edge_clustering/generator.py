"""Samples an episode's devices, churn and tasks."""

import math
from typing import Any

import numpy as np

from cloudenvs.engine.definition import AllocationSpec
from cloudenvs.envs.common.jobs import build_workload_constants, sample_jobs, scale_arrival_times
from cloudenvs.envs.common.speeds import sample_speed
from cloudenvs.envs.edge_clustering.config import EdgeClusteringConfig
from cloudenvs.envs.edge_clustering.state import EdgeClusteringState
from cloudenvs.errors import InputError
from cloudenvs.jit import kernel
from cloudenvs.kernels.random import get_stream_id, random_exponential, random_uniform
from cloudenvs.kernels.sorting import sort_by_key
lazy from cloudenvs.traces import Trace

_CHURN = get_stream_id("churn")
_PRESENCE = get_stream_id("presence")
_SERIAL = get_stream_id("serial share")


def build_allocation_spec(config: EdgeClusteringConfig, trace: Trace | None) -> AllocationSpec:
    """Return the array sizes and shared fields for `config` and `trace`.

    Raises:
        InputError: If the largest cluster is expected to lose a device before it has formed.
    """
    job_count, constants = build_workload_constants(config, trace)
    device_count, constants["fixed_speeds"] = config.resolve_fixed_speeds(config.devices)
    worker_count = min(config.max_workers, device_count - 1)
    formation_device_s = config.formation_s * worker_count * (worker_count + 1)
    if config.uptime and formation_device_s > (uptime_s := config.uptime * constants["typical_duration_s"]):
        raise InputError(
            f"formation_s={config.formation_s:g} with {worker_count} workers takes {formation_device_s:g} "
            f"device-seconds, above the mean device uptime of {uptime_s:g} s. "
            "Lower formation_s or max_workers, or raise uptime."
        )
    sizes = {"devices": device_count, "window": min(config.window, job_count), "jobs": job_count}
    return AllocationSpec(1 + max(device_count, sizes["window"]), sizes, constants)


@kernel
def sample_episode(state: EdgeClusteringState) -> None:
    """Sample the devices and tasks of `state`, and scale the arrivals to the configured load."""
    device_count = len(state.speed)
    for device in range(device_count):
        state.speed[device], state.is_present[device] = sample_speed(state, device), True
        state.devices_by_speed[device], state.busy_until_s[device] = device, -state.speed[device]
        state.next_churn_s[device] = sample_sojourn_time_s(state, device)
    sort_by_key(state.devices_by_speed, state.busy_until_s)
    state.busy_until_s[:] = math.inf
    state.total_speed = state.speed.sum()
    state.inverse_typical_run_s = state.total_speed / device_count / state.typical_duration_s
    sample_jobs(state)
    state.recent_interarrival_s = state.typical_duration_s / state.total_speed
    scale_arrival_times(state, state.recent_interarrival_s, state.duration_s.mean() / state.total_speed)


@kernel
def sample_sojourn_time_s(state: EdgeClusteringState, device: int) -> float:
    """Sample how long `device` stays present or absent, as it now is in `state`."""
    mean: Any = state.config.uptime if state.is_present[device] else state.config.downtime
    if np.isnan(mean):  # uptime=None
        return math.inf
    return (
        mean
        * state.typical_duration_s
        * random_exponential(state.seed, _CHURN, device, state.churn_count[device])
    )


@kernel
def sample_presence(state: EdgeClusteringState, device: int) -> bool:
    """Sample whether `device` of `state` is present, from the stationary distribution of its churn."""
    config: Any = state.config
    uniform = random_uniform(state.seed, _PRESENCE, device, state.churn_count[device])
    return bool(uniform * (config.uptime + config.downtime) < config.uptime)


@kernel
def sample_serial_fraction(state: EdgeClusteringState, task: int) -> float:
    """Sample the fraction of `task` that only its master can run, with the seed of `state`."""
    return 2.0 * state.config.serial_share * random_uniform(state.seed, _SERIAL, task, 0)

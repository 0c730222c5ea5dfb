"""The CPU and memory requests of an episode's jobs, for the bin-packing environments."""

import math
from typing import Any

import numpy as np
from pydantic import Field

from cloudenvs.envs.common.jobs import WorkloadConfig, WorkloadState, get_trace_row
from cloudenvs.errors import InputError
from cloudenvs.jit import Float64Array, array_field, kernel, shared_field
from cloudenvs.kernels.random import convert_to_lognormal, fill_normal, get_stream_id
lazy from cloudenvs.traces.hardware import validate_memory_gib

FIT_TOLERANCE = 1 + 1e-9  # keeps rounding errors in sums from rejecting a job that fits
_DEMAND = get_stream_id("demand")


class RequestConfig(WorkloadConfig):
    """Settings of generated CPU and memory requests."""

    cpu_spread: float = Field(0.97, ge=0, le=4, description="Log-normal sigma of generated CPU requests")
    memory_spread: float = Field(
        0.91, ge=0, le=4, description="Log-normal sigma of generated memory requests"
    )
    demand_correlation: float = Field(
        0.49, ge=-1, le=1, description="Correlation between the logarithms of a job's CPU and memory requests"
    )

    @property
    def replaced_by_trace(self) -> tuple[str, ...]:
        """The keys that have no effect on a trace."""
        request_keys = ("cpu_spread", "memory_spread", "demand_correlation") if self.is_as_recorded else ()
        return (*super().replaced_by_trace, *request_keys)


class RequestState(WorkloadState):
    """The resource requests of an episode's jobs, and those of the trace."""

    job_cpu: Float64Array = array_field("jobs")
    job_memory: Float64Array = array_field("jobs")
    trace_cpu: Float64Array = shared_field(1)  # empty if the trace lacks the column; it is then generated
    trace_memory: Float64Array = shared_field(1)


def build_request_constants(
    config: RequestConfig, trace: Any, cpu: Float64Array, memory: Float64Array
) -> dict[str, Any]:
    """Return the shared fields of `RequestState`.

    Args:
        config: The settings. Requests are divided by their mean, unless the trace is replayed as recorded.
        trace: A `Jobs` trace, or None.
        cpu: The CPU capacity of each machine.
        memory: The memory capacity of each machine.

    Raises:
        InputError: If a trace replayed as recorded has no CPU column, has a job that fits on no machine,
            or has memory in GiB while the machines' is implausible in that unit.
    """
    columns = {"trace_cpu": getattr(trace, "cpu", None), "trace_memory": getattr(trace, "memory", None)}
    if config.is_as_recorded:
        if trace.cpu is None:
            raise InputError(
                "A replay (load=None) takes requests as recorded, but this trace has no cpu column. "
                "Add one, or set a load to generate the requests."
            )
        requests = trace.cpu, np.zeros(len(trace)) if trace.memory is None else trace.memory
        if trace.is_memory_gib and getattr(config, "machines", None):
            validate_memory_gib(cpu, memory)
        _validate_requests_fit(trace.arrival, *requests, cpu, memory)
        return dict(zip(columns, requests, strict=True))
    return {
        name: np.empty(0) if values is None or not values.any() else values / values.mean()
        for name, values in columns.items()
    }


def compute_capacity_scale(config: RequestConfig, trace: Any, capacity: Float64Array | float) -> Float64Array:
    """Return the factors on generated CPU and memory with which `capacity` fits every job of a full replay.

    A trace's units are unknown without `machines`, so its largest requests stand for one machine.
    """
    if config.jobs is not None or not config.is_as_recorded or getattr(config, "machines", None):
        return np.ones(2)
    columns = getattr(trace, "cpu", None), getattr(trace, "memory", None)
    largest = np.array([0.0 if values is None else values.max() for values in columns])
    scale: Float64Array = np.maximum(largest / capacity, 1.0)
    return np.where(scale * capacity < largest, np.nextafter(scale, np.inf), scale)


def describe_capacity(cpu: float, memory: float, noun: str) -> str:
    """Return the sentence on a generated machine, called `noun`, that was enlarged to `cpu` and `memory`."""
    return f"To fit the largest requests, each {noun} has cpu {cpu:g} and memory {memory:g}."


def _validate_requests_fit(
    arrival_s: Float64Array,
    job_cpu: Float64Array,
    job_memory: Float64Array,
    cpu: Float64Array,
    memory: Float64Array,
) -> None:
    order = np.argsort(cpu)
    max_memory = np.append(np.maximum.accumulate(memory[order][::-1])[::-1], -1.0)  # by minimum CPU
    oversized_jobs = np.flatnonzero(job_memory > max_memory[np.searchsorted(cpu[order], job_cpu)])
    if len(oversized_jobs):
        job = oversized_jobs[0]
        raise InputError(
            f"{len(oversized_jobs):,} job(s) fit on no machine. The first is job {job} in arrival order, "
            f"submitted {arrival_s[job] - arrival_s[0]:,.0f} s after job 0, which requests cpu "
            f"{job_cpu[job]:g} and memory {job_memory[job]:g}; the machines have at most cpu {cpu.max():g} "
            f"and memory {memory.max():g}. Give machines= in the trace's units, remove these jobs from the "
            "trace, or set a load."
        )


@kernel
def sample_requests(state: Any, first_job: int) -> None:
    """Fill the requests of `state` from `first_job` on: as recorded, or normalized to a mean of 1."""
    config, cpu, memory = state.config, state.job_cpu[first_job:], state.job_memory[first_job:]
    fill_normal(cpu, state.seed, _DEMAND, 0)
    fill_normal(memory, state.seed, _DEMAND, 1)
    independent_weight = math.sqrt(1.0 - config.demand_correlation**2)
    for index in range(len(cpu)):
        memory[index] = config.demand_correlation * cpu[index] + independent_weight * memory[index]
    _convert_to_requests(state, first_job, cpu, state.trace_cpu, config.cpu_spread)
    _convert_to_requests(state, first_job, memory, state.trace_memory, config.memory_spread)


@kernel
def _convert_to_requests(
    state: Any, first_job: int, normals: Float64Array, recorded: Float64Array, sigma: float
) -> None:
    if len(recorded):
        for index in range(len(normals)):
            normals[index] = recorded[get_trace_row(state, first_job + index)]
    else:
        convert_to_lognormal(normals, sigma)


def list_generated_requests(config: RequestConfig, trace: Any) -> list[str]:
    """Return the kinds of requests that are generated although `trace` supplies the jobs."""
    if trace is None or config.is_as_recorded:
        return []
    columns = {"CPU requests": trace.cpu, "memory requests": trace.memory}
    return [name for name, values in columns.items() if values is None or not values.any()]

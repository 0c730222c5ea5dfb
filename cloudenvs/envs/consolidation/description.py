"""The sentences that say what a ranking simulated."""

from collections.abc import Iterable

from cloudenvs.envs.common.job_description import describe_jobs, format_span
from cloudenvs.envs.common.resource_requests import (
    compute_capacity_scale,
    describe_capacity,
    list_generated_requests,
)
from cloudenvs.envs.consolidation.config import ConsolidationConfig
from cloudenvs.envs.consolidation.state import ConsolidationState
from cloudenvs.formatting import format_count
lazy from cloudenvs.traces import Jobs


def _compute_busy_s(state: ConsolidationState) -> float:
    cpu_s = state.job_cpu @ state.duration_s / state.cpu.sum()
    return float(max(cpu_s, state.job_memory @ state.duration_s / state.memory.sum()))


def _describe_machines(config: ConsolidationConfig) -> str:
    if config.machines is None:
        return format_count(config.vms, "generated VM")
    given_count = len(config.machines["cpu"])
    if config.machine_count in (None, given_count):
        return format_count(given_count, "given machine")
    return f"{format_count(config.machine_count or 0, 'machine')} in the mix of the {given_count:,} given"


def describe_simulation(
    config: ConsolidationConfig, trace: Jobs | None, states: Iterable[ConsolidationState]
) -> list[str]:
    """Describe the workload, the machines and what was generated, for the finished episodes `states`."""
    rescaled = "requests and sparse arrivals" if config.arrival_gap_s is None else "requests, arrival times"
    sentences = [
        describe_jobs(config, trace, states, _compute_busy_s, _describe_machines(config), rescaled=rescaled)
    ]
    generated = list_generated_requests(config, trace)
    if config.failure_scale_s is not None:
        generated.append(f"failures (Weibull scale {format_span(config.failure_scale_s)})")
    if generated:
        sentences.append(f"Generated: {', '.join(generated)}.")
    if config.machines is not None:
        keys = [key for key in ("idle_w", "full_w") if key not in config.machines] + ["boot_s", "boot_j"]
        settings = ", ".join(f"{key}={getattr(config, key):g}" for key in keys)
        sentences.append(f"Assumed for every machine: {settings}.")
    elif (scale := compute_capacity_scale(config, trace, 1.0)).max() > 1.0:
        sentences.append(describe_capacity(scale[0], scale[1], "VM"))
    return sentences

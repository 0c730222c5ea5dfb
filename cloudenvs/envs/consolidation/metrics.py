"""The cost terms and the metrics of an episode."""

from typing import Annotated, NamedTuple

from cloudenvs.envs.common.machines import KWH_PER_J
from cloudenvs.envs.consolidation.config import ConsolidationConfig
from cloudenvs.envs.consolidation.generator import compute_load_window_s
from cloudenvs.envs.consolidation.state import ConsolidationState
from cloudenvs.jit import inline_kernel, kernel
from cloudenvs.kernels.quantiles import compute_p95_p99


class Costs(NamedTuple):
    """The terms of the cost, before weighting."""

    energy_kwh: Annotated[
        float, "Energy of running VMs, boots and migrations, until the last application ends"
    ]
    downtime_h: Annotated[float, "Application-hours stopped by failures and cold migrations"]
    waiting_h: Annotated[float, "Application-hours between arriving and first running"]


class Metrics(NamedTuple):
    """The metrics of a finished episode that are not cost terms."""

    migrations: Annotated[float, "Applications migrated from drained or failed VMs"]
    boots: Annotated[float, "Number of VM boots"]
    failures: Annotated[float, "Number of VM failures"]
    failure_surge_wh: Annotated[
        float, "Energy of boots and migrations in the period after a failure, per failure"
    ]
    running_vms: Annotated[float, "Mean number of running VMs"]
    run_time_s: Annotated[float, "Mean time from an application's arrival to its end"]
    p99_s: Annotated[float, "99th percentile of the time from an application's arrival to its end"]
    overruns: Annotated[
        float, "Fraction of applications whose run time exceeded their lifetime by more than `overrun_margin`"
    ]
    finished_apps: Annotated[float, "Number of finished applications; every application finishes"]
    offered_load: Annotated[
        float, "Mean demand for the dominant resource, as a fraction of the capacity of all VMs"
    ]


def get_cost_weights(config: ConsolidationConfig) -> Costs:
    """Return the weight that `config` gives each cost term."""
    return Costs(1.0, config.downtime_weight, config.waiting_weight)


@inline_kernel
def compute_costs(state: ConsolidationState) -> Costs:
    """Return the cost terms that `state` has accumulated."""
    return Costs(state.energy_j * KWH_PER_J, state.downtime_s / 3600, state.waiting_s / 3600)


@kernel
def compute_metrics(state: ConsolidationState) -> Metrics:
    """Return the metrics of the finished episode in `state`."""
    run_time_s, overrun_count = state.remaining_s, 0  # kernels cannot allocate, so reuse the array
    cpu_s = memory_s = 0.0
    for app in range(len(run_time_s)):
        cpu_s += state.job_cpu[app] * state.duration_s[app]
        memory_s += state.job_memory[app] * state.duration_s[app]
        run_time_s[app] = state.finish_s[app] - state.arrival_s[app]
        overrun_count += run_time_s[app] > state.duration_s[app] * (1.0 + state.config.overrun_margin) + 1e-6
    span_s = state.now_s - state.arrival_s[0]
    capacity_s = len(state.cpu) * compute_load_window_s(state)
    demand_s = max(cpu_s / state.mean_cpu, memory_s / state.mean_memory)
    return Metrics(
        migrations=state.migration_count,
        boots=state.boot_count,
        failures=state.failure_count,
        failure_surge_wh=state.surge_j / 3600 / max(state.failure_count, 1),
        running_vms=state.vm_seconds / span_s if span_s else 0.0,
        run_time_s=run_time_s.mean(),
        p99_s=compute_p95_p99(run_time_s)[1],
        overruns=overrun_count / len(run_time_s),
        finished_apps=state.finished_count,
        offered_load=demand_s / capacity_s if capacity_s else 0.0,
    )

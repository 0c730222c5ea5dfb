"""The cost terms and the metrics of an episode."""

from typing import Annotated, NamedTuple

from cloudenvs.envs.pool_balancing.config import PoolBalancingConfig
from cloudenvs.envs.pool_balancing.state import PoolBalancingState
from cloudenvs.jit import inline_kernel, kernel
from cloudenvs.kernels.quantiles import compute_p95_p99


class Costs(NamedTuple):
    """The terms of the cost, before weighting."""

    imbalance: Annotated[
        float,
        "Time integral of the imbalance, divided by the nominal episode length (task count times mean"
        " interarrival time)",
    ]
    waiting: Annotated[float, "Mean time in the queue per task, in mean durations"]
    overload: Annotated[
        float, "Host-seconds above 100% of any resource, divided by the host count and the nominal length"
    ]
    migrations_per_task: Annotated[float, "Migration count divided by task count"]


class Metrics(NamedTuple):
    """The metrics of a finished episode that are not cost terms."""

    mean_imbalance: Annotated[float, "Time average of the root mean square deviation from the domain means"]
    waiting_s: Annotated[float, "Mean time in the queue per task"]
    makespan_s: Annotated[float, "Time from the first arrival to the last finish"]
    p99_s: Annotated[float, "99th percentile of the time from a task's arrival to its finish"]
    fragmentation: Annotated[float, "Fraction of a domain's memory that is free while tasks wait"]
    migrations: Annotated[float, "Number of VM migrations"]
    alarms: Annotated[float, "Hosts found in alarm, summed over the ticks"]
    outages: Annotated[float, "Number of host outages"]
    finished_vms: Annotated[float, "Number of finished VMs; every VM finishes"]


def get_cost_weights(config: PoolBalancingConfig) -> Costs:
    """Return the weight that `config` gives each cost term."""
    return Costs(1.0, config.waiting_weight, config.overload_weight, config.migration_weight)


@inline_kernel
def compute_costs(state: PoolBalancingState) -> Costs:
    """Return the cost terms that `state` has accumulated."""
    job_count = len(state.arrival_s)
    return Costs(
        imbalance=state.imbalance_s / state.horizon_s,
        waiting=state.waiting_s / (job_count * state.typical_duration_s),
        overload=state.overload_s / (state.host_count * state.horizon_s),
        migrations_per_task=state.migration_count / job_count,
    )


@kernel
def compute_metrics(state: PoolBalancingState) -> Metrics:
    """Return the metrics of the finished episode in `state`."""
    # Kernels cannot allocate, so `task_network` is reused as scratch space.
    turnaround_s, makespan_s = state.task_network, state.now_s - state.arrival_s[0]
    for task in range(len(turnaround_s)):
        turnaround_s[task] = state.finish_s[task] - state.arrival_s[task]
    return Metrics(
        mean_imbalance=state.imbalance_s / makespan_s if makespan_s else 0.0,
        waiting_s=state.waiting_s / len(turnaround_s),
        makespan_s=makespan_s,
        p99_s=compute_p95_p99(turnaround_s)[1],
        fragmentation=state.fragmented_s / state.queueing_s if state.queueing_s else 0.0,
        migrations=state.migration_count,
        alarms=state.alarm_count,
        outages=state.outage_count,
        finished_vms=state.finished_vm_count,
    )

"""The cost and the metrics of a finished episode."""

from typing import Annotated, NamedTuple

from cloudenvs.envs.provisioning.config import ProvisioningConfig
from cloudenvs.envs.provisioning.state import ProvisioningState
from cloudenvs.jit import inline_kernel, kernel
from cloudenvs.kernels.quantiles import compute_p95_p99

MIN_SLOWDOWN_DURATION = 0.1  # in mean durations; bounds the slowdown of very short jobs


class Costs(NamedTuple):
    """The cost terms."""

    turnaround_s: Annotated[float, "Mean time from arrival to completion, over all jobs"]


class Metrics(NamedTuple):
    """The metrics of a finished episode, besides its cost terms."""

    p95_s: Annotated[float, "95th percentile of turnaround"]
    p99_s: Annotated[float, "99th percentile of turnaround"]
    slowdown: Annotated[
        float, "Mean ratio of turnaround to run time at mean speed (floored at 0.1 typical runs)"
    ]
    throughput: Annotated[float, "Jobs per second, until the last one finishes"]
    utilization: Annotated[
        float,
        "Fraction of VM time spent running jobs, until the last arrival (or the last "
        "completion, if all jobs arrive at once)",
    ]
    failed_runs: Annotated[float, "Number of runs that failed and were retried"]
    finished_jobs: Annotated[float, "Number of completed jobs; equals the episode's job count"]
    horizon_throughput: Annotated[
        float,
        "Jobs completed per second until the horizon: the job count times the mean interarrival"
        " time, or the last completion if no job completes by then",
    ]
    horizon_turnaround_s: Annotated[float, "Mean turnaround of the jobs finished by the horizon"]


def get_cost_weights(config: ProvisioningConfig) -> Costs:
    """Return the weight of each cost term, which is the same for every `config`."""
    return Costs(turnaround_s=1.0)


@inline_kernel
def compute_costs(state: ProvisioningState) -> Costs:
    """Return the cost terms accumulated in `state`."""
    return Costs(state.turnaround_sum_s / len(state.arrival_s))


@kernel
def compute_utilization(state: ProvisioningState) -> float:
    """Return the fraction of VM time spent running jobs until `state.now_s`."""
    busy_s = state.busy_s.sum()
    for vm in range(state.action_count):
        if state.queue_length[vm]:
            busy_s += state.now_s - (state.run_end_s[vm] - state.run_s[vm])
    return busy_s / (state.action_count * state.now_s) if state.now_s else 0.0


@kernel
def compute_metrics(state: ProvisioningState) -> Metrics:
    """Return the metrics of the finished episode in `state`."""
    job_count = len(state.arrival_s)
    horizon_s, end_s = job_count * state.mean_interarrival_s, state.finish_s[state.finish_s.argmax()]
    if horizon_s == 0.0 or state.finish_s[state.finish_s.argmin()] > horizon_s:
        horizon_s = end_s
    utilization = state.utilization
    if state.now_s == 0.0 and end_s:  # a batch: no time passes before the last arrival
        utilization = state.busy_s.sum() / (state.action_count * end_s)
    min_duration_s = MIN_SLOWDOWN_DURATION * state.typical_duration_s
    turnaround_s = state.duration_estimate_s  # reused as a scratch buffer
    slowdown = horizon_job_count = horizon_sum_s = 0.0
    for job in range(job_count):
        turnaround_s[job] = state.finish_s[job] - state.arrival_s[job]
        slowdown += turnaround_s[job] / max(state.duration_s[job], min_duration_s)
        is_within_horizon = state.finish_s[job] <= horizon_s
        horizon_job_count += is_within_horizon
        horizon_sum_s += is_within_horizon * turnaround_s[job]
    p95_s, p99_s = compute_p95_p99(turnaround_s)
    return Metrics(
        p95_s=p95_s,
        p99_s=p99_s,
        slowdown=slowdown * state.mean_speed / job_count,
        throughput=job_count / end_s if end_s else 0.0,
        utilization=utilization,
        failed_runs=int(state.failed_run_count.sum()),
        finished_jobs=state.finished_job_count,
        horizon_throughput=horizon_job_count / horizon_s if horizon_s else 0.0,
        horizon_turnaround_s=horizon_sum_s / max(horizon_job_count, 1.0),
    )

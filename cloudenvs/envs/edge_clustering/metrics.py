"""The cost and the metrics of a finished episode."""

from typing import Annotated, NamedTuple

from cloudenvs.envs.edge_clustering.config import EdgeClusteringConfig
from cloudenvs.envs.edge_clustering.state import EdgeClusteringState
from cloudenvs.jit import inline_kernel, kernel
from cloudenvs.kernels.quantiles import compute_p95_p99


class Costs(NamedTuple):
    """The cost terms. The `objective` setting selects one."""

    flow_time_s: Annotated[float, "Mean time from a task's arrival to its finish"]
    makespan_s: Annotated[float, "Time from the first arrival to the last finish"]


class Metrics(NamedTuple):
    """The metrics of a finished episode, besides its cost terms."""

    p95_s: Annotated[float, "95th percentile of flow time"]
    p99_s: Annotated[float, "99th percentile of flow time"]
    cluster_size: Annotated[float, "Mean number of devices in a cluster"]
    interruptions: Annotated[float, "Number of runs interrupted because a device left"]
    finished_tasks: Annotated[float, "Number of completed tasks; equals the episode's task count"]


def get_cost_weights(config: EdgeClusteringConfig) -> Costs:
    """Return weight 1 for the term that `config.objective` names, and 0 for the other."""
    return Costs(float(config.objective == "flow_time"), float(config.objective == "makespan"))


@inline_kernel
def compute_costs(state: EdgeClusteringState) -> Costs:
    """Return the cost terms accumulated in `state`."""
    return Costs(state.flow_time_sum_s / len(state.arrival_s), state.now_s - state.arrival_s[0])


@kernel
def compute_metrics(state: EdgeClusteringState) -> Metrics:
    """Return the metrics of the finished episode in `state`."""
    flow_s = state.work  # reused as a scratch buffer
    for task in range(len(flow_s)):
        flow_s[task] = state.finish_s[task] - state.arrival_s[task]
    p95_s, p99_s = compute_p95_p99(flow_s)
    return Metrics(
        p95_s,
        p99_s,
        state.cluster_size_sum / state.cluster_count,
        state.interruption_count,
        state.finished_task_count,
    )

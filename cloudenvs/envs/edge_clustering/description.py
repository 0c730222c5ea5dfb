"""States what an episode simulated."""

from collections.abc import Iterable

from cloudenvs.envs.common.job_description import describe_generated, describe_jobs
from cloudenvs.envs.edge_clustering.config import EdgeClusteringConfig
from cloudenvs.envs.edge_clustering.state import EdgeClusteringState
lazy from cloudenvs.traces import Trace


def describe_simulation(
    config: EdgeClusteringConfig, trace: Trace | None, states: Iterable[EdgeClusteringState]
) -> list[str]:
    """Return sentences on the episodes of `config` and `trace`, averaged over the finished `states`."""
    machines = config.describe_machines(config.devices, "device")
    tasks = describe_jobs(
        config,
        trace,
        states,
        lambda state: state.duration_s.sum() / state.total_speed,
        machines,
        noun="tasks",
    )
    is_generated = {"device departures": config.uptime, "each task's serial fraction": config.serial_share}
    sentences = [tasks, *describe_generated(is_generated)]
    if trace is not None and config.max_workers:
        sentences.append("Every task could be split over a cluster, with the model's overheads.")
    return sentences

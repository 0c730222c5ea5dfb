"""A lower bound on the cost of any policy."""

import numpy as np

from cloudenvs.envs.common.relaxations import compute_srpt_flow_time
from cloudenvs.envs.edge_clustering.state import EdgeClusteringState


def compute_lower_bound(state: EdgeClusteringState) -> float:
    """Return a lower bound on the cost of the episode in `state`.

    The relaxation pools all devices into one preemptive server without churn or overheads. Flow time is also
    at least that of each task running alone, with its serial part on the fastest device.
    """
    pooled_run_s = state.duration_s / state.total_speed
    if state.config.objective == "makespan":
        return float((state.arrival_s + np.cumsum(pooled_run_s[::-1])[::-1]).max() - state.arrival_s[0])
    serial_s = state.duration_s * state.serial_fraction / state.speed.max()
    uncontended_s = float((serial_s + (1 - state.serial_fraction) * pooled_run_s).mean())
    return max(compute_srpt_flow_time(state.arrival_s, pooled_run_s), uncontended_s)

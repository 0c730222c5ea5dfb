"""Redraws what a policy cannot observe: the tasks that have not arrived, and the churn."""

from cloudenvs.envs.common.job_resampling import resample_arrivals, resample_jobs
from cloudenvs.envs.common.jobs import compute_interarrival_s
from cloudenvs.envs.edge_clustering.generator import sample_sojourn_time_s
from cloudenvs.envs.edge_clustering.state import EdgeClusteringState
from cloudenvs.jit import kernel
from cloudenvs.kernels.sorting import argmin_branchless


@kernel
def resample_future(state: EdgeClusteringState) -> None:
    """Redraw the future of `state` from its seed. Serial fractions are drawn from that seed on arrival."""
    resample_jobs(state, state.arrived_task_count)
    interarrival_s = compute_interarrival_s(
        state, state.typical_duration_s / state.total_speed, state.duration_s.mean() / state.total_speed
    )
    resample_arrivals(state, state.arrived_task_count, interarrival_s, False)
    for device in range(len(state.speed)):  # sojourn times are memoryless
        state.next_churn_s[device] = state.now_s + sample_sojourn_time_s(state, device)
    state.next_churn_device = argmin_branchless(state.next_churn_s)

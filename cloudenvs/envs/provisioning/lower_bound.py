"""A lower bound on the cost of any policy."""

from cloudenvs.envs.common.relaxations import compute_min_mean_busy_time
from cloudenvs.envs.provisioning.state import ProvisioningState


def compute_lower_bound(state: ProvisioningState) -> float:
    """Return a lower bound on the mean turnaround of the episode in `state`.

    The relaxation runs VMs at nominal speed without failures. A job finishes at least half its run time after
    the centroid of its processing, and one VM with the total speed minimizes the mean centroid.
    """
    fastest_run_s = float(state.duration_s.mean() / state.nominal_speed.max())
    mean_busy_time_s = compute_min_mean_busy_time(
        state.arrival_s, state.duration_s / state.nominal_speed.sum()
    )
    return max(fastest_run_s, mean_busy_time_s + fastest_run_s / 2)

"""A lower bound on the cost of an episode."""

from cloudenvs.envs.pool_balancing.state import PoolBalancingState


def compute_lower_bound(state: PoolBalancingState) -> float:
    """Return 0, the cost of a perfectly balanced pool, for any `state`. No cheap tighter bound is known.

    Policies change how long VMs run, so the load at a given time has no useful upper limit, and with enough
    load any one VM could be balanced by others.
    """
    return 0.0

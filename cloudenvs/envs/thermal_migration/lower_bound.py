"""A lower bound on the cost of an episode."""

import numpy as np

from cloudenvs.envs.common.machines import KWH_PER_J
from cloudenvs.envs.thermal_migration.metrics import CORE_HOURS_PER_MIPS_S
from cloudenvs.envs.thermal_migration.state import ThermalMigrationState


def compute_lower_bound(state: ThermalMigrationState) -> float:
    """Return a cost that no policy beats in the finished episode of `state`.

    All demand is either served at the lowest power per MIPS and the lowest price, or left unserved.
    """
    config = state.config
    if config.off_at_zero_demand and not config.delete_idle_vms:
        return 0.0  # a host that is off at one tick serves the next interval with no energy
    w_per_mips = (state.power_table_w[:, 1:] / np.outer(state.capacity, np.linspace(0.1, 1, 10))).min()
    serving_cost = w_per_mips * (1 + config.cooling_share) * KWH_PER_J * state.energy_price.min()
    # Halved because energy is interpolated linearly between events, and overload is not.
    unserved_cost = config.unserved_weight * CORE_HOURS_PER_MIPS_S / 2
    return float(state.demand_mips_s * min(serving_cost, unserved_cost))

"""The single-threshold policy of Beloglazov and Buyya (2010)."""

from typing import Literal

from pydantic import Field

from cloudenvs.envs.thermal_migration.state import ThermalMigrationObservable
from cloudenvs.kernels import linked_list
from cloudenvs_baselines.thermal_migration.consolidator import Consolidator


class SingleThreshold(Consolidator):
    """Repacks all VMs at each tick, largest first, and keeps each host below the threshold `safety`."""

    placement: Literal["power", "added_power", "tdr"] = Field(
        "added_power", description="How to score destinations"
    )

    def plan_migrations(self, state: ThermalMigrationObservable) -> None:
        """Clear the scratch placement, and place every VM of `state` again."""
        queue_length = 0
        for vm in range(len(state.host)):
            if state.host[vm] >= 0:
                self.queue[queue_length] = vm
                queue_length += 1
        linked_list.clear_lists(self.links)
        for host in range(len(self.is_excluded)):
            self.recompute_totals(state, host)
        self.place_queue(state, queue_length)

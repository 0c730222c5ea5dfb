"""The strongest heuristic for pool balancing."""

from pydantic import Field

from cloudenvs.engine.rule import LowestScore
from cloudenvs.envs.pool_balancing import balance
from cloudenvs.envs.pool_balancing.observation import compute_source_relief
from cloudenvs.envs.pool_balancing.state import EVICT, MIGRATE, NO_OP, RESOURCE_COUNT, PoolBalancingObservable


class Thrifty(LowestScore):
    """Minimum variance, penalizing high utilization and stranded resources. Migrates only for a gain."""

    strain_weight: float = Field(
        0.278, ge=0, le=100, description="Penalty per unit of peak utilization above `strain_level`"
    )
    strain_level: float = Field(
        0.275, ge=0, le=2, description="Peak utilization above which `strain_weight` applies"
    )
    stranding_weight: float = Field(
        0.0839,
        ge=0,
        le=100,
        description="Penalty on the difference between a host's highest and lowest reserved fractions",
    )
    size_weight: float = Field(
        0.0, ge=0, le=100, description="Penalty on evicting a large VM, which is hard to place"
    )
    age_weight: float = Field(
        0.0634, ge=0, le=100, description="Bonus for evicting an old VM, which is likely to run longer"
    )
    least_relief: float = Field(
        0.0182, ge=-10, le=10, description="Minimum score reduction on the source host for an eviction"
    )
    least_gain: float = Field(
        0.00489, ge=-10, le=10, description="Minimum score reduction on both hosts together for a migration"
    )

    def score(self, state: PoolBalancingObservable, action: int) -> float:
        """Return the score of the valid `action` in `state`. The lowest is selected."""
        if action == NO_OP:
            return (
                -self.least_gain - compute_source_relief(state)
                if state.phase == MIGRATE
                else -self.least_relief
            )
        unit, vm = balance.get_action_unit(state, action), balance.get_action_vm(state, action)
        peak, max_reserved, min_reserved, size = 0.0, 0.0, 1.0, 0.0
        for resource in range(RESOURCE_COUNT):
            after = balance.compute_utilization_after(state, action, resource)
            reserved = balance.compute_reserved_after(state, action, resource)
            peak, max_reserved, min_reserved = (
                max(peak, after),
                max(max_reserved, reserved),
                min(min_reserved, reserved),
            )
            size += (after - balance.get_utilization(state, unit, resource)) ** 2
        excess_change = max(peak - self.strain_level, 0.0) - max(
            balance.compute_peak_utilization(state, unit) - self.strain_level, 0.0
        )
        score = balance.compute_variance_change(state, action) + self.strain_weight * excess_change
        if state.phase != EVICT:
            return score + self.stranding_weight * (max_reserved - min_reserved)
        age_s = state.now_s - state.started_s[vm]
        return score + self.size_weight * size - self.age_weight * age_s / (age_s + state.typical_duration_s)

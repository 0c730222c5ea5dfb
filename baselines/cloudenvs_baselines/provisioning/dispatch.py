"""The paper's two baselines and the classic dispatching rules."""

import math

from pydantic import Field

from cloudenvs.engine.rule import LowestScore, Rule
from cloudenvs.envs.provisioning.observation import estimate_backlog_s, estimate_turnaround_s
from cloudenvs.envs.provisioning.state import ProvisioningObservable
from cloudenvs.kernels.random import get_stream_id, random_int

_SAMPLE = get_stream_id("power of two")


class Rrma(LowestScore):
    """Kim and Lee's first baseline: selects the VM of highest `reliability`."""

    def score(self, state: ProvisioningObservable, vm: int) -> float:
        return -state.reliability[vm]


class Rorms(LowestScore):
    """Kim and Lee's second baseline: predicts that each job takes the VM's mean run time so far.

    The mean has a prior of `prior_runs` typical jobs at the reported speed. Without it, one long job would
    exclude a VM permanently.
    """

    prior_runs: float = Field(
        5.0, gt=0, le=1e9, description="Number of typical jobs in the prior of each VM's mean run time"
    )

    def score(self, state: ProvisioningObservable, vm: int) -> float:
        prior_s = self.prior_runs * state.typical_duration_s * state.inverse_speed[vm]
        mean_run_s = (state.busy_s[vm] + prior_s) / (state.run_count[vm] + self.prior_runs)
        return (state.queue_length[vm] + 1) * mean_run_s


class RoundRobin(Rule):
    """Cycles through the VMs in index order."""

    def select_action(self, state: ProvisioningObservable) -> int:
        return (state.last_action + 1) % state.action_count


class ShortestQueue(LowestScore):
    """Selects the VM with the fewest jobs."""

    def score(self, state: ProvisioningObservable, vm: int) -> float:
        return state.queue_length[vm]


class PowerOfTwo(Rule):
    """Samples two distinct VMs and selects the shorter queue (Mitzenmacher's power of two choices)."""

    def select_action(self, state: ProvisioningObservable) -> int:
        vm_count = state.action_count
        first = random_int(vm_count, state.episode_key, _SAMPLE, state.step_count, 0)
        second = (
            first + 1 + random_int(vm_count - 1, state.episode_key, _SAMPLE, state.step_count, 1)
        ) % vm_count
        return second if state.queue_length[second] < state.queue_length[first] else first


class LeastWork(LowestScore):
    """Selects the VM with the lowest estimated backlog."""

    def score(self, state: ProvisioningObservable, vm: int) -> float:
        return estimate_backlog_s(state, vm)


class EarliestFinish(LowestScore):
    """Selects the VM with the lowest estimated turnaround for the pending job."""

    def score(self, state: ProvisioningObservable, vm: int) -> float:
        return estimate_turnaround_s(state, vm)


class SizeAware(LowestScore):
    """Excludes more of the slowest VMs for larger jobs, so that small jobs rarely queue behind large ones.

    Exclusion is a finite score penalty, `patience`. Otherwise a long episode would overload the fast VMs
    while the slow ones idle.
    """

    skip: float = Field(
        0.307,
        ge=-10,
        le=10,
        description="Fraction of the VMs, slowest first, that are excluded for a job of mean size",
    )
    skip_growth: float = Field(
        0.217, ge=0, le=10, description="Increase of `skip` per unit of ln(job size / mean size)"
    )
    run_weight: float = Field(
        1.21, ge=0, le=10, description="Weight of the job's run time relative to the VM's backlog"
    )
    patience: float = Field(
        35.1, ge=0, le=1e9, description="Score penalty of an excluded VM, in typical runs"
    )

    min_speed_rank: float

    def select_action(self, state: ProvisioningObservable) -> int:
        size = max(state.estimated_work / state.typical_duration_s, 1e-9)
        fastest_rank = (state.action_count - 1) / state.action_count
        self.min_speed_rank = min(self.skip + self.skip_growth * math.log(size), fastest_rank)
        return self.find_best_action(state, 0)

    def score(self, state: ProvisioningObservable, vm: int) -> float:
        time_s = (
            estimate_backlog_s(state, vm) + self.run_weight * state.estimated_work * state.inverse_speed[vm]
        )
        is_excluded = state.speed_rank[vm] < self.min_speed_rank
        return time_s * state.inverse_typical_run_s + is_excluded * self.patience

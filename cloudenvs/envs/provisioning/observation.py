"""Observation features. The time unit is the typical run: a job of mean size on a VM of mean speed."""

from typing import Annotated, NamedTuple

from cloudenvs.envs.provisioning.state import CPU, MEMORY, NETWORK, ProvisioningObservable
from cloudenvs.jit import inline_kernel


class CandidateFeatures(NamedTuple):
    """The features of one VM."""

    finish_time: Annotated[float, "Estimated turnaround of the job on this VM: `backlog` plus `run_time`"]
    backlog: Annotated[float, "Estimated time until the VM is free"]
    run_time: Annotated[float, "Estimated time of the job on this VM"]
    queue_length: Annotated[float, "Jobs on the VM, the running one included"]
    speed: Annotated[float, "Reported speed divided by the mean speed"]
    speed_rank: Annotated[float, "Fraction of VMs with a lower nominal speed"]
    cpu_load: Annotated[float, "Reported background use of CPU"]
    memory_load: Annotated[float, "Reported background use of memory"]
    network_load: Annotated[float, "Reported background use of the network"]
    reliability: Annotated[
        float, "Moving average of the fraction of dispatched jobs completed on time without a retry"
    ]


class ContextFeatures(NamedTuple):
    """The features that all candidates share."""

    job_size: Annotated[float, "Estimated size of the pending job divided by the mean size"]
    jobs_per_vm: Annotated[float, "Jobs running or queued, per VM"]
    arrival_gap: Annotated[float, "Moving average of the interarrival time, multiplied by the number of VMs"]


@inline_kernel
def estimate_backlog_s(state: ProvisioningObservable, vm: int) -> float:
    """Estimate the time until `vm` finishes its running and queued jobs in `state`."""
    running_s = max(state.expected_end_s[vm] - state.now_s, state.overrun_s[vm])
    return running_s + state.queued_work[vm] * state.inverse_speed[vm]


@inline_kernel
def estimate_turnaround_s(state: ProvisioningObservable, vm: int) -> float:
    """Estimate the turnaround on `vm` of the pending job of `state`."""
    return estimate_backlog_s(state, vm) + state.estimated_work * state.inverse_speed[vm]


@inline_kernel
def get_candidate_features(state: ProvisioningObservable, vm: int) -> CandidateFeatures:
    """Return the features of `vm` in `state`."""
    backlog = estimate_backlog_s(state, vm) * state.inverse_typical_run_s
    run_time = state.estimated_work * state.inverse_speed[vm] * state.inverse_typical_run_s
    return CandidateFeatures(
        finish_time=backlog + run_time,
        backlog=backlog,
        run_time=run_time,
        queue_length=state.queue_length[vm],
        speed=state.speed[vm] * state.inverse_mean_speed,
        speed_rank=state.speed_rank[vm],
        cpu_load=state.reported_load[vm, CPU],
        memory_load=state.reported_load[vm, MEMORY],
        network_load=state.reported_load[vm, NETWORK],
        reliability=state.reliability[vm],
    )


@inline_kernel
def get_context_features(state: ProvisioningObservable) -> ContextFeatures:
    """Return the context features of `state`."""
    return ContextFeatures(
        job_size=state.estimated_work / state.typical_duration_s,
        jobs_per_vm=state.active_job_count / state.action_count,
        arrival_gap=state.recent_interarrival_s * state.action_count * state.inverse_typical_run_s,
    )

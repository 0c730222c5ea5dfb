"""The features. Requests and spare capacity are measured in mean VM capacities."""

from typing import Annotated, NamedTuple

from cloudenvs.envs.consolidation.state import DRAIN, NO_OP, OFF, PLACE, REVIEW, ConsolidationObservable
from cloudenvs.jit import inline_kernel

MAX_SPARE_VMS = 5.0


class CandidateFeatures(NamedTuple):
    """One row of the observation's `candidates`."""

    is_pass: Annotated[float, "1 for the no-op (row 0), whose other features are 0"]
    is_off: Annotated[float, "1 if selecting this VM boots it"]
    boot_left: Annotated[float, "Remaining boot time, in review periods"]
    cpu: Annotated[float, "CPU utilization, including the application being placed"]
    memory: Annotated[float, "Memory utilization, including the application being placed"]
    use: Annotated[float, "The larger of `cpu` and `memory`"]
    apps: Annotated[float, "Number of applications on the VM, divided by 10"]
    is_empty: Annotated[float, "1 if the VM has no applications"]
    app_age: Annotated[float, "Mean age a of its applications, in mean lifetimes, as a / (1 + a)"]
    age: Annotated[float, "Time a since the VM's boot, in mean lifetimes, as a / (1 + a)"]
    size: Annotated[float, "CPU capacity divided by the mean over all VMs"]


class ContextFeatures(NamedTuple):
    """The observation's `context`."""

    placing: Annotated[float, "1 when a new or displaced application needs a VM"]
    reviewing: Annotated[float, "1 when a VM may be drained or started"]
    draining: Annotated[float, "1 when an application of the draining VM needs a destination"]
    recovering: Annotated[float, "1 if the application's VM has failed"]
    app_cpu: Annotated[float, "The application's CPU request, in mean VM capacities"]
    app_memory: Annotated[float, "The application's memory request, in mean VM capacities"]
    fleet_use: Annotated[float, "The larger of the running VMs' total CPU and memory utilizations"]
    spare: Annotated[
        float, "Free capacity of the running VMs in the scarcer resource, in mean VM capacities, up to 5"
    ]
    trend: Annotated[
        float, "Growth of the CPU demand since the last review, divided by the running CPU capacity"
    ]
    idle_time: Annotated[float, "Time t since the last arrival, in review periods, as t / (1 + t)"]


@inline_kernel
def _compute_spare_capacity(state: ConsolidationObservable) -> float:
    spare_cpu = (state.running_cpu - state.total_cpu) / state.mean_cpu
    return min(spare_cpu, (state.running_memory - state.total_memory) / state.mean_memory)


@inline_kernel
def _get_pending_request(state: ConsolidationObservable) -> tuple[float, float]:
    return (0.0, 0.0) if state.phase == REVIEW else (state.app_cpu[state.app], state.app_memory[state.app])


@inline_kernel
def _apply_softsign(value: float, scale: float) -> float:
    return value / (value + scale)


@inline_kernel
def get_candidate_features(state: ConsolidationObservable, action: int) -> CandidateFeatures:
    """Return the features of the valid `action` in `state`."""
    if action == NO_OP:
        return CandidateFeatures(1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
    vm, (app_cpu, app_memory) = action - 1, _get_pending_request(state)
    cpu, memory = (
        (state.used_cpu[vm] + app_cpu) / state.cpu[vm],
        (state.used_memory[vm] + app_memory) / state.memory[vm],
    )
    age_s = -state.config.boot_s if state.status[vm] == OFF else state.now_s - state.ready_s[vm]
    app_count = state.app_count[vm]
    return CandidateFeatures(
        is_pass=0.0,
        is_off=1.0 * (state.status[vm] == OFF),
        boot_left=max(-age_s, 0.0) / state.config.period_s,
        cpu=cpu,
        memory=memory,
        use=max(cpu, memory),
        apps=0.1 * app_count,
        is_empty=1.0 * (app_count == 0),
        app_age=_apply_softsign(
            max(app_count * state.now_s - state.arrival_sum_s[vm], 0.0),
            max(app_count, 1) * state.typical_duration_s,
        ),
        age=_apply_softsign(max(age_s, 0.0), state.typical_duration_s),
        size=state.cpu[vm] / state.mean_cpu,
    )


@inline_kernel
def get_context_features(state: ConsolidationObservable) -> ContextFeatures:
    """Return the features of `state` that all candidates share."""
    app_cpu, app_memory = _get_pending_request(state)
    has_running_vms = state.running_vm_count > 0
    return ContextFeatures(
        placing=state.phase == PLACE,
        reviewing=state.phase == REVIEW,
        draining=state.phase == DRAIN,
        recovering=state.is_recovering and state.phase == PLACE,
        app_cpu=app_cpu / state.mean_cpu,
        app_memory=app_memory / state.mean_memory,
        fleet_use=max(state.total_cpu / state.running_cpu, state.total_memory / state.running_memory)
        if has_running_vms
        else 0.0,
        spare=min(_compute_spare_capacity(state), MAX_SPARE_VMS),
        trend=(state.total_cpu - state.reviewed_cpu) / max(state.running_cpu, state.mean_cpu),
        idle_time=_apply_softsign(state.now_s - state.last_arrival_s, state.config.period_s),
    )

"""The state of one pool of VMs and the applications on them."""

from cloudenvs.engine.definition import ObservableState
from cloudenvs.envs.common.resource_requests import FIT_TOLERANCE, RequestState
from cloudenvs.envs.consolidation.config import ConsolidationConfig
from cloudenvs.jit import BoolArray, Float64Array, Int64Array, array_field, inline_kernel, shared_field
from cloudenvs.kernels import binary_heap

PLACE, REVIEW, DRAIN = range(3)
OFF, ON, FAILED = range(3)
NO_OP = 0  # action i + 1 is VM i
ARRIVAL, PLACEMENT, START, FINISH, MIGRATION, BOOT, SHUTDOWN, FAILURE, REPAIR = range(9)  # event kinds


class ConsolidationObservable(ObservableState):
    """The fields that policies and observations may read."""

    config: ConsolidationConfig
    typical_duration_s: float = shared_field()
    vm_type: Int64Array = shared_field(1)  # VMs of one type have equal capacities and power
    cpu: Float64Array = shared_field(1)
    memory: Float64Array = shared_field(1)
    idle_w: Float64Array = shared_field(1)
    w_per_cpu: Float64Array = shared_field(1)
    mean_cpu: float = shared_field()
    mean_memory: float = shared_field()

    phase: int
    review_count: int
    app: int  # the application that needs a VM
    is_recovering: bool  # `app` was displaced by a failure
    draining_vm: int
    last_destination: int

    running_vm_count: int
    running_cpu: float  # capacity
    running_memory: float
    total_cpu: float  # in use
    total_memory: float
    reviewed_cpu: float  # `total_cpu` when the last review ended
    last_arrival_s: float

    status: Int64Array = array_field("vms")
    is_candidate: BoolArray = array_field("vms")  # running, or the first stopped VM of its type
    last_change_review: Int64Array = array_field("vms")  # the review of its last boot or drain
    ready_s: Float64Array = array_field("vms")  # when its boot ends
    used_cpu: Float64Array = array_field("vms")
    used_memory: Float64Array = array_field("vms")
    app_count: Int64Array = array_field("vms")
    arrival_sum_s: Float64Array = array_field("vms")  # the sum of its applications' arrival times

    links: Int64Array = array_field("nodes", 2)  # nodes: applications, VM list heads, the backlog head
    app_cpu: Float64Array = array_field("jobs")  # zero until it arrives
    app_memory: Float64Array = array_field("jobs")


class ConsolidationState(RequestState, ConsolidationObservable):
    """All fields, including the future workload, the failure times and the accumulated metrics."""

    arrived_count: int
    finished_count: int
    boot_count: int
    next_review_s: float
    source_charged_until_s: float  # the draining VM's idle power is charged up to this time
    power_w: float
    waiting_app_count: int  # in the backlog, never started
    down_app_count: int  # in the backlog, displaced by a failure
    backlog_changed: bool  # or capacity was freed, so its first application may now fit

    type_has_candidate: BoolArray = array_field("vms")
    transition_s: Float64Array = array_field("vms")  # when a running VM fails, or a failed one is repaired
    vm_event_s: Float64Array = array_field("vms")  # `transition_s`, or an earlier cancelled completion

    has_started: BoolArray = array_field("jobs")
    resume_s: Float64Array = array_field("jobs")  # when it runs again
    finish_s: Float64Array = array_field("jobs")
    remaining_s: Float64Array = array_field("jobs")  # while in the backlog
    completed_s: Float64Array = array_field("jobs")  # its run time before `resume_s`
    failed_vm: Int64Array = array_field("jobs")  # the VM whose failure last displaced it

    event_entries: Float64Array = array_field("nodes", binary_heap.COLUMN_COUNT)  # see `event_queue`
    event_nodes: Int64Array = array_field("nodes", binary_heap.COLUMN_COUNT)
    drain_entries: Float64Array = array_field("nodes", binary_heap.COLUMN_COUNT)  # by descending size
    drain_nodes: Int64Array = array_field("jobs", binary_heap.COLUMN_COUNT)

    energy_j: float
    downtime_s: float
    waiting_s: float
    vm_seconds: float
    migration_count: int
    failure_count: int
    surge_j: float
    surge_until_s: float


@inline_kernel
def get_list_head(state: ConsolidationObservable, vm: int) -> int:
    """Return the head node of the application list of `vm` in `state.links`."""
    return len(state.app_cpu) + vm


@inline_kernel
def get_backlog_head(state: ConsolidationObservable) -> int:
    """Return the head node of the backlog in `state.links`."""
    return len(state.links) - 1


@inline_kernel
def compute_utilization(state: ConsolidationObservable, vm: int) -> float:
    """Return the larger of the CPU and memory utilizations of `vm`."""
    return max(state.used_cpu[vm] / state.cpu[vm], state.used_memory[vm] / state.memory[vm])


@inline_kernel
def compute_app_size(state: ConsolidationObservable, app: int) -> float:
    """Return the larger of the two requests of `app`, in mean VM capacities."""
    return max(state.app_cpu[app] / state.mean_cpu, state.app_memory[app] / state.mean_memory)


@inline_kernel
def has_capacity(state: ConsolidationObservable, vm: int, cpu: float, memory: float) -> bool:
    """Return whether `vm` has `cpu` and `memory` free."""
    return (state.used_cpu[vm] + cpu <= state.cpu[vm] * FIT_TOLERANCE) & (
        state.used_memory[vm] + memory <= state.memory[vm] * FIT_TOLERANCE
    )

"""The pending completions of applications and events of VMs, ordered by time and then by VM.

One heap holds both, so that neither a VM's applications nor the VMs are ever searched. An application is the
item of its own index, and a VM that of its list head.
"""

import math

from cloudenvs.envs.consolidation.state import ConsolidationState, get_list_head
from cloudenvs.jit import inline_kernel, kernel
from cloudenvs.kernels import binary_heap

_ORDER_BITS = 40  # a rank is the VM's index, followed by the event's order among that VM's
_VM_EVENT_ORDER = 2**_ORDER_BITS - 1


@inline_kernel
def get_next_time_s(state: ConsolidationState) -> float:
    """Return the time of the next event in `state`, or infinity."""
    return binary_heap.get_min_key(state.event_entries)


@inline_kernel
def get_next_vm(state: ConsolidationState) -> int:
    """Return the VM of the next event in `state`."""
    item = binary_heap.get_min_item(state.event_entries)
    return binary_heap.get_rank(state.event_nodes, item) >> _ORDER_BITS


@inline_kernel
def get_next_app(state: ConsolidationState) -> int:
    """Return the application of the next event in `state`, which must be a completion."""
    return binary_heap.get_min_item(state.event_entries)


@inline_kernel
def is_completion_due(state: ConsolidationState, vm: int) -> bool:
    """Return whether the next event in `state` is due, and is a completion on `vm`."""
    is_due = get_next_time_s(state) <= state.now_s
    return is_due and get_next_app(state) < len(state.finish_s) and get_next_vm(state) == vm


@inline_kernel
def schedule_completion(state: ConsolidationState, app: int, vm: int, order: int) -> None:
    """Add the completion of `app` on `vm`. Simultaneous ones on a VM are processed by ascending `order`."""
    rank = (vm << _ORDER_BITS) + order
    binary_heap.insert_item(state.event_entries, state.event_nodes, app, state.finish_s[app], rank)


@inline_kernel
def cancel_completion(state: ConsolidationState, app: int) -> None:
    """Remove the completion of `app`."""
    binary_heap.remove_item(state.event_entries, state.event_nodes, app)


@kernel
def schedule_vm_event(state: ConsolidationState, vm: int, time_s: float) -> None:
    """Move the event of `vm` to `time_s`. Infinity cancels it."""
    item, rank = get_list_head(state, vm), (vm << _ORDER_BITS) + _VM_EVENT_ORDER
    if time_s == state.vm_event_s[vm]:
        return
    if state.vm_event_s[vm] < math.inf:
        binary_heap.remove_item(state.event_entries, state.event_nodes, item)
    if time_s < math.inf:
        binary_heap.insert_item(state.event_entries, state.event_nodes, item, time_s, rank)
    state.vm_event_s[vm] = time_s

"""Exact optima of preemptive single-server relaxations, which give lower bounds."""

import math
from collections.abc import Callable

import numpy as np

from cloudenvs.jit import Float64Array, inline_kernel
from cloudenvs.jit.cache import compile_entry_point, get_array_type

type _Entry = tuple[float, float, float]  # a row of a binary min-heap; rows compare as tuples


def compute_srpt_flow_time(arrival_s: Float64Array, run_s: Float64Array) -> float:
    """Return the minimum mean flow time on one preemptive server.

    Shortest remaining processing time (SRPT) scheduling attains it (Schrage, 1968).

    Args:
        arrival_s: The arrival times, in ascending order.
        run_s: The processing time of each job.
    """
    return float(_run_compiled(_sum_srpt_finish_times, arrival_s, run_s) - arrival_s.sum()) / len(arrival_s)


def compute_min_mean_busy_time(arrival_s: Float64Array, run_s: Float64Array) -> float:
    """Return the minimum mean time from a job's arrival to the centroid of its processing intervals.

    On one preemptive server, always running the job of shortest total length attains it.

    Args:
        arrival_s: The arrival times, in ascending order.
        run_s: The processing time of each job.
    """
    return _run_compiled(_sum_busy_times, arrival_s, run_s) / len(arrival_s)


def _run_compiled(simulate: Callable[..., float], arrival_s: Float64Array, run_s: Float64Array) -> float:
    """Call `simulate` with a final job that never arrives, which drains the queue, and an empty heap."""
    jobs = np.vstack([np.column_stack([arrival_s, run_s]), [math.inf, 0.0]])
    rows = get_array_type(float, 2)
    compiled = compile_entry_point("lower bound", simulate, rows, rows)
    return float(compiled.call(jobs, np.empty((len(jobs), 3))))


def _sum_srpt_finish_times(jobs: Float64Array, heap: Float64Array) -> float:
    size, now_s, finish_sum_s = 0, 0.0, 0.0
    for job in range(len(jobs)):
        arrival_s, run_s = jobs[job, 0], jobs[job, 1]
        while size and now_s + heap[0, 0] <= arrival_s:
            now_s += heap[0, 0]
            finish_sum_s += now_s
            size = _pop_entry(heap, size)
        if size:
            heap[0, 0] -= arrival_s - now_s
        now_s = arrival_s
        size = _push_entry(heap, size, (run_s, 0.0, 0.0))
    return finish_sum_s


def _sum_busy_times(jobs: Float64Array, heap: Float64Array) -> float:
    size, now_s, total_s = 0, 0.0, 0.0
    for job in range(len(jobs)):
        arrival_s, run_s = jobs[job, 0], jobs[job, 1]
        while size and now_s < arrival_s:
            length_s, remaining_s, arrived_s = _get_entry(heap, 0)
            span_s = min(remaining_s, arrival_s - now_s)
            total_s += (now_s + span_s / 2 - arrived_s) * span_s / length_s
            heap[0, 1], now_s = remaining_s - span_s, now_s + span_s
            if span_s < remaining_s:
                break
            size = _pop_entry(heap, size)
        now_s = arrival_s
        if run_s:
            size = _push_entry(heap, size, (run_s, run_s, arrival_s))
    return total_s


@inline_kernel
def _get_entry(heap: Float64Array, index: int) -> _Entry:
    return heap[index, 0], heap[index, 1], heap[index, 2]


@inline_kernel
def _set_entry(heap: Float64Array, index: int, entry: _Entry) -> None:
    heap[index, 0], heap[index, 1], heap[index, 2] = entry


@inline_kernel
def _push_entry(heap: Float64Array, size: int, entry: _Entry) -> int:
    """Add `entry` to the first `size` rows of `heap`, and return the new size."""
    index = size
    while index:
        parent = (index - 1) // 2
        if entry >= _get_entry(heap, parent):
            break
        _set_entry(heap, index, _get_entry(heap, parent))
        index = parent
    _set_entry(heap, index, entry)
    return size + 1


@inline_kernel
def _pop_entry(heap: Float64Array, size: int) -> int:
    """Remove the smallest of the first `size` rows of `heap`, and return the new size."""
    index, size = 0, size - 1
    while 2 * index + 1 < size:  # move the gap to a leaf, then insert the last row there
        child = 2 * index + 1
        if child + 1 < size and _get_entry(heap, child + 1) < _get_entry(heap, child):
            child += 1
        _set_entry(heap, index, _get_entry(heap, child))
        index = child
    _push_entry(heap, index, _get_entry(heap, size))
    return size

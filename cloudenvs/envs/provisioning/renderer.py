"""Draws each VM's queue on a timeline, using the job size estimates."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from cloudenvs.envs.provisioning.state import ProvisioningState
from cloudenvs.envs.rendering.canvas import AMBER, BLUE, BODY, INK, RED, SKY, WHITE, Canvas, Pixels
from cloudenvs.envs.rendering.geometry import Box
from cloudenvs.envs.rendering.text import (
    MAX_LINES,
    Heading,
    format_duration,
    format_text_frame,
    format_truncation_note,
)
from cloudenvs.envs.rendering.timeline import MAX_LANES, Timeline, select_time_span_s
from cloudenvs.formatting import format_count
from cloudenvs.jit import Float64Array

_MAX_DIVIDED_JOBS = 100  # later jobs of a queue are drawn without separators
_COLORS = {"running": BLUE, "past its estimate": AMBER, "repeating a failed run": RED, "queued": SKY}


def get_progress(state: ProvisioningState) -> float:
    """Return the fraction of the jobs of `state` that have been dispatched."""
    return state.job / len(state.arrival_s)


def _build_heading(state: ProvisioningState) -> Heading:
    metrics = {
        "jobs dispatched": f"{state.job:,} / {len(state.arrival_s):,}",
        "running or queued": f"{state.active_job_count:,}",
        "busy VMs": f"{np.count_nonzero(state.queue_length):,} / {state.action_count:,}",
        "failed runs": f"{state.failed_run_count.sum():,}",
        "mean turnaround": format_duration(state.turnaround_sum_s / max(state.job, 1)),
    }
    if state.done:  # the clock stops at the last arrival
        return Heading("Provisioning", state.finish_s.max(), 1.0, None, metrics)
    run_time = format_duration(state.estimated_work * state.inverse_mean_speed)
    decision = f"a VM for job {state.job}, about {run_time} long"
    return Heading("Provisioning", state.now_s, get_progress(state), decision, metrics)


def _estimate_remaining_s(state: ProvisioningState) -> tuple[Float64Array, Float64Array]:
    """Estimate the remaining time of each VM's running job, and of its whole queue."""
    running_s = np.maximum(state.expected_end_s - state.now_s, 0.0)
    return running_s, running_s + (state.queue_length > 1) * state.queued_work * state.inverse_speed


def _describe_activity(state: ProvisioningState, vm: int) -> str:
    if state.retry_count[vm]:
        return "repeating a failed run"
    return "past its estimate" if state.expected_end_s[vm] < state.now_s else "running"


def _iterate_queued_runs_s(state: ProvisioningState, vm: int) -> Iterator[float]:
    job = state.running_job[vm]
    for _ in range(state.queue_length[vm] - 1):
        job = state.next_in_queue[job]
        yield state.duration_estimate_s[job] * state.inverse_speed[vm]


def render_rgb_array(state: ProvisioningState) -> Pixels:
    """Return an RGB image of `state`."""
    canvas, lane_count = Canvas(), min(state.action_count, MAX_LANES)
    canvas.draw_heading(_build_heading(state))
    canvas.draw_legend(
        _COLORS,
        format_truncation_note(lane_count, state.action_count, "VMs") or "a lane per VM; times are estimates",
    )
    running_s, backlog_s = _estimate_remaining_s(state)
    span_s = select_time_span_s(backlog_s, 4 / state.inverse_typical_run_s)
    timeline = Timeline(canvas, BODY.inset(right=72), lane_count, span_s)
    relative_speeds = state.speed / state.nominal_speed.max()
    for vm, job_count in enumerate(state.queue_length[:lane_count].tolist()):
        timeline.draw_lane_header(vm, f"VM {vm}", relative_speeds[vm])
        if job_count:
            timeline.draw_bar(vm, running_s[vm], backlog_s[vm], SKY)
            # The minimum width keeps a job visible after its estimated end.
            timeline.draw_bar(
                vm, 0.0, max(running_s[vm], span_s / 80), _COLORS[_describe_activity(state, vm)]
            )
        if timeline.has_labels:
            lane, start_s = timeline.lanes[vm], running_s[vm]
            canvas.draw_text(
                BODY.right,
                lane.center_y,
                format_count(job_count, "job") if job_count else "idle",
                INK,
                align="r",
            )
            for run_s in islice(_iterate_queued_runs_s(state, vm), _MAX_DIVIDED_JOBS):
                if span_s / 80 < start_s < span_s:
                    canvas.fill_box(
                        Box(lane.x + lane.width * start_s / span_s, lane.y, 1, lane.height), WHITE
                    )
                start_s += run_s
    return canvas.get_pixels()


def render_ansi(state: ProvisioningState) -> str:
    """Return `state` as text."""
    lines, backlog_s = [], _estimate_remaining_s(state)[1]
    for vm, job_count in enumerate(state.queue_length[:MAX_LINES].tolist()):
        queue = ("█" + "▒" * min(job_count - 1, 19)) if job_count else ""
        details = f"{format_duration(backlog_s[vm])}, {_describe_activity(state, vm)}"
        status = f"{format_count(job_count, 'job')}, {details}" if job_count else "idle"
        lines.append(f"VM {vm:<3} speed {state.speed[vm]:5.2f}  {queue:·<20} {status}")
    return format_text_frame(_build_heading(state), lines, state.action_count, "VMs")

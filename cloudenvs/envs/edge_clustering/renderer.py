"""Draws each device's task on a timeline, beside the window of waiting tasks."""

import numpy as np

from cloudenvs.envs.edge_clustering.state import NO_TASK, SELECT_MASTER, SELECT_TASK, EdgeClusteringState
from cloudenvs.envs.rendering.canvas import (
    AMBER,
    BLUE,
    BODY,
    INK,
    PANEL,
    RULE,
    SKY,
    WHITE,
    Canvas,
    Pixels,
    get_series_color,
)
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

_WINDOW_ROWS = 16


def get_progress(state: EdgeClusteringState) -> float:
    """Return the fraction of the arrivals and completions of `state` that have occurred."""
    return (state.arrived_task_count + state.finished_task_count) / (2 * len(state.arrival_s))


def _describe_decision(state: EdgeClusteringState) -> str:
    if state.phase == SELECT_TASK:
        return "a task to start" + ", or wait" * (state.running_task_count > 0)
    if state.phase == SELECT_MASTER:
        return f"a master for task {state.task}"
    return f"a worker for task {state.task}, or start it with {format_count(state.worker_count, 'worker')}"


def _build_heading(state: EdgeClusteringState) -> Heading:
    metrics = {
        "tasks finished": f"{state.finished_task_count:,} / {len(state.arrival_s):,}",
        "running": f"{state.running_task_count:,}",
        "waiting": f"{state.waiting_task_count:,}",
        "idle devices": f"{state.idle_device_count:,} / {len(state.speed):,}",
        "mean cluster size": f"{state.cluster_size_sum / max(state.cluster_count, 1):.1f}",
        "interruptions": f"{state.interruption_count:,}",
    }
    return Heading(
        "Edge clustering",
        state.now_s,
        get_progress(state),
        None if state.done else _describe_decision(state),
        metrics,
    )


def _describe_activity(state: EdgeClusteringState, device: int) -> str:
    task, remaining_s = state.device_task[device], state.busy_until_s[device] - state.now_s
    if task == NO_TASK:
        return "idle" if state.is_present[device] else "away"
    if np.isinf(remaining_s):
        return f"{'master' if device == state.master else 'worker'} for task {task}"
    return f"task {task}, {format_duration(remaining_s)} left"


def _draw_devices(canvas: Canvas, box: Box, state: EdgeClusteringState) -> None:
    devices, remaining_s = state.devices_by_speed[:MAX_LANES].tolist(), state.busy_until_s - state.now_s
    span_s = select_time_span_s(remaining_s[np.isfinite(remaining_s)], 1 / state.inverse_typical_run_s)
    timeline = Timeline(canvas, box, len(devices), span_s)
    tasks, relative_speeds = state.device_task, state.speed / state.speed.max()
    for lane, device in enumerate(devices):
        timeline.draw_lane_header(lane, f"Device {device}", relative_speeds[device])
        lane_box = timeline.lanes[lane]
        label_box, label_color = lane_box, INK
        if np.isfinite(remaining_s[device]):
            bar = timeline.draw_bar(lane, 0.0, remaining_s[device], get_series_color(tasks[device]))
            label_box, label_color = (
                (bar, WHITE) if bar.width > lane_box.width / 2 else (lane_box.inset(left=bar.width), INK)
            )
        elif tasks[device] != NO_TASK:
            canvas.fill_box(lane_box, AMBER)
        elif not state.is_present[device]:
            canvas.fill_box(lane_box, RULE)
        if timeline.has_labels:
            canvas.draw_label(label_box, _describe_activity(state, device), label_color)


def _draw_window(canvas: Canvas, box: Box, state: EdgeClusteringState) -> None:
    canvas.draw_text(box.x, box.y + 6, "waiting window", size=11)
    canvas.draw_text(box.right, box.y + 6, "work", size=11, align="r")
    tasks = state.window[: min(state.window_task_count, _WINDOW_ROWS)]
    rows = box.inset(top=18, bottom=14).split_into_grid(1, _WINDOW_ROWS)
    for window_index, cell in enumerate(rows[: len(state.window)]):
        row = cell.inset(bottom=3)
        canvas.fill_box(row, PANEL)
        if window_index < len(tasks):
            work = state.work[tasks[window_index]]
            canvas.fill_box(row.slice_width(0, work / (4 * state.typical_duration_s)), SKY)
            canvas.draw_label(row, f"task {tasks[window_index]}", INK)
            canvas.draw_label(row, format_duration(work), INK, "r")
    if state.waiting_task_count > len(tasks):
        canvas.draw_text(
            box.x, box.bottom - 6, f"and {state.waiting_task_count - len(tasks):,} more", size=11
        )


def render_rgb_array(state: EdgeClusteringState) -> Pixels:
    """Return an RGB image of `state`."""
    canvas = Canvas()
    canvas.draw_heading(_build_heading(state))
    _draw_devices(canvas, BODY.inset(right=200), state)
    _draw_window(canvas, BODY.inset(left=BODY.width - 176), state)
    entries = {"running: a color per cluster": BLUE, "forming a cluster": AMBER, "away": RULE}
    canvas.draw_legend(
        entries,
        format_truncation_note(MAX_LANES, len(state.speed), "devices") or "a lane per device, fastest first",
    )
    return canvas.get_pixels()


def render_ansi(state: EdgeClusteringState) -> str:
    """Return `state` as text."""
    lines = [
        f"Device {device:<4} speed {state.speed[device]:5.2f}  {_describe_activity(state, device)}"
        for device in state.devices_by_speed[:MAX_LINES].tolist()
    ]
    tasks = state.window[: min(state.window_task_count, _WINDOW_ROWS)].tolist()
    overflow_note = f" and {state.waiting_task_count - len(tasks):,} more" * (
        state.waiting_task_count > len(tasks)
    )
    window = f"Waiting tasks: {', '.join(map(str, tasks)) or 'none'}{overflow_note}"
    return format_text_frame(_build_heading(state), lines, len(state.speed), "devices", window)

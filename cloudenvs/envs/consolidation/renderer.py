"""Each VM with its applications, and whether it is off, booting, running, draining or failed."""

from itertools import islice

import numpy as np

from cloudenvs.envs.common.machines import KWH_PER_J
from cloudenvs.envs.consolidation.state import DRAIN, FAILED, OFF, REVIEW, ConsolidationState, get_list_head
from cloudenvs.envs.rendering.canvas import (
    AMBER,
    BLUE,
    BODY,
    CREAM,
    INK,
    MINT,
    MUTED,
    PANEL,
    PURPLE,
    RED,
    SLATE,
    TEAL,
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
    format_meter,
    format_text_frame,
    format_truncation_note,
    iterate_linked_list,
)
from cloudenvs.formatting import format_count

_MAX_VMS = 2_048
_MAX_APPS = 32  # drawn individually per VM; the rest are merged into one block
_STATUS_COLORS = {  # a tile's fill and border colors
    "running": (MINT, TEAL),
    "booting": (CREAM, AMBER),
    "draining": (MINT, PURPLE),
    "failed": (RED, RED),
    "off": (PANEL, PANEL),
}


def get_progress(state: ConsolidationState) -> float:
    """Return the progress of the episode in `state`, from 0 to 1."""
    return (state.arrived_count + state.finished_count) / (2 * len(state.arrival_s))


def _describe_decision(state: ConsolidationState) -> str:
    if state.phase == REVIEW:
        return "a VM to drain or start, or end the review"
    cause = (
        f", leaving VM {state.draining_vm}"
        if state.phase == DRAIN
        else ", whose VM failed" * state.is_recovering
    )
    return f"a VM for application {state.app}{cause}"


def _build_heading(state: ConsolidationState) -> Heading:
    counters = {
        "applications finished": f"{state.finished_count:,} / {len(state.arrival_s):,}",
        "without a VM": f"{state.waiting_app_count + state.down_app_count:,}",
        "VMs on": f"{state.running_vm_count:,} / {len(state.cpu):,}",
        "energy": f"{state.energy_j * KWH_PER_J:,.1f} kWh",
        "migrations": f"{state.migration_count:,}",
        "failures": f"{state.failure_count:,}",
    }
    return Heading(
        "Consolidation",
        state.now_s,
        get_progress(state),
        None if state.done else _describe_decision(state),
        counters,
    )


def _get_vm_statuses(state: ConsolidationState, vm_count: int) -> list[str]:
    status_masks = {
        "off": state.status == OFF,
        "failed": state.status == FAILED,
        "draining": np.arange(len(state.cpu)) == state.draining_vm,
        "booting": state.ready_s > state.now_s,
    }
    return np.select(list(status_masks.values()), list(status_masks), "running")[:vm_count].tolist()


def _format_vm_detail(state: ConsolidationState, vm: int, status: str) -> str:
    if status == "failed":
        return f"back in {format_duration(state.transition_s[vm] - state.now_s)}"
    return "" if status == "off" else format_count(state.app_count[vm], "app")


def _draw_usage(canvas: Canvas, box: Box, state: ConsolidationState, vm: int) -> None:
    """Draw a bar of CPU and one of memory, with a block per application if there is room."""
    apps = (
        list(islice(iterate_linked_list(state.links, get_list_head(state, vm)), _MAX_APPS))
        if box.width >= 40
        else []
    )
    resources = (
        (state.app_cpu, state.used_cpu, state.cpu),
        (state.app_memory, state.used_memory, state.memory),
    )
    for bar, (request, used, capacity) in zip(
        box.split_into_grid(1, 2, 1 + box.height // 16), resources, strict=True
    ):
        canvas.fill_box(bar, WHITE)
        canvas.fill_box(bar.slice_width(0, used[vm] / capacity[vm]), SLATE if apps else BLUE)
        start = 0.0
        for app in apps:
            end = start + request[app] / capacity[vm]
            block = bar.slice_width(start, end)
            canvas.fill_box(block, get_series_color(app))
            canvas.fill_box(block.inset(left=block.width - (block.width > 3)), WHITE)
            start = end


def render_rgb_array(state: ConsolidationState) -> Pixels:
    """Return an image of `state`."""
    canvas, statuses = Canvas(), _get_vm_statuses(state, _MAX_VMS)
    canvas.draw_heading(_build_heading(state))
    for vm, (box, status) in enumerate(
        zip(BODY.split_into_tiles(len(statuses), 1.25), statuses, strict=True)
    ):
        canvas.fill_box(box, *_STATUS_COLORS[status])
        has_labels, edge = box.height >= 70, min(box.height // 7, 7)
        plot = box.inset(edge, edge, edge, edge)
        if box.height >= 40:
            text_color = {"off": MUTED, "failed": WHITE}.get(status, INK)
            header = Box(box.x + 2, box.y + 3, box.width - 4, 16)
            canvas.draw_label(header, f"VM {vm}", text_color)
            plot = plot.inset(top=20 - edge, bottom=14 * has_labels)
            if has_labels:
                footer = header._replace(y=box.bottom - 19)
                canvas.draw_label(footer, _format_vm_detail(state, vm, status), text_color)
                if status != "running" and box.width >= 100:
                    canvas.draw_label(header, status, text_color, "r")
        if status not in ("off", "failed"):
            _draw_usage(canvas, plot, state, vm)
    note = (
        format_truncation_note(_MAX_VMS, len(state.cpu), "VMs") or "bars: the applications' CPU, then memory"
    )
    canvas.draw_legend({status: edge for status, (_, edge) in _STATUS_COLORS.items()}, note)
    return canvas.get_pixels()


def render_ansi(state: ConsolidationState) -> str:
    """Return `state` as text."""
    statuses = _get_vm_statuses(state, len(state.cpu))
    in_use = [vm for vm, status in enumerate(statuses) if status != "off"]
    lines = [
        f"VM {vm:<4} {statuses[vm]:<8}  CPU {format_meter(state.used_cpu[vm] / state.cpu[vm])}  "
        f"memory {format_meter(state.used_memory[vm] / state.memory[vm])}  "
        f"{_format_vm_detail(state, vm, statuses[vm])}"
        for vm in in_use[:MAX_LINES]
    ]
    off = f"{format_count(len(statuses) - len(in_use), 'VM')} off"
    return format_text_frame(_build_heading(state), lines, len(in_use), "VMs that are on or failed", off)

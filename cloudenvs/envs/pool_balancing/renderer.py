"""Each host's CPU, memory and network load, by domain, with alarms and outages."""

import numpy as np

from cloudenvs.envs.pool_balancing.balance import is_in_alarm
from cloudenvs.envs.pool_balancing.state import (
    EVICT,
    MIGRATE,
    SELECT_CLUSTER,
    PoolBalancingState,
    get_task_index,
)
from cloudenvs.envs.rendering.canvas import (
    AMBER,
    BLUE,
    BLUSH,
    BODY,
    INK,
    MUTED,
    PANEL,
    PURPLE,
    RED,
    SLATE,
    TEAL,
    WHITE,
    Canvas,
    Pixels,
)
from cloudenvs.envs.rendering.geometry import Box
from cloudenvs.envs.rendering.text import (
    MAX_LINES,
    Heading,
    format_meter,
    format_text_frame,
    format_truncation_note,
)
from cloudenvs.formatting import format_count
from cloudenvs.jit import Float64Array

_MAX_DOMAINS, _MAX_HOSTS = 24, 1_200
_RESOURCE_COLORS = {"CPU": BLUE, "memory": TEAL, "network": PURPLE}


def get_progress(state: PoolBalancingState) -> float:
    """Return the progress of the episode in `state`, from 0 to 1."""
    finished_fraction = state.finished_vm_count / max(
        state.finished_vm_count + state.running_count + state.waiting_count, 1
    )
    return state.arrived_count / len(state.arrival_s) * (1 + finished_fraction) / 2


def _describe_decision(state: PoolBalancingState) -> str:
    if state.phase == EVICT:
        return (
            f"a VM to move off host {state.source_host} ({'manual request' if state.is_manual else 'alarm'})"
        )
    if state.phase == MIGRATE:
        return f"a new host for a VM of host {state.source_host}"
    subject = (
        f"a cluster for the {state.pending_vm_count} VMs"
        if state.phase == SELECT_CLUSTER
        else "a host for a VM"
    )
    return f"{subject} of task {get_task_index(state, state.vm)}, in domain {state.vm_domain}"


def _build_heading(state: PoolBalancingState) -> Heading:
    counters = {
        "tasks arrived": f"{state.arrived_count:,} / {len(state.arrival_s):,}",
        "running VMs": f"{state.running_count:,}",
        "queued": f"{state.waiting_count:,}",
        "alarms": f"{state.alarm_count:,}",
        "migrations": f"{state.migration_count:,}",
        "outages": f"{state.outage_count:,}",
    }
    return Heading(
        "Pool balancing",
        state.now_s,
        get_progress(state),
        None if state.done else _describe_decision(state),
        counters,
    )


def _compute_host_utilizations(state: PoolBalancingState) -> Float64Array:
    return (state.load * state.inverse_capacity)[: state.host_count]


def _get_host_status(state: PoolBalancingState, host: int) -> str:
    return "down" if not state.is_up[host] else "alarm" if is_in_alarm(state, host) else ""


def _draw_host(
    canvas: Canvas, box: Box, state: PoolBalancingState, host: int, loads: Float64Array, means: Float64Array
) -> None:
    status, has_labels = _get_host_status(state, host), box.width >= 56 and box.height >= 70
    canvas.fill_box(
        box, {"down": SLATE, "alarm": BLUSH, "": PANEL}[status], RED if status == "alarm" else None
    )
    if has_labels:
        text_color = {"down": WHITE, "alarm": RED, "": MUTED}[status]
        canvas.draw_label(
            Box(box.x, box.y + 3, box.width, 16), f"Host {host}", WHITE if text_color == WHITE else INK, "m"
        )
        canvas.draw_label(
            box.inset(top=box.height - 20),
            status or format_count(state.hosted_vm_count[host], "VM"),
            text_color,
            "m",
        )
    if status == "down":
        return
    plot = box.inset(8, 22, 8, 21) if has_labels else box.inset(1, 1, 1, 1)
    for bar, color, load, mean in zip(
        plot.split_into_grid(3, 1, 3 * has_labels), _RESOURCE_COLORS.values(), loads, means, strict=True
    ):
        if has_labels:
            canvas.fill_box(bar, WHITE)
        canvas.fill_box(bar.slice_bottom(load), RED if load > 1 else color)
        if has_labels:
            canvas.fill_box(Box(bar.x - 1, bar.slice_bottom(mean).y - 1, bar.width + 2, 2), INK)
    if not state.done and state.phase in (EVICT, MIGRATE) and host == state.source_host:
        canvas.fill_box(box, None, AMBER)


def render_rgb_array(state: PoolBalancingState) -> Pixels:
    """Return an image of `state`."""
    canvas, loads, means = (
        Canvas(),
        _compute_host_utilizations(state),
        state.total_load * state.inverse_total_capacity,
    )
    canvas.draw_heading(_build_heading(state))
    domain_count, drawn_count = min(len(means), _MAX_DOMAINS), 0
    for domain, panel in enumerate(BODY.split_into_tiles(domain_count, 3.0)):
        hosts = np.flatnonzero(state.domain[: state.host_count] == domain)[
            : _MAX_HOSTS // domain_count
        ].tolist()
        canvas.draw_text(panel.x, panel.y + 6, f"Domain {domain}", INK)
        canvas.draw_text(
            panel.right, panel.y + 6, f"{state.queue_length[domain]:,} queued", size=11, align="r"
        )
        for host, box in zip(hosts, panel.inset(top=16).split_into_tiles(len(hosts), 0.6), strict=True):
            _draw_host(canvas, box, state, host, loads[host].tolist(), means[domain])
        drawn_count += len(hosts)
    status_colors = {"domain mean": INK, "alarm": RED, "migration source": AMBER, "down": SLATE}
    canvas.draw_legend(
        _RESOURCE_COLORS | status_colors,
        format_truncation_note(drawn_count, state.host_count, "hosts") or "a full bar is 100%",
    )
    return canvas.get_pixels()


def render_ansi(state: PoolBalancingState) -> str:
    """Return `state` as text."""
    lines = []
    for host, loads in enumerate(_compute_host_utilizations(state)[:MAX_LINES]):
        meters = "  ".join(
            f"{name} {format_meter(load, 8)}" for name, load in zip(_RESOURCE_COLORS, loads, strict=True)
        )
        lines.append(
            f"Domain {state.domain[host]:<2} host {host:<3} {meters}  {_get_host_status(state, host)}"
        )
    return format_text_frame(_build_heading(state), lines, state.host_count, "hosts")

"""The racks as a heat map, with each host's load."""

import math

import matplotlib
import numpy as np

from cloudenvs.envs.common.machines import KWH_PER_J
from cloudenvs.envs.rendering.canvas import BODY, FOOTER_Y, INK, MUTED, PURPLE, WHITE, Canvas, Color, Pixels
from cloudenvs.envs.rendering.geometry import Box
from cloudenvs.envs.rendering.text import (
    MAX_LINES,
    Heading,
    format_meter,
    format_text_frame,
    format_truncation_note,
)
from cloudenvs.envs.thermal_migration.state import INITIAL_PLACEMENT, SELECT_VM, ThermalMigrationState
from cloudenvs.formatting import format_count
from cloudenvs.jit import Float64Array, Int64Array

_MAX_HOSTS, _MAX_RACKS = 10_000, 1_000
_COLOR_MARGIN_K = 15  # how far the color range extends above `limit_k`
_MIN_SLOT_HEIGHT = 5  # in pixels, for drawing a load bar
_COLOR_COUNT = 64  # few enough for a GIF's palette
_COLORMAP: list[Color] = [
    (red, green, blue)
    for red, green, blue, _ in matplotlib.colormaps["RdYlBu_r"](
        np.linspace(0.25, 0.97, _COLOR_COUNT), bytes=True
    ).tolist()
]


def get_progress(state: ThermalMigrationState) -> float:
    """Return the fraction of the episode of `state` that has elapsed."""
    return state.tick / state.samples


def _format_decision(state: ThermalMigrationState) -> str:
    if state.phase == SELECT_VM:
        return f"a VM to migrate, or no-op with {format_count(state.move_count, 'move')} planned"
    return f"a {'first' if state.phase == INITIAL_PLACEMENT else 'new'} host for VM {state.moving_vm}"


def _build_heading(state: ThermalMigrationState) -> Heading:
    limit_k = state.config.limit_k
    metrics = {
        "hosts on": f"{state.is_on.sum():,} / {len(state.is_on):,}",
        "hottest host": f"{state.temperature_k.max():.1f} K",
        f"hosts over {limit_k:g} K": f"{(state.temperature_k > limit_k).sum():,}",
        "energy": f"{state.energy_j * KWH_PER_J:,.1f} kWh",
        "migrations": f"{state.migration_count:,}",
        "demand unserved": f"{state.unserved_mips_s / (state.demand_mips_s or 1.0):.2%}",
    }
    decision = None if state.done else _format_decision(state)
    return Heading("Thermal migration", state.now_s, get_progress(state), decision, metrics)


def _count_host_vms(state: ThermalMigrationState) -> Int64Array:
    return np.bincount(state.host[state.host >= 0], minlength=len(state.capacity))


def _get_host_loads(state: ThermalMigrationState) -> Float64Array:
    """Return the measured loads, or the planned ones during the initial placement, before any measurement."""
    return (
        state.planned_demand * state.inverse_capacity
        if state.phase == INITIAL_PLACEMENT
        else state.utilization
    )


def _compute_color_range_k(state: ThermalMigrationState) -> tuple[float, float]:
    config = state.config
    return min(config.ambient_k, config.limit_k - _COLOR_MARGIN_K), config.limit_k + _COLOR_MARGIN_K


def _draw_color_bar(canvas: Canvas, state: ThermalMigrationState) -> None:
    (low_k, high_k), color_bar = (
        _compute_color_range_k(state),
        Box(BODY.x + 44, FOOTER_Y - 6, 3 * _COLOR_COUNT, 12),
    )
    for cell, color in zip(color_bar.split_into_grid(_COLOR_COUNT, 1), _COLORMAP, strict=True):
        canvas.fill_box(cell, color)
    canvas.draw_text(BODY.x, FOOTER_Y, f"{low_k:.0f} K")
    canvas.draw_text(color_bar.right + 6, FOOTER_Y, f"{high_k:.0f} K")
    limit_x = color_bar.slice_width(0, 1 - _COLOR_MARGIN_K / (high_k - low_k)).right
    canvas.fill_box(Box(limit_x - 1, color_bar.y - 3, 2, 18), INK)


def _draw_racks(canvas: Canvas, host_count: int, rack_size: int) -> list[Box]:
    """Draw the rack titles, and return the box of each host. Host indices increase from a rack's bottom."""
    rack_count, slots = min(math.ceil(host_count / rack_size), _MAX_RACKS), []
    for rack, box in enumerate(BODY.split_into_tiles(rack_count, 0.45 if rack_count <= 20 else 0.8)):
        has_title = box.width >= 60
        if has_title:
            canvas.draw_text(box.x, box.y + 6, f"Rack {rack}", INK)
        inside = box.inset(top=16 * has_title)
        slots += inside.split_into_grid(1, rack_size, min(inside.height / rack_size // 8, 3))[::-1]
    return slots[:host_count]


def _draw_host_metrics(
    canvas: Canvas, box: Box, text_color: Color, temperature_k: float, load: float, vm_count: int
) -> None:
    padding, thickness = min(box.height // 5, 5), min(1 + box.height // 12, 4)
    track = Box(box.x + padding, box.bottom - padding - thickness, box.width - 2 * padding, thickness)
    canvas.fill_box(track.slice_width(0, load), text_color)
    line = box.inset(left=1, right=1, bottom=padding + thickness)
    canvas.draw_label(line, f"{temperature_k:.0f} K", text_color)
    if box.width >= 140:
        canvas.draw_label(
            line, f"{format_count(vm_count, 'VM')}, {load:.0%}" if vm_count else "empty", text_color, "r"
        )


def render_rgb_array(state: ThermalMigrationState) -> Pixels:
    """Return an image of the racks of `state`, colored by temperature."""
    canvas, host_count, (low_k, high_k) = Canvas(), len(state.capacity), _compute_color_range_k(state)
    canvas.draw_heading(_build_heading(state))
    slots = _draw_racks(canvas, min(host_count, _MAX_HOSTS), min(state.config.rack_size, host_count))
    temperature_k, loads, vm_counts, limit_k = (
        state.temperature_k,
        _get_host_loads(state),
        _count_host_vms(state),
        state.config.limit_k,
    )
    color_indices = np.interp(temperature_k, (low_k, high_k), (0, _COLOR_COUNT - 1)).astype(int).tolist()
    for host, box in enumerate(slots):
        canvas.fill_box(box, _COLORMAP[color_indices[host]], INK if temperature_k[host] > limit_k else None)
        if box.height >= _MIN_SLOT_HEIGHT:
            text_color = (
                WHITE if color_indices[host] > 0.8 * _COLOR_COUNT else INK if vm_counts[host] else MUTED
            )
            _draw_host_metrics(canvas, box, text_color, temperature_k[host], loads[host], vm_counts[host])
    if not state.done:
        for host in state.move_host[: state.move_count]:
            if host < len(slots):
                canvas.fill_box(slots[host], None, PURPLE)
    _draw_color_bar(canvas, state)
    legend_note = "bar: CPU load; " * (slots[0].height >= _MIN_SLOT_HEIGHT) + "black edge: over the limit"
    note = format_truncation_note(len(slots), host_count, "hosts") or legend_note
    canvas.draw_legend({"receiving a VM": PURPLE}, note, x=BODY.x + 310)
    return canvas.get_pixels()


def render_ansi(state: ThermalMigrationState) -> str:
    """Return the hottest hosts of `state` as text."""
    vm_counts, loads, temperature_k = _count_host_vms(state), _get_host_loads(state), state.temperature_k
    used = np.flatnonzero(vm_counts)
    hottest = used[np.argsort(-temperature_k[used], kind="stable")[:MAX_LINES]]
    lines = [
        f"Rack {host // state.config.rack_size:<3} host {host:<4} {temperature_k[host]:5.1f} K  "
        f"CPU {format_meter(loads[host])}  {format_count(vm_counts[host], 'VM')}"
        f"{', too hot' if temperature_k[host] > state.config.limit_k else ''}"
        for host in hottest.tolist()
    ]
    empty = f"{format_count(len(vm_counts) - len(used), 'host')} empty"
    return format_text_frame(_build_heading(state), lines, len(used), "hosts with VMs, hottest first", empty)

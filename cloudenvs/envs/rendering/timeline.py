"""A Gantt chart with one lane per machine, starting at the current time."""

import math

import numpy as np
from matplotlib.ticker import MaxNLocator

from cloudenvs.envs.rendering.canvas import INK, PANEL, RULE, SLATE, Canvas, Color
from cloudenvs.envs.rendering.geometry import Box
from cloudenvs.envs.rendering.text import format_duration, select_time_unit
from cloudenvs.jit import Float64Array

MAX_LANES = 1_000
_MAX_LABELED_LANES = 28
_LANES_PER_COLUMN = 91  # four pixels each


def select_time_span_s(ends_s: Float64Array, min_span_s: float) -> float:
    """Return an axis length that covers 80% of `ends_s`.

    It is `min_span_s` times a power of two, so that it seldom changes between frames.
    """
    quantile_s = float(np.quantile(ends_s, 0.8)) if len(ends_s) else 0.0
    return min_span_s * 2 ** math.ceil(math.log2(max(quantile_s / min_span_s, 1.0)))


class Timeline:
    """Draws `lane_count` empty lanes of `span_s` seconds inside `box` on `canvas`.

    Lanes fill columns from the top. They have labels only if there are few enough.
    """

    def __init__(self, canvas: Canvas, box: Box, lane_count: int, span_s: float) -> None:
        self.canvas, self.span_s, self.has_labels = canvas, span_s, lane_count <= _MAX_LABELED_LANES
        column_count = math.ceil(lane_count / _LANES_PER_COLUMN)
        row_count = math.ceil(lane_count / column_count)
        row_height = min((box.height - 18) // row_count, 44)
        area = Box(box.x, box.y + 18, box.width, row_height * row_count).inset(left=150 * self.has_labels)
        if self.has_labels:
            canvas.draw_text(area.x - 76, box.y + 6, "speed", size=11)
        self.lanes = [
            lane.inset(bottom=max(row_height // 6, 1))
            for column in area.split_into_grid(column_count, 1, 10)
            for lane in column.split_into_grid(1, row_count)
        ][:lane_count]
        for lane in self.lanes:
            canvas.fill_box(lane, PANEL)
        for column in area.split_into_grid(column_count, 1, 10):
            self._draw_axis(column)

    def _draw_axis(self, column: Box) -> None:
        if column.width < 200:
            self.canvas.draw_text(
                column.right, column.y - 12, f"+{format_duration(self.span_s)}", size=11, align="r"
            )
            return
        unit_s, unit = select_time_unit(self.span_s)
        locator = MaxNLocator(int(column.width // 70), steps=[1, 2, 5, 10])
        for tick in locator.tick_values(0, self.span_s / unit_s):
            x = column.x + column.width * tick * unit_s / self.span_s
            if x < column.right - 40:
                self.canvas.fill_box(Box(x, column.y - 17, 1, column.height + 17), RULE)
                self.canvas.draw_text(x + 4, column.y - 12, f"+{tick:g} {unit}" if tick else "now", size=11)

    def draw_lane_header(self, lane: int, name: str, relative_speed: float) -> None:
        """Draw `name` and a bar for `relative_speed` (0 to 1) left of `lane`, if lanes have labels."""
        if self.has_labels:
            box = self.lanes[lane]
            self.canvas.draw_text(box.x - 150, box.center_y, name, INK)
            self.canvas.fill_box(Box(box.x - 76, box.center_y - 3, 64 * relative_speed, 6), SLATE)

    def draw_bar(self, lane: int, start_s: float, end_s: float, color: Color) -> Box:
        """Draw a bar of `color` from `start_s` to `end_s` in `lane`, and return its box.

        An arrow marks a bar that extends past the axis.
        """
        box = self.lanes[lane].slice_width(start_s / self.span_s, end_s / self.span_s)
        self.canvas.fill_box(box, color)
        if self.has_labels and start_s <= self.span_s < end_s:
            self.canvas.draw_text(box.right + 2, box.center_y, "▸", INK)
        return box

"""A fixed-size frame with a heading and a legend. It uses Pillow, since Matplotlib's axes are too slow."""

from collections.abc import Mapping
from functools import cache
from pathlib import Path

import matplotlib
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from cloudenvs.envs.rendering.geometry import Box
from cloudenvs.envs.rendering.text import Heading, format_duration

Pixels = NDArray[np.uint8]
Color = tuple[int, int, int]

WIDTH, HEIGHT = 960, 544  # multiples of 16, which video encoders take without scaling
MARGIN = 24
BODY = Box(MARGIN, 122, WIDTH - 2 * MARGIN, 384)
FOOTER_Y = HEIGHT - 19

WHITE, PANEL, RULE = (255, 255, 255), (241, 244, 248), (208, 215, 224)
INK, MUTED, SLATE = (28, 37, 51), (98, 110, 128), (140, 151, 167)
BLUE, SKY, TEAL, PURPLE = (37, 106, 196), (148, 190, 238), (22, 150, 136), (132, 94, 194)
AMBER, CREAM, RED, BLUSH = (235, 158, 30), (253, 238, 204), (208, 48, 54), (252, 221, 221)
MINT = (218, 240, 234)
# Colors that distinguish tasks. Red and amber are reserved for statuses.
_SERIES_COLORS = (
    BLUE,
    TEAL,
    PURPLE,
    (190, 84, 150),
    (96, 142, 48),
    (24, 72, 120),
    (150, 104, 66),
    (28, 140, 186),
)


def get_series_color(task: int) -> Color:
    """Return the color of the task with index `task`."""
    return _SERIES_COLORS[task % len(_SERIES_COLORS)]


@cache
def _load_font(size: int, bold: bool) -> ImageFont.FreeTypeFont:
    font_path = Path(matplotlib.get_data_path(), "fonts", "ttf", f"DejaVuSans{'-Bold' * bold}.ttf")
    return ImageFont.truetype(font_path, size, layout_engine=ImageFont.Layout.BASIC)


class Canvas:
    """An RGB image to draw on: a copy of `pixels`, or a blank frame."""

    def __init__(self, pixels: Pixels | None = None) -> None:
        self.image = Image.new("RGB", (WIDTH, HEIGHT), WHITE) if pixels is None else Image.fromarray(pixels)
        self._draw = ImageDraw.Draw(self.image)

    def get_pixels(self) -> Pixels:
        """Return a copy of the image, with shape (height, width, 3)."""
        return np.array(self.image)

    def fill_box(self, box: Box, color: Color | None, outline: Color | None = None) -> None:
        """Fill `box` with `color` and `outline`. A non-empty box covers at least one pixel."""
        x, y, width, height = box
        if width > 0 and height > 0:
            left, top = round(x), round(y)
            corners = left, top, max(round(x + width) - 1, left), max(round(y + height) - 1, top)
            self._draw.rectangle(corners, color, outline, 2 if min(width, height) > 14 else 1)

    def draw_text(
        self, x: float, y: float, text: str, color: Color = MUTED, size: int = 12, align: str = "l"
    ) -> None:
        """Draw one line of `text` in `color` and font `size`, vertically centered on `y`.

        `align` ("l", "m" or "r") selects whether its left edge, middle or right edge is at `x`.
        """
        self._draw.text((round(x), round(y)), text, color, _load_font(size, size > 14), f"{align}m")

    def draw_label(self, box: Box, text: str, color: Color = MUTED, align: str = "l") -> None:
        """Draw `text` inside `box` if it fits. `color` and `align` are as in `draw_text`."""
        if box.height >= 11 and box.width >= 12 and _load_font(11, False).getlength(text) <= box.width - 8:
            x = {"l": box.x + 4, "m": box.x + box.width / 2, "r": box.right - 4}[align]
            self.draw_text(x, box.center_y, text, color, 11, align)

    def draw_heading(self, heading: Heading) -> None:
        """Draw the title, clock, status, progress bar and metrics of `heading`."""
        self.draw_text(MARGIN, 26, heading.title, INK, 20)
        self.draw_text(BODY.right, 26, format_duration(heading.now_s), INK, 20, "r")
        self.draw_text(MARGIN, 50, heading.status, size=13)
        progress_bar = Box(MARGIN, 64, BODY.width, 3)
        self.fill_box(progress_bar, RULE)
        self.fill_box(progress_bar.slice_width(0, heading.progress), BLUE)
        cells = progress_bar.split_into_grid(len(heading.figures), 1)
        for cell, (name, value) in zip(cells, heading.figures.items(), strict=True):
            self.draw_text(cell.x, 84, value, INK, 15)
            self.draw_text(cell.x, 102, name, size=11)

    def draw_caption(self, text: str) -> None:
        """Draw the last 56 characters of `text` under the clock."""
        self.draw_text(BODY.right, 50, text if len(text) <= 56 else f"…{text[-55:]}", size=13, align="r")

    def draw_legend(self, entries: Mapping[str, Color], note: str = "", x: float = MARGIN) -> None:
        """Draw the labeled colors of `entries` in the footer from `x`, with `note` at the right."""
        for name, color in entries.items():
            self.fill_box(Box(x, FOOTER_Y - 6, 12, 12), color)
            self.draw_text(x + 17, FOOTER_Y, name)
            x += 35 + _load_font(12, False).getlength(name)
        self.draw_text(BODY.right, FOOTER_Y, note, align="r")

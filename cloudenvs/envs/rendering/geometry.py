"""Rectangles in pixels, and ways to divide them."""

import math
from typing import NamedTuple


class Box(NamedTuple):
    """A rectangle with its top left corner at (`x`, `y`), and size `width` by `height`."""

    x: float
    y: float
    width: float
    height: float

    @property
    def right(self) -> float:
        """The x coordinate of the right edge."""
        return self.x + self.width

    @property
    def bottom(self) -> float:
        """The y coordinate of the bottom edge."""
        return self.y + self.height

    @property
    def center_y(self) -> float:
        """The y coordinate of the center."""
        return self.y + self.height / 2

    def inset(self, left: float = 0, top: float = 0, right: float = 0, bottom: float = 0) -> Box:
        """Return the box with its edges moved inward by `left`, `top`, `right` and `bottom` pixels."""
        return Box(self.x + left, self.y + top, self.width - left - right, self.height - top - bottom)

    def slice_width(self, start: float, end: float) -> Box:
        """Return the part between fractions `start` and `end` of the width, clipped at the right edge."""
        start, end = min(start, 1.0), min(end, 1.0)
        return Box(self.x + start * self.width, self.y, (end - start) * self.width, self.height)

    def slice_bottom(self, fraction: float) -> Box:
        """Return the lowest `fraction` of the height."""
        return self.inset(top=(1.0 - min(fraction, 1.0)) * self.height)

    def split_into_grid(self, column_count: int, row_count: int, gap: float = 0) -> list[Box]:
        """Return `column_count` by `row_count` cells in row-major order, `gap` pixels apart."""
        column_stride, row_stride = (self.width + gap) / column_count, (self.height + gap) / row_count
        return [
            Box(
                self.x + column * column_stride,
                self.y + row * row_stride,
                column_stride - gap,
                row_stride - gap,
            )
            for row in range(row_count)
            for column in range(column_count)
        ]

    def split_into_tiles(self, tile_count: int, aspect: float) -> list[Box]:
        """Return the largest `tile_count` tiles whose width-to-height ratio is about `aspect`."""

        def compute_tile_height(row_count: int) -> float:
            return min(self.width / math.ceil(tile_count / row_count) / aspect, self.height / row_count)

        row_count = max(range(1, tile_count + 1), key=compute_tile_height)
        column_count = math.ceil(tile_count / row_count)
        gap = min(8, self.width / column_count // 7, self.height / row_count // 7)
        return self.split_into_grid(column_count, row_count, gap)[:tile_count]

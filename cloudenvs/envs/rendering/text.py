"""The heading and text formatting that image frames and text frames share."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from cloudenvs.jit import Int64Array
from cloudenvs.kernels.linked_list import NEXT

MAX_LINES = 32
_UNITS = ((2 * 86_400, 86_400, "d"), (7_200, 3_600, "h"), (120, 60, "min"), (0.1, 1, "s"), (0, 1e-3, "ms"))


class Heading(NamedTuple):
    """The top of a frame.

    Args:
        title: The environment's display name.
        now_s: The simulation time.
        progress: The completed fraction of the episode.
        decision: A description of the next decision, or None once the episode has ended.
        figures: Formatted metric values by label.
    """

    title: str
    now_s: float
    progress: float
    decision: str | None
    figures: Mapping[str, str]

    @property
    def status(self) -> str:
        """The line that describes the next decision."""
        return f"Next: {self.decision}" if self.decision else "The episode is over"


def select_time_unit(seconds: float) -> tuple[float, str]:
    """Return the length in seconds and the symbol of the unit in which to display `seconds`."""
    return next(((unit_s, name) for min_s, unit_s, name in _UNITS if seconds >= min_s), (1, "s"))


def format_duration(seconds: float) -> str:
    """Format `seconds` in a suitable unit, such as "2.5 h"."""
    unit_s, name = select_time_unit(seconds) if seconds else (1, "s")
    return f"{seconds / unit_s:,.1f} {name}"


def format_truncation_note(shown_count: int, total_count: int, nouns: str) -> str:
    """Return a note that `shown_count` of `total_count` `nouns` are shown, or "" if all are."""
    return f"showing {shown_count:,} of {total_count:,} {nouns}" if shown_count < total_count else ""


def iterate_linked_list(links: Int64Array, head: int) -> Iterator[int]:
    """Yield the nodes of the linked list in `links` whose sentinel is `head`."""
    node = head
    while (node := int(links[node, NEXT])) != head:
        yield node


def format_meter(fraction: float, width: int = 10) -> str:
    """Format `fraction` as a bar of `width` characters and a percentage."""
    filled_count = round(min(max(fraction, 0.0), 1.0) * width)
    return f"{'█' * filled_count}{'·' * (width - filled_count)} {fraction:z4.0%}"


def format_text_frame(
    heading: Heading, lines: Sequence[str], total_count: int, nouns: str, *notes: str
) -> str:
    """Return a text frame.

    Args:
        heading: The first two lines.
        lines: One line for each of the first machines.
        total_count: The number of machines.
        nouns: Their plural name, such as "VMs".
        *notes: Lines to append.
    """
    title_line = f"{heading.title} at {format_duration(heading.now_s)}. {heading.status}."
    metrics_line = " | ".join(f"{name}: {value}" for name, value in heading.figures.items())
    footer_lines = filter(None, (format_truncation_note(len(lines), total_count, nouns), *notes))
    return "\n".join([title_line, metrics_line, *map(str.rstrip, lines), *footer_lines]) + "\n"

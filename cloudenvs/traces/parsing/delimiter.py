"""Detects the delimiter and the header row of delimited text, for every format."""

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import groupby, islice
from pathlib import Path, PurePath
from typing import NamedTuple

from cloudenvs.errors import InputError

DELIMITERS = ";\t|,"  # The first wins a tie. The comma is last, since it may be a decimal separator.
PREVIEW_ROW_COUNT = 50
MAX_LINE_LENGTH = 10_000_000  # characters

_JSON_START = re.compile(r'\s*[{\[]\s*(["{\[]|$)')


class Preview(NamedTuple):
    """The `delimiter` of a text file, and its first `rows` as `split_rows` returns them."""

    delimiter: str
    rows: list[list[str]]

    def find_header_index(self, count_known_columns: Callable[[list[str]], int]) -> int:
        """Return the index of the header: the row for which `count_known_columns` is highest.

        Rows that are as wide as most rows take precedence, since titles and comments are narrower. A tie
        goes to the first row.
        """
        width = Counter(len(row) for row in self.rows if row).most_common(1)[0][0]
        scores = []
        for row in self.rows:
            known_count = count_known_columns(row)
            scores.append((len(row) >= width or known_count > 1, known_count))
        return scores.index(max(scores))


@contextmanager
def open_lines(file: Path) -> Iterator[Iterator[str]]:
    """Yield an iterator over the lines of the UTF-8 `file`, which may be compressed with gzip."""

    def iterate_lines() -> Iterator[str]:
        for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_LENGTH), "")):
            if number == 0 and _JSON_START.match(line):
                raise InputError(
                    f"{file} is JSON, not a table. If it is the response to a Prometheus range query, give "
                    "format='prometheus' (--trace-format)."
                )
            if len(line) == MAX_LINE_LENGTH:
                raise InputError(f"{file} has a line of over {MAX_LINE_LENGTH:,} characters.")
            yield line

    opener = gzip.open if file.suffix.lower() == ".gz" else open
    try:
        with opener(file, "rt", encoding="utf-8-sig", newline="") as stream:
            yield iterate_lines()
    except (UnicodeError, csv.Error, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(
            f"Cannot read {file} as CSV text in UTF-8 ({error}). Save it as CSV UTF-8."
        ) from error


def split_rows(lines: Iterable[str], delimiter: str) -> Iterator[list[str]]:
    """Yield the stripped cells of each row in `lines`, without trailing empty cells. Skip empty lines."""
    for row in filter(None, csv.reader(lines, delimiter=delimiter, skipinitialspace=True)):
        while row and not row[-1].strip():
            row.pop()
        yield list(map(str.strip, row))


def preview_lines(source: PurePath, lines: Iterable[str]) -> Preview:
    """Split the first `lines` of `source` by the delimiter that splits the most consecutive rows."""
    first_lines = list(islice((line for line in lines if line.strip("\r\n")), PREVIEW_ROW_COUNT))

    def count_consecutive_rows(delimiter: str) -> int:
        try:
            runs = groupby(len(row) > 1 for row in split_rows(first_lines, delimiter) if row)
            return max((len(list(run)) for is_split, run in runs if is_split), default=0)
        except csv.Error:  # With the wrong delimiter, a long line exceeds the field size limit.
            return -1

    delimiter = max(DELIMITERS, key=count_consecutive_rows)
    rows = list(split_rows(first_lines, delimiter))
    if not any(rows):
        raise InputError(f"{source} is empty.")
    return Preview(delimiter, rows)


def preview_file(file: Path) -> Preview:
    """Return the delimiter and the first rows of `file`."""
    with open_lines(file) as lines:
        return preview_lines(file, lines)

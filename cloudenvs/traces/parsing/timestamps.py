"""Converts columns of dates or numeric times to seconds."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cloudenvs.errors import InputError
from cloudenvs.traces.parsing.table import Table
from cloudenvs.traces.parsing.units import TIME_S
from cloudenvs.traces.usage import MAX_UNIX_TIME_S

SPREADSHEET_DAYS = (40179, 51136)  # the years 2010 to 2039, as spreadsheets count days

_DATE_FORMATS = ("%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d-%m-%Y", "%d %b %Y")
_TIME_FORMATS = ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
# SQL templates. Unless the year has four digits, DuckDB would read 01/02/24 as a day in the year 1 or 24.
_ISO_DATE = "if(regexp_matches({0}, '^[0-9]{{4}}'), TRY_CAST({0} AS TIMESTAMPTZ), NULL)"
_LOCAL_DATES = [
    rf"if(regexp_matches({{0}}, '^\S+[-/. ]\d\d\d\d|^\d+ \pL+ \d\d\d\d'), "
    f"try_strptime({{0}}, {[date + time for time in _TIME_FORMATS]}), NULL)"
    for date in _DATE_FORMATS
]


class Timestamps(NamedTuple):
    """Columns of times.

    Attributes:
        seconds: An array for each column. Dates count from the earliest in the first column.
        has_clock_unit: Whether the times are Unix times in a unit below a second, or spreadsheet day numbers.
    """

    seconds: list[NDArray[np.float64]]
    has_clock_unit: bool = False


def parse_timestamps(table: Table, columns: Sequence[str], time_unit: Fraction | None) -> Timestamps:
    """Parse `columns` of `table` as dates, or as numbers in `time_unit`. The first cell decides which."""
    is_date = rf"""regexp_matches("{columns[0]}", '^\d+([-/]\w+[-/]|\.\d\d?\.| \pL+ )\d+([^\d:]|$)')"""
    if table.count_rows(f"rowid = (SELECT min(rowid) FROM cells) AND {is_date}"):
        return Timestamps(_parse_dates(table, columns))
    results = [_parse_numeric_times(table, column, time_unit) for column in columns]
    return Timestamps([seconds for seconds, _ in results], results[0][1])


def _parse_numeric_times(
    table: Table, column: str, time_unit: Fraction | None
) -> tuple[NDArray[np.float64], bool]:
    table.validate_rows(
        rf"""regexp_full_match("{column}", '\d\d?:\d\d(:\d\d)?') IS NOT TRUE""",
        column,
        "a time of day needs its date",
    )
    seconds = table.fetch_values(table.parse_numbers(column, TIME_S, time_unit))
    unit = table.units.get(column) or time_unit
    message = "too large for a Unix time in this unit. Give time_unit= (--time-unit): 'ms', 'us' or 'ns'"
    table.validate_values(seconds <= MAX_UNIX_TIME_S, column, message)
    low, high = seconds.min() / float(unit or 1), seconds.max() / float(unit or 1)
    is_day_number = SPREADSHEET_DAYS[0] <= low and high < SPREADSHEET_DAYS[1]
    # Times that are over a week apart on average, if they were days, are seconds.
    if is_day_number and unit is None and high - low < 7 * len(seconds):
        raise InputError(
            f"{table.files[0]}, column {table.source_names.get(column, column)}: times such as {low:g} may "
            "be a spreadsheet's day numbers. Give time_unit= (--time-unit): 'days' or 's'."
        )
    return seconds, bool(high > MAX_UNIX_TIME_S or (is_day_number and unit == TIME_S.units["days"]))


def _parse_dates(table: Table, columns: Sequence[str]) -> list[NDArray[np.float64]]:
    def fetch_microseconds(template: str) -> NDArray[np.float64]:
        dates = (template.format(f'"{column}"') for column in columns)
        return np.array([table.fetch_values(f"epoch_us({date})::DOUBLE") for date in dates])

    candidates = [fetch_microseconds(_ISO_DATE)]
    if np.isnan(candidates[0][0, 0]):
        first_cell = f'"{columns[0]}"'
        templates = [t for t in _LOCAL_DATES if table.count_rows(f"{t.format(first_cell)} IS NOT NULL")]
        candidates = [*map(fetch_microseconds, templates)] or candidates
    best = min(candidates, key=lambda microseconds: np.isnan(microseconds).sum())
    for column, values in zip(columns, best, strict=True):
        table.validate_values(
            np.isfinite(values), column, "expected a date like 2024-01-31 09:30:00 in every row"
        )
    for other in candidates:
        if not np.isnan(other).any():
            is_equal = (best - best[0, 0] == other - other[0, 0]).all(axis=0)
            table.validate_values(is_equal, columns[0], "day or month first? Write dates like 2024-01-31")
    return list((best - best[0].min()) / 1e6)

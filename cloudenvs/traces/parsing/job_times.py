"""Derives arrivals and durations from the columns arrival, duration, start and end."""

import warnings
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from cloudenvs.errors import InputError
from cloudenvs.traces.parsing.columns import ColumnMapping
from cloudenvs.traces.parsing.table import Table
from cloudenvs.traces.parsing.timestamps import parse_timestamps
from cloudenvs.traces.parsing.units import DAY_S, TIME_S

# A larger ratio of the median duration to the span of arrivals implies a wrong unit.
MAX_DURATION_PER_SPAN = 10
MAX_MEDIAN_DURATION_S = 30 * DAY_S

_IS_PLAIN_DURATION = r"regexp_full_match(duration, '[^\pL:]+([eE][-+]?\d+)?')"


def parse_job_times(
    table: Table, mapping: ColumnMapping, time_unit: Fraction | None
) -> dict[str, NDArray[np.float64]]:
    """Return the `arrival` and `duration` of each row, in seconds.

    Args:
        table: Rows with arrival or start, and with duration or end.
        mapping: The user's `columns`. If it names end but not duration, a duration column is not used.
        time_unit: The size of the unit of times that have none.
    """
    time_columns = [column for column in ("arrival", "start") if column in table.units]
    if "duration" not in table.units or (mapping.get("end") and not mapping.get("duration")):
        times = parse_timestamps(table, [*time_columns, "end"], time_unit).seconds
        table.validate_values(
            times[-1] >= times[-2], "end", f"it is before {table.source_names[time_columns[-1]]}"
        )
        return {"arrival": times[0], "duration": times[-1] - times[-2]}
    (arrival,), has_clock_unit = parse_timestamps(table, time_columns[:1], time_unit)
    # The resolution of a clock says nothing about the unit of durations. A header's unit overrides
    # `time_unit`, which then describes the durations alone.
    header_unit = table.units[time_columns[0]]
    duration_unit = None if has_clock_unit and not header_unit else time_unit
    duration = table.fetch_values(table.parse_numbers("duration", TIME_S, duration_unit))
    has_duration_unit = duration_unit or table.units["duration"]
    if has_clock_unit and not has_duration_unit and table.count_rows(_IS_PLAIN_DURATION):
        median, span_s = float(np.median(duration)), float(np.ptp(arrival))
        _validate_plain_durations(table, median, span_s, header_unit or time_unit)
    return {"arrival": arrival, "duration": duration}


def _validate_plain_durations(table: Table, median: float, span_s: float, time_unit: Fraction | None) -> None:
    """Accept durations without a unit as seconds, unless their `median` also fits the clock's `time_unit`."""
    name, file = table.source_names["duration"], table.files[0]
    advice = f"To give its unit, pass columns= (--columns) with duration='{name} (ms)' or '{name} (s)'."
    if median > MAX_DURATION_PER_SPAN * span_s > 0:
        raise InputError(f"{file}: the column {name} is implausibly large for seconds. {advice}")
    # Beside a clock in microseconds or nanoseconds, durations are often in milliseconds.
    unit_s = float(time_unit or 0)
    if unit_s and median * max(unit_s, 1e-3) >= 1 and median * unit_s <= MAX_MEDIAN_DURATION_S:
        raise InputError(f"{file}: the column {name} may be in seconds or in the clock's unit. {advice}")
    warnings.warn(f"{file}: read the column {name} as seconds. {advice}", stacklevel=2)

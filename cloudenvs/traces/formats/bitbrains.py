"""The Bitbrains traces (GWA-T-12): a directory a month, a CSV a VM, and a row about every 5 minutes.

Source: S. Shen, V. van Beek, A. Iosup, "Statistical Characterization of Business-Critical Workloads
Hosted in Cloud Datacenters", CCGrid 2015.
"""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from fractions import Fraction
from functools import partial
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from cloudenvs.errors import InputError
from cloudenvs.traces.parsing.delimiter import preview_lines, split_rows
from cloudenvs.traces.parsing.per_vm_files import PerVmFileReader
from cloudenvs.traces.parsing.units import NUMBER, parse_quantity
from cloudenvs.traces.usage import (
    DEFAULT_INTERVAL_S,
    MAX_UNIX_TIME_S,
    MAX_VALUE_COUNT,
    Usage,
    VmSizes,
    parse_percents,
)

MAX_EXTRACTED_MB, MAX_SERIES_MB = 4000, 20  # a VM's month is about 1 MB
COLUMN_COUNT = 11
COLUMN_INDICES = {"timestamp [ms]": 0, "cpu usage [%]": 4}
SIZE_COLUMN_INDICES = {
    "cpu cores": 1,
    "cpu capacity provisioned [mhz]": 2,
    "memory capacity provisioned [kb]": 5,
}
MIN_LENGTH_FRACTION = 0.99  # of the median length; a shorter VM would truncate all others, so it is dropped

_SERIES_NAME = re.compile(r"([^.].*)\.csv(\.gz)?$", re.IGNORECASE)


class _Samples(NamedTuple):
    elapsed_s: NDArray[np.float64]  # since the VM's first
    utilization: NDArray[np.float64]
    size: list[float]  # the maximum of each of `SIZE_COLUMN_INDICES`, or 0 where it is unknown


def read_trace(files: Sequence[Path], name: str, interval: float | None = None) -> Usage | dict[str, Usage]:
    """Return the month in `files`, or several by name, resampled to `interval` seconds."""
    build_usage = partial(_build_usage, interval=interval or DEFAULT_INTERVAL_S)
    reader = PerVmFileReader(
        "Bitbrains", "month", _SERIES_NAME.match, _parse_series, build_usage, MAX_EXTRACTED_MB, MAX_SERIES_MB
    )
    return reader.read_periods(files, name)


def _parse_series(path: PurePath, lines: list[str]) -> _Samples:
    try:
        rows = list(filter(None, split_rows(lines, preview_lines(path, lines).delimiter)))
    except csv.Error as error:
        raise InputError(f"Cannot read {path} as CSV text ({error}).") from error
    header = [cell.strip('\t "').lower() for cell in rows[0]]
    if set(COLUMN_INDICES) <= set(header):
        (time, cpu), rows = map(header.index, COLUMN_INDICES), rows[1:]
        size_indices = [header.index(name) if name in header else None for name in SIZE_COLUMN_INDICES]
    elif len(header) == COLUMN_COUNT and header[0][:1].isdigit():
        time, cpu = COLUMN_INDICES.values()
        size_indices = [*SIZE_COLUMN_INDICES.values()]
    else:
        raise InputError(
            f"{path} is not a Bitbrains series: it needs the columns {' and '.join(COLUMN_INDICES)}."
        )
    if not rows:
        raise InputError(f"{path} has a header but no rows.")
    if short_rows := [number for number, row in enumerate(rows, 1) if len(row) <= max(time, cpu)]:
        raise InputError(f"{path}, data row {short_rows[0]} is truncated.")
    times = _parse_times(path, [row[time] for row in rows])
    percents = [row[cpu] for row in rows]
    utilization = parse_percents(percents, lambda row: f"{path}, data row {row + 1}, column CPU usage [%]")
    return _Samples(times - times.min(), utilization, [_find_maximum(rows, index) for index in size_indices])


def _find_maximum(rows: list[list[str]], index: int | None) -> float:
    cells = {row[index] for row in rows if index is not None and index < len(row)}
    return max(
        (parse_quantity(cell.replace(",", "."), NUMBER, Fraction(1), None) or 0 for cell in cells), default=0
    )


def _parse_times(path: PurePath, cells: list[str]) -> NDArray[np.float64]:
    """The publisher's times are in seconds, although its header says ms."""
    times = np.asarray(pd.to_numeric(np.array(cells, object), errors="coerce"), np.float64)
    for row in np.flatnonzero(~np.isfinite(times) | (times < 0))[:1]:
        raise InputError(
            f"{path}, data row {row + 1}, column Timestamp has {cells[row][:40]!r}: expected Unix time."
        )
    return times / 1000 if times.min() > MAX_UNIX_TIME_S else times


def _build_usage(directory: PurePath, series: dict[str, _Samples], month: str, interval: float) -> Usage:
    """Align the VMs at their first samples, and truncate them to a common length."""
    lengths = {file: np.rint(samples.elapsed_s.max() / interval) + 1 for file, samples in series.items()}
    min_length = MIN_LENGTH_FRACTION * sorted(lengths.values())[len(lengths) // 2]
    names = {file: _SERIES_NAME.sub(r"\1", file) for file in series if lengths[file] >= min_length}
    length = min(lengths[file] for file in names)
    if not 2 <= length <= MAX_VALUE_COUNT / len(names):
        raise InputError(
            f"The VMs of {directory} span {length:,.0f} sample(s) of {interval:g} s. A trace needs at "
            f"least 2 for each, and may have {MAX_VALUE_COUNT:,} in all."
        )
    files = sorted(names, key=lambda file: (len(names[file]), names[file]))  # 2 before 10
    utilization = np.empty((len(files), int(length)))
    dropped = Counter({"VMs shorter than the rest": len(series) - len(files)})
    filled = 0
    for row, file in zip(utilization, files, strict=True):
        step_indices = np.rint(series[file].elapsed_s / interval)
        is_in_range = step_indices < length
        dropped["rows past the common end"] += int((~is_in_range).sum())
        filled += _resample_series(
            row, step_indices[is_in_range].astype(np.intp), series[file].utilization[is_in_range]
        )
    vm_names = tuple(names[file] for file in files)
    cores, capacity_mhz, memory_kb = sizes = np.array([series[file].size for file in files]).T
    vm_sizes = VmSizes(vm_names, cores, memory_kb / 1024, capacity_mhz / cores) if sizes.all() else None
    return Usage(utilization, interval, vm_names, month, dropped, filled, vm_sizes)


def _resample_series(
    row: NDArray[np.float64], step_indices: NDArray[np.intp], values: NDArray[np.float64]
) -> int:
    """Write each step's mean into `row`, forward-fill empty steps, and return their count."""
    counts = np.bincount(step_indices, minlength=len(row))
    latest = np.maximum.accumulate(np.where(counts > 0, np.arange(len(row)), 0))
    row[:] = np.bincount(step_indices, values, len(row))[latest] / counts[latest]
    return int((counts == 0).sum())

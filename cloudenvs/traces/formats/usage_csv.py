"""A user's own CPU series: a column per VM (wide format), or a row per VM and time (long format)."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cloudenvs.errors import InputError
from cloudenvs.traces.parsing.columns import Column, ColumnMapping, Schema
from cloudenvs.traces.parsing.sheet import Sheet, TableSource, open_sheet
from cloudenvs.traces.parsing.table import TOTALS_LABEL, open_table
from cloudenvs.traces.parsing.timestamps import parse_timestamps
from cloudenvs.traces.parsing.units import DAY_S, PERCENT, TIME_S, normalize_name
from cloudenvs.traces.parsing.user_table import (
    drop_totals_rows,
    read_user_table,
    validate_last_row,
    validate_table_kind,
)
from cloudenvs.traces.resampling import Series, resample_usage, validate_percentages
from cloudenvs.traces.usage import (
    DEFAULT_INTERVAL_S,
    MAX_UTILIZATION,
    MAX_VALUE_COUNT,
    MISSING_VALUES,
    Usage,
    normalize_vm_name,
    parse_percents,
)

_TIME = Column(
    "time", TIME_S, ["(?:datetime|timestamp|time|ts?)(?:utc)?|(?=(?:second|minute|hour)s?$)", "date"]
)
COLUMNS = (
    _TIME,
    Column(
        "vm",
        synonyms=[
            "vm(?:name|id)|name",
            "instance(?:id)?|pod|series",
            "host(?:name)?|node|machine(?:id)?|server|id",
            "metric",
        ],
    ),
    Column("cpu", PERCENT, ["(?:cpu)?(?:usage|util|utili[sz]ation)|value"], "cpu|util|usage"),
)

_NOTES = re.compile(r"(remark|note|comment|description)s?")  # Other text may name VMs in the long format.
_MEMORY = re.compile(r"mem(ory)?(usage|used|util)?(pct|percent)?")
_ROW_NUMBER = re.compile(r"|unnamed0|index|indexlevel0|row|sample|step")
_NUMBER = re.compile(r"[-+]?[\d.,]+(e[-+]?\d+)? ?%?|nan?|n/a|null|-", re.IGNORECASE)
_TIME_OF_DAY = re.compile(r"(\d\d?):(\d\d)(?::(\d\d))?")


@dataclass
class _WideTable:
    source: Path | str
    vm_names: list[str]
    time_unit: Fraction | None  # if the header names it
    dropped: Counter[str]
    rows: list[NDArray[np.float64]] = field(default_factory=list)
    time_cells: list[str] = field(default_factory=list)  # empty without a time column


def read_trace(
    files: Sequence[TableSource],
    name: str,
    interval: float | None = None,
    columns: ColumnMapping | None = None,
    time_unit: Fraction | None = None,
    usage_unit: Fraction | None = None,
    long_gaps: str | None = None,
) -> Usage:
    """Read `files`, periods of the same VMs, as the trace `name`. The options are those of `load_trace`."""
    schema = Schema("usage", COLUMNS, ("time", "vm", "cpu"), columns or {})
    sheets = [open_sheet(file, schema) for file in files]
    first = sheets[0]
    if _is_long_format(first, schema):
        series_by_vm, dropped = _read_long_format(sheets, schema, time_unit, usage_unit)
        usage_unit = usage_unit or schema.find_matches(first.header)["cpu"][0].unit
    else:
        series_by_vm, dropped = _read_wide_format(sheets, schema, time_unit, usage_unit, interval)
    if not usage_unit and not any(
        "%" in cell for row in first.preview.rows[first.header_index :] for cell in row
    ):
        validate_percentages(name, series_by_vm)
    return resample_usage(series_by_vm, name, interval, long_gaps, dropped)


def _is_long_format(sheet: Sheet, schema: Schema) -> bool:
    matches = schema.find_matches(sheet.header)
    if "vm" not in matches or "cpu" in matches:
        return "vm" in matches or any(map(schema.mapping.get, ("vm", "cpu")))
    # In the wide format, a VM may be named "server", but its cells are numbers.
    position, rows = matches["vm"][0].position, sheet.preview.rows[sheet.header_index + 1 :]
    cells = [row[position] for row in rows if position < len(row) and row[position]]
    return bool(schema.mapping.get("vm")) or (bool(cells) and not any(map(_NUMBER.fullmatch, cells)))


def _read_long_format(
    sheets: Sequence[Sheet], schema: Schema, time_unit: Fraction | None, usage_unit: Fraction | None
) -> tuple[dict[str, Series], Counter[str]]:
    with read_user_table(sheets, schema) as table:
        dropped = Counter({"totals rows": drop_totals_rows(table)})
        if table.count_rows(f"NOT regexp_matches(vm, '{TOTALS_LABEL}')"):
            dropped["totals rows"] += table.delete_rows(f"regexp_matches(vm, '{TOTALS_LABEL}')")
        table.db.execute(f"UPDATE cells SET cpu = NULL WHERE lower(cpu) IN {tuple(MISSING_VALUES)}")
        table.detect_decimal_mark(["time", "cpu"])
        (times_s,), _ = parse_timestamps(table, ["time"], time_unit)
        utilization = table.fetch_values(table.parse_numbers("cpu", PERCENT, usage_unit, optional=True)) / 100
        message = f"expected a percentage from 0 to {100 * MAX_UTILIZATION}"
        table.validate_values(~(utilization > MAX_UTILIZATION), "cpu", message)
        table.validate_rows("vm IS NOT NULL", "vm", "expected a name")
        spellings = table.fetch_arrays("SELECT vm, min(rowid) AS id FROM cells GROUP BY vm ORDER BY id")["vm"]
        first_row_ids = table.fetch_values("min(rowid) OVER (PARTITION BY vm)")
    order = np.argsort(first_row_ids, kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(first_row_ids[order])) + 1)
    # Names that differ only in letter case or Unicode form are one VM, under its first spelling.
    first_spellings: dict[str, str] = {}
    groups_by_vm = defaultdict(list)
    for spelling, rows in zip(spellings, groups, strict=True):
        key = unicodedata.normalize("NFKC", spelling).casefold()
        groups_by_vm[first_spellings.setdefault(key, normalize_vm_name(spelling))].append(rows)
    rows_by_vm = {vm: np.concatenate(vm_groups) for vm, vm_groups in groups_by_vm.items()}
    return {vm: Series(times_s[rows], utilization[rows]) for vm, rows in rows_by_vm.items()}, dropped


def _read_wide_format(
    sheets: Sequence[Sheet],
    schema: Schema,
    time_unit: Fraction | None,
    usage_unit: Fraction | None,
    interval: float | None,
) -> tuple[dict[str, Series], Counter[str]]:
    """DuckDB is slow on thousands of columns, so only the times go through a `Table`."""
    tables: list[_WideTable] = []
    for sheet in sheets:
        value_count = sum(len(table.rows) * len(table.vm_names) for table in tables)
        tables.append(_read_wide_table(sheet, schema, usage_unit, MAX_VALUE_COUNT - value_count))
    first = tables[0]
    values = np.concatenate([_align_columns(table, first) for table in tables])
    if len(values) < 2:
        raise InputError(f"{first.source} has {len(values)} data row(s); a trace needs at least 2.")
    if first.time_cells:
        times_s = _parse_wide_times(tables, time_unit)
    else:
        times_s = np.arange(len(values), dtype=np.float64) * (interval or DEFAULT_INTERVAL_S)
        validate_last_row(tables[-1].source, values.T)
    series_by_vm = {vm: Series(times_s, column) for vm, column in zip(first.vm_names, values.T, strict=True)}
    return series_by_vm, sum((table.dropped for table in tables), Counter())


def _read_wide_table(
    sheet: Sheet, schema: Schema, usage_unit: Fraction | None, max_value_count: int
) -> _WideTable:
    validate_table_kind(sheet, schema)
    if len(sheet.header) == 1 and not sheet.read_frame:  # A title is as wide as the header of one column.
        is_numeric = (bool(row and _NUMBER.fullmatch(row[0])) for row in sheet.preview.rows[1:])
        sheet = replace(
            sheet, header_index=next((index for index, found in enumerate(is_numeric) if found), 0)
        )
    header = sheet.header
    keys = [normalize_name(cell) for cell in header]
    if source_name := schema.mapping.get("time"):
        if not (time_matches := _TIME.find_mapped_matches(keys, str(source_name))):
            raise InputError(
                f"{sheet.source} has no column {source_name!r}; it has {', '.join(header)[:200]!r}."
            )
    else:
        time_matches = _TIME.find_matches(keys) if "time" not in schema.mapping else []
    # A date and its time of day may be two columns.
    date_positions = [position for position, key in enumerate(keys) if key == "date" and time_matches]
    time_positions = list(dict.fromkeys(date_positions + [match.position for match in time_matches]))
    has_row_numbers = bool(_ROW_NUMBER.fullmatch(keys[0]))
    totals_positions = {position for position, cell in enumerate(header) if re.search(TOTALS_LABEL, cell)}
    if len(totals_positions) + len(time_positions) == len(header):
        totals_positions.clear()
    skipped = {*time_positions, *totals_positions, *([0] if has_row_numbers else [])}
    vm_positions = [
        position for position, key in enumerate(keys) if position not in skipped and not _NOTES.fullmatch(key)
    ]
    vm_names = [normalize_vm_name(header[position]) for position in vm_positions]
    _validate_header(sheet, vm_names)
    header_unit = next((match.unit for match in time_matches if match.unit), None)
    table = _WideTable(
        sheet.source, vm_names, header_unit, Counter({"totals columns": len(totals_positions)})
    )

    def describe_cell(vm_index: int) -> str:
        return f"{sheet.source}, data row {len(table.rows) + 1}, column {vm_names[vm_index]}"

    label_positions = sorted(set(range(len(header))) - set(vm_positions) | {0})
    for cells in sheet.iterate_rows():
        if len(cells) > len(header) and any(cells[len(header) :]):
            raise InputError(
                f"{sheet.source}, data row {len(table.rows) + 1} has {len(cells):,} cells, but the header "
                f"has {len(header):,}."
            )
        if (len(table.rows) + 1) * len(vm_names) > max_value_count:
            raise InputError(
                f"With {sheet.source}, the trace has over {MAX_VALUE_COUNT:,} values. Load a part."
            )
        row = [*cells, *[""] * (len(header) - len(cells))]
        if any(
            re.search(TOTALS_LABEL, str(row[position]))
            for position in label_positions
            if not _NOTES.fullmatch(keys[position])
        ):
            table.dropped["totals rows"] += 1
            continue
        if not table.rows and time_positions and all(cell in ("", "-", "%", "s") for cell in row):
            continue  # a row of units
        if not table.rows and has_row_numbers and not time_positions and not _NUMBER.fullmatch(str(row[0])):
            time_positions = [0]  # the unnamed index of a DataFrame
        values = [row[position] for position in vm_positions]
        table.rows.append(
            parse_percents(values, describe_cell, float(100 / (usage_unit or 1)), optional=True)
        )
        if time_positions:
            table.time_cells.append(" ".join(str(row[position]) for position in time_positions))
    return table


def _validate_header(sheet: Sheet, vm_names: list[str]) -> None:
    header = sheet.header
    is_default_header = len(header) > 2 and header == [
        str(position) for position in range(len(header))
    ]  # of pandas
    is_data = header[0][:1].isdigit() and all(map(_NUMBER.fullmatch, header[1:] or header))
    if is_data and not is_default_header and isinstance(sheet.source, Path):
        raise InputError(
            f"{sheet.source} has no header: put the VMs' names, such as vm1, above their columns."
        )
    if not vm_names or "" in vm_names:
        raise InputError(
            f"{sheet.source} needs a named column for each VM; found {', '.join(header)[:80]!r}."
        )
    for name in filter(lambda name: _MEMORY.fullmatch(normalize_name(name)), vm_names):
        raise InputError(f"{sheet.source}: the column {name!r} is not a VM's CPU utilization. Remove it.")
    if len(set(vm_names)) < len(vm_names):
        raise InputError(f"{sheet.source} has two columns named {Counter(vm_names).most_common(1)[0][0]!r}.")


def _align_columns(table: _WideTable, first: _WideTable) -> NDArray[np.float64]:
    if (set(table.vm_names), bool(table.time_cells), table.time_unit) != (
        set(first.vm_names),
        bool(first.time_cells),
        first.time_unit,
    ):
        raise InputError(
            f"{table.source} and {first.source} have different columns, so they are not one trace."
        )
    positions = {name: position for position, name in enumerate(table.vm_names)}
    return np.reshape(table.rows, (-1, len(positions)))[:, [positions[name] for name in first.vm_names]]


def _parse_wide_times(tables: Sequence[_WideTable], time_unit: Fraction | None) -> NDArray[np.float64]:
    matches = [_TIME_OF_DAY.fullmatch(cell) for table in tables for cell in table.time_cells]
    if all(matches):
        return np.unwrap(
            np.array([match.groups("0") for match in matches if match], np.float64) @ (3600, 60, 1),
            period=DAY_S,
        )
    with open_table(["time"]) as time_table:
        for table in tables:
            time_table.append_cells(table.source, "time", table.time_cells)
        time_table.detect_decimal_mark(["time"])
        return parse_timestamps(time_table, ["time"], tables[0].time_unit or time_unit).seconds[0]

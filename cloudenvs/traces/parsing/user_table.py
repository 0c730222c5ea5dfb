"""The reader of users' own tables: jobs, usage, machines and VM sizes."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from cloudenvs.errors import InputError
from cloudenvs.traces.parsing.columns import ColumnMatch, Schema
from cloudenvs.traces.parsing.delimiter import open_lines
from cloudenvs.traces.parsing.sheet import Sheet
from cloudenvs.traces.parsing.table import Table, open_table
from cloudenvs.traces.parsing.units import NUMBER, TIME_S, normalize_name

MAX_TOTALS_ROW_COUNT = 3  # in a file. A label that occurs more often is data.

# For each kind of table: patterns that each match a cell of its header, and its description.
_KINDS = {
    "sacct": (
        ("jobid(raw)?", "elapsedraw|(alloc|req)(cpus|tres)|ncpus|reqmem|jobidraw|exitcode|maxrss"),
        "the output of sacct -P: give format='sacct' (--trace-format)",
    ),
    "fixed-width sacct": (
        ("jobid.*(submit|elapsed|state|cpus).*",),
        "sacct's fixed-width output: run sacct -P",
    ),
    "jobs": (
        ("(arrival|submit|start)(time)?", "duration|runtime|elapsed|end(time)?"),
        "a table of jobs: load it as a trace, with format='jobs-csv' (--trace-format)",
    ),
    "usage": (
        ("time(stamp)?|date(time)?",),
        "a table of usage: load it as a trace, with format='usage-csv' (--trace-format)",
    ),
    "hardware": (
        ("v?cpus?|cores|speed", "memory.*|count"),
        "a table of machines or VM sizes: pass it as machines= or vm_sizes=",
    ),
}
# The kinds that a schema would accept by mistake, since they have its columns.
_CONFUSABLE_KINDS = {"hardware": ("sacct", "jobs"), "usage": ("sacct", "jobs", "hardware")}


def identify_table(sheet: Sheet) -> str | None:
    """Return the kind of table that the header of `sheet` suggests, or None."""
    keys = [normalize_name(cell) for cell in sheet.header]
    if sheet.preview.delimiter == "|" and {"jobid", "submit"} <= set(keys):
        return "sacct"
    for kind, (patterns, _) in _KINDS.items():
        if all(any(re.fullmatch(pattern, key) for key in keys) for pattern in patterns):
            return kind
    return None


def validate_table_kind(sheet: Sheet, schema: Schema) -> str:
    """Reject a `sheet` that `schema` would misread. Return a sentence on its kind, if that is another."""
    kind = identify_table(sheet)
    if kind in _CONFUSABLE_KINDS.get(schema.kind, ()) and not schema.mapping:
        raise InputError(f"{sheet.source} looks like {_KINDS[kind][1]}.")
    if kind is None and schema.kind == "jobs":
        return " If it is a published trace, name its format."
    return "" if kind in (None, schema.kind) else f" It looks like {_KINDS[kind][1]}."


@contextmanager
def read_user_table(sheets: Iterable[Sheet], schema: Schema) -> Iterator[Table]:
    """Yield the rows of `sheets` as one table. Its `units` has a key for each column of `schema` found."""
    with open_table([column.name for column in schema.columns]) as table:
        for sheet in sheets:
            _append_sheet(table, sheet, schema)
        if not table.count_rows():
            raise InputError(f"{table.files[0]} has a header but no rows.")
        yield table


def _append_sheet(table: Table, sheet: Sheet, schema: Schema) -> None:
    header = sheet.header
    matches = schema.match_header(sheet.source, header, validate_table_kind(sheet, schema))
    if not matches:
        raise InputError(f"{sheet.source} has no known column; it has {', '.join(header)[:200]!r}.")
    matches_with_units = _apply_units_row(sheet, schema, matches)
    for name, (position, unit) in (matches_with_units or matches).items():
        if table.units.setdefault(name, unit) != unit:
            raise InputError(f"{sheet.source} and {table.files[0]} give {name} in different units.")
        table.source_names[name] = header[position]
    positions = {name: match.position for name, match in matches.items()}
    if sheet.read_frame:
        table.append_frame(sheet.source, sheet.read_frame(set(positions.values())), positions)
    else:
        file, delimiter = Path(sheet.source), sheet.preview.delimiter
        with open_lines(file) as lines:  # sacct quotes nothing, so a job's name may have an unclosed quote.
            is_unquoted = schema.kind == "sacct" and re.match(r"\w+\|", next(lines))
        quote = "" if is_unquoted else '"'
        table.append_text(
            file, positions, len(header), delimiter, sheet.header_index + 1, quote=quote, find_totals=True
        )
    if matches_with_units:
        table.delete_rows(f"file = {len(table.files) - 1} AND row = 1")


def _apply_units_row(
    sheet: Sheet, schema: Schema, matches: dict[str, ColumnMatch]
) -> dict[str, ColumnMatch] | None:
    """Return `matches` with the units (or dashes) below the header, or None if that row has data."""
    row = next(iter(sheet.preview.rows[sheet.header_index + 1 :]), [])
    if any(character.isdigit() for character in "".join(row)):
        return None
    updated = {}
    for column in schema.columns:
        if (match := matches.get(column.name)) and column.quantity is not NUMBER:
            cell = normalize_name("".join(row[match.position : match.position + 1]))
            if unit := column.quantity.find_unit(cell):
                updated[column.name] = match._replace(unit=unit)
            elif cell and not (column.quantity is TIME_S and cell == "utc"):
                return None
    return matches | updated if updated or (any(row) and not normalize_name("".join(row))) else None


def drop_totals_rows(table: Table) -> int:
    """Delete the rows labeled as totals at the end of each file of `table`, and return their count."""
    return table.count_rows("totals_label IS NOT NULL") and table.delete_rows(f"""
        totals_label IS NOT NULL AND row > (
            SELECT max(row) FILTER (totals_label IS NULL) FROM cells AS others WHERE others.file = cells.file
            HAVING count(totals_label) <= {MAX_TOTALS_ROW_COUNT})""")


def validate_last_row(
    source: object, columns: Iterable[ArrayLike], weights: ArrayLike = 1, *, is_unnamed: bool = False
) -> None:
    """Reject an unlabeled totals row at the end of a table.

    Args:
        source: The table's name in the error message.
        columns: The numeric columns. A totals row has the sum of each, plain or weighted.
        weights: The weight of each row.
        is_unnamed: Whether the last row alone has no name.
    """
    values = [np.asarray(column) for column in columns]
    row_count = len(values[0])
    # A small table can end with its sums by coincidence, as the machines 16, 16 and 32 do.
    has_evidence = is_unnamed or (len(values) > 2 and row_count > 2) or (len(values) == 2 and row_count > 5)
    if not has_evidence or not any(column[-1] for column in values):
        return
    sums = ((column[:-1].sum(), (column * weights)[:-1].sum()) for column in values)
    if all(np.isclose(pair, column[-1], atol=0).any() for column, pair in zip(values, sums, strict=True)):
        raise InputError(
            f"{source}, data row {row_count} holds the totals of the rows above it. Delete it or, if it is "
            "data, move it up."
        )

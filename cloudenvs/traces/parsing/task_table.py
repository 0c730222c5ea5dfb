"""Reads published tables with one row per task, as described by a `TaskTableSchema`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cloudenvs.errors import InputError
from cloudenvs.traces.jobs import Jobs, make_empty_trace_error
from cloudenvs.traces.parsing.delimiter import preview_file
from cloudenvs.traces.parsing.table import Table, open_table

_NUMBER = re.compile(r"-?\d[\d.,]*")


@dataclass(frozen=True)
class TaskTableSchema:
    """The columns of a published table, and how they map to `Jobs`.

    Attributes:
        title: The table's name in error messages.
        columns: The publisher's columns, in order.
        numeric_columns: The columns parsed as numbers. They may be empty or negative in dropped rows.
        text_columns: The columns read as text.
        expressions: A SQL expression for each numeric column of `Jobs`.
        drop_conditions: SQL conditions by reason. A row is counted under the first that is true.
        group_column: The text column that identifies a task's job.
        buckets: For a numeric column, the number that replaces each bucket label.
    """

    title: str
    columns: Sequence[str]
    numeric_columns: Sequence[str]
    text_columns: Sequence[str]
    expressions: Mapping[str, str]
    drop_conditions: Mapping[str, str]
    group_column: str | None = None
    buckets: Mapping[str, Mapping[str, float]] = field(default_factory=dict)


def read_task_table(schema: TaskTableSchema, files: Sequence[Path], name: str) -> Jobs:
    """Read `files` by `schema` as the trace `name`, counting the dropped rows by reason."""
    with open_table((*schema.numeric_columns, *schema.text_columns)) as table:
        for file in files:
            _append_file(schema, table, file)
        for column, buckets in schema.buckets.items():
            for text, value in buckets.items():
                table.db.execute(f"UPDATE cells SET {column} = ? WHERE {column} = ?", [str(value), text])
        table.detect_decimal_mark(schema.numeric_columns)
        numbers = ", ".join(
            f"{table.parse_numbers(column, optional=True, signed=True)} AS {column}"
            for column in schema.numeric_columns
        )
        reason_cases = " ".join(
            f"WHEN {rule} THEN {index}" for index, rule in enumerate(schema.drop_conditions.values())
        )
        group = f', {table.encode_labels(schema.group_column)} AS "group"' if schema.group_column else ""
        table.db.execute(f"""
            CREATE TABLE tasks AS SELECT *, CASE {reason_cases} END AS reason
            FROM (SELECT * REPLACE ({numbers}) {group} FROM cells)""")
        counts = dict(table.db.execute("SELECT reason, count(*) FROM tasks GROUP BY reason").fetchall())
        selections = [f"{sql} AS {column}" for column, sql in schema.expressions.items()] + [
            '"group"'
        ] * bool(group)
        columns = table.fetch_arrays(
            f"SELECT {', '.join(selections)} FROM tasks WHERE reason IS NULL ORDER BY file, row"
        )
    dropped = {
        description: counts.get(reason, 0) for reason, description in enumerate(schema.drop_conditions)
    }
    if None not in counts:
        raise make_empty_trace_error(name, dropped)
    return Jobs(**columns, name=name, dropped=dropped)


def _append_file(schema: TaskTableSchema, table: Table, file: Path) -> None:
    """Find the columns by name if `file` has the publisher's header, and otherwise by position."""
    delimiter, rows = preview_file(file)
    first_data_index = next((index for index, row in enumerate(rows) if _is_data_row(row)), len(rows))
    header = max(([cell.lower() for cell in row] for row in rows[:first_data_index]), key=len, default=[])
    if set(table.columns) <= set(header):
        order: Sequence[str] = header
    else:
        order = schema.columns
        width = max(map(len, rows))
        is_reordered = any(
            header.index(column) != order.index(column) for column in {*header} & {*table.columns}
        )
        if is_reordered or not len(order) - 2 <= width <= len(order):  # the last cells may be empty
            found = f"the columns {', '.join(header)[:120]}" if len(header) > 1 else f"{width}"
            raise InputError(
                f"{file} is not {schema.title}. That has {len(order)} columns ({', '.join(order)}); "
                f"this has {found}."
            )
    table.append_text(
        file,
        {column: order.index(column) for column in table.columns},
        len(order),
        delimiter,
        first_data_index,
    )


def _is_data_row(row: list[str]) -> bool:
    is_default_header = row == [str(index) for index in range(len(row))]  # the default header of pandas
    return not is_default_header and sum(map(bool, map(_NUMBER.fullmatch, row))) > 1

"""A user's own jobs: a table with one row per task."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from cloudenvs.traces.formats import sacct
from cloudenvs.traces.jobs import Jobs
from cloudenvs.traces.parsing.columns import Column, ColumnMapping, Schema
from cloudenvs.traces.parsing.job_times import parse_job_times
from cloudenvs.traces.parsing.sheet import TableSource, open_sheet
from cloudenvs.traces.parsing.table import Table
from cloudenvs.traces.parsing.units import CORES, MEMORY_GIB, TIME_S
from cloudenvs.traces.parsing.user_table import (
    drop_totals_rows,
    identify_table,
    read_user_table,
    validate_last_row,
)

_HAS_MEMORY_UNIT = "regexp_matches(memory, '[a-zA-Z]$')"
_TIME_SUFFIX = "(?:time|timestamp|at|date)?(?:utc)?"
COLUMNS = (
    Column(
        "arrival", TIME_S, [f"(?:arriv(?:al|ed)|submit(?:ted)?){_TIME_SUFFIX}"], "arriv|submi|creat|queued"
    ),
    Column("duration", TIME_S, ["runtime"], "durat|runtime|elapsed|length"),
    Column("start", TIME_S, [f"start(?:ed)?{_TIME_SUFFIX}"], "^start|begin|began", substitute="duration"),
    Column(
        "end",
        TIME_S,
        [f"(?:end(?:ed)?|finish(?:ed)?){_TIME_SUFFIX}"],
        "^end|finish|complet|stop",
        substitute="duration",
    ),
    Column("cpu", CORES, ["v?cpus?|cores"], "cpu|(?<!s)core|procs|processor"),
    Column("memory", MEMORY_GIB, ["mem|ram"], "mem(?!ber|o$)|(^|req|max|total)ram"),
    Column("group", synonyms=["groupid"], similar="^group"),
)


def read_trace(
    files: Sequence[TableSource],
    name: str,
    columns: ColumnMapping | None = None,
    time_unit: Fraction | None = None,
) -> Jobs:
    """Read every row of `files` as the trace `name`. See `load_trace` for `columns` and `time_unit`."""
    schema = Schema("jobs", COLUMNS, (), columns or {})
    sheets = [open_sheet(file, schema) for file in files]
    if columns and identify_table(sheets[0]) == "sacct":
        # Its job steps are not jobs, and its column Group is the Unix group.
        return sacct.read_trace(files, name, columns, time_unit)
    matches = schema.find_matches(sheets[0].header)
    required = [
        "start" if "start" in matches and "arrival" not in matches else "arrival",
        "end" if "end" in matches and "duration" not in matches else "duration",
    ]
    with read_user_table(sheets, Schema("jobs", COLUMNS, required, schema.mapping)) as table:
        dropped = {"totals rows": drop_totals_rows(table)}
        table.detect_decimal_mark([column for column in table.units if column != "group"])
        arrays = parse_job_times(table, schema.mapping, time_unit)
        if "cpu" in table.units:
            arrays["cpu"] = table.fetch_values(table.parse_numbers("cpu", CORES))
        if "memory" in table.units:
            arrays["memory"] = _parse_memory(table)
        is_memory_gib = bool(table.units.get("memory") or table.count_rows(_HAS_MEMORY_UNIT))
        validate_last_row(table.files[-1], arrays.values())
        group = table.fetch_values(table.encode_labels("group")) if "group" in table.units else None
    return Jobs(**arrays, group=group, name=name, dropped=dropped, is_memory_gib=is_memory_gib)


def _parse_memory(table: Table) -> NDArray[np.float64]:
    memory = table.parse_numbers("memory", MEMORY_GIB)
    if table.units["memory"] is None and table.count_rows(_HAS_MEMORY_UNIT):
        # A plain number is bytes in Kubernetes, and MiB in Slurm.
        message = "other rows have a unit. Give this one's, or the column's, as in 'memory (MiB)'"
        table.validate_rows(f"{_HAS_MEMORY_UNIT} OR {memory} = 0", "memory", message)
    return table.fetch_values(memory)

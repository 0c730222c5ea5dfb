"""Slurm's accounting records, as `sacct --parsable2` prints them. Field names follow the sacct manual."""

from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from cloudenvs.traces.jobs import Jobs, make_empty_trace_error
from cloudenvs.traces.parsing.columns import Column, ColumnMapping, Schema
from cloudenvs.traces.parsing.job_times import parse_job_times
from cloudenvs.traces.parsing.sheet import TableSource, open_sheet
from cloudenvs.traces.parsing.table import Table
from cloudenvs.traces.parsing.units import MEMORY_GIB, TIME_S, Quantity
from cloudenvs.traces.parsing.user_table import read_user_table

COMMAND = "sacct -P --format=JobID,Submit,Start,End,Elapsed,AllocCPUS,AllocTRES,State"
_COUNT = Quantity("8 or 1K", {"k": Fraction(1024)})  # sacct abbreviates counts with binary prefixes.
COLUMNS = (
    Column("job_id", synonyms=["jobidraw"]),
    Column("arrival", TIME_S, ["submit", "eligible"], "submit"),
    Column("duration", TIME_S, ["elapsedraw", "elapsed"], "elapsed", substitute="end"),
    Column("start", TIME_S),
    Column("end", TIME_S),
    Column("cpu", _COUNT, ["alloccpus", "ncpus", "reqcpus"]),
    Column("memory", MEMORY_GIB, ["reqmem"]),
    Column("tres", synonyms=["alloctres", "reqtres"]),
    Column("node_count", _COUNT, ["allocnodes", "nnodes", "reqnodes"]),
    Column("state"),
    Column("cluster"),
    Column("group"),
)


def read_trace(
    files: Sequence[TableSource],
    name: str,
    columns: ColumnMapping | None = None,
    time_unit: Fraction | None = None,
) -> Jobs:
    """Read the finished jobs in `files` as the trace `name`. The options are those of `load_trace`."""
    # Slurm's Group is the Unix group, so it is read only if `columns` names it.
    schema = Schema("sacct", COLUMNS, (), {"group": None, **(columns or {})})
    sheets = [open_sheet(file, schema) for file in files]
    matches = schema.find_matches(sheets[0].header)
    required = [
        "job_id",
        "start" if "start" in matches else "arrival",
        "end" if "end" in matches else "duration",
    ]
    schema = Schema(
        "sacct", COLUMNS, required, schema.mapping, f"columns= (--columns), or export with {COMMAND}"
    )
    with read_user_table(sheets, schema) as table:
        dropped = {reason: table.delete_rows(sql) for reason, sql in _build_drop_conditions(table).items()}
        if not table.count_rows():
            raise make_empty_trace_error(name, dropped)
        table.validate_rows(
            r"regexp_matches(job_id, '^\d+($|[_+])')", "job_id", "expected an ID like 1000, 1000_1 or 1000+1"
        )
        is_minutes_and_seconds = r"regexp_full_match(duration, '\d\d:\d\d(\.\d+)?')"
        table.db.execute(f"UPDATE cells SET duration = '0:' || duration WHERE {is_minutes_and_seconds}")
        table.detect_decimal_mark(["duration", "cpu", "memory"])
        times = parse_job_times(table, schema.mapping, time_unit)
        if "tres" in table.units:
            _apply_tres(table, schema.mapping)
        cpu = (
            table.fetch_values(table.parse_numbers("cpu", _COUNT))
            if table.count_rows("cpu IS NOT NULL")
            else None
        )
        memory = _parse_memory(table, cpu) if table.count_rows("memory IS NOT NULL") else None
        # The tasks of an array and the components of a heterogeneous job share the ID before _ or +.
        base_id = r"regexp_extract(job_id, '^\d{1,18}')::BIGINT"
        group = table.fetch_values(table.encode_labels("group") if "group" in table.units else base_id)
    return Jobs(
        times["arrival"],
        times["duration"],
        cpu,
        memory,
        group,
        name,
        dropped,
        is_memory_gib=memory is not None,
    )


def _build_drop_conditions(table: Table) -> dict[str, str]:
    def build_unset_condition(column: str) -> str:
        return (
            f"""lower(coalesce("{column}", 'none')) IN ('none', 'unknown')"""
            if column in table.units
            else "false"
        )

    state = "upper(regexp_extract(state, '^[A-Za-z_]+'))"
    return {
        "totals rows": r"totals_label IS NOT NULL AND regexp_matches(job_id, '^\d') IS NOT TRUE",
        "repeated headers": "lower(job_id) IN ('jobid', 'jobidraw')",
        "job steps": "contains(job_id, '.')",
        "never started": f"""{build_unset_condition("start")} OR {state} IN ('PENDING', 'PD') OR cpu = '0'
            OR ({state} IN ('CANCELLED', 'CA') AND (trim(duration, '0:') = '' OR start = "end"))""",
        "unfinished": f"{build_unset_condition('end')} OR {state} IN ('RUNNING', 'R', 'SUSPENDED', 'S')",
        "without a submit time": "lower(arrival) IN ('none', 'unknown')",
        # Consecutive exports both list a job that spans their boundary. A requeued job has a new submit time.
        "duplicate records": """rowid NOT IN
            (SELECT max(rowid) FROM cells GROUP BY cluster, job_id, arrival, start)""",
    }


def _apply_tres(table: Table, mapping: ColumnMapping) -> None:
    """Take amounts from lists such as `cpu=8,mem=16G,node=1`, which hold the whole job's."""
    for column, key in {"cpu": "cpu", "memory": "mem", "node_count": "node"}.items():
        amount = f"nullif(regexp_extract(tres, '(?:^|,){key}=([^,]+)', 1), '')"
        if column not in mapping and (column == "memory" or column not in table.units):
            table.db.execute(f"UPDATE cells SET {column} = coalesce({amount}, {column})")


def _parse_memory(table: Table, cpu: NDArray[np.float64] | None) -> NDArray[np.float64]:
    """Return each job's GiB. In older Slurm versions, a request ends in c (per CPU) or n (per node)."""
    is_per_cpu, is_per_node = (
        table.fetch_values(f"coalesce(memory, '') LIKE '%{suffix}'") for suffix in "cn"
    )
    if cpu is None:
        table.validate_values(~is_per_cpu, "memory", "a request per CPU needs the column AllocCPUS")
    table.db.execute("UPDATE cells SET memory = rtrim(memory, 'cn?') WHERE regexp_matches(memory, '.[cn?]$')")
    memory = table.fetch_values(table.parse_numbers("memory", MEMORY_GIB, MEMORY_GIB.units["mib"]))
    if cpu is not None:
        memory = np.where(is_per_cpu, memory * cpu, memory)
    if is_per_node.any() and table.count_rows("node_count IS NOT NULL"):
        memory = np.where(
            is_per_node, memory * table.fetch_values(table.parse_numbers("node_count", _COUNT)), memory
        )
    else:
        may_span_nodes = is_per_node & (memory > 0) & (True if cpu is None else cpu > 1)
        message = (
            "a request per node needs the column NNodes. Export it, or ignore memory with "
            "columns= (--columns) and memory=None"
        )
        table.validate_values(~may_span_nodes, "memory", message)
    return memory

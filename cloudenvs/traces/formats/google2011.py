"""The `task_events` table of Google's cluster-data 2011.

Layout: C. Reiss, J. Wilkes, J. L. Hellerstein, "Google cluster-usage traces: format + schema", 2011.
"""

from collections.abc import Sequence
from pathlib import Path

from cloudenvs.errors import InputError
from cloudenvs.traces.jobs import Jobs, make_empty_trace_error
from cloudenvs.traces.parsing.delimiter import preview_file
from cloudenvs.traces.parsing.table import Table, open_table

COLUMN_COUNT = 13
COLUMN_INDICES = {"time": 0, "job": 2, "task": 3, "event": 5, "priority": 8, "cpu": 9, "memory": 10}

SUBMIT, SCHEDULE, EVICT, FAIL, FINISH, KILL, LOST, UPDATE_PENDING, UPDATE_RUNNING = range(9)
AFTER_TRACE_US = 2**63 - 1  # and time 0 means before it

# A task is dropped for the first of these reasons that holds.
DROP_CONDITIONS = {
    "evicted, failed, killed or lost": "interrupted",
    "submitted before the trace": "submit_us IS NULL OR submit_us = 0",
    "unfinished at its end": f"finish_us IS NULL OR finish_us = {AFTER_TRACE_US}",
    "with missing, repeated or disordered events": """(events = 3
        AND submit_at < schedule_at AND schedule_at < finish_at
        AND submit_us <= schedule_us AND schedule_us <= finish_us) IS NOT TRUE""",
    "without a CPU or memory request": "cpu IS NULL OR memory IS NULL",
}

_REASON_CASES = " ".join(f"WHEN {rule} THEN {reason}" for reason, rule in enumerate(DROP_CONDITIONS.values()))
_CREATE_TASKS_SQL = f"""
    CREATE TABLE tasks AS
    SELECT job, submit_at, submit_us, finish_us - schedule_us AS duration_us, cpu, memory,
        CASE {_REASON_CASES} END AS reason
    FROM (
        SELECT job,
            count(*) FILTER (event < {UPDATE_PENDING}) AS events,
            bool_or(event IN ({EVICT}, {FAIL}, {KILL}, {LOST})) AS interrupted,
            min(rowid) FILTER (event = {SUBMIT}) AS submit_at,
            min(rowid) FILTER (event = {SCHEDULE}) AS schedule_at,
            min(rowid) FILTER (event = {FINISH}) AS finish_at,
            min(time) FILTER (event = {SUBMIT}) AS submit_us,
            min(time) FILTER (event = {SCHEDULE}) AS schedule_us,
            min(time) FILTER (event = {FINISH}) AS finish_us,
            min(cpu) FILTER (event = {SUBMIT}) AS cpu,
            min(memory) FILTER (event = {SUBMIT}) AS memory
        FROM events GROUP BY job, task
    )"""
_SELECT_TASKS_SQL = """
    SELECT submit_us / 1e6 AS arrival, duration_us / 1e6 AS duration, cpu, memory, job AS "group"
    FROM tasks WHERE reason IS NULL ORDER BY submit_at"""


def read_trace(files: Sequence[Path], name: str) -> Jobs:
    """Read `files` as the trace `name`, keeping tasks with exactly SUBMIT, SCHEDULE and FINISH."""
    with open_table(list(COLUMN_INDICES)) as table:
        db = table.db
        db.execute(
            "CREATE TABLE events (time INT8, job INT8, task INT8, event UTINYINT, cpu DOUBLE, memory DOUBLE)"
        )
        for file in files:
            _append_events(table, file)
        db.execute(_CREATE_TASKS_SQL)
        counts = dict(db.execute("SELECT reason, count(*) FROM tasks GROUP BY reason").fetchall())
        columns = table.fetch_arrays(_SELECT_TASKS_SQL)
    dropped = {
        description: counts[reason] for reason, description in enumerate(DROP_CONDITIONS) if reason in counts
    }
    if None not in counts:
        raise make_empty_trace_error(name, dropped)
    return Jobs(**columns, name=name, dropped=dropped)


def _append_events(table: Table, file: Path) -> None:
    preview = preview_file(file)
    first_row = next(filter(None, preview.rows))
    if (
        not COLUMN_INDICES["priority"] < len(first_row) <= COLUMN_COUNT
    ):  # the columns after priority may be empty
        raise InputError(
            f"{file} is not a part of Google's 2011 task_events: those have {COLUMN_COUNT} comma-separated "
            f"columns, and its first row has {len(first_row)}."
        )
    table.append_text(file, COLUMN_INDICES, COLUMN_COUNT, preview.delimiter)
    table.validate_rows(
        "priority IS NOT NULL", "priority", "every event has one, so the row may be truncated"
    )
    values = (
        *(table.parse_integers(column) for column in ("time", "job", "task")),
        table.parse_integers("event", maximum=UPDATE_RUNNING),
        *(table.parse_numbers(column, optional=True) for column in ("cpu", "memory")),
    )
    table.db.execute(f"INSERT INTO events SELECT {', '.join(values)} FROM cells")
    table.clear()

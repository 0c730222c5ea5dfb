"""The Standard Workload Format of the Parallel Workloads Archive: a job a line, with -1 for unknown."""

import gzip
import warnings
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from cloudenvs.errors import InputError
from cloudenvs.traces.jobs import Jobs, make_empty_trace_error

COLUMN_COUNT = 18
COLUMN_INDICES = (1, 3, 4, 7, 6, 9, 10)  # of the fields that `read_trace` unpacks
PARTIAL_RUN_STATUSES = (2, 3, 4)  # statuses of a checkpointed job's pieces, which follow a line for the whole
MAX_JOB_COUNT = 10_000_000  # in a file
MAX_LINE_LENGTH = 100_000  # characters


def read_trace(files: Sequence[Path], name: str) -> Jobs:
    """Read `files` as the trace `name`. Failed jobs are kept, since many logs record no status."""
    fields = np.concatenate([_read_fields(file) for file in files])
    submit_s, run_s, allocated, requested, used_kb, requested_kb, status = fields.T
    processors = np.where(allocated > 0, allocated, requested)
    drop_conditions = {
        "pieces of a job that is listed whole": np.isin(status, PARTIAL_RUN_STATUSES),
        "without a submit time": submit_s < 0,
        "without a run time above 0": run_s <= 0,
        "without processors": processors <= 0,
    }
    kept = np.ones(len(fields), bool)
    dropped = {}
    for reason, condition in drop_conditions.items():
        dropped[reason] = int((kept & condition).sum())
        kept &= ~condition
    if not kept.any():
        raise make_empty_trace_error(name, dropped)
    memory_kb = (np.where(requested_kb > 0, requested_kb, used_kb) * processors)[kept]
    memory = memory_kb if (memory_kb >= 0).all() else None
    return Jobs(submit_s[kept], run_s[kept], processors[kept], memory, name=name, dropped=dropped)


def _read_fields(file: Path) -> NDArray[np.float64]:
    opener = gzip.open if file.suffix.lower() == ".gz" else open
    try:
        with (
            opener(file, "rt", encoding="utf-8-sig", errors="replace") as text,  # comments may be Latin-1
            warnings.catch_warnings(action="ignore"),  # NumPy's, about comments and empty files
        ):
            lines = iter(lambda: text.readline(MAX_LINE_LENGTH), "")
            rows = np.loadtxt(lines, comments=";", ndmin=2, max_rows=MAX_JOB_COUNT + 1)
    except (ValueError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        cause = str(error).partition("; use `usecols`")[0][:160]
        raise InputError(
            f"Cannot read {file} as SWF, which has {COLUMN_COUNT} numbers a line ({cause})."
        ) from error
    if len(rows) == 0:
        raise InputError(f"{file} has no jobs.")
    if len(rows) > MAX_JOB_COUNT:
        raise InputError(f"{file} has over {MAX_JOB_COUNT:,} jobs. Load a part.")
    if rows.shape[1] < COLUMN_COUNT:
        raise InputError(f"{file} is not SWF: its lines have {rows.shape[1]} fields, not {COLUMN_COUNT}.")
    for row, index in np.argwhere(~np.isfinite(rows))[:1]:
        raise InputError(
            f"{file}, data row {row + 1}, field {index + 1} has {rows[row, index]}: "
            "expected a finite number, or -1 if it is unknown."
        )
    return rows[:, COLUMN_INDICES]

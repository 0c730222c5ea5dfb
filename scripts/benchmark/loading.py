"""`load_trace`, on generated files and on the user's."""

from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmark.timing import Rows, format_number, time_subprocess


def _measure_load(label: str, file_format: str, path: Path) -> tuple[str, ...]:
    setup = "import cloudenvs, cloudenvs.traces.loading, duckdb, pandas"
    process = time_subprocess(
        setup, "cloudenvs.load_trace(sys.argv[1], format=sys.argv[2])", str(path), file_format
    )
    return f"`{file_format}`", label, format_number(process.seconds), format_number(process.megabytes)


def generate_rows(trace_paths: Mapping[str, Path]) -> Rows:
    """Yield the table for the traces `trace_paths`, by format."""
    yield "Format", "Input", "Seconds", "Peak memory, MB"
    random = np.random.default_rng(0)
    with TemporaryDirectory() as directory:
        path = Path(directory, "trace.csv")
        for jobs in (100_000, 1_000_000):
            columns = {
                "arrival": random.exponential(size=jobs).cumsum(),
                "duration": random.lognormal(size=jobs),
            }
            pd.DataFrame(columns).round(3).to_csv(path, index=False)
            yield _measure_load(f"{jobs:,} jobs", "jobs-csv", path)
        for vms in (300, 3_000):
            pd.DataFrame(100 * random.random((288, vms))).add_prefix("vm").round(2).set_axis(
                pd.RangeIndex(0, 288 * 300, 300, name="time")
            ).to_csv(path)
            yield _measure_load(f"A day of {vms:,} VMs", "usage-csv", path)
    for file_format, path in trace_paths.items():
        yield _measure_load(path.name, file_format, path)

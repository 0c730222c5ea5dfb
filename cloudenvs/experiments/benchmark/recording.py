"""Records every policy of a benchmark on its first seed, and formats the records as Parquet."""

import logging
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pandas as pd

from cloudenvs.errors import PolicyError
from cloudenvs.experiments.episodes import EpisodeTable
from cloudenvs.experiments.records import EpisodeRecord, record_runner
from cloudenvs.experiments.results import Result

FORMAT_VERSION = 1  # in each file's key-value metadata
TABLE_NAMES = ("timeline", "events", "jobs")
logger = logging.getLogger(__name__)


def record_first_episodes(table: EpisodeTable) -> dict[tuple[Any, str], EpisodeRecord]:
    """Return a record of the first seed of the finished `table`, by trace name and policy label."""
    episodes, records = table.episodes, {}
    for trace_index, (name, trace) in enumerate(episodes.traces.items()):
        for runner_index, runner in enumerate(table.runners):
            if runner.label in table.failures:
                continue
            workload = episodes.config, trace
            if episodes.variants:
                workload = episodes.variants[name][int(table.metrics[runner_index, trace_index, 0, -1])]
            try:
                records[name, runner.label] = record_runner(
                    episodes.definition, *workload, runner, int(episodes.seeds[0])
                )
            except PolicyError as error:
                logger.warning("%s It has no record.", error)
    return records


def build_record_files(environment: str, results: Sequence[Result]) -> dict[str, bytes]:
    """Return `{file name: content}` for the records in `results`, which are those of `environment`."""
    files = {}
    for name in TABLE_NAMES:
        frames = [
            _prepend_labels(getattr(record, name), result, trace_name, policy)
            for result in results
            for (trace_name, policy), record in result.records.items()
        ]
        if frames:
            files[f"{environment}-{name}.parquet"] = _format_parquet(pd.concat(frames, ignore_index=True))
    return files


def _prepend_labels(frame: pd.DataFrame, result: Result, trace_name: Any, policy: str) -> pd.DataFrame:
    labels = {"sweep": result.sweep and result.sweep.setting, "trace": trace_name, "policy": policy}
    columns = {key: value for key, value in labels.items() if value is not None} | {"seed": result.seeds[0]}
    return pd.DataFrame(columns, index=frame.index).join(frame)


def _format_parquet(frame: pd.DataFrame) -> bytes:
    settings: Any = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with TemporaryDirectory() as directory, duckdb.connect(config=settings) as connection:
        path = Path(directory, "table.parquet")
        connection.register("records", frame)
        options = f"FORMAT parquet, COMPRESSION zstd, KV_METADATA {{format_version: {FORMAT_VERSION}}}"
        connection.execute(f"COPY records TO ? ({options})", [str(path)])
        return path.read_bytes()

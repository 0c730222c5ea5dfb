"""The finished rows of a running benchmark, saved so that it can resume."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from cloudenvs.errors import InputError
from cloudenvs.experiments.episodes import EpisodeTable
from cloudenvs.filesystem import build_write_error, write_files
from cloudenvs.jit import Int64Array
from cloudenvs.policies.import_scope import compute_checksum

FORMAT_VERSION = 1
CHECKPOINT_FILE, PARTIAL_CSV = "unfinished.jsonl", "unfinished.csv"


class BenchmarkCheckpoint:
    """A JSON Lines file: a header that identifies the run, then a line for each chunk of episodes.

    Args:
        directory: The run's output directory.
        identity: Everything that the rows depend on.
        tables: The table of each case, by title.
        resume: Whether to fill `tables` from the existing file, instead of replacing it.
    """

    def __init__(
        self,
        directory: Path,
        identity: Mapping[str, Any],
        tables: Mapping[str, EpisodeTable],
        *,
        resume: bool,
    ) -> None:
        self.path, self.tables = directory / CHECKPOINT_FILE, tables
        header = json.dumps({"format_version": FORMAT_VERSION, **identity})
        if resume:
            self._restore_tables(json.loads(header))
        else:
            write_files(directory, {CHECKPOINT_FILE: header + "\n"})

    def append_chunk(self, title: str, runner_index: int, trace_index: int, seed_indices: Int64Array) -> None:
        """Append the rows at `runner_index`, `trace_index` and `seed_indices` of the table `title`."""
        table = self.tables[title]
        runner, trace_name = table.runners[runner_index], list(table.episodes.traces)[trace_index]
        rows = {
            "trace": [trace_name] * len(seed_indices),
            "seed": table.episodes.seeds[seed_indices].tolist(),
        }
        metrics = table.metrics[runner_index, trace_index, seed_indices]
        rows |= zip(table.columns, metrics.T.tolist(), strict=True)
        # A policy can import at call time, so each chunk lists the user's modules so far.
        modules = runner.scope.update_checksums() if runner.scope else {}
        line = json.dumps({"title": title, "policy": runner.label, "rows": rows, "modules": modules})
        try:
            with self.path.open("a", encoding="ascii") as file:
                file.write(line + "\n")
        except OSError as error:
            raise build_write_error(self.path, error) from error

    def describe_resume(self) -> str:
        """Return the instruction for resuming this run."""
        directory = shlex.quote(str(self.path.parent))
        return f"Finished rows are kept in {self.path}: repeat the command with --out {directory} --resume"

    def remove_files(self) -> None:
        """Delete the checkpoint, and the CSV that an interruption wrote."""
        self.path.with_name(PARTIAL_CSV).unlink(missing_ok=True)
        self.path.unlink()

    def _restore_tables(self, header: Mapping[str, Any]) -> None:
        complete_lines = self.path.read_bytes().rpartition(b"\n")[0]  # a kill may truncate the last line
        try:
            saved, *chunks = map(json.loads, complete_lines.split(b"\n"))
            changed = [key for key in header if saved.get(key) != header[key]]
            modules = {pair for chunk in chunks for pair in chunk.get("modules", {}).items()}
            edited = sorted({path for path, checksum in modules if compute_checksum(Path(path)) != checksum})
            for chunk in [] if changed else chunks:
                _restore_rows(self.tables[chunk["title"]], chunk["policy"], chunk["rows"])
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{self.path} is corrupt. Start again with --overwrite.") from error
        if edited:
            raise InputError(
                f"Cannot resume: a policy of the run in {self.path.parent} imported {', '.join(edited)}, "
                "which changed since. Restore it, or start again with --overwrite."
            )
        if changed:
            raise InputError(
                f"Cannot resume: the run in {self.path.parent} differs in its {' and '.join(changed)}. "
                f"It was: {saved.get('command')}"
            )
        with self.path.open("r+b") as file:
            file.truncate(len(complete_lines) + 1)


def _restore_rows(table: EpisodeTable, label: str, rows: Mapping[str, list[Any]]) -> None:
    runner_index = [runner.label for runner in table.runners].index(label)
    trace_indices = list(map(list(table.episodes.traces).index, rows.get("trace", [None])))
    indices = runner_index, trace_indices, np.array(rows["seed"]) - table.episodes.seeds[0]
    table.metrics[indices] = np.transpose([rows[column] for column in table.columns])
    table.is_finished[indices] = True

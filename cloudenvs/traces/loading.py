"""`load_trace`: resolves a path to files, and passes them to the reader of a format."""

import glob
import inspect
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

lazy from pandas import DataFrame

from cloudenvs.errors import InputError, make_unknown_choice_error
from cloudenvs.traces.download import locate_trace
from cloudenvs.traces.jobs import Jobs
from cloudenvs.traces.parsing.archives import extract_archives, matches_patterns, verify_gzip
from cloudenvs.traces.parsing.units import PERCENT, TIME_S
from cloudenvs.traces.usage import Usage, validate_interval


class TraceFormat(NamedTuple):
    """How to load one format.

    Attributes:
        reader: "module:function" in `cloudenvs.traces.formats`, imported on first use because it loads
            DuckDB. The function takes `files`, `name` and the options of `load_trace` that it supports.
        patterns: The lower-case file names to read from a directory; "**" is every file below it.
        max_gb: The limit on the uncompressed size of the files, if it is below `MAX_TRACE_GB`.
        is_table: Whether the reader accepts a DataFrame.
    """

    reader: str
    patterns: tuple[str, ...]
    max_gb: float | None = None
    is_table: bool = False


_TABLE_PATTERNS = ("*.csv", "*.csv.gz", "*.tsv", "*.tsv.gz", "*.parquet", "*.pq", "*.xlsx")
FORMATS = {
    "jobs-csv": TraceFormat("jobs_csv:read_trace", _TABLE_PATTERNS, is_table=True),
    "sacct": TraceFormat(
        "sacct:read_trace", ("*.txt", "*.txt.gz", "*.psv", *_TABLE_PATTERNS), 1, is_table=True
    ),
    "google2011": TraceFormat("google2011:read_trace", ("part-*.csv.gz", "part-*.csv")),
    "alibaba2017": TraceFormat("alibaba:read_trace_2017", ("batch_task*.csv", "batch_task*.csv.gz")),
    "alibaba2018": TraceFormat("alibaba:read_trace_2018", ("batch_task*.csv", "batch_task*.csv.gz")),
    # The publisher keeps alternative pod lists in one directory; together they are not one trace.
    "openb": TraceFormat("openb:read_trace", ("openb_pod_list_default.csv", "openb_pod_list_default.csv.gz")),
    "azure": TraceFormat("azure:read_trace", ("*vmtable*.csv", "*vmtable*.csv.gz")),
    "swf": TraceFormat("swf:read_trace", ("*.swf", "*.swf.gz")),
    "usage-csv": TraceFormat("usage_csv:read_trace", _TABLE_PATTERNS, is_table=True),
    "prometheus": TraceFormat("prometheus:read_trace", ("*.json", "*.json.gz"), 0.25),
    "planetlab": TraceFormat("planetlab:read_trace", ("**",)),
    "bitbrains": TraceFormat("bitbrains:read_trace", ("**",)),
}
MAX_TRACE_GB = 8  # on disk
LONG_GAP_ACTIONS = ("drop", "zero", "interpolate")


def load_trace(
    path: str | os.PathLike[str] | DataFrame,
    format: str | None = None,
    *,
    interval: float | None = None,
    columns: Mapping[str, str | None] | None = None,
    time_unit: str | None = None,
    usage_unit: str | None = None,
    long_gaps: str | None = None,
) -> Jobs | Usage | dict[str, Usage]:
    """Load a trace.

    Args:
        path: A file, directory, glob or DataFrame, or the name of a fetched trace. Several files are
            read in name order as one trace.
        format: A key of `FORMATS`. Defaults to "jobs-csv", or to a fetched trace's own format.
        interval: The seconds between the samples of a `Usage`. Timestamped samples are resampled to it.
            Defaults to their median step or, without times, to 300.
        columns: Maps column names to the source's, as in `{"arrival": "submitted"}`. A unit may follow a
            name, as in "runtime (min)". None ignores a column.
        time_unit: The unit of times that are plain numbers: "ns", "us", "ms", "s", "min", "h" or "days".
            Required if they are implausible as seconds.
        usage_unit: "percent" (the default) or "fraction". Required if the values could be either.
        long_gaps: What to do with a VM whose samples have a long gap: "drop", "zero" or "interpolate".
            Required if there is one.

    Returns:
        `Jobs` or `Usage`; `{period: Usage}` for several PlanetLab days or Bitbrains months.

    Raises:
        InputError: If the source cannot be read, or holds an invalid or ambiguous value.
    """
    path, format = locate_trace(path, format)
    if not isinstance(format, str) or format not in FORMATS:
        raise make_unknown_choice_error("trace format", format, FORMATS)
    reader, patterns, max_gb, is_table = FORMATS[format]
    read_trace = resolve_name(f"cloudenvs.traces.formats.{reader}")
    options: dict[str, Any] = {
        "interval": None if interval is None else validate_interval(interval),
        "columns": columns or None,
        "time_unit": _look_up_choice("time_unit", time_unit, TIME_S.units),
        "usage_unit": _look_up_choice("usage_unit", usage_unit, PERCENT.units),
        "long_gaps": _look_up_choice("long_gaps", long_gaps, {action: action for action in LONG_GAP_ACTIONS}),
    }
    options = {key: value for key, value in options.items() if value is not None}
    for key in sorted(options.keys() - inspect.signature(read_trace).parameters.keys()):
        raise InputError(f"The format {format} takes no {key}. If the trace has another format, name it.")
    if not isinstance(options.get("columns", {}), Mapping):
        raise InputError(
            f"columns must map our names to yours, like {{'arrival': 'sent'}}, not {columns!r:.60}."
        )
    if not isinstance(path, str | os.PathLike) or path == "":
        if not isinstance(path, DataFrame):
            raise InputError(f"A trace's path must name a file, a directory or a glob, not {path!r:.60}.")
        if not is_table:
            raise InputError(f"The format {format} takes a path, not a DataFrame.")
        return read_trace([path], "DataFrame", **options)
    source = Path(os.path.expanduser(path))  # noqa: PTH111 - Path.expanduser raises on a name like ~$jobs.csv
    try:
        files = _find_files(source, patterns)
        _validate_files(source, files)
        if "**" in patterns:  # these readers stream and verify their own archives
            return read_trace(files, source.resolve().name, **options)
        with extract_archives(files, patterns, MAX_TRACE_GB) as files:
            size_gb = sum(map(verify_gzip, files)) / 1e9
            if max_gb and size_gb > max_gb:
                raise InputError(f"{source} holds {size_gb:.3g} GB; the limit is {max_gb} GB. Load a part.")
            return read_trace(files, source.resolve().name, **options)
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror or error}.") from error


def _look_up_choice[Value](parameter: str, choice: str | None, values: Mapping[str, Value]) -> Value | None:
    if choice is not None and str(choice).casefold() not in values:
        raise make_unknown_choice_error(parameter, choice, values)
    return None if choice is None else values[str(choice).casefold()]


def _find_files(source: Path, patterns: tuple[str, ...]) -> list[Path]:
    if source.is_file():
        return [source]
    if source.is_dir():
        candidates = [path for path in source.iterdir() if matches_patterns(path, patterns)]
        # A workbook beside other tables is usually the file that they were exported from.
        candidates = [path for path in candidates if path.suffix.lower() != ".xlsx"] or candidates
        if not candidates:  # an archive beside its extracted files would count twice
            archive_patterns = [pattern.replace(".csv.gz", ".tar.gz") for pattern in patterns]
            candidates = [path for path in source.iterdir() if matches_patterns(path, archive_patterns)]
        message = f"The directory {source} has no file named {' or '.join(patterns)}."
    else:
        candidates = [Path(path) for path in glob.glob(str(source), recursive=True)]  # noqa: PTH207 - may be absolute
        message = f"No trace file at {source}."
    if "**" in patterns:
        candidates = [file for path in candidates for file in _walk_files(path)]
    if files := sorted(path for path in candidates if path.is_file()):
        return files
    raise InputError(message)


def _walk_files(path: Path) -> Iterator[Path]:
    yield path
    for directory, subdirectories, names in os.walk(path):
        subdirectories[:] = [name for name in subdirectories if not name.startswith(".")]
        yield from (Path(directory, name) for name in names)


def _validate_files(source: Path, files: list[Path]) -> None:
    size_gb = sum(file.stat().st_size for file in files) / 1e9
    if size_gb > MAX_TRACE_GB:
        raise InputError(f"{source} holds {size_gb:.1f} GB; the limit is {MAX_TRACE_GB} GB. Load a part.")
    if duplicates := {file.with_suffix("") for file in files if file.suffix == ".gz"} & set(files):
        raise InputError(
            f"{min(duplicates)} is there both compressed and extracted. Select one of them, as in '*.gz'."
        )

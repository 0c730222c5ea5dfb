"""Reads traces with one file per VM, from directories or by streaming archives."""

import gzip
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePath

from cloudenvs.errors import InputError
from cloudenvs.traces.parsing.archives import (
    ARCHIVE_SUFFIX,
    ENTRY_BYTES,
    Entry,
    iterate_entries,
    translate_decoding_errors,
)
from cloudenvs.traces.usage import Usage


@dataclass(frozen=True)
class PerVmFileReader[Series]:
    """A format in which a directory is a period, such as a day, and each of its files is a VM.

    Attributes:
        title: The format's name in error messages.
        period: The name of a period in error messages.
        is_series_name: Returns whether a file name is that of a VM's series.
        parse_series: Returns a series, given a file's path and non-empty lines.
        build_usage: Returns `Usage`, given a directory, its series by file name, and the period's name.
        max_extracted_mb: The size limit for all files.
        max_series_mb: The size limit for one file.
    """

    title: str
    period: str
    is_series_name: Callable[[str], object]
    parse_series: Callable[[PurePath, list[str]], Series]
    build_usage: Callable[[PurePath, dict[str, Series], str], Usage]
    max_extracted_mb: float
    max_series_mb: float

    def read_periods(self, files: Sequence[Path], name: str) -> Usage | dict[str, Usage]:
        """Return the one period in `files`, or several by name. Error messages call the trace `name`."""
        periods: dict[str, Usage] = {}
        for directory, series in self._read_directories(files, name).items():
            period = ARCHIVE_SUFFIX.sub("", directory.name)
            if period in periods:
                raise InputError(
                    f"{name} holds the {self.period} {period} twice, once at {directory}. Load one of them."
                )
            periods[period] = self.build_usage(directory, series, period)
        if not periods:
            raise InputError(f"{name} holds no {self.title} series.")
        return dict(sorted(periods.items())) if len(periods) > 1 else periods.popitem()[1]

    def _read_directories(self, files: Sequence[Path], name: str) -> dict[PurePath, dict[str, Series]]:
        directories: defaultdict[PurePath, dict[str, Series]] = defaultdict(dict)
        extracted_bytes = 0

        def count_bytes(size: int) -> None:
            nonlocal extracted_bytes
            extracted_bytes += size + ENTRY_BYTES
            if extracted_bytes > self.max_extracted_mb * 1e6:
                raise InputError(
                    f"{name} extracts to over {self.max_extracted_mb} MB. Load fewer {self.period}s."
                )

        for file in files:
            with translate_decoding_errors(file):
                for entry in iterate_entries(file, count_bytes):
                    if self.is_series_name(entry.path.name):
                        lines = self._read_lines(entry, count_bytes)
                        directories[entry.path.parent][entry.path.name] = self.parse_series(entry.path, lines)
        return directories

    def _read_lines(self, entry: Entry, count_bytes: Callable[[int], None]) -> list[str]:
        max_bytes = int(self.max_series_mb * 1e6)
        stream = entry.open()
        assert stream is not None
        with stream:
            if entry.path.suffix.lower() == ".gz":
                content = gzip.GzipFile(fileobj=stream).read(max_bytes + 1)
                count_bytes(len(content))
            else:
                content = stream.read(max_bytes + 1)
        if len(content) > max_bytes:
            raise InputError(f"{entry.path} is over {self.max_series_mb} MB, the limit for one VM's series.")
        if lines := list(filter(str.strip, content.decode("utf-8-sig", errors="replace").splitlines())):
            return lines
        raise InputError(f"{entry.path} is empty.")

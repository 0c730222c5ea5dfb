"""Downloads published traces, verifies them and stores them in the cache."""

import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

lazy import pooch  # type: ignore[import-untyped]

from cloudenvs.errors import InputError, make_unknown_choice_error
from cloudenvs.filesystem import get_cache_directory
lazy from cloudenvs.traces.formats import planetlab

DOWNLOAD_RETRY_COUNT = 3  # Pooch waits 1, 2 and 3 seconds


@dataclass(frozen=True)
class Source:
    """A published trace, whose key in `SOURCES` is also its format.

    Attributes:
        contents: A one-line description.
        terms: The terms of use.
        citations: The papers to cite.
        url: The URL of the directory that holds `files`.
        files: Each file's SHA-256, or None for an archive of days, which is verified by content.
        day_count: The number of days in such an archive.
        day_checksums: The expected `Usage.checksum` of some of those days.
    """

    contents: str
    terms: str
    citations: tuple[str, ...]
    url: str
    files: Mapping[str, str | None]
    day_count: int = 0
    day_checksums: Mapping[str, str] = field(default_factory=dict)


_GOOGLE_PARTS = (
    "c122f250cf1f9817dc722a5b7457eb5caf122619accfada078de66d40f311501",
    "3534b71a7c6a3952f192485c4726119ff8d904fc2d7b828b8d96987db4aab767",
    "23b3df1b0e6c06d56c0cb28359635931bd0bbb7e584423537e23104580c56740",
    "84f2198e7a083021294ce9c764ba4dcbed6baad30746f257b3580874f802e88e",
    "44dc8e710448bc35a1cb51bbb0b34a8cdf58284606b6038d6e4a016aeee03cfa",
)
SOURCES = {
    "google2011": Source(
        contents="seven hours of task events from a Google cluster in May 2011 (parts 1 to 5, 7 MB)",
        terms="CC BY 4.0, from Google: credit the source.",
        citations=(
            'C. Reiss, J. Wilkes, J. L. Hellerstein, "Google cluster-usage traces: format + schema", '
            "Google, 2011.",
        ),
        url="https://storage.googleapis.com/clusterdata-2011-2/task_events",
        files={f"part-{part:05}-of-00500.csv.gz": sha for part, sha in enumerate(_GOOGLE_PARTS, start=1)},
    ),
    "planetlab": Source(
        contents="ten days of CPU utilization of PlanetLab VMs in 2011, measured by CoMon",
        terms="Published without a license, so permission to redistribute it is unknown.",
        citations=(
            'A. Beloglazov, R. Buyya, "Optimal online deterministic algorithms and adaptive heuristics for '
            "energy and performance efficient dynamic consolidation of virtual machines in Cloud data "
            'centers", Concurrency and Computation: Practice and Experience 24(13), 2012.',
            'K. Park, V. S. Pai, "CoMon", SIGOPS Operating Systems Review 40(1), 2006.',
        ),
        url="https://github.com/beloglazov/planetlab-workload-traces/archive",
        # GitHub does not guarantee the same archive bytes for a commit.
        files={"344ffdbf7e528bfa6f276014e889e68a0cb640c2.tar.gz": None},
        day_count=10,
        day_checksums={
            "20110303": "f8a4ae7c6691559a0c526072d5c6729077a1b13c7bb153271e0b673e3910a241",
            "20110306": "29ab16e667f04ae29f660b8fca932382fd8fd5f09dc661efd6cb942ded81acd3",
        },
    ),
}


def find_source(name: str) -> Source:
    """Return the published trace `name`, or raise `InputError`."""
    if name not in SOURCES:
        raise make_unknown_choice_error("published trace", name, SOURCES)
    return SOURCES[name]


def locate_trace(path: Any, format: str | None) -> tuple[Any, str]:
    """Resolve `path` and `format`. A key of `SOURCES` resolves to its directory in the cache."""
    is_published = isinstance(path, str) and path in SOURCES
    if not (is_published and (format is None or (format == path and not Path(path).exists()))):
        return path, "jobs-csv" if format is None else format
    if not all((_get_trace_directory(path) / file).is_file() for file in SOURCES[path].files):
        hint = f" For the file or directory of that name, write ./{path}." if Path(path).exists() else ""
        raise InputError(f"{path} has not been downloaded yet. Run: cloudenvs fetch {path}{hint}")
    return _get_trace_directory(path), path


def fetch_trace(name: str, *, mirror: str | None = None, progress: bool = False) -> Path:
    """Download a published trace, unless the cache holds an intact copy.

    Args:
        name: "google2011" or "planetlab".
        mirror: The URL of a directory with the same files, to use instead of the publisher's.
        progress: Whether to show a progress bar.

    Returns:
        The trace's directory in the cache.

    Raises:
        InputError: If the download or its verification fails, or the cache is not writable.
    """
    source, directory = find_source(name), _get_trace_directory(name)
    if _find_mismatch(source, directory) is None:
        return directory
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        # The cache receives the complete, verified trace or nothing.
        with tempfile.TemporaryDirectory(dir=directory.parent, prefix=".") as temporary_directory:
            staging_directory = Path(temporary_directory, name)
            for file in source.files:
                _download_file(
                    f"{(mirror or source.url).rstrip('/')}/{file}", staging_directory / file, progress
                )
            if mismatch := _find_mismatch(source, staging_directory):
                raise InputError(f"The download of {name} failed its check and was discarded: {mismatch}")
            shutil.rmtree(directory, ignore_errors=True)
            staging_directory.rename(directory)
    except OSError as error:
        raise InputError(
            f"Cannot write to {directory}: {error.strerror}. Set CLOUDENVS_CACHE to another directory."
        ) from error
    return directory


def _get_trace_directory(name: str) -> Path:
    return get_cache_directory() / "traces" / name


def _download_file(url: str, file: Path, progress: bool) -> None:
    client = pooch.Pooch(file.parent, "", {file.name: None}, {file.name: url}, DOWNLOAD_RETRY_COUNT)
    downloader = pooch.HTTPDownloader(progressbar=progress)
    try:
        client.fetch(file.name, downloader=downloader)
    except OSError as error:  # the base class of the exceptions of Requests
        raise InputError(f"Cannot download {url}. Try again, or give a --mirror. ({error})") from error


def _find_mismatch(source: Source, directory: Path) -> str | None:
    """Describe how the files in `directory` differ from `source`, or return None if they match."""
    try:
        for file, sha256 in source.files.items():
            if sha256 is None:
                _verify_days(source, directory / file)
            elif pooch.file_hash(directory / file) != sha256:
                return f"{file} does not have the published SHA-256."
    except (InputError, OSError) as error:
        return str(error)
    return None


def _verify_days(source: Source, archive: Path) -> None:
    loaded = planetlab.read_trace([archive], archive.name)
    days = loaded if isinstance(loaded, dict) else {loaded.name: loaded}
    if len(days) != source.day_count:
        raise InputError(f"expected {source.day_count} days, found {len(days)}.")
    for day, checksum in source.day_checksums.items():
        if day not in days or days[day].checksum != checksum:
            raise InputError(f"the day {day} is not the published one.")

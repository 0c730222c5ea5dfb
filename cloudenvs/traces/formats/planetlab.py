"""The PlanetLab days of CloudSim: a directory a day, a file a VM, and a line for each 5 minutes, in percent.

Source: A. Beloglazov, R. Buyya, Concurrency and Computation: Practice and Experience 24(13), 2012.
"""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePath

import numpy as np
from numpy.typing import NDArray

from cloudenvs.errors import InputError
from cloudenvs.traces.parsing.per_vm_files import PerVmFileReader
from cloudenvs.traces.usage import DEFAULT_INTERVAL_S, Usage, parse_percents

MAX_EXTRACTED_MB, MAX_SERIES_MB = 500, 10  # a day is about 1 MB

_SERIES_NAME = re.compile(r"(?!\.|readme|licen[cs]e|thumbs\.db|desktop\.ini)", re.IGNORECASE)


def read_trace(files: Sequence[Path], name: str, interval: float | None = None) -> Usage | dict[str, Usage]:
    """Return the day in `files`, or several by name, with samples `interval` seconds apart."""
    build_usage = partial(_build_usage, interval=interval or DEFAULT_INTERVAL_S)
    reader = PerVmFileReader(
        "PlanetLab", "day", _SERIES_NAME.match, _parse_series, build_usage, MAX_EXTRACTED_MB, MAX_SERIES_MB
    )
    return reader.read_periods(files, name)


def _parse_series(path: PurePath, lines: list[str]) -> NDArray[np.float64]:
    return parse_percents(lines, lambda row: f"{path} is not a PlanetLab series: data row {row + 1}")


def _build_usage(
    directory: PurePath, series: dict[str, NDArray[np.float64]], day: str, interval: float
) -> Usage:
    names = sorted(series, key=lambda name: name.encode(errors="surrogateescape"))
    modal_length = Counter(map(len, series.values())).most_common(1)[0][0]
    for name in names:
        if len(series[name]) != modal_length:
            raise InputError(
                f"{directory / name} has {len(series[name]):,} samples, but others have {modal_length:,}."
            )
    return Usage([series[name] for name in names], interval, names, day)

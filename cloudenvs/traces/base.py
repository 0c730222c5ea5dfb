"""The base class of traces, with their name, checksum and loading report."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from cloudenvs.formatting import format_count


@dataclass(frozen=True)
class Report:
    """What a reader did with the rows of its source.

    Attributes:
        kept: The number of tasks or VMs in the trace.
        dropped: The number of dropped tasks, VMs or rows, by reason.
        filled: The number of `Usage` samples that the source lacks and the reader filled in.
    """

    kept: int
    dropped: Mapping[str, int] = field(default_factory=dict)
    filled: int = 0


@dataclass(frozen=True)
class Split:
    """The arguments `part`, `shares` and `seed` of one `split_trace` call."""

    part: str
    shares: tuple[float, ...]
    seed: int


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Trace(ABC):
    """An immutable workload, whose length is its number of tasks or VMs.

    Attributes:
        name: The name shown in results. For a loaded trace, the last component of its path.
        report: The kept, dropped and filled counts.
        source_checksum: For a part from `split_trace`, the checksum of the whole trace; otherwise None.
        splits: The `split_trace` calls that led from the whole trace to this part, in order.
    """

    name: str
    report: Report
    source_checksum: str | None = field(default=None, init=False)
    splits: tuple[Split, ...] = field(default=(), init=False)

    @cached_property
    def checksum(self) -> str:
        """The hexadecimal SHA-256 of the numeric data. Names and the report do not affect it."""
        digest = hashlib.sha256()
        for label, values in self._get_arrays().items():
            if values is not None:
                digest.update(label.encode())
                digest.update(values.astype(values.dtype.newbyteorder("<"), copy=False).data)
        return digest.hexdigest()

    def summary(self) -> str:
        """Return one line with the kept, dropped and filled counts."""
        dropped = ", ".join(f"{count:,} {reason}" for reason, count in self.report.dropped.items())
        filled = (
            f"; filled in {format_count(self.report.filled, 'missing sample')}" if self.report.filled else ""
        )
        return self._describe_contents() + (f"; dropped {dropped}" if dropped else "") + filled

    def _set_name_and_report(self, name: str, dropped: Mapping[str, int] | None, filled: int = 0) -> None:
        reasons = {reason: int(count) for reason, count in (dropped or {}).items() if count}
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "report", Report(len(self), reasons, filled))

    def _get_provenance(self) -> dict[str, Any]:
        return {"source_checksum": self.source_checksum, "splits": self.splits}

    @abstractmethod
    def _get_arrays(self) -> Mapping[str, NDArray[Any] | None]: ...

    @abstractmethod
    def _describe_contents(self) -> str: ...

    @abstractmethod
    def __len__(self) -> int: ...

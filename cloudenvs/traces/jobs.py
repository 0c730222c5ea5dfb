"""A workload as a list of tasks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cloudenvs.errors import InputError
from cloudenvs.formatting import format_count
from cloudenvs.traces.base import Trace


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Jobs(Trace):
    """Tasks, stably sorted by arrival. Each array argument becomes a read-only attribute.

    Args:
        arrival: Each task's submit time, in seconds.
        duration: Each task's run time, in seconds.
        cpu: Each task's CPU request in the source's unit, or None if unknown.
        memory: Each task's memory request in the source's unit, or None if unknown.
        group: The job that each task belongs to; by default each task is its own job. Labels that are
            not integers are numbered in sorted order.
        name: The name shown in results.
        dropped: The number of source rows that were dropped, by reason.
        is_memory_gib: Whether `memory` is known to be in GiB. A replay then checks the unit of `machines`.

    Raises:
        InputError: If the arrays are empty or differ in length, or a value is negative or not finite.
    """

    arrival: NDArray[np.float64]
    duration: NDArray[np.float64]
    cpu: NDArray[np.float64] | None
    memory: NDArray[np.float64] | None
    group: NDArray[np.int64]
    is_memory_gib: bool

    def __init__(
        self,
        arrival: ArrayLike,
        duration: ArrayLike,
        cpu: ArrayLike | None = None,
        memory: ArrayLike | None = None,
        group: ArrayLike | None = None,
        name: str = "jobs",
        dropped: Mapping[str, int] | None = None,
        *,
        is_memory_gib: bool = False,
    ) -> None:
        columns: dict[str, NDArray[Any] | None] = {
            "arrival": (times := _validate_amounts("arrival", arrival)),
            "duration": _validate_amounts("duration", duration),
            "cpu": None if cpu is None else _validate_amounts("cpu", cpu),
            "memory": None if memory is None else _validate_amounts("memory", memory),
            "group": None if group is None else _encode_groups(group),
        }
        if len(times) == 0:
            raise InputError("A trace needs at least one task.")
        order = np.argsort(times, kind="stable")
        if group is None:
            columns["group"] = np.argsort(order).astype(np.int64)
        for label, values in columns.items():
            if values is not None:
                if len(values) != len(times):
                    raise InputError(f"{label} has {len(values):,} values, but arrival has {len(times):,}.")
                values = values[order]
                values.flags.writeable = False
            object.__setattr__(self, label, values)
        object.__setattr__(self, "is_memory_gib", is_memory_gib)
        self._set_name_and_report(name, dropped)

    def _get_arrays(self) -> dict[str, NDArray[Any] | None]:
        return {label: getattr(self, label) for label in ("arrival", "duration", "cpu", "memory", "group")}

    def _describe_contents(self) -> str:
        return f"{format_count(len(self), 'task')}, mean duration {self.duration.mean():.6f} s"

    def __len__(self) -> int:
        return len(self.arrival)

    def __repr__(self) -> str:
        return f"Jobs(name={self.name!r}, tasks={len(self)})"

    def __reduce__(self) -> tuple[Any, ...]:
        # Through the constructor, since NumPy's own pickles and copies come back writable.
        columns = self.arrival, self.duration, self.cpu, self.memory, self.group
        attributes = self._get_provenance() | {"is_memory_gib": self.is_memory_gib}
        return type(self), (*columns, self.name, self.report.dropped), attributes


def make_empty_trace_error(name: str, dropped: Mapping[str, int]) -> InputError:
    """Return the error for the trace `name`, all of whose rows were `dropped` (counts by reason)."""
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in dropped.items() if count)
    return InputError(
        f"{name} has no task that ran from submission to finish: {reasons or 'it has no rows'}."
    )


def _validate_vector(label: str, values: ArrayLike) -> NDArray[Any]:
    try:
        column = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{label} must have one value per task, not nested lists.") from error
    if column.ndim != 1:
        raise InputError(f"{label} must have one value per task, not shape {column.shape}.")
    return column


def _validate_amounts(label: str, values: ArrayLike) -> NDArray[np.float64]:
    column = _validate_vector(label, values)
    if column.dtype.kind in "mMc":  # NumPy would cast a time to a count of its unit, often nanoseconds
        raise InputError(f"{label} must be plain numbers (times in seconds), not {column.dtype}.")
    try:
        amounts = column.astype(np.float64) + 0.0  # adding zero turns -0.0 into 0.0, for the checksum
    except (TypeError, ValueError) as error:
        raise InputError(f"{label} must be plain numbers (times in seconds): {error}.") from error
    invalid_indices = np.flatnonzero(~np.isfinite(amounts) | (amounts < 0))
    if len(invalid_indices):
        index = invalid_indices[0]
        raise InputError(f"{label}[{index}] is {amounts[index]}; it must be finite and at least 0.")
    return amounts


def _encode_groups(labels: ArrayLike) -> NDArray[np.int64]:
    column = _validate_vector("group", labels)
    if column.dtype.kind in "iu":
        return column.astype(np.int64)
    missing = np.flatnonzero([label is None or str(label) in ("", "nan", "<NA>") for label in column])
    if len(missing):
        raise InputError(f"group[{missing[0]}] is missing; give every task a group, or leave group out.")
    return np.unique(column.astype(np.dtypes.StringDType()), return_inverse=True)[1].astype(np.int64)

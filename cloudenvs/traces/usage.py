"""A workload as the CPU utilization of VMs over time."""

import math
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from cloudenvs.errors import InputError
from cloudenvs.formatting import format_count
from cloudenvs.traces.base import Trace

DEFAULT_INTERVAL_S = 300.0
MAX_VALUE_COUNT = 100_000_000  # VMs x samples in a loaded trace
MAX_UNIX_TIME_S = 1e11  # A larger Unix time is in a unit finer than seconds.
MAX_UTILIZATION = 2  # Monitors may exceed 100% slightly; a larger value implies another unit.
MISSING_VALUES = ("", "-", "nan", "null", "none", "undefined", "na", "n/a", "#n/a", "<na>")


class VmSizes(NamedTuple):
    """The size of each VM, as `load_vm_sizes` returns it.

    Attributes:
        names: A unique name for each VM.
        cores: The number of cores of each VM.
        memory_mb: The memory of each VM, in MiB.
        core_mips: The speed of each VM's cores, or None if the source does not give it.
    """

    names: tuple[str, ...]
    cores: NDArray[np.float64]
    memory_mb: NDArray[np.float64]
    core_mips: NDArray[np.float64] | None = None

    def select_vms(self, names: Sequence[str]) -> VmSizes:
        """Return the sizes of the VMs in `names`, in that order. Raise `InputError` if one has no size."""
        indices_by_name = {name: index for index, name in enumerate(self.names)}
        if missing := [name for name in names if normalize_vm_name(name) not in indices_by_name]:
            raise InputError(
                f"vm_sizes has no row for {format_count(len(missing), 'VM')} of the trace, such as "
                f"{missing[0]!r}. Its names are {', '.join(self.names)[:120]}."
            )
        indices = [indices_by_name[normalize_vm_name(name)] for name in names]
        core_mips = None if self.core_mips is None else self.core_mips[indices]
        return validate_vm_sizes(
            VmSizes(tuple(names), self.cores[indices], self.memory_mb[indices], core_mips)
        )


@dataclass(frozen=True, init=False, repr=False, eq=False)
class Usage(Trace):
    """A series of evenly spaced CPU samples for each VM.

    Args:
        utilization: An array of shape (VMs, samples), where 1 is 100% of the VM's CPU. It is copied.
        interval: The time between samples, in seconds.
        names: A unique name for each VM; by default vm0, vm1 and so on.
        name: The trace's name, shown in results.
        dropped: The number of VMs or rows that were dropped from the source, by reason.
        filled: The number of missing samples that were filled in.
        vm_sizes: The VMs' sizes, matched by name and stored in the order of `names`. They do not affect
            the checksum.

    Raises:
        InputError: If there are fewer than 2 samples, a value is outside [0, 2], or a name repeats.
    """

    utilization: NDArray[np.float64]
    interval: float
    names: tuple[str, ...]
    vm_sizes: VmSizes | None

    def __init__(
        self,
        utilization: ArrayLike,
        interval: float = DEFAULT_INTERVAL_S,
        names: Iterable[str] | None = None,
        name: str = "usage",
        dropped: Mapping[str, int] | None = None,
        filled: int = 0,
        vm_sizes: VmSizes | None = None,
    ) -> None:
        values = _validate_utilization(utilization)
        object.__setattr__(self, "utilization", values)
        object.__setattr__(self, "interval", validate_interval(interval))
        object.__setattr__(self, "names", _validate_names(names, len(values)))
        object.__setattr__(self, "vm_sizes", vm_sizes and validate_vm_sizes(vm_sizes).select_vms(self.names))
        self._set_name_and_report(name, dropped, filled)

    def _get_arrays(self) -> dict[str, NDArray[Any]]:
        return {
            "shape": np.array(self.utilization.shape, np.int64),
            "interval": np.array([self.interval]),
            "utilization": self.utilization,
        }

    def _describe_contents(self) -> str:
        vm_count, sample_count = self.utilization.shape
        return (
            f"{format_count(vm_count, 'VM')}, {sample_count:,} samples {self.interval:g} s apart, "
            f"mean utilization {self.utilization.mean():.6%}"
        )

    def __len__(self) -> int:
        return len(self.utilization)

    def __repr__(self) -> str:
        return f"Usage(name={self.name!r}, vms={len(self)}, samples={self.utilization.shape[1]})"

    def __reduce__(self) -> tuple[Any, ...]:
        labels = self.name, self.report.dropped, self.report.filled, self.vm_sizes
        return type(self), (self.utilization, self.interval, self.names, *labels), self._get_provenance()


def validate_interval(interval: Any) -> float:
    """Return `interval` as a float, or raise `InputError` unless it is finite and positive."""
    if isinstance(interval, bool) or not isinstance(interval, Real) or not 0 < float(interval) < math.inf:
        raise InputError(f"interval must be a number of seconds above 0, not {interval!r:.60}.")
    return float(interval)


def parse_percents(
    cells: Sequence[Any],
    describe_cell: Callable[[int], str],
    full_scale: float = 100,
    *,
    optional: bool = False,
) -> NDArray[np.float64]:
    """Convert percentages to fractions.

    Args:
        cells: Numbers, or text such as 12.5, 12,5 and 12.5%.
        describe_cell: Returns the location of the cell at an index, for error messages.
        full_scale: The value that stands for 100%.
        optional: Whether to accept `MISSING_VALUES`, as NaN.
    """
    try:
        utilization = np.array(cells, np.float64) / full_scale
    except TypeError, ValueError:
        utilization = np.array([_parse_percent(str(cell), full_scale) for cell in cells])
    checked = np.where(np.isnan(utilization), 0, utilization) if optional else utilization
    if (index := _find_first_invalid(checked)) is not None:
        text = str(cells[index])
        problem = f"has {text[:40]!r}" if text.strip() else "is empty"
        expected = "a percentage" if full_scale == 100 else "a fraction"
        raise InputError(
            f"{describe_cell(index)} {problem}: expected {expected} from 0 to "
            f"{full_scale * MAX_UTILIZATION:g}."
        )
    return utilization


def normalize_vm_name(name: str) -> str:
    """Return `name` with composed accents and plain spaces, so that it is equal in every file."""
    return unicodedata.normalize("NFC", name).replace("\xa0", " ").strip()


def validate_vm_sizes(sizes: VmSizes) -> VmSizes:
    """Return a read-only copy of `sizes`. Raise `InputError` unless each VM has one positive size."""
    names = _validate_names(map(normalize_vm_name, map(str, sizes.names)), len(sizes.names))

    def validate_amounts(label: str) -> NDArray[np.float64]:
        values = np.array(getattr(sizes, label), np.float64)
        if values.shape != (len(names),) or not (np.isfinite(values) & (values > 0)).all():
            raise InputError(
                f"vm_sizes.{label} must have one positive number for each of the {len(names):,} names."
            )
        values.flags.writeable = False
        return values

    core_mips = None if sizes.core_mips is None else validate_amounts("core_mips")
    return VmSizes(names, validate_amounts("cores"), validate_amounts("memory_mb"), core_mips)


def _parse_percent(cell: str, full_scale: float) -> float:
    """Return NaN for a missing value and -1 for an invalid one. Percentages need no thousands separator."""
    text = cell.strip().lower()
    try:
        return float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else full_scale)
    except ValueError:
        return math.nan if text in MISSING_VALUES else -1


def _find_first_invalid(utilization: NDArray[np.float64]) -> int | None:
    valid = (utilization >= 0) & (utilization <= MAX_UTILIZATION)
    return None if valid.all() else int(valid.argmin())


def _validate_utilization(utilization: ArrayLike) -> NDArray[np.float64]:
    try:
        values = np.array(utilization, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"utilization must be plain numbers, as many for each VM: {error}") from error
    if values.ndim != 2 or len(values) < 1 or values.shape[1] < 2:
        raise InputError(
            f"utilization needs a row for each VM, with at least 2 samples; its shape is {values.shape}."
        )
    if (index := _find_first_invalid(values)) is not None:
        vm, sample = divmod(index, values.shape[1])
        raise InputError(
            f"utilization[{vm}, {sample}] is {values[vm, sample]}; it must be from 0 to "
            f"{MAX_UTILIZATION}, where 1 is 100%."
        )
    values += 0.0  # turns -0.0 into 0.0, for the checksum
    values.flags.writeable = False
    return values


def _validate_names(vm_names: Iterable[str] | None, vm_count: int) -> tuple[str, ...]:
    names = tuple(f"vm{vm}" for vm in range(vm_count)) if vm_names is None else tuple(map(str, vm_names))
    if len(names) != vm_count:
        raise InputError(
            f"Got {format_count(len(names), 'name')} for {format_count(vm_count, 'row')} of utilization."
        )
    if len(set(names)) < len(names):
        name, count = Counter(names).most_common(1)[0]
        raise InputError(f"{count} VMs are named {name!r}; give each its own name.")
    return names

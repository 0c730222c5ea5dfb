"""`machines=`: user-defined hardware, as a DataFrame, a dict of columns or a file."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, field_validator

from cloudenvs.errors import InputError
from cloudenvs.jit import Float64Array, Int64Array
from cloudenvs.validation import Config
lazy from cloudenvs.traces.hardware import load_machines

KWH_PER_J = 1 / 3.6e6
MAX_MACHINES = 100_000
MIN_VALUE, MAX_VALUE = 1e-6, 1e12


class MachinesConfig(Config):
    """Settings whose generated hardware a table can replace.

    Each row of the table describes one machine, or `count` identical machines.
    """

    machine_columns: ClassVar[tuple[str, ...]]
    optional_machine_columns: ClassVar[tuple[str, ...]] = ()
    replaced_by_machines: ClassVar[tuple[str, ...]]

    machines: dict[str, tuple[float, ...]] | None = Field(
        None,
        description="Table that replaces the generated hardware: a DataFrame, a dict of columns or a file",
    )

    @classmethod
    def merge_overrides(cls, scenario: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Apply `overrides` to `scenario`, and reject keys that conflict with `machines`."""
        for key in cls.replaced_by_machines:
            if key in overrides and overrides.get("machines") is not None:
                raise InputError(f"machines replaces {key}: give only one of them.")
        return super().merge_overrides(scenario, overrides)

    @field_validator("machines", mode="before")
    @classmethod
    def _read_machines(cls, source: Any) -> dict[str, tuple[float, ...]] | None:
        if source is None:
            return None
        optional_names = (*cls.optional_machine_columns, "count")
        # A validated config has this form, and reading it as a table would take much longer.
        if not _is_numeric_mapping(source, cls.machine_columns, optional_names):
            source = load_machines(source, required=cls.machine_columns, optional=optional_names)
        names = [name for name in (*cls.machine_columns, *optional_names) if name in source]
        return _expand_counts({name: _validate_column(name, source[name]) for name in names})

    def get_machine_column(self, name: str, default: ArrayLike | None = None) -> Float64Array:
        """Return column `name` of `machines`, which must be set, or `default` if the column is absent."""
        assert self.machines is not None
        machine_count = len(next(iter(self.machines.values())))
        return np.broadcast_to(np.array(self.machines.get(name, default), float), machine_count)


def _is_numeric_mapping(source: object, required: Sequence[str], optional: Sequence[str]) -> bool:
    return (
        isinstance(source, Mapping)
        and {*required} <= source.keys() <= {*required, *optional}
        and all(
            isinstance(values, list | tuple) and {*map(type, values)} <= {int, float}
            for values in source.values()
        )
    )


def _validate_column(name: str, values: ArrayLike) -> Float64Array:
    column = np.array(values, float)
    minimum = 0.0 if name in ("count", "domain") else MIN_VALUE
    invalid_rows = np.flatnonzero(
        ~((column >= minimum) & (column <= MAX_VALUE)) | ((minimum == 0) & (column % 1 != 0))
    )
    if len(invalid_rows):
        raise InputError(
            f"machines, row {invalid_rows[0] + 1}, column {name} has {column[invalid_rows[0]]:g}: expected "
            f"{'a number' if minimum else 'an integer'} from {minimum:g} to {MAX_VALUE:g}."
        )
    return column


def _expand_counts(columns: dict[str, Float64Array]) -> dict[str, tuple[float, ...]]:
    lengths = {len(column) for column in columns.values()}
    if len(lengths) > 1:
        raise InputError(f"The columns of machines have lengths {sorted(lengths)}; expected equal lengths.")
    counts = columns.pop("count", np.ones(lengths.pop()))
    if not 1 <= counts.sum() <= MAX_MACHINES:
        raise InputError(f"machines must describe 1 to {MAX_MACHINES:,} machines, not {counts.sum():,.0f}.")
    return {name: tuple(column.repeat(counts.astype(int)).tolist()) for name, column in columns.items()}


def get_power_range_w(
    config: MachinesConfig, idle_w: ArrayLike | None = None, full_w: ArrayLike | None = None
) -> tuple[Float64Array, Float64Array]:
    """Return the idle and full-load power of `config.machines`, with defaults `idle_w` and `full_w`."""
    idle, full = config.get_machine_column("idle_w", idle_w), config.get_machine_column("full_w", full_w)
    if (invalid_rows := np.flatnonzero(full <= idle)).size:
        raise InputError(
            f"Machine {invalid_rows[0] + 1} has full_w {full[invalid_rows[0]]:g}, "
            f"not above its idle_w {idle[invalid_rows[0]]:g}."
        )
    return idle, full


def assign_machine_types(*columns: Float64Array) -> Int64Array:
    """Return a type index per machine. Machines that are equal in all `columns` have the same type."""
    return np.unique(np.column_stack(columns), axis=0, return_inverse=True)[1].ravel()

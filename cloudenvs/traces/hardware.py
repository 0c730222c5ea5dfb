"""Loads a user's tables of machines and of VM sizes."""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from cloudenvs.errors import InputError
from cloudenvs.traces.parsing.archives import verify_gzip
from cloudenvs.traces.parsing.columns import Column, ColumnMapping, Schema
from cloudenvs.traces.parsing.units import CORES, MEMORY_GIB, MEMORY_MIB, MIPS, POWER_W
from cloudenvs.traces.usage import VmSizes, validate_vm_sizes
lazy from cloudenvs.traces.parsing.sheet import open_sheet
lazy from cloudenvs.traces.parsing.table import Table
lazy from cloudenvs.traces.parsing.user_table import drop_totals_rows, read_user_table, validate_last_row

type HardwareSource = str | os.PathLike[str] | pd.DataFrame | Mapping[str, Any]

MAX_FILE_MB = 100  # uncompressed
MAX_GIB_PER_CORE = 256  # A larger plain number is in MiB or KiB: servers have far less.
logger = logging.getLogger(__name__)

_CPU_NAMES = ["(?:num)?v?cpus?(?:count)?|(?:num)?cores|corecount"]
_SIMILAR_TO_CPU, _SIMILAR_TO_MEMORY = "cpu|core(?!mips)|thread|processor", "mem(?!ber|o$)|^ram"
_MEMORY_NAMES = ["memory", "mem|ram"]
_MACHINE_NOUN = "(node|host|server|machine|instance|unit|replica|vm)"
_COLUMNS = {
    column.name: column
    for column in (
        Column("speed", similar="speed"),
        Column("cpu", CORES, _CPU_NAMES, _SIMILAR_TO_CPU, substitute="cores"),
        Column("cores", CORES, _CPU_NAMES, _SIMILAR_TO_CPU, substitute="cpu"),
        Column("core_mips", MIPS, ["mips(?:percore)?"], "mips|[gm]hz|freq|clock"),
        Column("memory", MEMORY_GIB, _MEMORY_NAMES, _SIMILAR_TO_MEMORY, substitute="memory_mb"),
        Column(
            "memory_mb",
            MEMORY_MIB,
            _MEMORY_NAMES,
            _SIMILAR_TO_MEMORY,
            substitute="memory",
            synonym_unit="gib",
        ),
        Column("network", similar="^net|bandwidth|[gm]bps|^nic"),
        Column("domain", similar="domain|^zone|^rack$"),
        Column(
            "idle_w",
            POWER_W,
            ["idle(?:power)?|poweridle"],
            "idle|(min|base|standby|static)(power|k?w$|watt)|pmin",
        ),
        Column(
            "full_w",
            POWER_W,
            ["full(?:load)?(?:power)?|(?:max|peak)(?:power|(?=k?w))|power(?:full|max|peak)"],
            "^(?!.*idle).*(power|watt|tdp|pmax|(ful+|max|peak|busy|load|active)k?w?$)",
        ),
        Column("resistance_k_per_w", similar="resistance"),
        Column("heat_capacity_j_per_k", similar="heatcap|thermalcap|capacitance"),
        Column(
            "count",
            synonyms=["qty|quantity"],
            similar=f"^(n|num|number|amount|cnt|copies|(n|no|num|number)?(of)?{_MACHINE_NOUN}s)$|{_MACHINE_NOUN}s?(count|qty)|^quant",
        ),
    )
}
_MACHINE_NAME = Column("name", synonyms=["hostname", "host", "node", "machine", "server", "type", "model"])
_VM_NAME = Column("name", synonyms=["vm(?:name|id)?", "instance|pod|host(?:name)?|id"], similar="name")


def load_machines(
    source: HardwareSource,
    columns: ColumnMapping | None = None,
    *,
    required: Sequence[str] = (),
    optional: Sequence[str] | None = None,
) -> pd.DataFrame:
    """Load a table of machines, to pass as `machines=`.

    Args:
        source: A CSV, Parquet or workbook file, a DataFrame, or a dict of columns.
        columns: Maps column names to the source's, as in `{"idle_w": "Standby"}`. None ignores a column.
        required: The columns that the table must have.
        optional: The other columns to read; by default those of every built-in environment.

    Returns:
        The columns found, as numbers: CPUs in cores, `memory` in GiB, `memory_mb` in MiB and power in watts.

    Raises:
        InputError: If the source cannot be read, or has an invalid or ambiguous column or value.
    """
    names = dict.fromkeys([*required, *(_COLUMNS if optional is None else optional)])
    known = [_COLUMNS.get(name) or Column(name, similar=name.replace("_", "")) for name in names]
    schema = Schema(
        "hardware",
        [*known, _MACHINE_NAME],
        required,
        columns or {},
        "load_machines(columns=) (--machine-columns)",
    )
    with _read_hardware_table(source, schema, "machines") as table:
        arrays = _parse_amounts(table, [column for column in known if column.name != "domain"])
        if not arrays:
            raise InputError(f"{table.files[0]} has none of the columns {', '.join(names)}.")
        if "cores" in arrays and table.units.get("memory_mb") == MEMORY_MIB.units["gib"]:
            validate_memory_gib(arrays["cores"], arrays["memory_mb"] / 1024)
        is_named = table.fetch_values("name IS NOT NULL")
        is_unnamed = bool(is_named[:-1].all() and not is_named[-1])
        validate_last_row(table.files[0], arrays.values(), arrays.get("count", 1), is_unnamed=is_unnamed)
        if "domain" in table.units:
            arrays["domain"] = table.fetch_values(table.encode_labels("domain")).astype(np.float64)
    return pd.DataFrame(arrays)


def load_vm_sizes(source: HardwareSource | VmSizes, columns: ColumnMapping | None = None) -> VmSizes:
    """Load a table of VM sizes, to pass as `vm_sizes=`.

    Args:
        source: A CSV, Parquet or workbook file, a DataFrame, or a dict of columns. It has the columns `name`,
            `cores`, `memory` (in GiB unless a unit is written) or `memory_mb`, and optionally `core_mips`.
        columns: Maps column names to the source's, as in `{"cores": "Threads"}`. None ignores a column.

    Raises:
        InputError: If the source cannot be read, a name repeats, or a size is not positive.
    """
    if isinstance(source, VmSizes):
        return validate_vm_sizes(source)
    # A mapped `memory` is in GiB, and a mapped `memory_mb` in MiB.
    memory = _COLUMNS["memory" if isinstance(columns, Mapping) and "memory" in columns else "memory_mb"]
    amounts = [_COLUMNS["cores"], memory, _COLUMNS["core_mips"]]
    schema = Schema(
        "hardware",
        [_VM_NAME, *amounts],
        ("name", "cores", memory.name),
        columns or {},
        "load_vm_sizes(columns=)",
    )
    with _read_hardware_table(source, schema, "vm_sizes") as table:
        table.validate_rows("name IS NOT NULL", "name", "expected a name")
        arrays = _parse_amounts(table, amounts)
        for name, values in arrays.items():
            table.validate_values(values > 0, name, "expected a number above 0")
        names = tuple(table.fetch_values("name"))
    memory_mb = arrays["memory_mb"] if "memory_mb" in arrays else 1024 * arrays["memory"]
    return validate_vm_sizes(VmSizes(names, arrays["cores"], memory_mb, arrays.get("core_mips")))


def validate_memory_gib(cores: NDArray[np.float64], memory: NDArray[np.float64]) -> None:
    """Raise `InputError` if a machine's `memory` is too large to be in GiB, given its `cores`."""
    if (indices := np.flatnonzero((memory > MAX_GIB_PER_CORE * cores) & (cores > 0))).size:
        raise InputError(
            f"A machine has memory {memory[indices[0]]:g} for {cores[indices[0]]:g} cores, which is over "
            f"{MAX_GIB_PER_CORE} GiB per core. Name the unit of that column, as in 'memory (MiB)'."
        )


@contextmanager
def _read_hardware_table(source: HardwareSource, schema: Schema, parameter: str) -> Iterator[Table]:
    try:
        with read_user_table(
            [open_sheet(_resolve_source(source, parameter), schema, parameter)], schema
        ) as table:
            if row_count := drop_totals_rows(table):
                logger.info("%s: dropped %d totals row(s).", table.files[0], row_count)
            table.source_names["totals_label"] = "of labels"
            table.validate_rows(
                "totals_label IS NULL", "totals_label", "delete this totals row, or rename it"
            )
            yield table
    except OSError as error:
        raise InputError(f"Cannot read {source}: {error.strerror or error}.") from error


def _resolve_source(source: HardwareSource, parameter: str) -> Path | pd.DataFrame:
    if isinstance(source, str | os.PathLike):
        file = Path(os.path.expanduser(source))  # noqa: PTH111 - Path.expanduser raises on a name like ~$hosts.csv
        if not file.is_file():
            raise InputError(f"No file at {file}.")
        if verify_gzip(file) > MAX_FILE_MB * 1e6:
            raise InputError(f"{file} holds over {MAX_FILE_MB} MB, the limit for {parameter}.")
        return file
    if isinstance(source, pd.DataFrame):
        return source
    if not isinstance(source, Mapping):
        raise InputError(f"{parameter} must be a DataFrame, a dict of columns or a path, not {source!r:.60}.")
    try:
        return pd.DataFrame({name: np.array(values, object, ndmin=1) for name, values in source.items()})
    except ValueError as error:
        raise InputError(
            f"The columns of {parameter} must be flat lists of equal length ({error})."
        ) from error


def _parse_amounts(table: Table, columns: Sequence[Column]) -> dict[str, NDArray[np.float64]]:
    # A source column that matches two names, such as `cpu` and `cores`, is returned under the first.
    by_source_name = {
        table.source_names[column.name]: column for column in reversed(columns) if column.name in table.units
    }
    found = [column for column in columns if column in by_source_name.values()]
    table.detect_decimal_mark([column.name for column in found])
    return {
        column.name: table.fetch_values(table.parse_numbers(column.name, column.quantity)) for column in found
    }

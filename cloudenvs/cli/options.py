"""The config and trace options that several commands share, and their parsers."""

import json
from collections.abc import Sequence
from typing import Annotated, Any

from typer import Option

from cloudenvs.errors import InputError
lazy from cloudenvs.experiments.trace_selection import TraceSelection
lazy from cloudenvs.traces import load_machines


def _create_config_option(*flags: str, **arguments: Any) -> Any:
    return Option(*flags, rich_help_panel="Environment", **arguments)


def _create_trace_option(*flags: str, **arguments: Any) -> Any:
    return Option(*flags, rich_help_panel="Trace", **arguments)


Scenario = Annotated[
    str | None,
    _create_config_option(
        metavar="NAME",
        help="default, paper, large, replay, trial, daily or cloudsim. 'cloudenvs list' shows each ENV's.",
        show_default="replay for a --trace on --machines, else default",
    ),
]
Settings = Annotated[
    list[str] | None,
    _create_config_option(
        "--set", metavar="KEY=VALUE", help="Change a config key; 'cloudenvs list ENV' shows them."
    ),
]
Machines = Annotated[
    str | None, _create_config_option(metavar="FILE", help="A table of your hardware: CSV, Parquet or xlsx.")
]
MachineColumns = Annotated[
    list[str] | None,
    _create_config_option(
        metavar="FIELD=COLUMN", help="The column names of --machines, as in idle_w=Standby."
    ),
]
VmSizes = Annotated[
    str | None,
    _create_config_option(
        metavar="FILE", help="A table of each VM's name, cores and memory, for thermal-migration."
    ),
]
Traces = Annotated[
    list[str] | None,
    _create_trace_option(
        metavar="PATH", help="A file, directory, glob or fetched trace's name. Repeat for more."
    ),
]
TraceFormat = Annotated[
    str | None,
    _create_trace_option(
        metavar="NAME", help="The files' format; 'cloudenvs list' shows them.", show_default="jobs-csv"
    ),
]
Columns = Annotated[
    list[str] | None,
    _create_trace_option(
        metavar="FIELD=COLUMN", help="Your column names, as in arrival=submit_time,duration=runtime."
    ),
]
Interval = Annotated[
    float | None,
    _create_trace_option(
        metavar="SECONDS", help="Resample usage to this step.", show_default="as recorded, or 300"
    ),
]
TimeUnit = Annotated[
    str | None,
    _create_trace_option(
        metavar="UNIT", help="The unit of numeric times: ns, us, ms, s, min, h or days.", show_default="s"
    ),
]
UsageUnit = Annotated[
    str | None,
    _create_trace_option(
        metavar="UNIT", help="The unit of CPU usage: percent or fraction.", show_default="percent"
    ),
]
LongGaps = Annotated[
    str | None,
    _create_trace_option(
        metavar="ACTION", help="For VMs with long gaps in usage: drop, zero or interpolate."
    ),
]
Split = Annotated[
    str | None, _create_trace_option(metavar="PART", help="The part to use: train, validation, test or all.")
]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Run the episodes on this Dask scheduler's workers.")
]


def _parse_key_value(text: str, flag: str, example: str) -> tuple[str, str]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals):
        raise InputError(f"{flag} needs key=value, such as {example}, not {text!r}.")
    return key, value


def _parse_value(text: str) -> Any:
    try:
        return None if text == "None" else json.loads(text)
    except ValueError:
        return text


def parse_sweep(sweeps: Sequence[str] | None) -> dict[str, dict[str, Any]] | None:
    """Parse `sweeps`, the values of `--sweep`, into `{key: {value as typed: value}}`."""
    if not sweeps:
        return None
    if len(sweeps) > 1:
        raise InputError("Give one --sweep: a run varies one key.")
    key, values = _parse_key_value(sweeps[0], "--sweep", "load=0.5,0.7,0.9")
    try:
        texts = [json.dumps(value) for value in json.loads(f"[{values}]")] if "[" in values else None
    except ValueError as error:
        raise InputError(f"Cannot parse --sweep {sweeps[0]!r}. Write lists as key=[1,2],[3,4].") from error
    texts = texts or [text.strip() for text in values.split(",") if text.strip()]
    return {key: {text: _parse_value(text) for text in texts}}


def _parse_column_mapping(values: Sequence[str] | None, flag: str, example: str) -> dict[str, str | None]:
    mapping: dict[str, str | None] = {}
    for text in (pair for value in values or () for pair in value.split(",")):
        key, name = _parse_key_value(text, flag, example)
        source_name = None if name == "None" else name
        if mapping.setdefault(key, source_name) != source_name:
            raise InputError(f"{flag} maps {key} to both {mapping[key]!r} and {name!r}.")
    return mapping


def parse_overrides(
    settings: Sequence[str] | None,
    machines: str | None,
    machine_columns: Sequence[str] | None = None,
    vm_sizes: str | None = None,
) -> dict[str, Any]:
    """Return the config keys that `settings` (`--set`), `machines`, `machine_columns` and `vm_sizes` set."""
    pairs = (_parse_key_value(setting, "--set", "load=0.8") for setting in settings or ())
    overrides = {key: _parse_value(text) for key, text in pairs}
    for key, path in {"machines": machines, "vm_sizes": vm_sizes}.items():
        if path is not None:
            if key in overrides:
                raise InputError(f"Give --{key.replace('_', '-')} or --set {key}=, not both.")
            overrides[key] = path
    if mapping := _parse_column_mapping(machine_columns, "--machine-columns", "idle_w=Standby,count=Nodes"):
        if machines is None:
            raise InputError("--machine-columns applies to a table of machines: add --machines.")
        overrides["machines"] = load_machines(machines, mapping).to_dict("list")
    return overrides


def parse_trace_options(
    paths: Sequence[str] | None,
    format: str | None,
    columns: Sequence[str] | None,
    interval: float | None,
    split: str | None,
    **reader_options: str | None,
) -> TraceSelection:
    """Combine the trace options `paths`, `format`, `columns`, `interval` and `split`.

    `reader_options` are `time_unit`, `usage_unit` and `long_gaps`, as in `load_trace`.
    """
    mapping = _parse_column_mapping(columns, "--columns", "arrival=submit_time,duration=runtime")
    return TraceSelection(paths or None, format, mapping or None, interval, split, **reader_options)

"""Formats arguments as command-line options, for the command that a run records."""

import json
from collections.abc import Mapping
from os import PathLike
from typing import Any


def format_cli_args(options: Mapping[str, Any]) -> list[str]:
    """Flatten `options`, which is `{flag: value}`. A list repeats its flag, and None omits it."""
    lists = {flag: value if isinstance(value, list | tuple) else [value] for flag, value in options.items()}
    return [arg for flag in lists for value in lists[flag] if value is not None for arg in (flag, str(value))]


def format_option_value(value: Any) -> str:
    """Format `value` as `--set` and `--sweep` parse it: a string as it is, and anything else as JSON."""
    # NumPy's scalars and arrays have `tolist`; paths become strings.
    text = json.dumps(value, default=lambda item: item.tolist() if hasattr(item, "tolist") else str(item))
    return json.loads(text) if text.startswith('"') else text


def format_config_args(scenario: str | None, overrides: Mapping[str, Any]) -> list[str]:
    """Return the options that select `scenario` and set the config keys in `overrides`."""
    values = {key: format_option_value(value) for key, value in overrides.items()}
    paths = {
        f"--{key.replace('_', '-')}": values.pop(key)
        for key in ("machines", "vm_sizes")
        if isinstance(overrides.get(key), str | PathLike)
    }
    settings = [f"{key}={value}" for key, value in values.items()]
    return format_cli_args({"--scenario": scenario, "--set": settings, **paths})

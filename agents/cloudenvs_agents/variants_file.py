"""Reads a list of training variants from a JSON or TOML file."""

import json
import os
import tomllib
from functools import cache
from inspect import signature
from pathlib import Path
from typing import Any

from cloudenvs.errors import InputError, add_error_prefix, make_unknown_choice_error
from cloudenvs.traces import load_trace

MAX_BYTES = 16 * 2**20
_TRACE_KEYS = tuple(signature(load_trace).parameters)


def load_variants(path: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """Read the `variants=` of `train` from a file, and load the traces that it names.

    Args:
        path: A JSON list of objects, or a `.toml` file of `[[variants]]` tables. Their keys are config keys,
            `scenario` and `trace`. A `trace` is a path, or a table of `load_trace`'s arguments. A trace
            of several days gives a variant per day.

    Raises:
        InputError: If the file or one of its traces cannot be read.
    """
    with add_error_prefix(f"In {path}: "):
        document = _parse_document(Path(path))
        entries = (
            document["variants"]
            if isinstance(document, dict) and list(document) == ["variants"]
            else document
        )
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise InputError('Expected a list such as [{"load": 0.5}], or only [[variants]] tables.')
        load_once, variants = cache(_load_traces), []
        for entry in entries:
            traces = load_once(json.dumps(entry["trace"], default=str)) if entry.get("trace") else []
            variants += [entry | {"trace": trace} for trace in traces] or [entry]
        return variants


def _parse_document(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ValueError(f"it is over {MAX_BYTES // 2**20} MiB")
        text = content.decode(json.detect_encoding(content))
        if path.suffix.lower() == ".toml":
            return tomllib.loads(text)
        return json.loads(text, object_pairs_hook=_build_object)
    except (OSError, ValueError, RecursionError) as error:
        raise InputError(f"Cannot read the variants: {error}.") from None


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(values := dict(pairs)) < len(pairs):
        raise ValueError(f"an object repeats one of the keys {list(values)}")
    return values


def _load_traces(reference_json: str) -> list[Any]:
    reference = json.loads(reference_json)
    arguments = reference if isinstance(reference, dict) else {"path": reference}
    for key in arguments.keys() - _TRACE_KEYS:
        raise make_unknown_choice_error("trace key", key, _TRACE_KEYS)
    if not isinstance(arguments.get("path"), str):
        raise InputError(f"trace must be a path, or a table with a path, not {reference!r:.80}.")
    loaded = load_trace(arguments.pop("path"), **arguments)
    return list(loaded.values()) if isinstance(loaded, dict) else [loaded]

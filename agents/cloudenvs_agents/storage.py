"""Arrays and a JSON header in one safetensors file: checksummed, written atomically, and never executed."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from cloudenvs.errors import InputError
from cloudenvs.filesystem import write_atomically

MAX_BYTES = 64 * 2**20
Arrays = dict[str, NDArray[Any]]


def _compute_checksum(arrays: Mapping[str, NDArray[Any]], header: str) -> str:
    digest = hashlib.sha256(header.encode())
    for name in sorted(arrays):
        digest.update(name.encode() + arrays[name].tobytes())
    return digest.hexdigest()


def save_arrays(
    path: Path, format_name: str, version: int, arrays: Mapping[str, NDArray[Any]], header: Mapping[str, Any]
) -> None:
    """Write `arrays` and `header` to `path`, marked with `format_name` and `version`."""
    contiguous, text = (
        {name: np.array(values, order="C") for name, values in arrays.items()},
        json.dumps(header),
    )
    metadata = {
        "format": format_name,
        "version": str(version),
        "header": text,
        "sha256": _compute_checksum(contiguous, text),
    }
    write_atomically({path: safetensors.numpy.save(contiguous, metadata)})


def load_arrays(path: Path, format_name: str, version: int) -> tuple[Arrays, dict[str, Any]]:
    """Return the arrays and the header at `path`, which must have this `format_name` and `version`."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 2**20} MiB, too large for a {format_name}.")
    try:
        with safetensors.safe_open(path, framework="numpy") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != format_name:
                raise InputError(f"{path} is not a {format_name}.")
            if metadata.get("version") != str(version):
                found = metadata.get("version")
                raise InputError(f"{path} has format version {found}; expected {version}. Upgrade cloudenvs.")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 - not a dict
    except (safetensors.SafetensorError, OSError, TypeError) as error:
        raise InputError(f"{path} is corrupt, or not a {format_name} ({error}).") from error
    if metadata.get("sha256") != _compute_checksum(arrays, metadata.get("header", "")):
        raise InputError(f"{path} is corrupt: its content does not match its checksum.")
    return arrays, json.loads(metadata["header"])

"""A run's output directory: its lock, its checkpoint, and the check that a resumed run is the same run."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import pandas as pd

from cloudenvs.errors import InputError
from cloudenvs.filesystem import write_atomically
from cloudenvs.registry import load_definition
from cloudenvs_agents.agent import AGENT_FILE, Agent
from cloudenvs_agents.storage import Arrays, load_arrays, save_arrays

CHECKPOINT_FILE, CURVE_FILE, LOCK_FILE = "checkpoint.safetensors", "curve.csv", ".lock"
FORMAT, VERSION = "cloudenvs checkpoint", 1
_INITIAL_PREFIX = "initial."


class ValidationRecord(NamedTuple):
    """One validation: a row of `curve.csv`.

    Attributes:
        seconds: The training time so far.
        steps: The environment steps so far.
        cost: The mean cost on the validation episodes. With variants, each variant's cost is first divided
            by that of its best baseline.
        tail_excess: p99_s / (1.2 * the best heuristic's p99_s) - 1, clipped at 0.
        kept: Whether this is the best agent so far, and so was saved.
    """

    seconds: float
    steps: int
    cost: float
    tail_excess: float
    kept: bool


@dataclass
class Checkpoint:
    """All that resuming needs.

    Args:
        identity: The arguments that a resumed run must repeat.
        initial: The agent that the run started from. Its `training` may have the run's seen "traces".
        state: The learner's state.
        curve: The validations so far.
    """

    identity: dict[str, Any]
    initial: Agent
    state: Arrays = field(default_factory=dict)
    curve: list[ValidationRecord] = field(default_factory=list)

    def save(self, directory: Path) -> None:
        """Write the checkpoint and the curve into `directory`."""
        initial = {_INITIAL_PREFIX + name: values for name, values in self.initial.tensors.items()}
        header = {"run": self.identity, "curve": self.curve, **self.initial.training}
        save_arrays(directory / CHECKPOINT_FILE, FORMAT, VERSION, self.state | initial, header)
        write_atomically({directory / CURVE_FILE: pd.DataFrame(self.curve).to_csv(index=False)})


def read_algorithm(directory: Path) -> str | None:
    """Return the algorithm of the checkpoint in `directory`, or None if there is no checkpoint."""
    path = directory / CHECKPOINT_FILE
    return load_arrays(path, FORMAT, VERSION)[1]["run"]["algorithm"] if path.is_file() else None


def load_checkpoint(directory: Path, identity: dict[str, Any]) -> Checkpoint | None:
    """Return the checkpoint in `directory` or None. Raise `InputError` if its `identity` differs."""
    if not (directory / CHECKPOINT_FILE).exists():
        if (directory / AGENT_FILE).exists():
            # The agent may be replaced only if this same run stopped before its first checkpoint.
            training = Agent.load(directory / AGENT_FILE).training
            if training.get("steps") != 0:
                raise InputError(
                    f"{directory} holds an agent but no checkpoint to resume from. Choose another directory."
                )
            _require_same_run(directory, training, identity)
        return None
    state, header = load_arrays(directory / CHECKPOINT_FILE, FORMAT, VERSION)
    _require_same_run(directory, header["run"], identity)
    names = [name for name in state if name.startswith(_INITIAL_PREFIX)]
    tensors = {name.removeprefix(_INITIAL_PREFIX): state.pop(name) for name in names}
    initial = Agent(
        identity["environment"], tensors, {"traces": header["traces"]} if "traces" in header else {}
    )
    return Checkpoint(identity, initial, state, [ValidationRecord(*row) for row in header["curve"]])


def _require_same_run(directory: Path, saved: Mapping[str, Any], identity: Mapping[str, Any]) -> None:
    # `validation_trace` is optional in format version 1, and a config key that is absent has its default.
    defaults = load_definition(identity["environment"]).create_config("default", {}).model_dump(mode="json")
    config = defaults | saved.get("config", {})
    saved = {"validation_trace": identity["validation_trace"], **saved, "config": config}
    if keys := [key for key, value in json.loads(json.dumps(identity)).items() if saved.get(key) != value]:
        raise InputError(
            f"{directory} holds a run with another {keys[0]}. Repeat its options or choose another directory."
        )


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and hold its lock. If it was new and stays empty, remove it afterwards."""
    is_new = not directory.exists()
    directory.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(directory / LOCK_FILE).acquire(blocking=False)
    except filelock.Timeout:
        raise InputError(
            f"Another run is training into {directory}. Wait for it, or choose another output directory."
        ) from None
    with lock:
        try:
            yield
        finally:
            with suppress(OSError):  # the directory has files, or Windows cannot delete an open one
                (directory / LOCK_FILE).unlink()
                if is_new:
                    directory.rmdir()

"""Writes SB3's scalars as TensorBoard events."""

import time
from pathlib import Path
from typing import Any

from stable_baselines3.common.logger import KVWriter
from tensorboard.compat.proto.event_pb2 import Event  # type: ignore[import-untyped]
from tensorboard.summary.writer.record_writer import RecordWriter  # type: ignore[import-untyped]

from cloudenvs.filesystem import add_path_to_errors


class EventWriter(KVWriter):
    """Writes to `directory` on the calling thread. TensorBoard's writer thread crashes on a full disk."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self.path = directory / f"events.out.tfevents.{time.time_ns()}"

    def write(
        self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0
    ) -> None:
        """Append the scalars `key_values` at `step`, except those that `key_excluded` hides."""
        event = Event(wall_time=time.time(), step=step)
        for tag, value in key_values.items():
            if "tensorboard" not in key_excluded[tag]:
                event.summary.value.add(tag=tag, simple_value=float(value))
        with add_path_to_errors(self.path), self.path.open("ab") as file:
            RecordWriter(file).write(event.SerializeToString())

    def close(self) -> None:
        """No file stays open between writes."""

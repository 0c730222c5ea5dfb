"""Saves and restores the state of an engine's episodes."""

from typing import Any, NamedTuple

from numpy.typing import NDArray

from cloudenvs.engine.engine import Engine
from cloudenvs.errors import InputError
from cloudenvs.jit import Int64Array
from cloudenvs.validation import MAX_SEED, validate_int_range


class Snapshot(NamedTuple):
    """An opaque copy of running episodes, from `get_snapshot`. It holds the true future."""

    fingerprint: bytes
    arrays: list[NDArray[Any]]
    policy_rows: dict[str, Int64Array]


def take_snapshot(engine: Engine) -> Snapshot:
    """Copy the episodes of `engine`, and the memory of the policies that are bound to it."""
    engine.require_started()
    with engine.lock:
        policy_rows = {policy.key: policy.memory.rows.copy() for policy in engine.list_bound_policies()}
        return Snapshot(
            engine.fingerprint, [array.copy() for array in engine.list_mutable_arrays()], policy_rows
        )


def restore_snapshot(engine: Engine, snapshot: Snapshot, future_seed: int | None) -> None:
    """Copy `snapshot` into `engine`. With a `future_seed`, redraw all that policies cannot observe."""
    if not isinstance(snapshot, Snapshot) or snapshot.fingerprint != engine.fingerprint:
        raise InputError(
            "snapshot must come from get_snapshot() of an environment with the same config and options."
        )
    if future_seed is not None:
        future_seed = validate_int_range("future_seed", future_seed, 0, MAX_SEED)
        if engine.definition.resample_future is None:
            raise InputError(f"Environment {engine.definition.name!r} does not support future_seed.")
        if engine.reward_baseline:
            raise InputError(
                "future_seed cannot be used with reward_baseline, which follows the true future."
            )
    with engine.lock:
        for array, saved in zip(engine.list_mutable_arrays(), snapshot.arrays, strict=True):
            array[...] = saved
        for policy in engine.list_bound_policies():
            policy.memory.rows[...] = snapshot.policy_rows.get(policy.key, 0)
        engine.has_started = True
        if future_seed is not None:
            engine.loops.replace_futures(engine.states, engine.num_envs, future_seed)

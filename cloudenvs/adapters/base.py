"""What the single, vector and SB3 adapters share."""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import Any

import numpy as np

from cloudenvs.adapters.variants import resolve_variants
from cloudenvs.engine.definition import EnvDefinition
from cloudenvs.engine.engine import Engine, Variant
from cloudenvs.engine.snapshot import Snapshot, restore_snapshot, take_snapshot
from cloudenvs.errors import InputError, add_error_prefix, make_unknown_choice_error
from cloudenvs.registry import load_definition
from cloudenvs.validation import Config, validate_int_range
lazy from cloudenvs.policies.registry import PolicySpec, find_policy
lazy from cloudenvs.traces import Trace

RENDER_MODES = ("rgb_array", "ansi")
RENDER_METADATA: dict[str, Any] = {"render_modes": list(RENDER_MODES), "render_fps": 10}


def create_engine(
    env_id: str | EnvDefinition,
    num_envs: int,
    /,
    scenario: str | None = None,
    trace: Trace | None = None,
    observation: str = "dict",
    reward_weights: Mapping[str, float] | None = None,
    variants: Sequence[Mapping[str, Any]] | None = None,
    reward_baseline: str | PathLike[str] | PolicySpec | None = None,
    info_terms: bool = False,
    **config: Any,
) -> Engine:
    """Build an engine from the keyword arguments that every adapter takes. `CloudEnv` documents them."""
    definition = env_id if isinstance(env_id, EnvDefinition) else load_definition(env_id)
    if not isinstance(info_terms, bool):
        raise InputError(f"info_terms must be True or False, not {info_terms!r:.80}.")
    if variants is None:
        scenario = definition.select_scenario(scenario, config, trace)
        resolved = [Variant(definition.create_config(scenario, config), trace)]
    else:
        resolved = resolve_variants(definition, scenario, trace, config, variants)

    def allocate_engine(config_changes: Mapping[str, Any]) -> Engine:
        changed = [Variant(each.config.model_copy(update=config_changes), each.trace) for each in resolved]
        return Engine(
            definition, *changed[0], num_envs, observation, reward_weights, changed if variants else ()
        )

    engine = allocate_engine({})
    engine.has_info_terms = info_terms
    if reward_baseline is not None:
        with add_error_prefix("In reward_baseline: "):
            if not isinstance(reward_baseline, str | PathLike | PolicySpec):
                raise InputError(
                    f"Expected a policy's name, a scorer or an agent, not {reward_baseline!r:.80}."
                )
            spec = find_policy(definition.name, reward_baseline)
            engine.reward_baseline = spec.bind(allocate_engine(spec.config))
    return engine


def get_env_info(info: Mapping[str, Any], env_index: int) -> dict[str, Any]:
    """Return environment `env_index`'s part of a batch's `info`, with Python floats for scalars."""
    return {
        key: get_env_info(values, env_index)
        if isinstance(values, dict)
        else (values[env_index] if values.ndim > 1 else values.item(env_index))
        for key, values in info.items()
    }


def validate_reset_options(options: Any, known_keys: Sequence[str] = ()) -> None:
    """Raise `InputError` unless `options` is None, or a dict of `known_keys`."""
    if not isinstance(options, Mapping | None):
        raise InputError(f"Reset options must be a dict or None, not {options!r:.80}.")
    for key in options or ():
        if key not in known_keys:
            raise make_unknown_choice_error("reset option", key, known_keys)


def _copy_read_only(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.copy()
        value.flags.writeable = False
    return value


class EngineAdapter:
    """Base of the adapters: rendering, snapshots, the cluster state, the config and the feature names."""

    engine: Engine
    render_mode: str | None = None

    def _attach_engine(self, engine: Engine, render_mode: str | None) -> None:
        modes = RENDER_MODES if engine.definition.load_renderer else ()
        if render_mode is not None and render_mode not in modes:
            raise make_unknown_choice_error("render mode", render_mode, modes)
        self.engine, self.render_mode = engine, render_mode
        self.metadata = RENDER_METADATA | {"render_modes": list(modes)}

    def _render_frame(self, env_index: int) -> Any:
        """Return an RGB array or text, or None without a render mode."""
        load_renderer = self.engine.definition.load_renderer
        if self.render_mode is None or load_renderer is None:
            return None
        self.engine.require_started()
        renderer, state = load_renderer(), self.engine.get_state(env_index)
        return renderer.render_ansi(state) if self.render_mode == "ansi" else renderer.render_rgb_array(state)

    def get_snapshot(self) -> Snapshot:
        """Return a copy of the running episodes, and of the memory of the policies from `make_policy`."""
        return take_snapshot(self.engine)

    def restore_snapshot(self, snapshot: Snapshot, future_seed: int | None = None) -> Any:
        """Return to a snapshot, and return the observation.

        Args:
            snapshot: From `get_snapshot` of this environment, or of one made with the same arguments.
            future_seed: Redraws all that a policy cannot observe, given what it can. Without it the true
                future repeats, so a search that uses it is an oracle.
        """
        restore_snapshot(self.engine, snapshot, future_seed)
        arrays = self.engine.compute_observations()
        return self.engine.build_observation(
            *(arrays if self.engine.is_batched else (each[0] for each in arrays))
        )[0]

    def get_cluster_state(self, env_index: int = 0) -> Any:
        """Return the observable state as a named tuple of read-only arrays in real units.

        Args:
            env_index: Which environment of a vector.
        """
        engine = self.engine
        if engine.definition.get_cluster_state is None:
            raise InputError(f"Environment {engine.definition.name!r} defines no cluster state.")
        engine.require_started()
        with engine.lock:
            state = engine.get_state(validate_int_range("env_index", env_index, 0, engine.num_envs - 1))
            cluster_state = engine.definition.get_cluster_state(state)
            return type(cluster_state)(*map(_copy_read_only, cluster_state))

    @property
    def config(self) -> Config:
        """The validated config."""
        return self.engine.config

    @property
    def candidate_features(self) -> tuple[str, ...]:
        """The names of the columns of `candidates`."""
        return tuple(self.engine.definition.candidate_descriptions)

    @property
    def context_features(self) -> tuple[str, ...]:
        """The names of the entries of `context`."""
        return tuple(self.engine.definition.context_descriptions)

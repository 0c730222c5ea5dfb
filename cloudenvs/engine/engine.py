"""A batch of environments: their memory, spaces and compiled loops. The adapters wrap this."""

import hashlib
import math
import secrets
from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Real
from threading import RLock
from typing import Any, NamedTuple
from weakref import ref

import numpy as np
from gymnasium import spaces
from gymnasium.error import ResetNeeded
from numpy.typing import NDArray

from cloudenvs.engine import loops, optional_loops
from cloudenvs.engine.compiled_loops import CompiledLoops
from cloudenvs.engine.definition import EnvDefinition
from cloudenvs.errors import InputError, add_error_prefix, make_unknown_choice_error
from cloudenvs.jit import BoolArray, Float32Array, Float64Array, Int8Array, Int64Array
from cloudenvs.validation import FIRST_TRAINING_SEED, MAX_SEED, Config, validate_int_range
lazy from cloudenvs.engine.bound_policy import BoundPolicy
lazy from cloudenvs.traces import Trace

MAX_ENVS = 1_000_000
MAX_OBSERVATION_BYTES = 4 * 2**30  # of a batch; its Gymnasium space needs 2.5 times as much
FLOAT32, INT8 = np.dtype(np.float32), np.dtype(np.int8)  # looked up once, not at every step
_FEATURE_BOUND = float(np.finfo(np.float32).max)  # features are of order 1, but queues have no hard limit

type ObservationArrays = tuple[Float32Array, Float32Array, Int8Array]  # candidates, context, action mask


class Variant(NamedTuple):
    """A validated `config`, and the `trace` that it runs on or None."""

    config: Config
    trace: Trace | None


class Engine:
    """A batch of environments.

    Args:
        definition: The environment.
        config: Its validated settings.
        trace: The workload, or None to generate it.
        num_envs: The size of the batch.
        observation: "dict" or "flat".
        reward_weights: Weights that replace those of the cost, by term, in the rewards only.
        variants: What each episode draws from, in place of `config` and `trace`.
    """

    _policy_references: Sequence[ref[BoundPolicy]] = ()

    def __init__(
        self,
        definition: EnvDefinition,
        config: Config,
        trace: Trace | None = None,
        num_envs: int = 1,
        observation: str = "dict",
        reward_weights: Mapping[str, float] | None = None,
        variants: Sequence[Variant] = (),
    ) -> None:
        if observation not in ("dict", "flat"):
            raise make_unknown_choice_error("observation", observation, ("dict", "flat"))
        self.definition, self.config, self.is_flat = definition, config, observation == "flat"
        self.num_envs = validate_int_range("num_envs", num_envs, 1, MAX_ENVS)
        self.loops = CompiledLoops(definition)
        self.has_started = False
        self.is_batched = False  # whether its adapter takes an array of actions, even for one environment
        self.lock = RLock()  # kernels release the GIL, and two of them must never share a state
        self.reward_baseline: BoundPolicy | None = None  # on an engine of its own
        self.has_info_terms = False

        self.configs = [variant.config for variant in variants] or [config]
        allocations = []
        for index, variant in enumerate(variants or [Variant(config, trace)]):
            with add_error_prefix(f"In variants[{index}]: " if variants else ""):
                allocations.append(_build_allocation(definition, variant, reward_weights))
        self.variant_sizes = [sizes for sizes, _ in allocations]
        self.sizes = self.variant_sizes[0]
        self.action_count = max(sizes["actions"] for sizes in self.variant_sizes)
        self.candidates_shape = (self.action_count, len(definition.candidate_descriptions))
        self.context_size = len(definition.context_descriptions)
        shapes = self.candidates_shape, (self.context_size,), (self.action_count,)
        self._batch_shapes = [(self.num_envs, *shape) for shape in shapes]
        self.states: Any = definition.state_class.allocate_variants(self.num_envs, allocations)
        if (byte_count := math.prod(self._batch_shapes[0]) * FLOAT32.itemsize) > MAX_OBSERVATION_BYTES:
            raise InputError(
                f"The observations of {num_envs:,} environment(s) need {byte_count / 2**30:,.0f} GiB; "
                f"the limit is {MAX_OBSERVATION_BYTES // 2**30} GiB. Use fewer or smaller environments."
            )
        self.metric_names = (*definition.metric_descriptions, *(["variant"] if variants else []))
        self.metrics = np.zeros((self.num_envs, len(self.metric_names)))
        self._skip_all = np.full(self.num_envs, loops.SKIP_RESET)
        self._baseline_progress = np.zeros((self.num_envs, len(optional_loops.BASELINE_COLUMNS)))
        self._totals = np.zeros((self.num_envs, 1 + len(definition.term_descriptions)))

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value for name, value in vars(self).items() if name not in ("lock", "_policy_references")
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, lock=RLock())

    @cached_property
    def fingerprint(self) -> bytes:
        """A hash that is equal for engines whose states are interchangeable."""
        baseline = self.reward_baseline
        options = (self.definition.name, self.num_envs, self.has_info_terms, baseline and baseline.name)
        digest = hashlib.sha256(
            repr((options, [array.shape for array in self.list_mutable_arrays()])).encode()
        )
        digest.update(self.states.block.data)
        return digest.digest()

    def list_mutable_arrays(self) -> list[NDArray[Any]]:
        """Return the arrays that hold the running episodes."""
        arrays: list[NDArray[Any]] = [self.states.rows]
        if self.has_info_terms:
            arrays.append(self._totals)
        if baseline := self.reward_baseline:
            arrays += [baseline.engine.states.rows, baseline.memory.rows, self._baseline_progress]
        return arrays

    def add_bound_policy(self, policy: BoundPolicy) -> None:
        """Include the memory of `policy` in snapshots, for as long as it exists."""
        self._policy_references = [ref(each) for each in (*self.list_bound_policies(), policy)]

    def list_bound_policies(self) -> list[BoundPolicy]:
        """Return the policies that act on these environments."""
        return [policy for reference in self._policy_references if (policy := reference())]

    def get_state(self, env_index: int) -> Any:
        """Return the live state of environment `env_index`, in the variant of its current episode."""
        row = self.states.get_row(env_index)
        if len(self.configs) == 1:
            return row
        index = row.active_variant
        return type(row)(row.rows, row.block[row.block_offsets[index] :], {"config": self.configs[index]})

    def build_action_space(self) -> spaces.Space[Any]:
        """Return the action space of one environment."""
        return spaces.Discrete(self.action_count)

    def build_observation_space(self) -> spaces.Space[Any]:
        """Return the observation space of one environment."""
        if self.is_flat:
            size = int(np.prod(self.candidates_shape)) + self.context_size
            return spaces.Box(-_FEATURE_BOUND, _FEATURE_BOUND, (size,))
        return spaces.Dict(
            candidates=spaces.Box(-_FEATURE_BOUND, _FEATURE_BOUND, self.candidates_shape),
            context=spaces.Box(-_FEATURE_BOUND, _FEATURE_BOUND, (self.context_size,)),
            action_mask=spaces.MultiBinary(self.action_count),
        )

    def allocate_observations(self) -> ObservationArrays:
        """Allocate a batch of observations. They are new at every step, so callers may keep them."""
        candidates, context, masks = self._batch_shapes
        return (np.empty(candidates, FLOAT32), np.empty(context, FLOAT32), np.empty(masks, INT8))

    def build_observation(
        self, candidates: Float32Array, context: Float32Array, mask: Int8Array
    ) -> tuple[Any, dict[str, Any]]:
        """Return the observation and info that hold `candidates`, `context` and `mask`, batched or not."""
        if self.is_flat:
            rows = candidates.reshape(*context.shape[:-1], -1)
            return np.concatenate((rows, context), axis=-1), {"action_mask": mask}
        return {"candidates": candidates, "context": context, "action_mask": mask}, {}

    def build_terminal_observation(self) -> Any:
        """Return what `loops.write_observation` writes for one finished episode."""
        mask = np.zeros(self.action_count, INT8)
        mask[0] = 1
        candidates, context = np.zeros(self.candidates_shape, FLOAT32), np.zeros(self.context_size, FLOAT32)
        return self.build_observation(candidates, context, mask)[0]

    def reset(
        self,
        seeds: Sequence[int | None] | None = None,
        reset_mask: BoolArray | None = None,
        variant: int | Sequence[int | None] | None = None,
    ) -> ObservationArrays:
        """Start new episodes, and return all observations.

        Args:
            seeds: One per environment. None derives a seed from the last episode's.
            reset_mask: The environments to reset, or None for all.
            variant: The index of the variant, or one per environment. None lets the seed decide.
        """
        if seeds is None and self.has_started:
            seed_array = np.full(self.num_envs, loops.NEXT_SEED)
        else:
            seed_array = np.array([self._validate_seed(seed) for seed in seeds or [None] * self.num_envs])
        if reset_mask is not None:
            self.require_started()
            seed_array[~reset_mask] = loops.SKIP_RESET
        variant_indices, arrays = self._validate_variant(variant), self.allocate_observations()
        with self.lock:
            self.loops.reset_batch(self.states, seed_array, variant_indices, *arrays)
            self.has_started = True
        return arrays

    def _validate_variant(self, variant: Any) -> Int64Array:
        if variant is None:
            return np.full(self.num_envs, loops.SAMPLE_VARIANT)
        if "variant" not in self.metric_names:
            raise InputError("The reset option 'variant' needs an environment made with variants=.")
        indices = variant if np.ndim(variant) else [variant] * self.num_envs
        if len(indices) != self.num_envs:
            raise InputError(f"Got {len(indices)} values of 'variant' for {self.num_envs} environments.")
        last = len(self.configs) - 1
        return np.array(
            [
                loops.SAMPLE_VARIANT if index is None else validate_int_range("variant", index, 0, last)
                for index in indices
            ]
        )

    @property
    def has_step_extensions(self) -> bool:
        """Whether adapters must call `extend_step` after each step and each reset."""
        return self.has_info_terms or self.reward_baseline is not None

    def extend_step(self, rewards: Float64Array) -> dict[str, Any]:
        """Add the reward baseline to `rewards`, and return the arrays that `info_terms` adds to the info."""
        baseline_terms = {}
        if baseline := self.reward_baseline:
            added = baseline_terms["baseline"] = np.zeros(self.num_envs)
            references, progress = baseline.engine.states, self._baseline_progress
            self.loops.add_baseline_rewards(
                self.states, references, baseline.address, baseline.memory, progress, added
            )
            rewards += added
        if not self.has_info_terms:
            return {}
        increments = np.empty_like(self._totals)
        self.loops.write_increments(self.states, self._totals, increments)
        reward_terms = dict(zip(self.definition.term_descriptions, increments.T[1:], strict=True))
        # Datasets need the same keys at every step, so the metrics are zero until the episode terminates.
        metrics = np.where(self.states.get_column("done"), self.metrics.T, 0.0)
        return {
            "reward_terms": reward_terms | baseline_terms,
            "elapsed_s": increments[:, 0],
            "metrics": dict(zip(self.metric_names, metrics, strict=True)),
        }

    def _validate_seed(self, seed: int | None) -> int:
        if seed is None:
            return loops.NEXT_SEED if self.has_started else secrets.randbits(62) | FIRST_TRAINING_SEED
        return validate_int_range("seed", seed, 0, MAX_SEED)

    def compute_observations(self) -> ObservationArrays:
        """Return the current observations."""
        self.require_started()
        arrays = self.allocate_observations()
        with self.lock:
            self.loops.reset_batch(self.states, self._skip_all, self._skip_all, *arrays)
        return arrays

    def compute_action_masks(self) -> Int8Array:
        """Return the current action masks."""
        self.require_started()
        masks = np.zeros((self.num_envs, self.action_count), INT8)
        with self.lock:
            self.loops.write_action_masks(self.states, masks)
        return masks

    def label_metrics(self, values: Float64Array) -> dict[str, float]:
        """Return one episode's metric `values` by name."""
        return dict(zip(self.metric_names, values.tolist(), strict=True))

    def require_started(self) -> None:
        """Raise `ResetNeeded` before the first reset."""
        if not self.has_started:
            raise ResetNeeded("Call reset() first.")


def _build_allocation(
    definition: EnvDefinition, variant: Variant, reward_weights: Mapping[str, float] | None
) -> tuple[dict[str, int], dict[str, Any]]:
    """Return the sizes and constants of one variant: the environment's own, and the engine's."""
    if variant.trace is not None and definition.trace_type is None:
        raise InputError(f"Environment {definition.name!r} takes no trace.")
    action_count, sizes, constants = definition.build_allocation_spec(*variant)
    weights = (*definition.get_cost_weights(variant.config), 0.0)
    cost_weights = dict(zip(definition.term_descriptions, weights, strict=True))
    engine_sizes = {
        "actions": action_count,
        "terms": len(weights),
        "candidate_features": len(definition.candidate_descriptions),
        "context_features": len(definition.context_descriptions),
    }
    engine_constants = {
        "config": variant.config,
        "action_count": action_count,
        "cost_weights": weights,
        "reward_weights": _merge_reward_weights(cost_weights, reward_weights),
    }
    return sizes | engine_sizes, constants | engine_constants


def _merge_reward_weights(weights: dict[str, float], overrides: Mapping[str, float] | None) -> list[float]:
    if not isinstance(overrides, Mapping | None):
        raise InputError(f"reward_weights must map terms to weights. The terms are: {', '.join(weights)}.")
    for term, weight in (overrides or {}).items():
        if term not in weights:
            raise make_unknown_choice_error("reward term", term, weights)
        if not isinstance(weight, Real) or not np.isfinite(float(weight)):
            raise InputError(f"The reward weight of {term} must be a finite number, not {weight!r}.")
    return list({**weights, **(overrides or {})}.values())

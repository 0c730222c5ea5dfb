"""Runners, which execute a resolved policy in compiled code, in batches, or step by step in Python."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, NamedTuple, override

import numpy as np
from gymnasium import spaces

from cloudenvs.adapters.gym_env import CloudEnv
from cloudenvs.engine.bound_policy import BoundPolicy
from cloudenvs.engine.definition import EnvDefinition
from cloudenvs.engine.engine import Engine, Variant
from cloudenvs.errors import make_policy_error
from cloudenvs.jit import Float64Array, Int64Array
from cloudenvs.policies.batch_policies import BatchedPolicy
from cloudenvs.policies.batch_rollouts import (
    NativeBatch,
    WrappedBatch,
    choose_batch_size,
    run_batched_episodes,
)
from cloudenvs.policies.import_scope import ImportScope
from cloudenvs.policies.observation_options import Env, ObservationOptions, validate_episode_end
from cloudenvs.policies.predictors import Predictor, SB3Predictor
from cloudenvs.policies.registry import PolicySpec
from cloudenvs.validation import Config
lazy from cloudenvs.traces import Trace

type RolloutFunction = Callable[[Int64Array], Float64Array]  # from seeds to a row of metrics for each
type StepPolicy = BoundPolicy | Predictor | BatchedPolicy | WrappedPolicy | Callable[[Any], Any]

BATCHES_PER_CHUNK = 4  # the more there are, the less time a batch is partly idle


class WrappedPolicy(NamedTuple):
    """A `policy` that acts through the wrappers of `options`."""

    policy: StepPolicy
    options: ObservationOptions


def iterate_episode(
    env: CloudEnv, policy: StepPolicy, seed: int | None, label: str = "policy"
) -> Iterator[tuple[Any, dict[str, Any], Any]]:
    """Run one episode. Yield `(observation, info, action)` before each step, and action None at the end.

    Args:
        env: The environment, which is reset first.
        policy: The policy. Its `reset` method, if it has one, is called before its first action.
            If it has a method `start_episode(env)`, that returns its function of the observation.
        seed: The episode's seed, or None for the environment's next episode.
        label: The policy's name in error messages.

    Raises:
        PolicyError: If the policy raises an exception, or returns an action out of range.
    """
    outer_env: Env = env
    if isinstance(policy, WrappedPolicy):
        outer_env, policy = policy.options.wrap_env(env), policy.policy
    observation, info = outer_env.reset(seed=seed)
    terminated = truncated = False
    try:
        select_action = _start_episode(outer_env, policy)
        while not (terminated or truncated):
            action = select_action(observation)
            yield observation, info, action
            observation, _, terminated, truncated, info = outer_env.step(action)
        validate_episode_end(env)
    except (Exception, SystemExit) as error:
        raise make_policy_error(label, env.engine.states.seed, error) from error
    yield observation, info, None


def split_seeds(seeds: Int64Array, chunk_size: int) -> list[Int64Array]:
    """Split `seeds` into chunks of `chunk_size`. The last may be smaller."""
    return np.split(seeds, range(chunk_size, len(seeds), chunk_size))


def _start_episode(env: Env, policy: Any) -> Callable[[Any], Any]:
    if isinstance(policy, BoundPolicy):
        return lambda _: policy.select_action()
    user_object = policy.model if isinstance(policy, Predictor) else policy
    if hasattr(user_object, "reset"):
        user_object.reset()
    select_action: Callable[[Any], Any] = (
        policy.start_episode(env) if hasattr(policy, "start_episode") else policy
    )
    return select_action


@dataclass(frozen=True)
class PolicyRunner:
    """Runs a Python policy one step at a time.

    Args:
        label: The policy's name in tables and messages.
        kind: "paper", "heuristic", "learned" or "custom".
        policy: A function of the observation, or a `Predictor`.
        scope: The import scope of the user's file that defines the policy.
        options: What the policy observes.
    """

    label: str
    kind: str
    policy: Any
    scope: ImportScope | None = field(default=None, compare=False)
    options: ObservationOptions = field(default_factory=ObservationOptions)
    is_thread_safe: ClassVar[bool] = False  # the policy may keep state

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"scope": None}  # an executor sends the scope's modules separately

    def activate_scope(self) -> AbstractContextManager[None]:
        """Return the context in which the policy must be compiled and called."""
        return self.scope.activate() if self.scope else nullcontext()

    def create_env(
        self,
        definition: EnvDefinition,
        config: Config,
        trace: Trace | None,
        render_mode: str | None = None,
        variants: Sequence[Variant] = (),
    ) -> tuple[CloudEnv, Any]:
        """Return the first two arguments of `iterate_episode`.

        Args:
            definition: The environment.
            config: Its validated settings.
            trace: The workload, or None to generate it.
            render_mode: Gymnasium's render mode.
            variants: What each episode draws from, in place of `config` and `trace`.
        """

        def create_raw_env(observation: str) -> CloudEnv:
            return CloudEnv(Engine(definition, config, trace, 1, observation, variants=variants), render_mode)

        env = create_raw_env(self.options.observation or self._infer_observation(create_raw_env))
        wrapped_env = self.options.wrap_env(env)
        if isinstance(self.policy, SB3Predictor):
            self.policy.validate_env(self.label, wrapped_env)
        return env, WrappedPolicy(self.policy, self.options) if self.options.wrappers else self.policy

    def _infer_observation(self, create_env: Callable[[str], CloudEnv]) -> str:
        if self.options.wrappers:  # the policy's space is that of the outermost wrapper
            return "dict"
        if isinstance(self.policy, Predictor):
            return self.policy.infer_observation(create_env)
        return "flat" if isinstance(getattr(self.policy, "observation_space", None), spaces.Box) else "dict"

    def get_chunk_size(
        self, definition: EnvDefinition, config: Config, trace: Trace | None, variants: Sequence[Variant] = ()
    ) -> int | None:
        """Return how many episodes must run together, or None if any number will do.

        The arguments `definition`, `config`, `trace` and `variants` are those of `create_env`.
        """
        return None

    def create_rollout_function(
        self, definition: EnvDefinition, config: Config, trace: Trace | None, variants: Sequence[Variant] = ()
    ) -> RolloutFunction:
        """Return a function that runs episodes in an engine of its own.

        The arguments `definition`, `config`, `trace` and `variants` are those of `create_env`.
        """
        env, policy = self.create_env(definition, config, trace, variants=variants)

        def run_episode(seed: int) -> Float64Array:
            deque(iterate_episode(env, policy, seed, self.label), maxlen=0)
            return env.engine.metrics[0].copy()

        return lambda seeds: np.array([run_episode(seed) for seed in seeds.tolist()])


class BatchedPolicyRunner(PolicyRunner):
    """Runs many episodes side by side. Its `policy` is a `BatchedPolicy`."""

    policy: BatchedPolicy

    @override
    def get_chunk_size(
        self, definition: EnvDefinition, config: Config, trace: Trace | None, variants: Sequence[Variant] = ()
    ) -> int:
        # A matrix product's rounding depends on the batch size, so chunks must not depend on timing.
        engine = Engine(definition, config, trace, variants=variants)
        return BATCHES_PER_CHUNK * choose_batch_size(engine, bool(self.options.wrappers))

    @override
    def create_rollout_function(
        self, definition: EnvDefinition, config: Config, trace: Trace | None, variants: Sequence[Variant] = ()
    ) -> RolloutFunction:
        env, _ = self.create_env(definition, config, trace, variants=variants)
        observation, has_wrappers = "flat" if env.engine.is_flat else "dict", bool(self.options.wrappers)
        create_engine = partial(Engine, definition, config, trace, observation=observation, variants=variants)
        start_policy = partial(self.policy.start_batch, self.options.wrap_env(env))

        max_size = choose_batch_size(env.engine, has_wrappers)

        def run_chunk(seeds: Int64Array) -> Float64Array:
            size = min(len(seeds), max_size)
            batch = (
                WrappedBatch([CloudEnv(create_engine()) for _ in range(size)], self.options)
                if has_wrappers
                else NativeBatch(create_engine(size))
            )
            return run_batched_episodes(batch, start_policy, seeds, self.label)

        return lambda seeds: np.concatenate(
            [*map(run_chunk, split_seeds(seeds, BATCHES_PER_CHUNK * max_size))]
        )


class CompiledPolicyRunner(PolicyRunner):
    """Runs whole episodes in compiled code. Its `policy` is a `PolicySpec`."""

    policy: PolicySpec
    is_thread_safe = True

    def bind_policy(
        self, definition: EnvDefinition, config: Config, trace: Trace | None, variants: Sequence[Variant] = ()
    ) -> BoundPolicy:
        """Return the policy in a new engine for `definition`, `config`, `trace` and `variants`."""
        changes = self.policy.config
        variants = [Variant(each.config.model_copy(update=changes), each.trace) for each in variants]
        return self.policy.bind(
            Engine(definition, config.model_copy(update=changes), trace, variants=variants)
        )

    @override
    def create_env(
        self,
        definition: EnvDefinition,
        config: Config,
        trace: Trace | None,
        render_mode: str | None = None,
        variants: Sequence[Variant] = (),
    ) -> tuple[CloudEnv, BoundPolicy]:
        policy = self.bind_policy(definition, config, trace, variants)
        return CloudEnv(policy.engine, render_mode), policy

    @override
    def create_rollout_function(
        self, definition: EnvDefinition, config: Config, trace: Trace | None, variants: Sequence[Variant] = ()
    ) -> RolloutFunction:
        return self.bind_policy(definition, config, trace, variants).run_rollouts

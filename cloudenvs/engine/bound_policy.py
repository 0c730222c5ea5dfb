"""A compiled rule attached to a batch of environments."""

import secrets
from typing import Any

import numpy as np

from cloudenvs.engine.engine import Engine
from cloudenvs.engine.rule import Rule, run_policy_step
from cloudenvs.errors import InputError, make_policy_error
from cloudenvs.jit import Float64Array, Int64Array
from cloudenvs.jit.cache import compile_entry_point
from cloudenvs.parallel import get_cancellation_flag


class BoundPolicy:
    """What `make_policy` returns: a policy that acts on the current state of its own environment.

    Compiled rules read the observable state in full precision, so they can answer for no other observation.

    Args:
        name: Its label in error messages.
        memory: The rule, allocated for every environment of `engine`.
        engine: The environments.
    """

    def __init__(self, name: str, memory: Rule, engine: Engine) -> None:
        self.name, self.memory, self.engine = name, memory, engine
        self.key = secrets.token_hex(8)  # identifies its memory in snapshots
        self._compile_rule()

    def _compile_rule(self) -> None:
        definition, rule_class = self.engine.definition, type(self.memory)
        classes = (
            definition.state_class if rule_class.reads_simulator_state else definition.observable_class,
            rule_class,
        )
        self.address = compile_entry_point(self.name, run_policy_step, *classes).address
        self.engine.add_bound_policy(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._compile_rule()  # an address is valid in one process only

    def select_action(self) -> Any:
        """Return the action for the environment's current state, or an array of them for a vector."""
        actions = self._select_actions()
        return actions if self.engine.is_batched else int(actions[0])

    def _select_actions(self) -> Int64Array:
        engine = self.engine
        engine.require_started()
        actions = np.empty(engine.num_envs, np.int64)
        with engine.lock:
            engine.loops.select_actions(engine.states, self.address, self.memory, actions)
        return actions

    def __call__(self, observation: Any) -> Any:
        """Return the action for the environment's current state, or an array of them for a batch.

        Args:
            observation: The environment's current observation.

        Raises:
            InputError: If `observation` differs from the current one.
        """
        engine = self.engine
        current, _ = engine.build_observation(*engine.compute_observations())
        try:
            pairs = (
                [(observation, current)]
                if engine.is_flat
                else [(observation[key], current[key]) for key in current]
            )
            is_current = all(
                np.asarray(given, expected.dtype).tobytes() == expected.tobytes() for given, expected in pairs
            )
        except LookupError, TypeError, ValueError:
            is_current = False
        if not is_current:
            raise InputError(
                f"Policy {self.name!r} decides on the state of the environment that make_policy was given, "
                "and this is not that environment's current observation. For another environment or a copy, "
                "call make_policy again. If a wrapper transforms observations, call policy.select_action()."
            )
        actions = self._select_actions()
        return actions if engine.num_envs > 1 or np.ndim(pairs[-1][0]) > 1 else int(actions[0])

    def predict(self, observation: Any, *args: Any, **kwargs: Any) -> tuple[Int64Array, None]:
        """Return `(actions, None)` as an SB3 model does, so that SB3's helpers accept this policy.

        Args:
            observation: The environment's current observation.
            *args: Ignored.
            **kwargs: Ignored.
        """
        return np.asarray(self(observation)), None

    def run_rollouts(self, seeds: Int64Array) -> Float64Array:
        """Run whole episodes in the first environment, and return a row of metrics for each.

        Args:
            seeds: One per episode.
        """
        engine = self.engine
        seeds = np.array(seeds, np.int64)
        metrics = np.empty((len(seeds), engine.metrics.shape[1]))
        run_rollouts, cancelled = engine.loops.run_rollouts, get_cancellation_flag()
        try:
            with engine.lock:
                finished_count = run_rollouts(
                    engine.states, self.address, self.memory, seeds, metrics, cancelled
                )
            if cancelled[0]:
                raise KeyboardInterrupt
            if finished_count < len(seeds):
                raise InputError(f"It chose an action outside 0 to {engine.action_count - 1}.")
        except (Exception, SystemExit) as error:
            raise make_policy_error(self.name, engine.get_state(0).seed, error) from error
        return metrics

"""The contract of a compiled policy, and the rules that serve every environment."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, ClassVar, Self, cast

from pydantic import create_model

from cloudenvs.engine.definition import ObservableState
from cloudenvs.engine.loops import sample_valid_action
from cloudenvs.jit import Int64Array, State, array_field, select_branchless, shared_field, zero_state
from cloudenvs.kernels.random import get_stream_id
from cloudenvs.validation import Config, validate_model

_RANDOM_RULE = get_stream_id("random rule")


class Rule(State):
    """A policy that runs inside compiled code. It reads the observable state and owns its memory.

    Fields with a pydantic `Field` are its parameters. The others are its memory, zero when an episode starts.
    """

    reads_simulator_state: ClassVar[bool] = False  # only `Lookahead`, which resamples all that is hidden

    block_offsets: Int64Array = shared_field(1)
    active_variant: int
    episode_key: int

    def reset_memory(self, state: Any) -> None:
        """Fill the memory before the first decision of an episode.

        Args:
            state: The environment's observable state.
        """

    def select_action(self, state: Any) -> int:
        """Return the action to take.

        Args:
            state: The environment's observable state.
        """
        raise NotImplementedError

    @classmethod
    def build_constants(cls, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Return the value of each `shared_field`.

        Args:
            parameters: The rule's validated parameters.
        """
        return {}

    @classmethod
    def compute_sizes(cls, env_sizes: Mapping[str, int], parameters: Mapping[str, Any]) -> dict[str, int]:
        """Return the length of each axis that an `array_field` names.

        Args:
            env_sizes: The environment's sizes, and "actions", "candidate_features" and "context_features".
            parameters: The rule's validated parameters.
        """
        return dict(env_sizes)

    @classmethod
    def validate_parameters(cls, parameters: Mapping[str, Any]) -> dict[str, Any]:
        """Return all parameters, with defaults filled in.

        Args:
            parameters: The values that the user gave.
        """
        return dict(validate_model(_create_parameter_model(cast(Any, cls)), parameters, "policy parameter"))

    @classmethod
    def allocate_memory(
        cls,
        num_envs: int,
        variant_sizes: Sequence[Mapping[str, int]],
        parameters: Mapping[str, Any],
        constants: Mapping[str, Any],
    ) -> Self:
        """Allocate the rule for a batch of environments.

        Args:
            num_envs: The size of the batch.
            variant_sizes: The environment's sizes in each variant.
            parameters: The values that the user gave.
            constants: Values of shared fields, such as an agent's weights.
        """
        values = cls.validate_parameters(parameters)
        all_constants = {**values, **cls.build_constants(values), **constants}
        variants = [(cls.compute_sizes(env_sizes, values), all_constants) for env_sizes in variant_sizes]
        return cls.allocate_variants(num_envs, variants)


@cache
def _create_parameter_model(rule_class: type[Rule]) -> type[Config]:
    fields: dict[str, Any] = rule_class.parameters
    return create_model(rule_class.__name__, __base__=Config, **fields)


def run_policy_step(state: ObservableState, rule: Rule) -> int:
    """Return the action of `rule` in `state`. The loops call every rule through this function."""
    if (
        state.step_count == 0
        or rule.episode_key != state.episode_key
        or rule.active_variant != state.variant_index
    ):
        zero_state(rule)
        rule.episode_key, rule.active_variant = state.episode_key, state.variant_index
        rule.reset_memory(state)
    return int(rule.select_action(state))


class LowestScore(Rule):
    """Takes the valid action of lowest score. Ties go to the lowest index."""

    def score(self, state: Any, action: int) -> float:
        """Return the score of an action.

        Args:
            state: The environment's observable state.
            action: A valid action.
        """
        raise NotImplementedError

    def find_best_action(self, state: Any, first_action: int) -> int:
        """Return the valid action of lowest score, or -1 if there is none.

        Args:
            state: The environment's observable state.
            first_action: The lowest action to consider.
        """
        best_action, best_score = -1, math.inf
        for action in range(first_action, state.action_count):
            if state.is_valid(action):
                score = self.score(state, action)
                best_action = select_branchless((score < best_score) | (best_action < 0), action, best_action)
                best_score = select_branchless(score < best_score, score, best_score)
        return best_action

    def select_action(self, state: Any) -> int:
        return self.find_best_action(state, 0)


class MultiStepRule(Rule):
    """Plans several actions at once, and plans again when the plan is exhausted or was not followed.

    A subclass defines `make_plan`, and the size "max_plan_length". Action 0 must be the no-op.
    """

    planned_actions: Int64Array = array_field("max_plan_length")
    plan_length: int
    plan_start_step: int
    plan_index: int  # of the action last returned

    def make_plan(self, state: Any) -> None:
        """Call `append_action` at least once, given the observable `state`."""
        raise NotImplementedError

    def append_action(self, action: int) -> None:
        """Append `action` to the plan."""
        self.planned_actions[self.plan_length] = action
        self.plan_length += 1

    def select_action(self, state: Any) -> int:
        index = state.step_count - self.plan_start_step
        was_followed = (
            index == self.plan_index + 1 and state.last_action == self.planned_actions[self.plan_index]
        )
        if index >= self.plan_length or not (was_followed or index == self.plan_index):
            self.plan_length, self.plan_start_step, index = 0, state.step_count, 0
            self.make_plan(state)
        self.plan_index = index
        # A plan made in the middle of another policy's sequence may hold an action that is now masked.
        return self.planned_actions[index] if state.is_valid(self.planned_actions[index]) else 0


class FirstValid(Rule):
    """Takes the valid action of lowest index."""

    def select_action(self, state: ObservableState) -> int:
        action = 0
        while not state.is_valid(action):
            action += 1
        return action


class Random(Rule):
    """Samples uniformly among the valid actions."""

    def select_action(self, state: ObservableState) -> int:
        return sample_valid_action(state, state.episode_key, _RANDOM_RULE)

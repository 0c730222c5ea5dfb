"""A rollout policy: it simulates a few actions on sampled futures, and continues each with a base policy.

All actions meet the same futures, and the worse half is dropped after each round (sequential halving). The
futures are resampled from the observable state, so the policy never sees the true one.
"""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

from pydantic import Field

from cloudenvs.engine.loops import apply_action, compute_weighted_cost, get_variant_row
from cloudenvs.engine.optional_loops import replace_future
from cloudenvs.engine.rule import Rule
from cloudenvs.jit import (
    Float64Array,
    Int64Array,
    array_field,
    call_function_pointer,
    copy_state,
    replace_block,
    replace_row,
    shared_field,
)
from cloudenvs.kernels.random import derive_seed, get_stream_id, random_int
from cloudenvs.kernels.sorting import sort_by_key

_FUTURES, _CANDIDATES = get_stream_id("lookahead futures"), get_stream_id("lookahead candidates")


class Lookahead(Rule):
    """Takes the base policy's action, unless another has a significantly lower simulated cost."""

    reads_simulator_state: ClassVar[bool] = True

    rollouts: int = Field(16, ge=2, le=100_000, description="Futures that each action meets in a round")
    horizon: int = Field(
        20, ge=1, le=10**9, description="Length of a rollout, in decisions that advance time"
    )
    width: int = Field(10, ge=1, le=100_000, description="Most actions to try beside the base policy's")
    margin: float = Field(
        1.5, ge=0, description="Standard errors by which an action must beat the base policy's"
    )

    base_address: int = shared_field()
    base_block: Int64Array = shared_field(1)
    base_row: Int64Array = array_field("base_words")  # the base policy's memory in the real episode
    rollout_base_row: Int64Array = array_field("base_words")
    future_row: Int64Array = array_field("state_words")
    rollout_row: Int64Array = array_field("state_words")

    candidates: Int64Array = array_field("actions")
    difference_sum: Float64Array = array_field("actions")  # by action: its cost minus the base action's
    difference_square_sum: Float64Array = array_field("actions")

    @classmethod
    def validate_parameters(cls, parameters: Mapping[str, Any]) -> dict[str, Any]:
        return super().validate_parameters({key: value for key, value in parameters.items() if key != "base"})

    def select_action(self, state: Any) -> int:
        base_action = call_function_pointer(
            self.base_address, state, self.get_base_rule(state, self.base_row)
        )
        candidate_count = self.sample_candidates(state, base_action)
        if candidate_count == 0:
            return base_action
        future_seed, future_count = derive_seed(state.episode_key, _FUTURES, state.step_count), 0
        while True:
            for _ in range(self.rollouts):
                future = replace_row(state, self.future_row)
                copy_state(future, state)
                replace_future(future, future_seed, future_count)
                self.compare_candidates(future, base_action, candidate_count)
                future_count += 1
            sort_by_key(self.candidates[:candidate_count], self.difference_sum)
            best_action = self.candidates[0]
            if self.difference_sum[best_action] >= 0.0:
                return base_action
            if candidate_count == 1:
                break
            candidate_count //= 2
        mean = self.difference_sum[best_action] / future_count
        variance = max(self.difference_square_sum[best_action] / future_count - mean * mean, 0.0)
        return best_action if -mean > self.margin * math.sqrt(variance / (future_count - 1)) else base_action

    def get_base_rule(self, state: Any, row: Int64Array) -> Any:
        """Return the base policy with the memory `row`, in the variant of `state`."""
        return get_variant_row(replace_block(replace_row(self, row), self.base_block), 0, state.variant_index)

    def sample_candidates(self, state: Any, base_action: int) -> int:
        """Fill `candidates` with up to `width` valid actions of `state` other than `base_action`."""
        valid_count = 0
        for action in range(state.action_count):
            self.difference_sum[action] = self.difference_square_sum[action] = 0.0
            if action != base_action and state.is_valid(action):
                # Reservoir sampling keeps a uniform sample of the valid actions.
                index = valid_count
                if valid_count >= self.width:
                    index = random_int(
                        valid_count + 1, state.episode_key, _CANDIDATES, state.step_count, action
                    )
                self.candidates[index] = action
                valid_count += 1
        return min(valid_count, self.width)

    def compare_candidates(self, future: Any, base_action: int, candidate_count: int) -> None:
        """Simulate `base_action` and the first `candidate_count` candidates on `future`, up to one time."""
        base_cost, end_s = self.simulate_action(future, base_action, self.horizon, math.inf)
        for action in self.candidates[:candidate_count]:
            difference = self.simulate_action(future, action, -1, end_s)[0] - base_cost
            self.difference_sum[action] += difference
            self.difference_square_sum[action] += difference * difference

    def simulate_action(self, future: Any, action: int, horizon: int, end_s: float) -> tuple[float, float]:
        """Take `action` on a copy of `future`, and follow the base policy. Return the cost and the end time.

        It stops after `horizon` advances of time, or at `end_s`. If the episode ends, the time is inf.
        """
        state, rule = replace_row(future, self.rollout_row), self.get_base_rule(future, self.rollout_base_row)
        copy_state(state, future)
        copy_state(rule, self.get_base_rule(future, self.base_row))
        while True:
            start_s, start_cost = state.now_s, compute_weighted_cost(state, state.cost_weights)
            apply_action(state, action)
            horizon -= state.now_s > start_s
            if state.done or horizon == 0 or state.now_s >= end_s:
                break
            action = call_function_pointer(self.base_address, state, rule)
        cost = compute_weighted_cost(state, state.cost_weights)
        if state.done:
            return cost, math.inf
        if state.now_s > end_s:  # actions are compared over equal spans of time
            cost -= (cost - start_cost) * (state.now_s - end_s) / (state.now_s - start_s)
        return cost, state.now_s

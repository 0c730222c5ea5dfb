"""The kernels of the policy gradient: sample a group of episodes of one seed, and compute its gradient."""

import math
from typing import Any

from cloudenvs.engine.loops import compute_weighted_cost
from cloudenvs.jit import (
    BoolArray,
    Float32Array,
    Float64Array,
    Int64Array,
    array_field,
    assume_noalias,
    inline_kernel,
    zero_array,
    zero_state,
)
from cloudenvs.jit.extensions.simd import store_vector
from cloudenvs.kernels.fast_math import exp, log
from cloudenvs.kernels.random import get_stream_id, random_uniform
from cloudenvs_agents.network.backward import ScorerGradient
from cloudenvs_agents.network.compiled import CONTEXT, TILE, Scorer, load_tile

INVERSE_TEMPERATURE = 4.0  # logits per unit of score
BUFFER_FULL = -1  # an action out of range, which stops the rollout
_MIN_EXPONENT = -50.0  # within the range of `exp`
ACTION_STREAM, _ROW_STREAM = get_stream_id("sampled action"), get_stream_id("sampled rows")


@inline_kernel
def _copy_tiles(target: Float32Array, source: Float32Array) -> None:
    for start in range(0, source.size, TILE):
        store_vector(target[start:], load_tile(source[start:]))


class TrajectorySampler(Scorer):
    """Samples actions from the softmax of the scores, and records what their gradient needs.

    A decision is a step with several valid actions. The gradient of its log-probability is the sum, over
    the other candidates, of their probability times (the action's score gradient - theirs). A candidate of
    probability p < `min_row_weight` is recorded with probability p / `min_row_weight`, at that weight. This
    is unbiased, and bounds the rows per decision for any number of candidates.
    """

    # Set before each group.
    noise_seed: int
    min_row_weight: float
    entropy_weight: float
    prior_weight: float
    horizon: float
    no_op_priors: Float32Array = array_field("context_features")  # the prior is this @ the raw context

    episode_count: int
    decision_count: int
    saved_row_count: int
    episode_starts: Int64Array = array_field("episode_bounds")  # the first decision of each episode

    probabilities: Float64Array = array_field("actions")
    coefficients: Float32Array = array_field("actions")

    times_s: Float64Array = array_field("decisions")
    costs: Float64Array = array_field("decisions")  # accrued before the decision
    returns: Float64Array = array_field("decisions")  # the discounted cost to go
    advantages: Float64Array = array_field("decisions")
    row_starts: Int64Array = array_field("decisions")
    saved_pooled: Float32Array = array_field("decisions", 3, "candidate_width")

    # A decision's first saved row is its action's. A decision whose gradient is zero has no rows.
    saved_inputs: Float32Array = array_field("rows", "candidate_width")
    saved_first: Float32Array = array_field("rows", "first_width")
    saved_second: Float32Array = array_field("rows", "second_width")
    row_weights: Float32Array = array_field("rows")
    regularizer_gradients: Float32Array = array_field("rows")  # with respect to the row's logit

    def sample_action(self, state: Any) -> int:
        """Return an action for the simulator `state`, of which the network sees only the features."""
        if state.step_count == 0:
            self.episode_starts[self.episode_count] = self.decision_count
            self.episode_count += 1
        row_count, decision = self.load_inputs(state), self.decision_count
        if row_count == 1:
            return self.valid_actions[0]
        if decision + 1 >= len(self.costs) or self.saved_row_count + row_count > len(self.row_weights):
            return BUFFER_FULL
        self.times_s[decision] = state.now_s
        self.costs[decision] = compute_weighted_cost(state, state.cost_weights)
        no_op_prior = 0.0
        for feature in range(len(self.no_op_priors)):
            no_op_prior += self.no_op_priors[feature] * self.pooled[CONTEXT, feature]
        self.normalize_inputs(row_count)
        self.score_rows(row_count)
        entropy = self.apply_softmax(row_count)
        remaining, action_row = random_uniform(self.noise_seed, ACTION_STREAM, decision, 0), 0
        for row in range(row_count - 1):
            remaining -= self.probabilities[row]
            action_row += remaining > 0.0
        self.save_rows(row_count, action_row, entropy, no_op_prior * (self.valid_actions[0] == 0))
        return self.valid_actions[action_row]

    def apply_softmax(self, row_count: int) -> float:
        """Fill `probabilities`, replace `row_count` scores by log-probabilities, and return the entropy."""
        assume_noalias()
        scores, probabilities = self.scores, self.probabilities
        highest, total, entropy = scores[0], 0.0, 0.0
        for row in range(row_count):
            highest = max(highest, scores[row])
        for row in range(row_count):
            scores[row] = max(INVERSE_TEMPERATURE * (scores[row] - highest), _MIN_EXPONENT)
            probabilities[row] = exp(float(scores[row]))
        for row in range(row_count):
            total += probabilities[row]
        log_total, scale = log(total), 1.0 / total
        for row in range(row_count):
            scores[row] -= log_total
            probabilities[row] *= scale
            entropy -= probabilities[row] * scores[row]
        return entropy

    def copy_row(self, row: int, saved_row: int) -> None:
        """Copy the inputs and the activations of `row` to index `saved_row` of the buffers."""
        _copy_tiles(self.saved_inputs[saved_row], self.inputs[row])
        _copy_tiles(self.saved_first[saved_row], self.first[row])
        _copy_tiles(self.saved_second[saved_row], self.second[row])

    def save_rows(self, row_count: int, action_row: int, entropy: float, no_op_prior: float) -> None:
        """Record `action_row`, and a systematic sample of the other rows below `row_count`."""
        assume_noalias()
        decision, min_weight = self.decision_count, self.min_row_weight
        start = stop = self.saved_row_count
        # The prior's term is the cross-entropy between `no_op_prior` and the no-op's probability.
        prior_gradient = self.prior_weight * (no_op_prior - self.probabilities[0]) * (no_op_prior > 0.0)
        other_prior_gradient = -prior_gradient / max(1.0 - self.probabilities[0], 1e-4)
        skipped_weight = min_weight * random_uniform(self.noise_seed, _ROW_STREAM, decision, 0)
        for row in range(row_count):
            weight, has_prior = self.probabilities[row], row == 0 and no_op_prior > 0.0
            if row == action_row:
                continue
            if weight < min_weight and not has_prior:
                skipped_weight += weight
                if skipped_weight < min_weight:
                    continue
                skipped_weight, weight = skipped_weight - min_weight, min_weight
            stop += 1
            self.copy_row(row, stop)
            self.row_weights[stop] = weight
            self.regularizer_gradients[stop] = (
                prior_gradient if has_prior else weight * other_prior_gradient
            ) - weight * self.entropy_weight * (self.scores[row] + entropy)
        if stop > start:
            self.copy_row(action_row, start)
            for part in range(3):
                _copy_tiles(self.saved_pooled[decision, part], self.pooled[part])
            self.saved_row_count = stop + 1
        self.decision_count += 1
        self.row_starts[decision + 1] = self.saved_row_count

    def compute_returns(self, total_costs: Float64Array) -> None:
        """Fill `returns`, given each episode's total cost in `total_costs`."""
        times_s, costs, starts = self.times_s, self.costs, self.episode_starts
        starts[self.episode_count], duration_s = self.decision_count, 0.0
        for decision in range(self.decision_count):
            duration_s = max(duration_s, times_s[decision] - times_s[0])
        if duration_s == 0.0:  # the environment has no clock, so each decision counts as a second
            for episode in range(self.episode_count):
                for decision in range(starts[episode], starts[episode + 1]):
                    times_s[decision] = decision - starts[episode]
            duration_s = max(self.decision_count / self.episode_count, 1.0)
        rate = 1.0 / (self.horizon * duration_s)
        for episode in range(self.episode_count):
            next_cost, next_return, next_time_s = total_costs[episode], 0.0, math.inf
            for decision in range(starts[episode + 1] - 1, starts[episode] - 1, -1):
                discount = exp(max(rate * (times_s[decision] - next_time_s), _MIN_EXPONENT))
                next_return = self.returns[decision] = next_cost - costs[decision] + discount * next_return
                next_cost, next_time_s = costs[decision], times_s[decision]

    def add_baseline(self, episode: int, other: int) -> None:
        """Add to the advantages of `episode` the return of the episode `other`, at the same times."""
        assume_noalias()
        times_s, returns, starts = self.times_s, self.returns, self.episode_starts
        later = starts[other]
        for decision in range(starts[episode], starts[episode + 1]):
            while later < starts[other + 1] and times_s[later] < times_s[decision]:
                later += 1
            if later == starts[other + 1]:
                return
            self.advantages[decision] += returns[later]
            if times_s[later] > times_s[decision] and later > starts[other]:
                fraction = (times_s[later] - times_s[decision]) / (times_s[later] - times_s[later - 1])
                self.advantages[decision] += fraction * (returns[later - 1] - returns[later])

    def compute_advantages(self) -> None:
        """Fill `advantages`: the other episodes' mean return minus its own, at a root mean square of 1."""
        advantages, square_sum = self.advantages[: self.decision_count], 0.0
        zero_array(advantages)
        for episode in range(self.episode_count):
            for other in range(self.episode_count):
                if other != episode:
                    self.add_baseline(episode, other)
        for decision in range(len(advantages)):
            advantages[decision] = advantages[decision] / (self.episode_count - 1) - self.returns[decision]
            square_sum += advantages[decision] ** 2
        tolerance = 1e-9 * abs(self.returns[0]) + 1e-150  # so that rounding errors are not scaled up
        scale = 1.0 / (math.sqrt(square_sum / max(len(advantages), 1)) + tolerance)
        for decision in range(len(advantages)):
            advantages[decision] *= scale


def sample_action(state: Any, sampler: TrajectorySampler) -> int:
    """Return the action of `sampler` in `state`. The engine's rollout loop calls this as its policy."""
    return int(sampler.sample_action(state))


def compute_group_gradient(
    sampler: TrajectorySampler, gradient: ScorerGradient, total_costs: Float64Array, cancelled: BoolArray
) -> None:
    """Write into `gradient` the mean over the decisions in `sampler` of the objective's gradient.

    `total_costs` has the cost of each episode. It returns early if another thread sets `cancelled[0]`.
    """
    sampler.compute_returns(total_costs)
    sampler.compute_advantages()
    zero_state(gradient)
    gradient.transpose_weights(sampler)
    scale = INVERSE_TEMPERATURE / max(sampler.decision_count, 1)
    for decision in range(sampler.decision_count):
        start = sampler.row_starts[decision]
        row_count, total = sampler.row_starts[decision + 1] - start, 0.0
        if row_count == 0 or cancelled[0]:
            continue
        for row in range(1, row_count):
            policy_term = sampler.advantages[decision] * sampler.row_weights[start + row]
            sampler.coefficients[row] = scale * (sampler.regularizer_gradients[start + row] - policy_term)
            total += sampler.coefficients[row]
        sampler.coefficients[0] = -total  # the gradients of a softmax's logits sum to zero
        gradient.accumulate_rows(
            sampler,
            sampler.coefficients[:row_count],
            sampler.saved_inputs[start:],
            sampler.saved_pooled[decision],
            sampler.saved_first[start:],
            sampler.saved_second[start:],
        )

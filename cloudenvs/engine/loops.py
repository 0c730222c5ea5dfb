"""What happens around an environment's dynamics, written once: seeding, masks, rewards, autoreset, rollouts.

`state` is one environment's state and `states` a batch. Python calls the functions without a decorator.
"""

from typing import Any

from cloudenvs.engine.definition import ObservableState
from cloudenvs.jit import (
    BoolArray,
    Float32Array,
    Float64Array,
    Int8Array,
    Int64Array,
    assume_noalias,
    call_function_pointer,
    get_state_row,
    inline_kernel,
    kernel,
    prefetch_word,
    shift_block,
    store_tuple,
    zero_array,
    zero_state,
)
from cloudenvs.jit.state import CACHE_LINE_WORDS
from cloudenvs.kernels.random import derive_seed, get_stream_id, random_int

SKIP_RESET = -1  # in place of a seed: leave this environment as it is
NEXT_SEED = -2  # in place of a seed: derive one from the last episode's
SAMPLE_VARIANT = -1  # in place of a variant index: let the seed decide
ACTION_OUT_OF_RANGE = -1

_PREFETCH_WORDS = 256  # a state starts with what every step touches, and a wide batch outgrows the cache
_NEXT_EPISODE = get_stream_id("next episode")
_POLICY = get_stream_id("policy")
_VARIANT = get_stream_id("variant")
_REPLACEMENT = get_stream_id("replacement")


@kernel
def sample_valid_action(state: ObservableState, seed: int, stream: int) -> int:
    """Sample uniformly among the valid actions of `state`, with `seed` and the random `stream`."""
    for attempt in range(1, 9):  # rejection sampling is far faster than counting, unless few are valid
        action = random_int(state.action_count, seed, stream, state.step_count, attempt)
        if state.is_valid(action):
            return action
    valid_count = 0
    for action in range(state.action_count):
        valid_count += state.is_valid(action)
    remaining = random_int(valid_count, seed, stream, state.step_count, 0)
    for action in range(state.action_count):
        remaining -= state.is_valid(action)
        if remaining < 0:
            return action
    raise RuntimeError("The environment offers no valid action.")


@kernel
def reset_episode(state: Any, seed: int) -> None:
    """Start the episode of `seed`, and run to its first decision."""
    zero_state(state)
    state.active_variant = state.variant_index
    state.seed = seed
    state.episode_key = derive_seed(seed, _POLICY, 0)
    state.last_action = -1
    state.reset_state()


@inline_kernel
def get_variant_row(batch: Any, index: int, variant_index: int) -> Any:
    """Return row `index` of a `batch` of states or rules, with the block of variant `variant_index`."""
    return shift_block(get_state_row(batch, index), batch.block_offsets[variant_index])


@inline_kernel
def get_env_state(states: Any, env: int) -> Any:
    """Return the state of environment `env`, in the variant of its current episode."""
    return get_variant_row(states, env, get_state_row(states, env).active_variant)


@kernel
def start_episode(states: Any, env: int, seed: int, variant_index: int) -> Any:
    """Start an episode in environment `env`, and return its state.

    `seed` may be `NEXT_SEED`, and `variant_index` may be `SAMPLE_VARIANT`.
    """
    if seed == NEXT_SEED:
        # Vectors seeded s and s + 1 share first episodes, but at different indices, so no later one.
        seed = derive_seed(get_state_row(states, env).seed, _NEXT_EPISODE, env)
    if variant_index == SAMPLE_VARIANT:
        variant_index = random_int(len(states.block_offsets), seed, _VARIANT, 0, 0)
    state = get_variant_row(states, env, variant_index)
    reset_episode(state, seed)
    return state


@inline_kernel
def apply_action(state: Any, action: int) -> None:
    """Take `action`, or a random valid one if it is masked, and run to the next decision."""
    if not (0 <= action < state.action_count and state.is_valid(action)):  # padding counts as masked
        action = sample_valid_action(state, state.seed, _REPLACEMENT)
        state.invalid_action_count += 1
    state.last_action = action
    state.step_count += 1
    state.advance_state(action)


@inline_kernel
def compute_weighted_cost(state: Any, weights: Float64Array) -> float:
    """Update `state.terms`, and return their sum under `weights`."""
    costs = state.compute_costs()
    store_tuple(state.terms, costs)
    state.terms[len(costs)] = state.invalid_action_count
    total = 0.0
    for term in range(len(costs) + 1):
        total += weights[term] * state.terms[term]
    return total


@inline_kernel
def collect_reward(state: Any) -> float:
    """Return minus the cost that has accrued since the last reward, so that rewards sum to minus the cost."""
    previous_cost, state.charged_cost = state.charged_cost, compute_weighted_cost(state, state.reward_weights)
    return previous_cost - state.charged_cost


@inline_kernel
def write_observation(
    state: ObservableState, candidates: Float32Array, context: Float32Array, mask: Int8Array
) -> None:
    """Write the observation. Masked rows are zero, and so is everything once no decision is left."""
    assume_noalias()
    if state.done:
        zero_array(candidates)
        context[:] = 0.0
        mask[:] = 0
        mask[0] = 1
        return
    store_tuple(context, state.get_context_features())
    is_zeroed = False
    for action in range(state.action_count):
        is_valid = mask[action] = state.is_valid(action)
        if is_valid:
            store_tuple(candidates[action], state.get_candidate_features(action))
        elif not is_zeroed:
            zero_array(candidates[action:])
            is_zeroed = True
    if state.action_count < len(mask):  # a smaller variant is padded
        mask[state.action_count :] = 0
        if not is_zeroed:
            zero_array(candidates[state.action_count :])


@kernel
def write_metrics(state: Any, metrics: Float64Array) -> None:
    """Write a finished episode's `metrics`, in the order of `EnvDefinition.metric_descriptions`."""
    metrics[0] = state.step_count
    metrics[1] = compute_weighted_cost(state, state.cost_weights)
    for term in range(len(state.terms)):
        metrics[2 + term] = state.terms[term]
    metrics[len(metrics) - 1] = state.variant_index  # overwritten unless there is a column for it
    store_tuple(metrics[2 + len(state.terms) :], state.compute_metrics())


def reset_batch(
    states: Any,
    seeds: Int64Array,
    variant_indices: Int64Array,
    candidates: Float32Array,
    context: Float32Array,
    masks: Int8Array,
) -> None:
    """Reset each environment as its entries in `seeds` and `variant_indices` say, and write observations."""
    for env in range(len(seeds)):
        if seeds[env] != SKIP_RESET:
            start_episode(states, env, seeds[env], variant_indices[env])
        write_observation(get_env_state(states, env), candidates[env], context[env], masks[env])


def step_single(
    states: Any,
    action: int,
    candidates: Float32Array,
    context: Float32Array,
    mask: Int8Array,
    metrics: Float64Array,
) -> tuple[float, bool]:
    """Step one environment, and return the reward and whether the episode has terminated."""
    state = get_env_state(states, 0)
    apply_action(state, action)
    write_observation(state, candidates, context, mask)
    if state.done:
        write_metrics(state, metrics[0])
    return collect_reward(state), state.done


def step_batch(
    states: Any,
    start: int,
    stop: int,
    same_step: bool,
    actions: Int64Array,
    candidates: Float32Array,
    context: Float32Array,
    masks: Int8Array,
    rewards: Float64Array,
    terminated: BoolArray,
    metrics: Float64Array,
) -> int:
    """Step environments `start` to `stop` - 1, and return how many episodes terminated.

    Every thread checks the whole batch first, so that an action out of range leaves all states unchanged.
    """
    out_of_range_count = 0
    for env in range(len(actions)):
        out_of_range_count += (actions[env] < 0) | (actions[env] >= masks.shape[1])
    if out_of_range_count:
        return ACTION_OUT_OF_RANGE
    terminated_count = 0
    for env in range(start, stop):
        state = get_env_state(states, env)
        for word in range(0, _PREFETCH_WORDS, CACHE_LINE_WORDS):
            prefetch_word(get_state_row(states, env + 1), word)
        needs_reset = state.done
        rewards[env], terminated[env] = 0.0, False
        if not needs_reset:
            apply_action(state, actions[env])
            rewards[env] = collect_reward(state)
            if state.done:
                write_metrics(state, metrics[env])
                terminated[env], needs_reset = True, same_step
                terminated_count += 1
        if needs_reset:
            state = start_episode(states, env, NEXT_SEED, SAMPLE_VARIANT)
        write_observation(state, candidates[env], context[env], masks[env])
    return terminated_count


def write_action_masks(states: Any, masks: Int8Array) -> None:
    """Write each environment's action mask into `masks`, which must be zeroed."""
    for env in range(len(masks)):
        state = get_env_state(states, env)
        for action in range(state.action_count):
            masks[env, action] = action == 0 if state.done else state.is_valid(action)


def select_actions(states: Any, policy_address: int, rules: Any, actions: Int64Array) -> None:
    """Write what the compiled policy at `policy_address`, with the memory `rules`, does in each state."""
    for env in range(len(actions)):
        state = get_env_state(states, env)
        rule = get_variant_row(rules, env, state.variant_index)
        actions[env] = 0 if state.done else call_function_pointer(policy_address, state, rule)


def run_rollouts(
    states: Any,
    policy_address: int,
    rules: Any,
    seeds: Int64Array,
    metrics: Float64Array,
    cancelled: BoolArray,
) -> int:
    """Run an episode per seed, and return how many finished.

    It returns early if the rule selects an action out of range, or another thread sets `cancelled[0]`.
    """
    for episode in range(len(seeds)):
        state = start_episode(states, 0, seeds[episode], SAMPLE_VARIANT)
        rule = get_variant_row(rules, 0, state.variant_index)
        while not state.done:
            action = call_function_pointer(policy_address, state, rule)
            if cancelled[0] or not 0 <= action < state.action_count:
                return episode
            apply_action(state, action)
        write_metrics(state, metrics[episode])
    return len(seeds)

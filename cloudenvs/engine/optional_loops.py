"""The loops behind `reward_baseline`, `info_terms`, `future_seed` and records. A plain step runs none."""

from typing import Any

from cloudenvs.engine.loops import (
    SAMPLE_VARIANT,
    apply_action,
    collect_reward,
    get_env_state,
    get_variant_row,
    start_episode,
    write_metrics,
)
from cloudenvs.jit import Float64Array, Int64Array, call_function_pointer, kernel
from cloudenvs.kernels.random import derive_seed, get_stream_id

# Columns of `progress` in `add_baseline_rewards`.
PREVIOUS_TIME_S, PREVIOUS_COST, ADDED_COST = BASELINE_COLUMNS = range(3)
_FUTURE = get_stream_id("future")


def add_baseline_rewards(
    states: Any,
    references: Any,
    policy_address: int,
    rules: Any,
    progress: Float64Array,
    rewards: Float64Array,
) -> None:
    """Add to `rewards` what the reference policy has paid since the last call, up to each state's time.

    `references` run the same seeds under the policy at `policy_address`, with the memory `rules`. The last
    step of an episode settles the remainder, so the total is the reference's cost whatever the actions.
    """
    for env in range(len(rewards)):
        state = get_env_state(states, env)
        if state.step_count == 0:
            collect_reward(start_episode(references, env, state.seed, state.variant_index))
            progress[env, :] = 0.0
            continue
        reference, rule = get_env_state(references, env), get_variant_row(rules, env, state.variant_index)
        while not reference.done and (state.done or reference.now_s < state.now_s):
            progress[env, PREVIOUS_TIME_S], progress[env, PREVIOUS_COST] = (
                reference.now_s,
                reference.charged_cost,
            )
            apply_action(reference, call_function_pointer(policy_address, reference, rule))
            collect_reward(reference)
        cost = reference.charged_cost
        if not state.done and reference.now_s > state.now_s >= progress[env, PREVIOUS_TIME_S]:
            overshoot = (reference.now_s - state.now_s) / (reference.now_s - progress[env, PREVIOUS_TIME_S])
            cost -= overshoot * (cost - progress[env, PREVIOUS_COST])
        rewards[env] += cost - progress[env, ADDED_COST]
        progress[env, ADDED_COST] = cost


def write_increments(states: Any, totals: Float64Array, increments: Float64Array) -> None:
    """Write how each state's time, then its reward by term, have grown since `totals`, and update those."""
    for env in range(len(totals)):
        state = get_env_state(states, env)
        for column in range(totals.shape[1]):
            total = -state.reward_weights[column - 1] * state.terms[column - 1] if column else state.now_s
            increments[env, column] = total - totals[env, column] if state.step_count else 0.0
            totals[env, column] = total


@kernel
def replace_future(state: Any, future_seed: int, index: int) -> None:
    """Redraw all that policies cannot observe in `state`. Each `index` gives another future."""
    state.seed = derive_seed(future_seed, _FUTURE, index)
    state.resample_future()


def replace_futures(states: Any, num_envs: int, future_seed: int) -> None:
    """Give each unfinished episode its own new future."""
    for env in range(num_envs):
        state = get_env_state(states, env)
        if not state.done:
            replace_future(state, future_seed, env)


def replay_actions(states: Any, seed: int, actions: Int64Array, metrics: Float64Array) -> None:
    """Run the episode of `seed` under `actions`, which must be those of that whole episode."""
    state = start_episode(states, 0, seed, SAMPLE_VARIANT)
    for action in actions:
        if not state.done:
            apply_action(state, action)
    write_metrics(state, metrics)

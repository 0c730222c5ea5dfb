"""Batched evaluation, and `evaluate`'s arguments `observation`, `wrappers` and `variants`."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers

import cloudenvs
from cloudenvs.engine.engine import Engine
from cloudenvs.policies import batch_rollouts
from cloudenvs.registry import load_definition

ID = "cloudenvs/Provisioning-v0"
VARIANTS = [{"vms": 3, "jobs": 7}, {"vms": 5, "jobs": 20}]
evaluate = partial(cloudenvs.evaluate, ID, episodes=11, jobs=12)


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """Make a few episodes span several chunks, in which environments are refilled."""
    monkeypatch.setattr(batch_rollouts, "MAX_BATCH_SIZE", 2)


def select_fastest(observation):
    return np.where(observation["action_mask"], observation["candidates"][..., 0], np.inf).argmin(-1)


def run_by_hand(policy, seeds, wrap=lambda env: env, **config):
    rows = []
    for seed in seeds:
        env = wrap(gym.make(ID, **config))
        (observation, _), terminated = env.reset(seed=seed), False
        while not terminated:
            observation, _, terminated, _, info = env.step(int(policy(observation)))
        rows.append(info["metrics"])
    return rows


def test_episodes_of_unequal_length_give_the_rows_of_a_loop_by_hand():
    batch_sizes = []

    @cloudenvs.batch_policy
    def batched(observations, action_masks):
        batch_sizes.append(len(action_masks))
        assert (action_masks == observations["action_mask"]).all()
        return select_fastest(observations)

    table = evaluate([batched, select_fastest], variants=VARIANTS)
    expected = run_by_hand(select_fastest, range(11), variants=VARIANTS)
    assert list(table)[:5] == ["policy", "kind", "seed", "variant", "steps"]
    assert set(table["steps"]) == {7, 20}
    assert table[list(expected[0])].to_dict("records") == 2 * expected
    assert max(batch_sizes) == 2
    assert sum(batch_sizes) == sum(row["steps"] for row in expected)  # no finished episode is observed


def test_a_variant_gives_the_costs_and_bounds_of_its_config():
    table = evaluate("size-aware", variants=VARIANTS)
    bounds = cloudenvs.lower_bounds(ID, 11, variants=VARIANTS)
    for index, variant in enumerate(VARIANTS):
        rows = table["variant"] == index
        assert table["cost"][rows].equals(evaluate("size-aware", **variant)["cost"][rows])
        assert bounds["lower_bound"][rows].equals(
            cloudenvs.lower_bounds(ID, 11, **variant)["lower_bound"][rows]
        )
    assert bounds["variant"].equals(table["variant"])
    assert "7 generated jobs" in table.attrs["simulation"][1]


def test_each_episode_gets_new_wrappers_whether_the_policy_is_batched_or_not():
    def select_from_stack(frames):
        return frames[..., 0, :10].argmax(-1)

    stack = partial(wrappers.FrameStackObservation, stack_size=2)
    policies = {"single": select_from_stack, "batched": cloudenvs.batch_policy(select_from_stack)}
    table = evaluate(policies, observation="flat", wrappers=[wrappers.NormalizeObservation, stack])
    expected = run_by_hand(
        select_from_stack,
        range(11),
        lambda env: stack(wrappers.NormalizeObservation(env)),
        observation="flat",
        jobs=12,
    )
    assert table["cost"].tolist() == 2 * [row["cost"] for row in expected]


def test_an_executor_runs_the_same_batches():
    def list_batch_sizes(**arguments):
        sizes = []
        policy = cloudenvs.batch_policy(
            lambda batch: sizes.append(len(batch["context"])) or select_fastest(batch)
        )
        evaluate(policy, variants=VARIANTS, **arguments)
        return sizes

    with ThreadPoolExecutor(2) as executor:
        assert list_batch_sizes(executor=executor) == list_batch_sizes()


def test_a_batch_policy_can_run_one_episode():
    record = cloudenvs.record_episode(ID, cloudenvs.batch_policy(select_fastest), seed=3, jobs=12)
    assert [record.metrics] == run_by_hand(select_fastest, [3], jobs=12)


def test_the_batch_size_bounds_the_memory(monkeypatch):
    monkeypatch.undo()
    definition = load_definition(ID)
    engine = Engine(definition, definition.create_config("default", {"jobs": 1_000_000}))
    size = batch_rollouts.choose_batch_size(engine, has_wrappers=False)
    assert 1 <= size * engine.states.rows.nbytes <= 256 * 2**20


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda batch: 0, r"shape \(\) for 2 observations"),
        (lambda batch: np.zeros(2), "float64 of shape"),
        (lambda batch: np.array([0, 10]), "Action 10 of environment 1"),
        (lambda batch: 1 / 0, "failed on seed 0. ZeroDivisionError.* up to seed 1"),
    ],
)
def test_a_failing_batch_policy_is_named_with_the_cause(function, message):
    with pytest.raises(cloudenvs.InputError, match=f"Policy 'mine' .*{message}"):
        evaluate({"mine": cloudenvs.batch_policy(function)})


@pytest.mark.parametrize("policy", [select_fastest, cloudenvs.batch_policy(select_fastest)])
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"observation": "flt"}, "Unknown observation 'flt'"),
        ({"wrappers": wrappers.FlattenObservation}, "wrappers must be a list"),
        ({"wrappers": ["flatten"]}, r"wrappers\[0\] is 'flatten'"),
        ({"wrappers": [wrappers.vector.FlattenObservation]}, r"wrappers\[0\] .* single environment"),
        ({"wrappers": [gym.Wrapper, wrappers.TimeLimit]}, r"wrappers\[1\] \(TimeLimit\) raised TypeError"),
        ({"wrappers": [lambda env: None]}, r"wrappers\[0\] .* returned None"),
        (
            {"wrappers": [partial(wrappers.TimeLimit, max_episode_steps=3)]},
            "wrappers ended the episode early",
        ),
        ({"variants": []}, "variants must be a list"),
        ({"variants": [{}, {"lode": 1}]}, r"variants\[1\].*'lode'"),
    ],
)
def test_bad_values_are_named(policy, arguments, message):
    with pytest.raises(cloudenvs.InputError, match=message):
        evaluate(policy, **arguments)


def test_wrappers_that_no_policy_uses_cause_a_warning():
    with pytest.warns(UserWarning, match="wrappers has no effect"):
        evaluate("size-aware", wrappers=[gym.Wrapper])


def test_a_zip_file_is_not_loaded_and_the_error_shows_a_policy_file():
    with pytest.raises(
        cloudenvs.InputError, match=r"(?s)my_model\.py:model.*MaskablePPO\.load\('model\.zip'\)"
    ):
        evaluate("model.zip")

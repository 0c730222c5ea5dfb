"""Random valid configs under random actions: no crash, no endless episode, nothing lost or non-finite."""

import gymnasium as gym
import numpy as np
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import cloudenvs
from cloudenvs.policies.registry import list_default_policies
from cloudenvs.registry import load_definition

MAX_STEPS = 100_000
EDGE_CASE_JOBS = [
    None,
    cloudenvs.Jobs([3], [5]),
    cloudenvs.Jobs([0, 0, 0], [0, 0, 0], cpu=[0, 0, 0], memory=[0, 0, 0]),
    cloudenvs.Jobs([7] * 6, [0, 1, 2, 0, 900, 3], cpu=[1, 0, 500, 1, 1, 1], memory=[1] * 6),
    cloudenvs.Jobs([0, 1, 1, 1e5], [50, 0, 20, 1], cpu=[0.5, 0.2, 0.1, 0.4]),
]
EDGE_CASE_USAGE = [
    None,
    cloudenvs.Usage(names=["idle"], utilization=[[0, 0]], interval=300),
    cloudenvs.Usage(names=["full", "jumpy"], utilization=[[1, 1.04, 1, 1], [0, 1, 0, 0]], interval=600),
]


def list_test_values(field):
    """A field's default, and values at or near its limits that keep an episode small."""
    low, high = (
        next((getattr(each, name) for each in field.metadata if hasattr(each, name)), None)
        for name in ("ge", "le")
    )
    if field.annotation is bool:
        return [False, True]
    if field.annotation in (int, int | None):
        return [low, low + 1, low + 4]
    if field.annotation in (float, float | None):
        default = field.default or 1.0
        values = [
            default / 3,
            default * 3,
            *([0.0] if low == 0 else []),
            *([high] if high and high <= 1 else []),
        ]
        return values + [None] * (field.annotation is not float)
    return [each for each in getattr(field.annotation, "__args__", ()) if isinstance(each, str)]


@settings(max_examples=80, suppress_health_check=list(HealthCheck))
@given(data=st.data(), seed=st.integers(0, 2**32))
def test_random_configs_and_actions_keep_the_contract(env_id, env_case, data, seed):
    options = {
        key: values
        for key, field in load_definition(env_id).config_class.model_fields.items()
        if (values := list_test_values(field))
    }
    keys = data.draw(st.lists(st.sampled_from(sorted(options)), max_size=8, unique=True))
    config = env_case.SMALL | {key: data.draw(st.sampled_from(options[key]), label=key) for key in keys}
    config["trace"] = data.draw(st.sampled_from(EDGE_CASE_JOBS if "jobs" in options else EDGE_CASE_USAGE))
    try:
        env = gym.make(env_id, **config)
    except cloudenvs.InputError:
        assume(False)

    random, total = np.random.default_rng(seed), 0.0
    observation, _ = env.reset(seed=seed)
    for step in range(MAX_STEPS):
        assert observation["action_mask"].any()
        assert np.isfinite(observation["candidates"]).all()
        assert np.isfinite(observation["context"]).all()
        observation, reward, done, _, info = env.step(int(random.integers(env.action_space.n)))
        total += reward
        if done or step % 20 == 0:
            assert observation in env.observation_space
            env_case.assert_conservation(env.unwrapped.engine.states)
        if done:
            break
    assert done
    assert np.isfinite(list(info["metrics"].values())).all()
    assert np.isclose(total, -info["metrics"]["cost"])

    table = cloudenvs.evaluate(env_id, list_default_policies(env_id), 1, seed, **config)
    assert not table.attrs["failures"]
    assert not table["invalid_actions"].any()
    assert np.isfinite(table[list(info["metrics"])]).all(axis=None)

"""Every environment draws itself, as a picture and as text."""

import gymnasium as gym
import numpy as np
import pytest
from moviepy import VideoFileClip

from cloudenvs.envs.rendering import canvas

SHAPE = (544, 960, 3)
PHASES = {"pool-balancing": 4, "edge-clustering": 3, "consolidation": 3, "thermal-migration": 3}
SIZE_KEYS = {
    "provisioning": "vms",
    "pool-balancing": "hosts",
    "edge-clustering": "devices",
    "consolidation": "vms",
    "thermal-migration": "hosts",
}


def iterate_states(env, seed=0):
    """Take random actions, and yield the state at every decision and at the end."""
    rng, state = np.random.default_rng(seed), env.unwrapped.engine.states
    observation, done = env.reset(seed=seed)[0], False
    while not done:
        yield state
        observation, _, done, _, _ = env.step(rng.choice(np.flatnonzero(observation["action_mask"])))
    yield state


def get_renderer(env):
    return env.unwrapped.engine.definition.load_renderer()


def test_every_phase_and_the_end_have_their_own_frame_and_drawing_changes_nothing(make, name):
    env, frames = make(render_mode="rgb_array"), {}
    for state in iterate_states(env):
        phase = "end" if state.done else getattr(state, "phase", 0)
        if phase not in frames:
            before = state.rows.copy()
            frames[phase] = env.render()
            assert np.array_equal(env.render(), frames[phase])
            assert ("The episode is over" in get_renderer(env).render_ansi(state)) == state.done
            assert np.array_equal(state.rows, before)
    assert len({frame.tobytes() for frame in frames.values()}) == PHASES.get(name, 1) + 1
    assert {(frame.shape, frame.dtype.name) for frame in frames.values()} == {(SHAPE, "uint8")}


def test_progress_runs_up_to_one_and_no_text_shows_a_broken_number(make):
    env, fractions = make(render_mode="ansi"), []
    for state in iterate_states(env):
        fractions.append(get_renderer(env).get_progress(state))
        assert not {"nan", "inf", "-0%", "-0.0"} & set(env.render().split())
    assert 0 <= min(fractions) < 0.1
    assert max(fractions) == fractions[-1] == 1


@pytest.mark.parametrize("machines", [1, 12_000])
def test_frames_keep_their_size_for_any_number_of_machines(make, name, machines):
    env = make(
        render_mode="rgb_array", **{SIZE_KEYS[name]: machines}, **{"vms": 2} if "thermal" in name else {}
    )
    state = next(iterate_states(env))
    assert env.render().shape == SHAPE
    assert len(get_renderer(env).render_ansi(state).splitlines()) <= 36


@pytest.mark.parametrize(
    ("name", "settings", "word", "color", "count"),
    [
        ("provisioning", {"failure_rate": 0.4}, "repeating", canvas.RED, lambda s: (s.retry_count > 0).sum()),
        ("pool-balancing", {"outage_rate": 0.05}, "down", canvas.SLATE, lambda s: (~s.is_up).sum()),
        ("edge-clustering", {"uptime": 5}, "away", canvas.RULE, lambda s: (~s.is_present).sum()),
        ("consolidation", {"failure_scale_s": 500}, "failed ", canvas.RED, lambda s: (s.status == 2).sum()),
        (
            "thermal-migration",
            {"limit_k": 330},
            "too hot",
            canvas.INK,
            lambda s: (s.temperature_k > 330).sum(),
        ),
    ],
)
def test_a_machine_in_an_abnormal_state_is_marked_in_both_modes(make, settings, word, color, count):
    def count_marked_pixels():
        return (env.render()[140:506] == color).all(axis=2).sum()

    env = make(render_mode="rgb_array", **settings)
    baseline_count = next(count_marked_pixels() for state in iterate_states(env) if not count(state))
    state = next(state for state in iterate_states(env) if count(state))
    assert count_marked_pixels() > baseline_count + 100
    assert sum(word in line for line in get_renderer(env).render_ansi(state).splitlines()[2:]) == count(state)


def test_gymnasium_records_a_video_of_the_frames(make, tmp_path):
    env = gym.wrappers.RecordVideo(
        make(render_mode="rgb_array"), str(tmp_path / "videos"), disable_logger=True
    )
    observation, _ = env.reset(seed=0)
    first = env.unwrapped.render()
    for _ in range(4):
        observation, *_ = env.step(observation["action_mask"].argmax())
    env.close()
    (video,) = (tmp_path / "videos").glob("*.mp4")
    with VideoFileClip(video) as clip:
        assert clip.n_frames == 5
        assert np.abs(clip.get_frame(0).astype(int) - first).mean() < 5

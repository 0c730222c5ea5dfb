from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import typer
from PIL import Image

from cloudenvs import make_policy
from cloudenvs.cli.commands.render import render
from cloudenvs.errors import InputError
from cloudenvs.policies.registry import get_paper_policy
from cloudenvs.registry import BUILT_IN_NAMES, ENVIRONMENTS

SHORT_EPISODE = ("provisioning", "--set", "jobs=20", "--frames", 3)


@pytest.fixture
def run_render(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app = typer.Typer()
    app.command()(render)
    return lambda *arguments: app([str(argument) for argument in arguments], standalone_mode=False)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in BUILT_IN_NAMES]
)
def test_the_default_replay_shows_the_papers_policy_in_the_requested_frame_count(run_render, capsys, name):
    run_render(name, "--frames", 4)
    assert f"4 frames of {get_paper_policy(name)} " in capsys.readouterr().out
    with Image.open(f"{name}.gif") as gif:
        assert (gif.n_frames, gif.size) == (4, (960, 544))


def test_the_last_frame_is_the_end_of_the_episode_with_that_policy_and_seed(run_render):
    def compute_pixel_error(seed):
        env = gym.make(ENVIRONMENTS["provisioning"], jobs=20, render_mode="rgb_array")
        policy, observation, done = make_policy("random", env), env.reset(seed=seed)[0], False
        while not done:
            observation, _, done, _, _ = env.step(policy(observation))
        return np.abs(last_frame - env.render())[60:].max()  # below the caption

    run_render(*SHORT_EPISODE, "--policy", "random", "--seed", 7)
    with Image.open("provisioning.gif") as gif:
        gif.seek(2)
        last_frame = np.array(gif.convert("RGB"), int)
    assert compute_pixel_error(7) < 32 < compute_pixel_error(8)


def test_a_short_trace_gets_a_frame_per_job_and_one_for_the_end(run_render):
    Path("jobs.csv").write_text("arrival,duration\n0,5\n1,7\n2,3\n4,9\n")
    run_render("provisioning", "--trace", "jobs.csv", "--out", "mine.gif")
    with Image.open("mine.gif") as gif:
        assert gif.n_frames == 5


def test_a_file_is_replaced_only_with_overwrite(run_render):
    existing_path = Path("provisioning.gif")
    existing_path.write_text("mine")
    with pytest.raises(InputError, match="--overwrite"):
        run_render(*SHORT_EPISODE)
    assert existing_path.read_text() == "mine"
    run_render(*SHORT_EPISODE, "--overwrite")
    assert existing_path.read_bytes().startswith(b"GIF89a")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--out", "replay.mp4"), "must be a .gif"),
        (("--out", "missing/replay.gif"), "no directory missing"),
        (("--policy", "nobody"), "Unknown policy"),
        (("--frames", 1), "frames"),
        (("--fps", 51), "fps"),
        (("--seed", -1), "seed"),
        (("--set", "vmz=3"), "vmz"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(run_render, tmp_path, arguments, cause):
    with pytest.raises(InputError, match=cause):
        run_render(*SHORT_EPISODE, *arguments)
    assert not list(tmp_path.iterdir())


def test_two_traces_are_rejected(run_render):
    for day in (1, 2):
        Path(f"{day}.csv").write_text(f"arrival,duration\n0,5\n{day},7\n")
    with pytest.raises(InputError, match="one trace"):
        run_render("provisioning", "--trace", "1.csv", "--trace", "2.csv")


def test_a_users_own_policy_is_reset_and_replayed(run_render, capsys):
    Path("mine.py").write_text(
        "class First:\n"
        "    def reset(self): self.vm = 0\n"
        "    def __call__(self, observation): return self.vm\n"
    )
    run_render(*SHORT_EPISODE, "--policy", "mine.py:First")
    assert "3 frames of First" in capsys.readouterr().out


def test_a_policy_that_fails_is_named_with_the_seed(run_render):
    Path("mine.py").write_text("def out_of_range(observation): return 99\n")
    with pytest.raises(InputError, match="'out_of_range' failed on seed 4"):
        run_render(*SHORT_EPISODE, "--policy", "mine.py:out_of_range", "--seed", 4)
    assert not Path("provisioning.gif").exists()


def test_jobs_that_arrive_at_once_still_get_every_frame(run_render):
    run_render("edge-clustering", "--scenario", "paper", "--frames", 6)
    with Image.open("edge-clustering.gif") as gif:
        assert gif.n_frames == 6

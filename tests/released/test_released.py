"""What each release stored must open whole, and what it computed must reproduce.

Each directory here is named for a released commit, and holds files that this commit wrote.
"""

import json
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import cloudenvs
from cloudenvs_agents.agent import Agent

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("*/episodes.csv"))
pytestmark = pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)


def read_csv(path):
    return pd.read_csv(path)


def run_cli(*arguments):
    subprocess.run([sys.executable, "-m", "cloudenvs.cli", *map(str, arguments)], check=True)


def test_released_episodes_reproduce(release, name):
    episodes = read_csv(release / "episodes.csv").query("environment == @name")
    assert len(episodes) >= 12
    for (scenario, policy), expected in episodes.groupby(["scenario", "policy"]):
        reference = release / policy if policy.endswith(".safetensors") else policy
        actual = cloudenvs.evaluate(name, [reference], scenario=scenario, seed=100, episodes=3)
        assert actual["steps"].tolist() == expected["steps"].tolist(), (scenario, policy)
        assert actual["cost"].tolist() == pytest.approx(expected["cost"].tolist(), rel=1e-12)


@pytest.mark.xdist_group("provisioning")
@pytest.mark.parametrize("algorithm", ["es", "ppo"])
def test_released_checkpoint_resumes_and_keeps_its_curve(release, algorithm, tmp_path):
    run_directory = shutil.copytree(release / f"{algorithm}-run", tmp_path / "run")
    released_curve = read_csv(run_directory / "curve.csv")
    assert Agent.load(run_directory / "agent.safetensors").environment == "provisioning"
    run_cli("train", "provisioning", "--algo", algorithm, "--minutes", 0.1, "--out", run_directory)
    curve = read_csv(run_directory / "curve.csv")
    pd.testing.assert_frame_equal(curve[released_curve.columns].head(len(released_curve)), released_curve)
    assert curve["steps"].iloc[-1] > released_curve["steps"].iloc[-1]


@pytest.mark.xdist_group("provisioning")
def test_released_benchmark_command_gives_the_released_results(release, tmp_path):
    command = json.loads((release / "bench-run/run.json").read_text())["command"]
    run_cli(*shlex.split(command)[1:], "--out", tmp_path / "run")
    expected, actual = read_csv(release / "bench-run/results.csv"), read_csv(tmp_path / "run/results.csv")
    pd.testing.assert_frame_equal(actual[expected.columns], expected, rtol=1e-12)

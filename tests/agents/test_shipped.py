import math
import re
import runpy
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import cloudenvs
from cloudenvs.experiments.suite import runner
from cloudenvs.policies.registry import list_default_policies
from cloudenvs_agents import SHIPPED_DIRECTORY
from cloudenvs_agents.agent import AGENT_FILE, Agent

AGENTS = ["pg", "es", "ppo"]
EPISODE_DIVISOR, MIN_EPISODE_COUNT, FIRST_SEED = 16, 3, 777_000
TRAINING_SCRIPT = runpy.run_path(str(Path(__file__).parents[2] / "scripts/train_pg.py"))


def read_leaderboard_intervals(name):
    page = (Path(__file__).parents[2] / "docs/leaderboard.md").read_text(encoding="utf-8")
    section = page.partition(f"\n## {name}\n")[2].partition("\n## ")[0]
    rows = re.findall(r"^\| (\S+) \| 1 \| [\d.]+ \| ([\d.]+) to ([\d.]+) \|", section, flags=re.MULTILINE)
    return {policy: (float(low), float(high)) for policy, low, high in rows}


def test_leaderboard_iqms_hold_on_other_seeds(name, monkeypatch):
    cases = [
        replace(
            case,
            episodes=max(case.episodes // EPISODE_DIVISOR, MIN_EPISODE_COUNT),
            first_seed=FIRST_SEED + 1_000 * index,
        )
        for index, case in enumerate(cloudenvs.list_suite_cases(name))
    ]
    monkeypatch.setattr(runner, "list_suite_cases", lambda environment: cases)
    summary = cloudenvs.run_suite(name, AGENTS, traces={}).summary.set_index("policy")
    intervals = read_leaderboard_intervals(name)
    assert set(AGENTS) <= set(list_default_policies(name))
    for policy in [*AGENTS, "tuned-paper"]:
        (low, high), measured = intervals[policy], summary.loc[policy]
        margin = math.hypot((high - low) / 2, measured["iqm_high"] - measured["iqm"])
        # 1.5 margins are three standard errors, which allows for 20 comparisons.
        assert measured["iqm"] == pytest.approx((low + high) / 2, abs=1.5 * margin), policy


def test_the_shipped_pg_agent_was_trained_on_the_suite_distribution_without_traces(name):
    training = Agent.load(SHIPPED_DIRECTORY / f"{name}-pg.safetensors").training
    variants = cloudenvs.get_training_variants(name)
    if TRAINING_SCRIPT["STAGES"][name][-1].small_only:
        key, max_size = TRAINING_SCRIPT["MAX_SMALL_SIZES"][name]
        variants = [variant for variant in variants if variant.get(key, 0) <= max_size]
    for expected, recorded in zip(variants, training["variants"], strict=True):
        config = training["config"] | recorded
        assert all(config[key] == expected[key] for key in expected.keys() - {"scenario"})
    assert training["traces"] == []
    assert training["steps"] > 0


def test_the_shipped_ppo_agent_was_trained_by_ppo_from_random_weights(name):
    training = Agent.load(SHIPPED_DIRECTORY / f"{name}-ppo.safetensors").training
    assert (training["algorithm"], training["warm_start"]) == ("ppo", None)
    assert training["steps"] > 0


@pytest.mark.xdist_group("provisioning")
def test_shipped_agents_run_without_pytorch():
    block = "import sys; sys.modules['torch'] = None"
    evaluation = f"import cloudenvs; assert len(cloudenvs.evaluate('provisioning', {AGENTS}, 1)) == 3"
    subprocess.run([sys.executable, "-c", f"{block}; {evaluation}"], check=True)


def test_the_training_script_has_the_settings_of_the_shipped_pg_agent(name):
    training = Agent.load(SHIPPED_DIRECTORY / f"{name}-pg.safetensors").training
    stage = TRAINING_SCRIPT["STAGES"][name][-1]._asdict()
    del stage["small_only"]  # the test of the variants covers it
    assert training["algorithm"] == "pg"
    assert training["steps"] < 1.01 * stage.pop("steps")
    assert training["validation_episodes"] == stage.pop("validation_episodes")
    assert stage.items() <= training["settings"].items()


def test_the_training_script_warm_starts_each_stage_on_its_variants(tmp_path, monkeypatch):
    stages = TRAINING_SCRIPT["STAGES"]["provisioning"][1:3]
    stages = [stage._replace(steps=1, validation_episodes=64) for stage in stages]
    monkeypatch.setitem(TRAINING_SCRIPT["STAGES"], "provisioning", stages)
    TRAINING_SCRIPT["train_stages"]("provisioning", tmp_path)
    first, last = (
        Agent.load(tmp_path / f"provisioning-{suffix}" / AGENT_FILE) for suffix in ("stage-1", "pg")
    )
    largest = [max(each.get("vms", 0) for each in agent.training["variants"]) for agent in (first, last)]
    assert largest[0] > 14 >= largest[1]
    assert last.tensors["second_weights"].shape == (64, 32)

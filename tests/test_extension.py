"""A new environment gets the adapters, evaluation, the command line, pickling and the compile cache."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from hatchling.builders.wheel import WheelBuilder

import cloudenvs
from cloudenvs import registry
from cloudenvs.testing import check_environment

EXAMPLE = Path(__file__).parents[1] / "examples/bin_packing"
pytestmark = pytest.mark.xdist_group("extension")


@pytest.fixture
def import_example(monkeypatch, tmp_path):
    """Import the example, or an edited copy of it, and undo any registration afterwards."""
    monkeypatch.syspath_prepend(EXAMPLE)
    monkeypatch.syspath_prepend(tmp_path)

    def import_with_edit(old=None, new=None):
        if old is None:
            return import_module("bin_packing")
        source, module_name = (EXAMPLE / "bin_packing.py").read_text(), f"edited_{tmp_path.name}"
        assert old in source
        (tmp_path / f"{module_name}.py").write_text(source.replace(old, new))
        return import_module(module_name)

    yield import_with_edit
    for table in (registry.ENVIRONMENTS, registry.REGISTERED_POLICIES, registry._loaders):
        table.pop("bin-packing", None)
    gym.registry.pop("cloudenvs/BinPacking-v0", None)


def test_a_registered_environment_works_in_every_interface(import_example):
    example = import_example()
    env_id = cloudenvs.register_env(example.DEFINITION, example.POLICIES["bin-packing"])
    assert env_id == "cloudenvs/BinPacking-v0"
    check_environment(env_id)
    assert gym.make(env_id, bins=3).action_space.n == 3
    assert gym.make_vec(env_id, 4).reset(seed=0)[0]["candidates"].shape == (4, 5, 3)
    assert cloudenvs.make_sb3_vec(env_id, 2).reset()["context"].shape == (2, 1)

    table = cloudenvs.evaluate(env_id, ["best-fit", "random"], 20)
    best_fit, random = table.groupby("policy")["cost"].mean()
    assert best_fit < 0.5 * random
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as executor:
        assert cloudenvs.evaluate(env_id, ["best-fit", "random"], 20, executor=executor).equals(table)


def test_next_fit_wastes_a_sixth_per_item(import_example):
    """With one open bin and uniform sizes, n items use 2n/3 bins (Coffman, So, Hofri and Yao, 1980)."""
    env_id = cloudenvs.register_env(import_example().DEFINITION)
    table = cloudenvs.evaluate(env_id, ["random"], 1, bins=1, max_size=1.0, items=600_000)
    np.testing.assert_allclose(table[["sealed_bins", "cost"]], [[400_000, 100_000]], rtol=0.01)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("    return True", "    return state.step_count < 3", "at least one action must be valid"),
        ("state.step_count == state.config.items", "False", "must end within max_steps=500"),
    ],
    ids=["no_action", "endless"],
)
def test_the_contract_check_names_the_broken_rule(import_example, old, new, message):
    with pytest.raises(AssertionError, match=message):
        check_environment(import_example(old, new).DEFINITION, max_steps=500)


def test_a_second_definition_cannot_change_the_functions_of_a_state_class(import_example):
    with pytest.raises(cloudenvs.InputError, match="BinPackingState already has another reset_state"):
        replace(import_example().DEFINITION, name="other", reset_state=lambda state: None)


@pytest.mark.parametrize("name", ["provisioning", "Bin Packing"])
def test_a_built_in_or_malformed_name_is_rejected(import_example, name):
    with pytest.raises(cloudenvs.InputError, match=name):
        cloudenvs.register_env(import_example('name="bin-packing"', f'name="{name}"').DEFINITION)


def test_the_installed_example_is_benchmarked_and_trained_from_the_command_line(tmp_path):
    assert len((EXAMPLE / "bin_packing.py").read_text().splitlines()) < 150
    (wheel,) = WheelBuilder(str(EXAMPLE)).build(directory=str(tmp_path), versions=["standard"])
    shutil.unpack_archive(wheel, tmp_path / "site", "zip")
    search_path = os.pathsep.join([str(tmp_path / "site"), os.environ.get("PYTHONPATH", "")])

    def run_cli(*arguments):
        command, variables = [sys.executable, "-m", "cloudenvs.cli", *arguments], {"PYTHONPATH": search_path}
        process = subprocess.run(
            command, cwd=tmp_path, env=os.environ | variables, capture_output=True, text=True
        )
        assert process.returncode == 0, process.stderr
        return process.stderr

    run_cli("train", "bin-packing", "--steps", "1000000", "--out", "agent")
    bench = "bench", "bin-packing", "--policy", "agent", "--baselines", "--out", "out", "--overwrite"
    run_cli(*bench)
    assert "Compiling" not in run_cli(*bench)
    costs = pd.read_csv(tmp_path / "out/results.csv").groupby("policy")["cost"].mean()
    assert set(costs.index) == {"agent", "best-fit", "random"}
    assert costs["agent"] < 0.7 * costs["random"]

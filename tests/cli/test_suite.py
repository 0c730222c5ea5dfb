"""`cloudenvs suite` groups runs by label, and prints the scores."""

import shutil
from pathlib import Path

import pandas as pd

from cloudenvs_agents import SHIPPED_DIRECTORY


def test_labels_and_globs_give_several_runs(cloudenvs):
    for name in ("es", "ppo"):
        shutil.copy(SHIPPED_DIRECTORY / f"provisioning-{name}.safetensors", f"run-{name}.safetensors")
    policies = [
        "agent=run-*.safetensors",
        "rule=least-work",
        "rule=size-aware(skip=0.5)",
        "size-aware(skip=0.1)",
    ]
    arguments = [argument for policy in policies for argument in ("--policy", policy)]
    status, out, _ = cloudenvs(
        "suite", "provisioning", *arguments, "--no-traces", "--episodes", 2, "--out", "out"
    )
    assert status == 0
    summary = pd.read_csv("out/summary.csv", index_col="policy")
    assert list(summary["runs"][["agent", "rule", "size-aware(skip=0.1)"]]) == [2, 2, 1]
    assert f"{summary['iqm']['agent']:.3f}" in out
    assert "not the standard suite's scores" in out


def test_glob_without_a_match_is_an_error(cloudenvs):
    status, _, err = cloudenvs("suite", "provisioning", "--policy", "agent=run-*")
    assert status == 2
    assert "matches no file" in err
    assert not Path("results").exists()

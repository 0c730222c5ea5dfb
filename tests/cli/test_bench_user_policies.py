import json
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from cloudenvs import evaluate
from cloudenvs.policies.registry import list_default_policies

SOURCE = """
import os
from dataclasses import dataclass

import cloudenvs

OFFSET = 1

def select_fixed(observation, vm=0):
    return vm

@dataclass
class Cycle:
    stride: int = 1
    def reset(self):
        self.vm = 0
    def __call__(self, observation):
        self.vm = (self.vm + self.stride) % 10
        return self.vm

cycle = Cycle()
random = select_fixed

@cloudenvs.scorer
def score_first(row, context):
    return row[0] + OFFSET

def raise_error(observation):
    return 1 / 0

class Stopped(Cycle):
    episode_count = 0
    def reset(self):
        super().reset()
        self.episode_count += 1
        with open("episodes.log", "a") as log:
            log.write("x")
        if self.episode_count == 2 and "STOP" in os.environ:
            os.kill(os.getpid(), int(os.environ["STOP"]))
"""
BENCH = "bench provisioning --episodes 3"
STOPPED = "--policy random --policy mine.py:Stopped --out out"


@pytest.fixture
def run_bench(cloudenvs, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("mine.py").write_text(SOURCE)
    return lambda arguments: cloudenvs(*shlex.split(f"{BENCH} {arguments}"))


def read_rows(directory="out"):
    return pd.read_csv(f"{directory}/results.csv", converters={"cost": float})


def read_costs(policy):
    return read_rows().query("policy == @policy")["cost"].tolist()


def have_same_results(first, second):
    return Path(first, "results.csv").read_bytes() == Path(second, "results.csv").read_bytes()


def test_a_function_in_a_file_is_ranked_against_every_baseline(run_bench):
    assert run_bench("--policy 'mine.py:select_fixed(vm=2)' --out out").status == 0
    assert set(read_rows()["policy"]) == {"select_fixed(vm=2)", *list_default_policies("provisioning")}
    assert (
        read_costs("select_fixed(vm=2)") == evaluate("provisioning", lambda _: 2, episodes=3)["cost"].tolist()
    )


def test_objects_classes_and_scorers_can_run_without_baselines(run_bench):
    run_bench(
        "--policy mine.py:cycle --policy mine.py:Cycle --policy mine.py:score_first --no-baselines --out out"
    )
    assert list(read_rows()["policy"].unique()) == ["cycle", "Cycle", "score_first"]
    assert read_costs("cycle") == read_costs("Cycle")
    expected = evaluate("provisioning", lambda obs: obs["candidates"][:, 0].argmin(), episodes=3)
    assert read_costs("score_first") == pytest.approx(expected["cost"].tolist())


def test_a_policy_named_like_a_baseline_keeps_its_file_name(run_bench):
    run_bench("--policy mine.py:random --policy random --out out")
    assert list(read_rows()["policy"].unique()) == ["mine.py:random", "random"]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--policy gone.py:rule", "Cannot read gone.py"),
        ("--policy mine.py", "as in mine.py:"),
        ("--policy mine.py:select_fixd", "Did you mean 'select_fixed'?"),
        ("--policy mine.py:OFFSET", "A policy is"),
        ("--policy mine.py:select_fixed(v=1)", "Choose from: vm"),
        ("--policy syntax.py:rule", "syntax.py, line 2: SyntaxError"),
        ("--policy imports.py:rule", "imports.py, line 3: ModuleNotFoundError"),
        ("--no-baselines", "nothing to run"),
        ("--sweep lod=1,2", "Did you mean 'load'?"),
        ("--sweep load=0.5,-1", "load=-1"),
        ("--sweep load=", "1 to 100 values"),
        ("--sweep load=0.5 --set load=0.6", "both set and swept"),
        ("--rank-by p99", "Did you mean 'p99_s'?"),
        ("--rank-by cost:up", "min, max"),
        ("--resume", "needs the --out"),
    ],
)
def test_bad_requests_are_rejected_in_a_line_before_any_episode(run_bench, arguments, expected):
    Path("syntax.py").write_text("x = 1\ndef rule(:\n")
    Path("imports.py").write_text("\n\nimport not_installed\n")
    status, out, err = run_bench(arguments)
    assert (status, out, len(err.splitlines())) == (2, "", 1)
    assert expected in err
    assert not Path("results").exists()


def test_a_failed_policy_is_named_and_the_rest_are_saved(run_bench):
    status, _, err = run_bench("--policy mine.py:raise_error --policy random --seed 7 --out out")
    assert (status, set(read_rows()["policy"])) == (1, {"random"})
    assert "'raise_error' failed on seed 7" in err
    assert "failed on seed 7" in Path("out/report.html").read_text(encoding="utf-8")
    assert list(json.loads(Path("out/run.json").read_text())["failures"]["provisioning"]) == ["raise_error"]


def test_a_config_sweep_gives_the_rows_of_each_setting(run_bench):
    run_bench("--policy random --sweep load=0.5,0.8 --export --out out")
    for load in (0.5, 0.8):
        expected = evaluate("provisioning", "random", episodes=3, load=load)["cost"].tolist()
        assert read_rows().query(f"sweep == 'load={load}'")["cost"].tolist() == expected
    assert "load=0.8" in Path("out/export/provisioning-sweep.tex").read_text()


def test_a_parameter_sweep_ranks_each_value_as_a_policy(run_bench):
    run_bench("--policy mine.py:select_fixed --policy random --sweep vm=1,2 --out out")
    assert list(read_rows()["policy"].unique()) == ["select_fixed(vm=1)", "select_fixed(vm=2)", "random"]
    assert (
        read_costs("select_fixed(vm=2)") == evaluate("provisioning", lambda _: 2, episodes=3)["cost"].tolist()
    )


@pytest.mark.parametrize(
    ("metric", "best_policy"), [("throughput", "random"), ("throughput:min", "select_fixed")]
)
def test_throughput_ranks_in_descending_order_by_default(run_bench, metric, best_policy):
    out = run_bench(f"--policy mine.py:select_fixed --policy random --rank-by {metric}").out
    assert ["1", best_policy] in [line.split()[:2] for line in out.splitlines()]


def test_a_killed_run_resumes_without_repeating_finished_episodes(run_bench, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("STOP", str(int(signal.SIGKILL)))
        command = [sys.executable, "-m", "cloudenvs.cli", *f"{BENCH} {STOPPED}".split()]
        assert subprocess.run(command, check=False).returncode == -signal.SIGKILL
    with Path("out/unfinished.jsonl").open("a") as checkpoint:
        checkpoint.write('{"title": "cut sho')
    Path("episodes.log").unlink()
    assert run_bench(f"{STOPPED} --resume").status == 0
    assert Path("episodes.log").read_text() == "xx"
    assert {path.name for path in Path("out").iterdir()} == {"results.csv", "run.json", "report.html"}
    run_bench(f"{STOPPED} --out whole")
    assert have_same_results("out", "whole")


def test_an_interrupted_run_keeps_its_rows_and_resumes_only_the_same_request(run_bench, monkeypatch):
    monkeypatch.setenv("STOP", str(int(signal.SIGINT)))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # background jobs ignore it
    status, _, err = run_bench(STOPPED)
    signal.signal(signal.SIGINT, previous)
    assert (status, "--resume" in err) == (130, True)
    assert list(pd.read_csv("out/unfinished.csv")["policy"]) == ["random"] * 3 + ["Stopped"]
    checkpoint_bytes = Path("out/unfinished.jsonl").read_bytes()
    assert "Add --resume" in run_bench(STOPPED).err
    assert "differs in its command" in run_bench(f"{STOPPED} --resume --seed 1").err
    Path("mine.py").write_text(SOURCE + "OFFSET = 2\n")
    assert "differs in its policy files" in run_bench(f"{STOPPED} --resume").err
    assert Path("out/unfinished.jsonl").read_bytes() == checkpoint_bytes


def test_workers_that_lack_the_file_give_the_same_results(run_bench):
    from distributed import LocalCluster

    for vm_index in (1, 2):
        Path(f"v{vm_index}").mkdir()
        Path(f"v{vm_index}/helper.py").write_text(f"def get_vm(): return {vm_index}\n")
        Path(f"v{vm_index}/policy.py").write_text("import helper\ndef rule(o): return helper.get_vm()\n")
    policies = (
        "--policy mine.py:select_fixed --policy mine.py:cycle --policy mine.py:score_first --policy random"
    )
    policies += " --policy v1/policy.py:rule --policy v2/policy.py:rule"
    Path("mine.py").write_text(SOURCE + "open(__file__, 'w').close()\n")  # empties itself once read
    with LocalCluster(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        outcome = run_bench(f"{policies} --scheduler {cluster.scheduler_address} --out remote")
        assert cluster.scheduler.n_tasks >= 12
    assert outcome.status == 0, outcome.err
    Path("mine.py").write_text(SOURCE)
    run_bench(f"{policies} --out local")
    assert have_same_results("remote", "local")

import json
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cloudenvs import evaluate, load_trace
from cloudenvs.cli.console import show_progress_bar
from cloudenvs.cli.ranking import ResultPrinter
from cloudenvs.jit.cache import compile_entry_point
from cloudenvs.policies.registry import list_default_policies
from helpers.result_factories import make_result, make_table

POLICIES = ["random", "earliest-finish"]
QUICK_BENCH = ("bench", "provisioning", "--policy", POLICIES[0], "--policy", POLICIES[1], "--episodes", 3)


def write_trace(path, seed=0):
    rng = np.random.default_rng(seed)
    Path(path).parent.mkdir(exist_ok=True)
    jobs = {"arrival": rng.exponential(1, 200).cumsum(), "duration": rng.exponential(5, 200)}
    pd.DataFrame(jobs).to_csv(path, index=False)
    return path


def read_run_json(directory):
    return json.loads(Path(directory, "run.json").read_text())


def parse_ranked_rows(out):
    """Return the cells of each numbered row of the first table."""
    rows = []
    for cells in map(str.split, out.splitlines()):
        if cells[:1] == [str(len(rows) + 1)]:
            rows.append(cells)
    return rows


def test_bench_ranks_every_baseline_within_80_columns(cloudenvs):
    status, out, _ = cloudenvs("bench", "provisioning", "--episodes", 4)
    (directory,) = Path("results").iterdir()
    means = pd.read_csv(directory / "results.csv").groupby("policy")["cost"].mean()
    rows = parse_ranked_rows(out)
    assert status == 0
    assert {row[1] for row in rows} == set(list_default_policies("provisioning"))
    assert means[[row[1] for row in rows]].is_monotonic_increasing
    assert [float(row[2].replace(",", "")) for row in rows] == pytest.approx(sorted(means), rel=0.005)
    assert max(map(len, out.splitlines())) <= 80
    assert "…" not in out
    assert {path.name for path in directory.iterdir()} == {"results.csv", "run.json", "report.html"}


def test_results_are_those_of_evaluate(cloudenvs):
    cloudenvs(*QUICK_BENCH, "--seed", 7, "--set", "load=0.5", "--threads", 2, "--out", "out")
    written = pd.read_csv("out/results.csv").drop(columns="environment")
    pd.testing.assert_frame_equal(written, evaluate("provisioning", POLICIES, episodes=3, seed=7, load=0.5))
    recorded = read_run_json("out")["environments"]["provisioning"]
    assert (recorded["seeds"], recorded["config"]["load"]) == ([7, 8, 9], 0.5)


def test_the_recorded_command_reproduces_the_results(cloudenvs):
    trace = write_trace("<script> [red].csv")
    out = cloudenvs(*QUICK_BENCH, "--seed", 5, "--trace", trace, "--set", "load=null", "--out", "first").out
    assert f"describe the trace {trace} alone" in " ".join(out.split())
    record = read_run_json("first")
    assert record["traces"][0]["checksum"] == load_trace(trace).checksum
    assert record["environments"]["provisioning"]["config"]["load"] is None
    assert "<script>" not in Path("first/report.html").read_text(encoding="utf-8")

    cloudenvs(*shlex.split(record["command"])[1:], "--out", "second")
    assert Path("second/results.csv").read_bytes() == Path("first/results.csv").read_bytes()


def test_traces_with_one_file_name_get_distinct_names(cloudenvs):
    paths = [write_trace("mon/jobs.csv", 1), write_trace("tue/jobs.csv", 2)]
    out = cloudenvs(*QUICK_BENCH, "--trace", paths[0], "--trace", paths[1], "--out", "out").out
    assert "The sample is the 2 traces" in out
    assert list(pd.read_csv("out/results.csv")["trace"].unique()) == paths


def test_out_is_overwritten_only_when_asked(cloudenvs):
    Path("out").mkdir()
    Path("out/results.csv").write_text("earlier")
    status, out, err = cloudenvs(*QUICK_BENCH, "--out", "out")
    assert (status, out, Path("out/results.csv").read_text()) == (2, "", "earlier")
    assert "--overwrite" in err
    assert cloudenvs(*QUICK_BENCH, "--out", "out", "--overwrite").status == 0
    assert len(pd.read_csv("out/results.csv")) == 6


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("provisioning provisoning", "Did you mean 'provisioning'?"),
        ("provisioning --policy random --policy [red]", "Unknown policy '[red]'"),
        ("provisioning --policy nope", "earliest-finish"),
        ("provisioning --scenario huge", "paper, default, large"),
        ("provisioning --set lod=0.5", "Did you mean 'load'?"),
        ("provisioning --set seed=1", "Unknown config key 'seed'"),
        ("provisioning --set threads=2", "Unknown config key 'threads'"),
        ("provisioning --set load=-1", "load=-1"),
        ("provisioning --set load=NaN", "load=nan"),
        ("provisioning --set load", "key=value"),
        ("provisioning --episodes 0", "episodes must be an integer from 1"),
        ("provisioning --seed -1", "seed must be an integer from 0"),
        ("provisioning --threads 0", "threads must be an integer from 1"),
        ("provisioning --trace missing.csv", "missing.csv"),
        ("provisioning --trace bad.csv", "arrival"),
        ("provisioning --trace-format google", "google2011"),
        ("provisioning --trace good.csv --trace ./good.csv", "same trace"),
        ("provisioning --out good.csv", "is not a directory"),
    ],
)
def test_bad_input_gets_one_line_and_writes_nothing(cloudenvs, arguments, expected):
    write_trace("good.csv")
    Path("bad.csv").write_text("x,y\n1,2\n")
    status, out, err = cloudenvs("bench", *arguments.split())
    assert (status, out) == (2, "")
    assert expected in err
    assert len(err.strip().splitlines()) == 1
    assert sorted(path.name for path in Path().iterdir()) == ["bad.csv", "good.csv"]


def test_measurements_survive_a_report_that_cannot_be_written(cloudenvs):
    Path("out/report.html").mkdir(parents=True)
    status, _, err = cloudenvs(*QUICK_BENCH, "--out", "out", "--overwrite")
    assert status == 2
    assert "Cannot write" in err
    assert len(pd.read_csv("out/results.csv")) == 6


def test_markup_in_policy_names_stays_text_in_the_terminal(capsys):
    names = ["<script>", "[red]", "[/]", ":smile:", "=1+1"]
    ResultPrinter().show_result(
        make_result(make_table({name: [i, i + 1] for i, name in enumerate(names)})), []
    )
    assert [row[1] for row in parse_ranked_rows(capsys.readouterr().out)] == names


def test_compiling_is_announced_only_when_it_happens(capsys, monkeypatch, tmp_path):
    def double_number(number):
        return 2 * number

    monkeypatch.setenv("CLOUDENVS_CACHE", str(tmp_path))
    for announcements in (1, 0):
        with show_progress_bar("provisioning"):
            compile_entry_point("double_number", double_number, int)
        assert capsys.readouterr().err.count("Compiling") == announcements


def test_the_google_trace_ranks_every_baseline(cloudenvs, shared):
    trace = ("--trace", shared / "traces/google2011/task_events", "--trace-format", "google2011")
    out = cloudenvs("bench", "provisioning", *trace, "--episodes", 5).out
    assert "89,314 tasks, mean duration 1062.716684 s" in out
    assert {row[1] for row in parse_ranked_rows(out)} == set(list_default_policies("provisioning"))


def test_a_closed_pipe_loses_no_results(tmp_path):
    command = [sys.executable, "-m", "cloudenvs.cli", *map(str, QUICK_BENCH), "--out", tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 0
    assert len(pd.read_csv(tmp_path / "results.csv")) == 6

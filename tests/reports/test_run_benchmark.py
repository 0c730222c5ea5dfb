"""`cloudenvs.run_benchmark`, the function behind `cloudenvs bench`."""

import json
import re
from base64 import b64decode
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pandas as pd
import pytest

import cloudenvs
from cloudenvs import registry
from cloudenvs.cli import main
from cloudenvs.engine.rule import FirstValid
from cloudenvs.policies.registry import get_paper_policy

ID = "cloudenvs/Provisioning-v0"
POLICIES = ["random", "earliest-finish"]
JOBS = cloudenvs.Jobs(np.arange(100), np.arange(100) % 7 + 1)


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_normalized_files(directory):
    """Return each file's text, with figures decoded, and without timestamps and Matplotlib's random ids."""
    texts = {}
    for path in Path(directory).iterdir():
        text = re.sub(r"base64,([^\"]+)", lambda match: b64decode(match[1]).decode(), path.read_text("utf-8"))
        texts[path.name] = re.sub(
            r"\d{4}-\d\d-\d\d[T ][\d:.]+|(?<=[#\"])[a-zA-Z]\w*?[0-9a-f]{10}\b", "", text
        )
    return texts


def test_run_benchmark_writes_the_same_files_as_bench():
    pd.DataFrame({"when": JOBS.arrival, "duration": JOBS.duration}).to_csv("jobs.csv", index=False)
    trace = {"trace": "jobs.csv", "columns": {"arrival": "when"}, "split": "test"}
    run = cloudenvs.run_benchmark(
        ID, POLICIES, 2, output_directory="python", sweep={"load": [0.5]}, vms=4, **trace
    )
    command = (
        "bench provisioning --policy random --policy earliest-finish --episodes 2 --sweep load=0.5 "
        "--set vms=4 --trace jobs.csv --columns arrival=when --split test --out cli"
    )
    with pytest.raises(SystemExit, match="0"):
        main(command.split())
    assert read_normalized_files("python") == read_normalized_files("cli")
    pd.testing.assert_frame_equal(run.table, pd.read_csv("cli/results.csv"))


def test_without_an_output_directory_nothing_is_written_or_printed(capsys):
    policies, traces = {"first": lambda observation: 0, "baseline": "random"}, {"log": JOBS}
    table = cloudenvs.run_benchmark(ID, policies, 2, trace=traces, sweep={"vms": np.array([3, 5])}).table
    for vm_count in (3, 5):
        expected = cloudenvs.evaluate(ID, policies, 2, trace=traces, vms=vm_count)
        assert (
            table[table["sweep"] == f"vms={vm_count}"][expected.columns]
            .reset_index(drop=True)
            .equals(expected)
        )
    assert not list(Path().iterdir())
    assert capsys.readouterr() == ("", "")


def test_a_machines_file_is_not_read_again_while_episodes_run():
    Path("vms.csv").write_text("speed,count\n1,2\n3,1\n")

    run = cloudenvs.run_benchmark(
        ID,
        POLICIES,
        2,
        machines="vms.csv",
        sweep={"load": [0.5, 0.9]},
        on_start=lambda _: Path("vms.csv").unlink(missing_ok=True),
    )
    assert [result.config["machines"] for result in run.results] == [{"speed": [1, 1, 3]}] * 2


def test_a_run_interrupted_within_a_trace_resumes_with_the_missing_episodes(monkeypatch):
    monkeypatch.setattr("cloudenvs.reports.benchmark.render_report_html", lambda run: "")
    traces = {part: cloudenvs.split_trace(JOBS, part) for part in ("train", "test")}
    arguments = {"episodes": 3, "trace": traces, "output_directory": "out", "resume": True}

    def interrupt_run(label, finished_count, total_count):
        if finished_count == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cloudenvs.run_benchmark(ID, POLICIES, progress=interrupt_run, **arguments)
    assert pd.read_csv("out/unfinished.csv")["trace"].tolist() == ["train"] * 3 + ["test"]
    counts = []
    run = cloudenvs.run_benchmark(
        ID, POLICIES, progress=lambda _, count, __: counts.append(count), **arguments
    )
    assert counts[0] == 4
    assert run.results[0].table.equals(cloudenvs.evaluate(ID, POLICIES, 3, trace=traces))


def test_a_registered_environment_needs_no_baseline_bound_or_trace_type(monkeypatch):
    optional = {
        "compute_lower_bound": None,
        "load_renderer": None,
        "trace_type": None,
        "resample_future": None,
    }
    definition = replace(registry.load_definition(ID), name="minimal", **optional)
    for table in (registry.ENVIRONMENTS, registry.REGISTERED_POLICIES, registry._loaders):
        monkeypatch.setitem(table, "minimal", None)  # removed again after the test
    monkeypatch.setitem(gymnasium.registry, "cloudenvs/Minimal-v0", None)
    cloudenvs.register_env(definition)
    assert (cloudenvs.list_policies("minimal"), get_paper_policy("minimal")) == (["random"], None)
    cloudenvs.register_env(definition, {"first": cloudenvs.PolicySpec(FirstValid, "The first VM")})
    cloudenvs.run_benchmark("minimal", episodes=2, output_directory="out")
    record = json.loads(Path("out/run.json").read_text())["environments"]["minimal"]
    assert (record["policies"], record["mean_lower_bound"]) == (["first", "random"], None)
    with pytest.raises(cloudenvs.InputError, match="takes no trace"):
        cloudenvs.run_benchmark("minimal", trace=JOBS)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sweep": {"load": [0.5], "vms": [3]}}, "varies one key"),
        ({"sweep": {"load": 0.5}}, "needs a list of values"),
        ({"export": True}, "need an output_directory"),
        ({"trace": []}, "at least one trace"),
        ({"trace": JOBS, "interval": 60}, "apply to a path"),
        ({"policies": []}, "at least one policy"),
    ],
)
def test_invalid_arguments_are_rejected(arguments, message):
    with pytest.raises(cloudenvs.InputError, match=message):
        cloudenvs.run_benchmark(ID, **arguments)

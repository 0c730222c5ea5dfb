"""An agent is tested on trace rows that it has not seen, or the output says otherwise."""

import json
import pickle
import re
import shlex
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cloudenvs import InputError, load_trace, run_benchmark, split_trace
from cloudenvs.traces.provenance import SeenTrace
from cloudenvs_agents import SHIPPED_DIRECTORY, storage
from cloudenvs_agents.agent import Agent
from cloudenvs_agents.checkpoint import FORMAT, VERSION
from cloudenvs_agents.training import train

pytestmark = pytest.mark.xdist_group("provisioning")
ENVIRONMENT = ("provisioning", "--set", "jobs=30", "--threads", 1)
TRAIN = ("train", *ENVIRONMENT, "--minutes", 0.0001)
TRACE = ("--trace", "jobs.csv")


@pytest.fixture(autouse=True)
def jobs(cloudenvs):
    random = np.random.default_rng(0)
    columns = {"arrival": random.exponential(1, 1000).cumsum(), "duration": random.exponential(5, 1000)}
    pd.DataFrame(columns).to_csv("jobs.csv", index=False)
    return load_trace("jobs.csv")


@pytest.fixture
def run_bench(cloudenvs):
    def run(agent, *options):
        """Return the standard output, and the trace's record in run.json."""
        policy = ("--policy", agent, "--no-baselines", "--episodes", 1)
        status, out, err = cloudenvs(
            "bench", *ENVIRONMENT, *TRACE, *policy, *options, "--out", "out", "--overwrite"
        )
        assert status == 0, err
        return out, json.loads(Path("out/run.json").read_text())["traces"][0]

    return run


def test_bench_defaults_to_the_test_part_and_counts_seen_rows_elsewhere(cloudenvs, run_bench, jobs):
    cloudenvs(*TRAIN, *TRACE, "--out", "run")
    test_part, validation_part = split_trace(jobs, "test"), split_trace(jobs, "validation")
    out, record = run_bench("run")
    assert "Using the test part" in out
    assert "not held out" not in out
    assert record["checksum"] == test_part.checksum
    for part, row_count in (("validation", len(validation_part)), ("all", len(jobs) - len(test_part))):
        out, record = run_bench("run", "--split", part)
        expected = f"not held out: run was trained or validated on {row_count} of these tasks"
        assert expected in out
        assert expected in record["summary"]


def test_an_agent_that_never_saw_the_trace_runs_on_all_of_it(run_bench, jobs):
    assert run_bench("es")[1]["checksum"] == jobs.checksum


def test_a_part_that_was_trained_on_is_not_offered_as_a_test(cloudenvs, run_bench):
    out = cloudenvs(*TRAIN, *TRACE, "--split", "test", "--out", "run").out
    assert shlex.split(out)[-2:] == ["--split", "validation"]
    assert "not held out" in run_bench("run", "--split", "test")[0]
    out = cloudenvs(*TRAIN, *TRACE, "--split", "all", "--out", "whole").out
    assert "test it on another trace" in out
    assert "fresh" not in out
    assert "not held out" in run_bench("whole")[0]


def test_a_split_made_in_python_decides_the_test_part(run_bench, jobs):
    arguments = {"shares": (0.5, 0.1, 0.4), "seed": 3}
    part = pickle.loads(pickle.dumps(split_trace(jobs, "train", **arguments)))
    nested_part = split_trace(part, "train", seed=9)
    train("provisioning", trace=nested_part, out="run", minutes=0.0001, threads=1, jobs=30)
    assert run_bench("run")[1]["checksum"] == split_trace(jobs, "test", **arguments).checksum
    row_count = np.isin(split_trace(jobs, "test").arrival, nested_part.arrival).sum()
    assert f"on {row_count} of these tasks" in run_bench("run", "--split", "test")[0]


def test_seen_rows_survive_a_warm_start_and_a_resume(cloudenvs, run_bench, jobs):
    cloudenvs(*TRAIN, *TRACE, "--out", "first")
    cloudenvs(*TRAIN, "--warm-start", "first", "--out", "second")
    assert run_bench("second")[1]["checksum"] == split_trace(jobs, "test").checksum
    expected = Agent.load("first/agent.safetensors").seen_traces
    Agent.load(SHIPPED_DIRECTORY / "provisioning-es.safetensors").save("first/agent.safetensors")
    checkpoint_path = Path("second/checkpoint.safetensors")
    seconds = pd.read_csv("second/curve.csv")["seconds"].iloc[-1]
    assert (
        cloudenvs(
            *TRAIN, "--warm-start", "first", "--out", "second", "--minutes", (seconds + 0.2) / 60
        ).status
        == 0
    )
    header = storage.load_arrays(checkpoint_path, FORMAT, VERSION)[1]
    assert header["curve"][-1][0] > seconds
    assert tuple(map(SeenTrace.from_json, header["traces"])) == expected


def test_an_agent_file_with_only_its_parts_checksum_is_recognized(run_bench, jobs):
    agent = Agent.load(SHIPPED_DIRECTORY / "provisioning-es.safetensors")
    replace(agent, training={"trace": split_trace(jobs, "train").checksum}).save("old.safetensors")
    assert run_bench("old.safetensors")[1]["checksum"] == split_trace(jobs, "test").checksum


def test_a_run_is_not_resumed_with_other_validation_rows(cloudenvs):
    cloudenvs(*TRAIN, *TRACE, "--out", "run")
    status, _, err = cloudenvs(*TRAIN, *TRACE, "--split", "train", "--out", "run")
    assert (status, "another validation_trace" in err) == (2, True)


def test_tune_prints_only_the_policy_on_standard_output(cloudenvs):
    status, out, err = cloudenvs("tune", *ENVIRONMENT, "size-aware", *TRACE, "--minutes", 0.0001)
    assert status == 0
    assert re.fullmatch(r"size-aware\(.*\)\n", out)
    assert "1,000 tasks" in err


def test_a_variant_with_the_whole_training_trace_is_refused(jobs):
    train("provisioning", trace=jobs, steps=100, out="run", jobs=30)
    run_agent = partial(run_benchmark, "provisioning", ["run"], 1, baselines=False, jobs=30)
    test_part = split_trace(jobs, "test")
    message = rf"variants\[1\] is not held out: run .* on {1000 - len(test_part.arrival)} of these tasks"
    with pytest.raises(InputError, match=message):
        run_agent(variants=[{}, {"trace": jobs}])
    assert len(run_agent(variants=[{}, {"trace": test_part}]).table) == 1

import shlex
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from cloudenvs.policies.registry import find_policy
from cloudenvs.traces import load_trace, split_trace
from cloudenvs_agents.agent import Agent

TRAIN = ("train", "provisioning", "--threads", "1", "--out", "run")
WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from cloudenvs.cli import main; main()"


def start_without_torch(*arguments):
    command = [sys.executable, "-c", WITHOUT_TORCH, *arguments]
    return subprocess.Popen(
        command,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(
            signal.SIGINT, signal.default_int_handler
        ),  # background jobs ignore it
    )


def test_training_ends_with_a_command_that_benches_the_agent(cloudenvs):
    status, out, err = cloudenvs(*TRAIN, "--minutes", 0.01, "--set", "load=0.6")
    assert status == 0
    assert "vs fvpre" in err
    assert Image.open("run/curve.png").format == "PNG"
    assert cloudenvs(*shlex.split(out.splitlines()[-1])[1:], "--episodes", 2, "--out", "bench").status == 0
    assert "run/agent.safetensors" in set(pd.read_csv("bench/results.csv")["policy"])
    assert "load=0.6" in Path("bench/run.json").read_text()


@pytest.mark.parametrize(("stop", "status"), [(signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 130)])
def test_pg_needs_no_pytorch_and_resumes_after_being_stopped(cloudenvs, stop, status):
    with start_without_torch(*TRAIN, "--minutes", "10") as process:
        validation_lines = (line for line in process.stderr if "M steps" in line)
        next(validation_lines), next(validation_lines)
        process.send_signal(stop)
        process.communicate()
    assert process.returncode == status
    before = pd.read_csv("run/curve.csv")
    outcome = cloudenvs(*TRAIN, "--minutes", (before["seconds"].iloc[-1] + 0.5) / 60)
    after = pd.read_csv("run/curve.csv")
    assert (outcome.status, "Resuming" in outcome.err) == (0, True)
    pd.testing.assert_frame_equal(after[: len(before)], before)
    assert after["steps"].iloc[-1] > before["steps"].iloc[-1] > 0


@pytest.mark.parametrize("options", [("--algo", "ppo"), ("--warm-start", "size-aware")])
def test_an_option_that_needs_pytorch_names_the_extra_when_it_is_missing(cloudenvs, options):
    process = start_without_torch(*TRAIN, *options)
    assert "its [train] extra" in process.communicate()[1]
    assert process.returncode == 2
    assert not Path("run").exists()


def test_a_trace_is_trained_on_its_training_part_and_benched_on_its_test_part(cloudenvs):
    random = np.random.default_rng(0)
    jobs = {"arrival": random.exponential(1, 8000).cumsum(), "duration": random.exponential(5, 8000)}
    pd.DataFrame(jobs).to_csv("jobs.csv", index=False)
    status, out, _ = cloudenvs(*TRAIN, "--minutes", 0.001, "--trace", "jobs.csv")
    assert status == 0
    assert out.strip().endswith("--trace jobs.csv --split test")
    expected = split_trace(load_trace("jobs.csv"), "train").checksum
    assert Agent.load("run/agent.safetensors").training["trace"] == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--algo", "dqn"), "pg, es, ppo"),
        (("--minutes", "nan"), "minutes must be above 0"),
        (("--layer-widths", "wide"), "two integers"),
        (("--hyperparameter", "horizon"), "key=number"),
        (("--variants", "missing.json"), "missing.json"),
        (("--seed", "-1"), "seed"),
        (("--threads", "0"), "threads"),
        (("--warm-start", "size-awar"), "size-aware"),
        (("--split", "train"), "add --trace"),
    ],
)
def test_bad_options_are_rejected_before_anything_is_written(cloudenvs, options, message):
    status, _, err = cloudenvs(*TRAIN, *options)
    assert (status, message in err) == (2, True)
    assert not Path("run").exists()


def test_tune_prints_a_policy_that_bench_takes(cloudenvs):
    status, out, _ = cloudenvs("tune", "provisioning", "size-aware", "--minutes", 0.01, "--threads", 1)
    assert status == 0
    assert out.startswith("size-aware(")
    assert find_policy("provisioning", out.strip()).parameters

import json
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from cloudenvs import Jobs, Usage, split_trace

QUICK = ("--policy", "random", "--episodes", 1)


@pytest.fixture
def run_and_reproduce(cloudenvs):
    """Run a benchmark, check that its recorded command gives the same, and return its record and output."""

    def run_bench(arguments):
        first = cloudenvs("bench", *arguments.split(), *QUICK, "--out", "first")
        assert first.status == 0, first.err
        record = json.loads(Path("first/run.json").read_text())
        cloudenvs(*shlex.split(record["command"])[1:], "--out", "second")
        assert Path("second/results.csv").read_bytes() == Path("first/results.csv").read_bytes()
        return record, first.out

    return run_bench


def test_columns_split_and_machines_are_used_and_recorded(run_and_reproduce):
    rows = np.arange(200)
    pd.DataFrame({"when": rows, "how_long": rows % 7 + 1}).to_csv("log.csv", index=False)
    Path("vms.csv").write_text("speed,count\n1,2\n3,1\n")
    record, _ = run_and_reproduce(
        "provisioning --trace log.csv --columns arrival=when,duration=how_long --split test "
        "--machines vms.csv"
    )
    (trace,) = record["traces"]
    assert trace["checksum"] == split_trace(Jobs(rows, rows % 7 + 1), "test").checksum
    assert trace["options"] == {"columns": {"arrival": "when", "duration": "how_long"}, "split": "test"}
    assert record["environments"]["provisioning"]["config"]["machines"] == {"speed": [1, 1, 3]}


def test_a_usage_trace_runs_the_environments_that_replay_usage(run_and_reproduce):
    Path("cpu.csv").write_text("web,db\n10,20\n30,40\n")
    record, out = run_and_reproduce("--trace cpu.csv --trace-format usage-csv --interval 60")
    assert "Running the environments that replay usage: thermal-migration." in out
    assert list(record["environments"]) == ["thermal-migration"]
    assert record["traces"][0]["checksum"] == Usage([[0.1, 0.3], [0.2, 0.4]], 60).checksum
    assert record["traces"][0]["options"] == {"interval": 60}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("--split test", "--split applies to a trace"),
        ("--interval 60", "--interval applies to a trace"),
        ("--trace jobs.csv --split dev", "train, validation, test"),
        ("--trace jobs.csv --columns arrival", "key=value"),
        ("--trace jobs.csv --columns arrival=a --columns arrival=b", "both 'a' and 'b'"),
        ("--machines a.csv --set machines=b.csv", "not both"),
    ],
)
def test_options_that_cannot_apply_are_rejected(cloudenvs, arguments, expected):
    status, out, err = cloudenvs("bench", "provisioning", *arguments.split())
    assert (status, out) == (2, "")
    assert expected in err


def test_the_table_shows_cloudsims_published_values_in_full(cloudenvs, shared):
    trace = ("--trace", shared / "traces/planetlab/20110303.tar.gz", "--trace-format", "planetlab")
    run = ("--scenario", "cloudsim", "--policy", "lr-mmt", "--episodes", 1)
    assert {"163.48", "27,859"} <= set(cloudenvs("bench", "thermal-migration", *trace, *run).out.split())

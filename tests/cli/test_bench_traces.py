import json
from pathlib import Path

import pandas as pd


def test_a_readers_warning_is_one_plain_line(cloudenvs):
    Path("jobs.csv").write_text("arrival,duration,runtime\n0,5,6\n")
    status, _, err = cloudenvs("bench", "provisioning", "--trace", "jobs.csv", "--trace", "missing.csv")
    assert status == 2
    assert err.strip().startswith("Warning: jobs.csv: read duration from the column 'duration'")
    assert len(err.strip().splitlines()) == 2


def test_a_directory_of_days_is_a_trace_a_day(cloudenvs):
    for day in (1, 2):
        Path(f"days/day{day}").mkdir(parents=True)
        Path(f"days/day{day}/vm").write_text(f"{day}\n20\n30\n")
    trace = ("--trace", "days", "--trace-format", "planetlab")
    outcome = cloudenvs(
        "bench", "thermal-migration", *trace, "--policy", "random", "--episodes", 1, "--out", "out"
    )
    assert outcome.status == 0, outcome.err
    assert list(pd.read_csv("out/results.csv")["trace"]) == ["day1", "day2"]
    assert [each["path"] for each in json.loads(Path("out/run.json").read_text())["traces"]] == ["days"] * 2


def test_reader_options_reach_the_trace_and_the_machines(cloudenvs):
    Path("jobs.csv").write_text("start,end\n1793613600000,1793613690000\n1793613800000,1793613830000\n")
    Path("hosts.csv").write_text("Rate,Nodes\n2,3\n")
    arguments = "bench provisioning --trace jobs.csv --machines hosts.csv --policy random --out out"
    assert "--time-unit" in cloudenvs(*arguments.split(), "--machine-columns", "speed=Rate,count=Nodes").err
    outcome = cloudenvs(
        *arguments.split(), "--machine-columns", "speed=Rate,count=Nodes", "--time-unit", "ms"
    )
    assert outcome.status == 0, outcome.err
    assert "2 tasks, mean duration 60.000000 s" in outcome.out
    assert json.loads(Path("out/run.json").read_text())["traces"][0]["options"] == {"time_unit": "ms"}

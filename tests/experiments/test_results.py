import csv
import io
import json
from dataclasses import replace

import numpy as np
import pytest

from cloudenvs.experiments import results
from cloudenvs.experiments.results import Run, Sweep, TraceRecord
from helpers.result_factories import make_result, make_table


def read_csv_rows(*case_results):
    return list(
        csv.DictReader(io.StringIO(results.format_rows_csv([Run("", case_results).table]), newline=""))
    )


def test_csv_keeps_every_digit():
    costs = np.random.default_rng(0).normal(size=20)
    assert [float(row["cost"]) for row in read_csv_rows(make_result(make_table({"a": costs})))] == list(costs)


@pytest.mark.parametrize("name", ["=1+1", "+1", "-1+1", "@SUM(A1)", "\t=1+1"])
def test_names_that_look_like_formulas_stay_text_in_csv(name):
    (row,) = read_csv_rows(make_result(make_table({name: [-1]}, trace=name)))
    assert (row["policy"], row["trace"], row["cost"]) == (f"'{name}", f"'{name}", "-1.0")


@pytest.mark.parametrize("name", ["round-robin", 'f(a=1, b="x")', "two\nlines", "two\r=lines"])
def test_other_names_round_trip_through_csv(name):
    assert [row["policy"] for row in read_csv_rows(make_result(make_table({name: [1]})))] == [name]


def test_environments_share_one_csv():
    first, second = read_csv_rows(
        make_result(make_table({"a": [1]})),
        make_result(make_table({"b": [2]}).assign(energy=5.0), "consolidation"),
    )
    assert list(first)[:4] == ["environment", "policy", "kind", "seed"]
    assert (first["environment"], first["energy"]) == ("provisioning", "")
    assert (second["environment"], second["energy"]) == ("consolidation", "5.0")


def test_run_json_records_what_a_rerun_needs():
    trace = TraceRecord("day", "day.csv", "jobs-csv", "abc123", "3 tasks")
    record = json.loads(
        results.format_run_json(Run("cloudenvs bench", [make_result(make_table({"a": [1, 2]}))], [trace]))
    )
    assert (record["format_version"], record["command"]) == (1, "cloudenvs bench")
    assert record["versions"]["numpy"] == np.__version__
    assert record["traces"][0]["checksum"] == "abc123"
    assert record["environments"]["provisioning"] == {
        "reference": None,
        "simulation": [],
        "variants": [],
        "id": "cloudenvs/Provisioning-v0",
        "scenario": "default",
        "config": {"load": 0.9},
        "policies": ["a"],
        "seeds": [0, 1],
        "ranked_by": "cost:min",
        "mean_lower_bound": None,
    }


def test_run_table_labels_each_row_with_its_environment_and_sweep():
    result = make_result(make_table({"a": [1, 2]}))
    table = Run("", [replace(result, sweep=Sweep("load", value)) for value in ("0.5", "0.9")]).table
    assert list(table)[:3] == ["environment", "sweep", "policy"]
    assert table["sweep"].to_dict() == {0: "load=0.5", 1: "load=0.5", 2: "load=0.9", 3: "load=0.9"}

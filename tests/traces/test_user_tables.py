"""Jobs, usage, machines and VM sizes go through one reader."""

import logging
from datetime import datetime, timedelta

import duckdb
import numpy as np
import openpyxl
import pandas as pd
import pytest

from cloudenvs import InputError, load_machines, load_trace, load_vm_sizes
from cloudenvs.traces.parsing import sheet


def load_jobs(source, **options):
    jobs = load_trace(source, **options)
    return [jobs.arrival.tolist(), jobs.duration.tolist()]


def load_usage(source, **options):
    return load_trace(source, "usage-csv", **options).utilization.tolist()


def load_machine_values(source, **options):
    return load_machines(source, **options).to_numpy().T.tolist()


def load_size_values(source, **options):
    return [list(values) for values in load_vm_sizes(source, **options)[:3]]


# The loader, a table, the column to rename, and the expected values.
CASES = {
    "jobs": (
        load_jobs,
        {"name": ["a", "b"], "arrival": [0, 60], "duration": [1.5, 9]},
        "arrival",
        [[0, 60], [1.5, 9]],
    ),
    "wide": (load_usage, {"time": [0, 60], "web": [10, 12.5]}, "time", [[0.1, 0.125]]),
    "long": (load_usage, {"vm": ["web", "web"], "time": [0, 60], "cpu": [10, 12.5]}, "vm", [[0.1, 0.125]]),
    "machines": (
        load_machine_values,
        {"name": ["a", "b"], "cpu": [4, 8], "idle_w": [85.5, 90]},
        "cpu",
        [[4, 8], [85.5, 90]],
    ),
    "sizes": (
        load_size_values,
        {"name": ["a", "b"], "cores": [1, 2], "memory": [0.5, 4]},
        "memory",
        [["a", "b"], [1, 2], [512, 4096]],
    ),
}


@pytest.fixture
def write_csv(tmp_path):
    def write_text(text):
        (tmp_path / "table.csv").write_text(text, encoding="utf-8")
        return tmp_path / "table.csv"

    return write_text


@pytest.mark.parametrize("kind", CASES)
def test_every_kind_of_table_loads_from_every_kind_of_source(tmp_path, write_csv, kind):
    load_values, columns, renamed, expected = CASES[kind]
    frame = pd.DataFrame(columns)
    with_totals = pd.concat(
        [frame, pd.DataFrame([["Total", *[70] * (len(columns) - 1)]], columns=frame.columns)]
    )
    duckdb.from_df(frame).write_parquet(str(tmp_path / "table.parquet"))
    with pd.ExcelWriter(tmp_path / "table.xlsx") as workbook:
        pd.DataFrame({"Exported in March": []}).to_excel(workbook, sheet_name="Notes", index=False)
        with_totals.to_excel(workbook, index=False, startrow=2, startcol=1)
    text = with_totals.rename(columns=lambda name: name.replace("_", " ").title()).to_csv(index=False)
    for source in (
        frame,
        tmp_path / "table.parquet",
        tmp_path / "table.xlsx",
        write_csv(f"# Exported\n# {text}"),
    ):
        assert load_values(source) == expected, source
    assert load_values(frame.rename(columns={renamed: "Mine"}), columns={renamed: "mine"}) == expected


def test_a_workbooks_dates_and_durations_are_read_as_displayed(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Arrival", "Duration"])
    workbook.active.append([datetime(2026, 3, 4), timedelta(seconds=94637)])
    workbook.active.append([datetime(2026, 3, 4, 0, 1), timedelta(seconds=90)])
    workbook.save(tmp_path / "jobs.xlsx")
    assert load_jobs(tmp_path / "jobs.xlsx") == [[0, 60], [94637, 90]]
    workbook.copy_worksheet(workbook.active)
    workbook.save(tmp_path / "jobs.xlsx")
    with pytest.raises(InputError, match="worksheets 'Sheet', 'Sheet Copy'"):
        load_trace(tmp_path / "jobs.xlsx")


@pytest.mark.parametrize(("limit", "message"), [("MB", "the limit is"), ("CELL_COUNT", "spans over")])
def test_a_workbook_past_a_limit_is_rejected(tmp_path, monkeypatch, limit, message):
    pd.DataFrame({"speed": [1]}).to_excel(tmp_path / "hosts.xlsx")
    monkeypatch.setattr(sheet, f"MAX_WORKBOOK_{limit}", 0.001)
    with pytest.raises(InputError, match=message):
        load_machines(tmp_path / "hosts.xlsx")


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("arrival,duration\n1793613600000,90s\n1793613660000,1m", {"time_unit": "ms"}, [90, 60]),
        ("arrival,duration\n0,1.5\n1,1", {"time_unit": "min"}, [90, 60]),
        ("arrival (min),runtime_ms\n0,90000\n1,60000", {}, [90, 60]),
        ("arrival,duration\nmin,ms\n0,90000\n1,60000", {}, [90, 60]),
        ("arrival,took\n0,1.5\n60,1", {"columns": {"duration": "took (min)"}}, [90, 60]),
        (
            "Start Time,End Time\n2026-03-04 09:00,2026-03-04 09:01:30\n2026-03-04 09:01,2026-03-04 09:02",
            {},
            [90, 60],
        ),
        ("arrival,duration,end_date,end_time\n0,90,a,b\n60,60,a,b", {}, [90, 60]),
        ("arrival,start,end\n0,10,100\n60,60,120", {}, [90, 60]),
        (
            "Start,End\n1793613600000000,1793613690000000\n1793613660000000,1793613720000000",
            {"columns": {"arrival": "Start", "end": "End"}, "time_unit": "us"},
            [90, 60],
        ),
        ('arrival,duration\n0,"1,250"\n60,12.5', {}, [1250, 12.5]),
        ("arrival_ms,duration\n1793613600000,500\n1793613660000,250", {"time_unit": "ms"}, [0.5, 0.25]),
        ("arrival;duration\n0;1.250\n60;12,5", {}, [1250, 12.5]),
    ],
)
def test_job_times_are_converted_to_seconds(write_csv, text, options, expected):
    arrival, duration = load_jobs(write_csv(text), **options)
    assert (np.diff(arrival).tolist(), duration) == ([60], expected)


def test_the_unit_of_a_clock_does_not_apply_to_durations(write_csv):
    with pytest.warns(UserWarning, match=r"read the column duration as seconds.*duration \(ms\)"):
        jobs = load_trace(write_csv("arrival,duration\n1793613600000,60\n1793613660000,60"), time_unit="ms")
    assert (jobs.arrival.tolist(), jobs.duration.tolist()) == ([1793613600, 1793613660], [60, 60])


def test_requests_and_machines_are_in_the_same_units(write_csv):
    jobs = load_trace(write_csv("arrival,duration,cpu,memory\n0,1,500m,512Mi\n1,1,2,4Gi"))
    machines = load_machines(write_csv("cpu_milli,Memory (MB)\n500,512\n2000,4096"))
    assert jobs.cpu.tolist() == machines["cpu"].tolist() == [0.5, 2]
    assert jobs.memory.tolist() == machines["memory"].tolist() == [0.5, 4]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("arrival,duration\n1793613600000,60", {}, r"row 1, column arrival .* time_unit= \(--time-unit\)"),
        ("arrival,duration\n1793613600000000,60", {"time_unit": "ms"}, "too large"),
        (
            "arrival,duration\n1793613600000,60000\n1793613660000,60000",
            {"time_unit": "ms"},
            "implausibly large",
        ),
        ("arrival,duration\n1793613600000,9e4\n1793713600000,9e4", {"time_unit": "ms"}, "clock's unit"),
        ("arrival_ms,duration\n1793613600000,9e4\n1793713600000,9e4", {}, "clock's unit"),
        ("arrival,duration\n45352.25,0.125\n45353.5,0.5", {"time_unit": "days"}, "clock's unit"),
        ("arrival,duration\n0,1", {"time_unit": "weeks"}, "Unknown time_unit 'weeks'"),
        ("arrival,duration\n0,12:30", {}, "column duration has '12:30'"),
        ("arrival,duration\n23:59:00,1", {}, "needs its date"),
        ("start,end\n5,9\n5,4", {}, "row 2, column end has '4': it is before start"),
        (
            "arrival,duration,memory\n0,1,4Gi\n0,1,4096",
            {},
            "row 2, column memory has '4096': other rows have a unit",
        ),
        ("arrival,duration,memroy\n0,1,2", {}, "no column 'memory', but has the similar 'memroy'"),
        ("arrival,duration,cpu_request\n0,1,2", {}, "cpu='cpu_request' to use it, or with cpu=None"),
        ("arrival,duration,cpu\n1,2,3\n4,5,6\n5,7,9", {}, "row 3 holds the totals"),
        ("JobID|Submit|Elapsed\n1|2026-03-04|00:00:01", {}, "format='sacct'"),
        ("time,web\n0,1", {}, "format='usage-csv'"),
        ("cpu,memory,count\n1,1,1", {}, "machines="),
        ('{"status":"success"}', {}, "format='prometheus'"),
        ("arrival,duration\n0,10\n5,20", {"format": "usage-csv"}, "a table of jobs"),
        ("time,cpu,memory\n0,10,5\n60,20,5", {"format": "usage-csv"}, "'memory' is not a VM"),
        ("time,host,load\n0,a,5", {"format": "usage-csv"}, "no column 'cpu'.*columns="),
        ("cores,memory\n4,10\n8,20", {"format": "usage-csv"}, "a table of machines"),
    ],
)
def test_an_ambiguous_or_wrong_table_is_rejected_with_the_remedy(write_csv, text, options, message):
    with pytest.raises(InputError, match=message):
        load_trace(write_csv(text), **options)


def test_ignored_columns_are_reported(write_csv, caplog):
    source = write_csv("arrival,duration,cpu,cpu_used,account,mem_peak\n0,1,2,3,a,4")
    with caplog.at_level(logging.INFO), pytest.warns(UserWarning, match="not from 'cpu_used'"):
        jobs = load_trace(source, columns={"memory": None})
    assert (jobs.cpu.tolist(), jobs.memory) == ([2], None)
    assert "ignored the columns 'cpu_used', 'account', 'mem_peak'" in caplog.text


def test_only_trailing_rows_are_totals_of_jobs(write_csv):
    jobs = load_trace(write_csv("name,arrival,duration\nsum,0,1\nb,5,2\nTOTAL:,5,3\nAverage,,1.5"))
    assert (jobs.duration.tolist(), jobs.report.dropped) == ([1, 2], {"totals rows": 2})

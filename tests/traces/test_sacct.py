import pytest

from cloudenvs import InputError, load_trace
from cloudenvs.traces import FORMATS

DAY = "2026-05-04T"
RECORDS = f"""JobID|JobName|Submit|Start|End|Elapsed|AllocCPUS|ReqMem|State|Group
40|"draft|{DAY}08:00:00|{DAY}08:10:00|2026-05-05T10:27:17|1-02:17:17|8|16G|COMPLETED|lab
40.batch|batch|{DAY}08:10:00|{DAY}08:10:00|2026-05-05T10:27:17|1-02:17:17|8||COMPLETED|
40.0|srun|{DAY}08:10:00|{DAY}08:10:00|2026-05-05T10:27:17|1-02:17:17|8||COMPLETED|
41_1|array|{DAY}08:01:00|{DAY}08:01:00|{DAY}08:13:30|12:30|1K|512M|FAILED|lab
41_2|array|{DAY}08:01:00|{DAY}08:01:00|{DAY}09:01:00|01:00:00|2|1Gc|CANCELLED by 7|lab
41_[3-9]|array|{DAY}08:01:00|Unknown|Unknown|00:00:00|2|512M|PENDING|lab
42|a|{DAY}08:02:00|None|{DAY}08:03:00|00:00:00|2|1G|CANCELLED by 7|lab
43|b|{DAY}08:02:00|{DAY}08:03:00|{DAY}08:03:00|00:00:00|2|1G|CANCELLED by 7|lab
44|c|{DAY}08:02:00|{DAY}08:03:00|Unknown|00:10:00|2|1G|RUNNING|lab
45+0|total|{DAY}08:05:00|{DAY}08:05:00|{DAY}08:05:01|00:00:01|4|1T|TIMEOUT|lab
"""
MAPPING = {"arrival": "Submit", "duration": "Elapsed", "cpu": "AllocCPUS", "memory": "ReqMem"}


@pytest.fixture
def load_text(tmp_path):
    def load_records(text, format="sacct", **options):
        (tmp_path / "sacct.txt").write_text(text)
        return load_trace(tmp_path / "sacct.txt", format, **options)

    return load_records


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (RECORDS, {}),
        (RECORDS.replace("\n", "|\r\n"), {}),  # sacct -p
        (RECORDS.replace("Elapsed", "Other"), {}),
        (RECORDS, {"format": "jobs-csv", "columns": MAPPING}),
    ],
)
def test_finished_jobs_are_kept_and_other_records_are_counted(load_text, text, options):
    jobs = load_text(text, **options)
    assert jobs.arrival.tolist() == [0, 60, 60, 300]
    assert jobs.duration.tolist() == [94637, 750, 3600, 1]
    assert (jobs.cpu.tolist(), jobs.memory.tolist()) == ([8, 1024, 2, 4], [16, 0.5, 2, 1024])
    assert jobs.group.tolist() == [40, 41, 41, 45]
    assert jobs.report.dropped == {"job steps": 2, "never started": 3, "unfinished": 1}


def test_a_mapped_group_replaces_the_job_id(load_text):
    assert load_text(RECORDS, "jobs-csv", columns=MAPPING | {"group": "Group"}).group.tolist() == [0] * 4


def test_overlapping_exports_count_a_job_once(load_text):
    assert load_text(RECORDS * 2).checksum == load_text(RECORDS).checksum


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("AllocTRES", "billing=9,cpu=8,gres/gpumem=1G,mem=24G,node=2"),
        ("ReqCPUS|NCPUS|ReqMem|NNodes", "7|8|12Gn|2"),
        ("AllocTRES|ReqMem", "cpu=8,node=2|12Gn"),
        ("AllocCPUS|ReqMem", "8|24576"),
    ],
)
def test_requests_are_totals_for_the_job(load_text, header, cells):
    jobs = load_text(f"JobIDRaw|Submit|ElapsedRaw|{header}\n7|1777881600|90|{cells}")
    assert (jobs.duration[0], jobs.cpu[0], jobs.memory[0]) == (90, 8, 24)


def test_memory_per_node_needs_no_node_count_if_it_is_unambiguous_or_ignored(load_text):
    text = "JobID|Submit|ElapsedRaw|NCPUS|ReqMem\n1|1777881600|90|1|4Gn\n2|1777881601|90|8|0n"
    assert load_text(text).memory.tolist() == [4, 0]
    assert load_text(text.replace("0n", "4Gn"), columns={"memory": None}).memory is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("JobID|JobName|AllocCPUS|State\n1|a|1|COMPLETED", "export with sacct -P --format=JobID,Submit"),
        (
            "JobID    Submit    Elapsed\n-----    ------    -------\n1    2026-05-04    00:00:01",
            "fixed-width",
        ),
        (f"JobID|Submit|Elapsed\n1.0|{DAY}08:00:00|00:00:01", "no task.*1 job steps"),
        (f"JobID|Submit|Elapsed\n1|{DAY}08:00:00|INVALID", "row 1, column Elapsed"),
        (f"JobID|Submit|Elapsed|ReqMem\n1|{DAY}08:00:00|00:00:01|1Gc", "needs the column AllocCPUS"),
        (f"JobID|Submit|Elapsed|NCPUS|ReqMem\n1|{DAY}08:00:00|00:00:01|2|1Gn", "needs the column NNodes"),
        ("arrival,duration\n0,1", "format='jobs-csv'"),
    ],
)
def test_unusable_records_are_rejected_with_the_cause(load_text, text, message):
    with pytest.raises(InputError, match=message):
        load_text(text)


def test_records_past_the_limit_are_rejected(load_text, monkeypatch):
    monkeypatch.setitem(FORMATS, "sacct", FORMATS["sacct"]._replace(max_gb=1e-7))
    with pytest.raises(InputError, match="the limit is"):
        load_text(RECORDS)

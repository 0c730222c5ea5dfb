"""Alibaba, openb and Azure. The values for real files were computed without this package."""

import gzip

import pytest

from cloudenvs.errors import InputError
from cloudenvs.traces import load_trace

HEADER_2018 = "task_name,instance_num,job_name,task_type,status,start_time,end_time,plan_cpu,plan_mem"
ROWS_2018 = [
    "M1,1.0,j_7,1,Terminated,30,45,50.0,0.25",
    "R2_1,3,j_7,1,Terminated,10,12,200,1.5",
    "M1,,j_8,1,Running,10,0,,",
    "M2,1,j_8,1,Terminated,0,9,100,0.5",
    "M3,1,j_8,1,Terminated,9,9,100,0.5",
    "M4,1,j_8,1,Terminated,9,19,100,101",
    "M5,1,j_8,1,Terminated,9,19,100,-1",
    "task_x,1,j_9,1,Terminated,20,21,100,0.5",
]


def load_lines(tmp_path, lines, format):
    (tmp_path / "t.csv").write_text("\n".join(lines))
    return load_trace(tmp_path / "t.csv", format)


@pytest.mark.parametrize(
    ("format", "directory", "rows", "kept", "means"),
    [
        ("alibaba2017", "alibaba2017", 40360, 33365, (185.226795, 0.629661, 0.007056)),
        ("alibaba2018", "alibaba2018", 27288, 26668, (116.496513, 0.780880, 0.358574)),
        ("openb", "alibaba_gpu2023", 8152, 7255, (28949.461337, 10.533965, 36898.151344)),
        ("azure", "azure2017", 10, 10, (1710990, 3.8, 23.35)),
    ],
)
def test_real_files_give_the_reference_values(shared, format, directory, rows, kept, means):
    jobs = load_trace(shared / "traces" / directory, format)
    assert (len(jobs), len(jobs) + sum(jobs.report.dropped.values())) == (kept, rows)
    assert (jobs.duration.mean(), jobs.cpu.mean(), jobs.memory.mean()) == pytest.approx(means, abs=5e-7)


@pytest.mark.parametrize(
    "lines",
    [
        ROWS_2018,
        [HEADER_2018, *ROWS_2018],
        ["My export", "", HEADER_2018.upper(), *ROWS_2018, "", ""],
        ["0,1,2,3,4,5,6,7,8", *ROWS_2018],
        ["a,b,c,d,e,f,g,h,i", *ROWS_2018],
        ["," + HEADER_2018, *(f"{n},{row}" for n, row in enumerate(ROWS_2018))],
        [",".join(row.split(",")[::-1]) for row in [HEADER_2018, *ROWS_2018]],
        [row.replace(",", ";").replace(".", ",") for row in ROWS_2018],
    ],
)
@pytest.mark.parametrize(
    ("name", "pack", "end"), [("t.csv", bytes, "\n"), ("t.csv.gz", gzip.compress, "\r\n")]
)
def test_every_row_is_kept_or_counted_however_the_file_is_saved(tmp_path, lines, name, pack, end):
    (tmp_path / name).write_bytes(pack(end.join(lines).encode()))
    jobs = load_trace(tmp_path / name, "alibaba2018")
    columns = [values.tolist() for values in (jobs.arrival, jobs.duration, jobs.cpu, jobs.memory, jobs.group)]
    assert columns == [[10, 20, 30], [2, 1, 15], [2, 1, 0.5], [1.5, 0.5, 0.25], [0, 2, 0]]
    assert jobs.report.dropped == {
        "not terminated": 1,
        "started before the trace": 1,
        "without an end after their start": 1,
        "without a valid request": 2,
    }


def test_azure_v2_buckets_take_the_publishers_values(tmp_path):
    rows = [
        "a,s,d1,300,900,9,5,8,Unknown,>24,>64",
        "b,s,d2,600,600,9,5,8,Interactive,2,4",
        "c,s,d2,9,3,9,5,8,x,2,4",
    ]
    jobs = load_lines(tmp_path, rows, "azure")
    assert (jobs.duration.tolist(), jobs.cpu.tolist(), jobs.memory.tolist()) == ([600, 0], [30, 2], [70, 4])
    assert jobs.report.dropped == {"with missing or disordered times": 1}


def test_a_pods_wait_is_no_part_of_its_duration(tmp_path):
    jobs = load_lines(
        tmp_path, ["p,500,0,0,0,,LS,Pending,1,9,", "q,1500,64,1,460,A|B,BE,Failed,5,30,10"], "openb"
    )
    assert (jobs.arrival.tolist(), jobs.duration.tolist(), jobs.cpu.tolist()) == ([5], [20], [1.5])
    assert jobs.report.dropped == {"never scheduled": 1}


@pytest.mark.parametrize(
    ("lines", "format", "message"),
    [
        (ROWS_2018, "alibaba2017", "not Alibaba's 2017 batch_task table"),
        (["5,9,1,1,1,Terminated,50,0.1"], "alibaba2018", "data row 1, column start_time has 'Terminated'"),
        ([ROWS_2018[0], "M1,1,j,1,Terminated,1,inf,1,1"], "alibaba2018", "data row 2, column end_time"),
        (ROWS_2018[2:4], "alibaba2018", "no task .* 1 not terminated, 1 started before"),
        ([HEADER_2018], "alibaba2018", "it has no rows"),
        (["sn,cpu_milli,memory_mib,gpu,model", "n,1,1,0,"], "openb", "not an openb pod list"),
    ],
)
def test_a_wrong_file_is_rejected_with_the_cause(tmp_path, lines, format, message):
    with pytest.raises(InputError, match=message):
        load_lines(tmp_path, lines, format)

import pytest

from cloudenvs.errors import InputError
from cloudenvs.traces import load_trace


def format_job(submit=0, run=10, allocated=4, requested=-1, used_kb=-1, requested_kb=-1, status=1):
    return (
        f" 1\t{submit}  -1 {run} {allocated} -1 {used_kb} {requested} -1 {requested_kb} {status}" + " -1" * 7
    )


def load_lines(tmp_path, *lines):
    (tmp_path / "log.swf").write_bytes("\r\n".join(["; Université", "", *lines]).encode("latin-1"))
    return load_trace(tmp_path, "swf")


def test_the_nasa_log_gives_the_reference_values(shared):
    jobs = load_trace(shared / "traces/swf", "swf")
    assert (len(jobs), jobs.report.dropped, jobs.memory) == (18066, {"without a run time above 0": 173}, None)
    assert (jobs.duration.mean(), jobs.cpu.mean()) == pytest.approx((772.211945, 16.807152), abs=5e-7)
    assert jobs.arrival[-1] == 7948936


def test_an_unknown_field_falls_back_or_drops_its_job(tmp_path):
    jobs = load_lines(
        tmp_path,
        format_job(submit=2.5, run=0.25, allocated=-1, requested=8, used_kb=10, status=0),
        format_job(submit=1, used_kb=10, requested_kb=100),
        *(format_job(submit=-1), format_job(run=-1), format_job(allocated=-1), format_job(status=2)),
    )
    columns = [values.tolist() for values in (jobs.arrival, jobs.duration, jobs.cpu, jobs.memory)]
    assert columns == [[1, 2.5], [10, 0.25], [4, 8], [400, 80]]
    assert list(jobs.report.dropped.values()) == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ([], "has no jobs"),
        (["1 2 3"], "3 fields, not 18"),
        ([format_job(), "1 2 3"], "from 18 to 3"),
        ([format_job(), format_job(run="nan")], "data row 2, field 4"),
        ([format_job(run="soon")], "soon"),
        ([format_job(run=0)], "1 without a run time"),
    ],
)
def test_a_wrong_log_is_rejected_with_the_cause(tmp_path, lines, message):
    with pytest.raises(InputError, match=message):
        load_lines(tmp_path, *lines)

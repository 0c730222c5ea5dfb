import gzip

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cloudenvs.errors import InputError
from cloudenvs.traces import load_trace

SUBMIT, SCHEDULE, EVICT, FAIL, FINISH, KILL, LOST, UPDATE_PENDING, UPDATE_RUNNING = range(9)


def format_event(seconds, kind, job=1, task=0, cpu=0.5, memory=0.25):
    return f"{seconds * 10**6},,{job},{task},,{kind},user,0,2,{cpu},{memory},0,0\n"


def format_lifecycle(*kinds, start=700, **fields):
    return "".join(format_event(start + 10 * step, kind, **fields) for step, kind in enumerate(kinds))


def load_parts(directory, *parts):
    for number, part in enumerate(parts):
        (directory / f"part-{number:05}-of-00500.csv.gz").write_bytes(gzip.compress(part.encode()))
    return load_trace(directory, "google2011")


CLEAN = format_lifecycle(SUBMIT, SCHEDULE, FINISH, job=9)


def test_a_task_runs_from_schedule_to_finish_with_the_requests_of_its_submission(tmp_path):
    job = 2**53 + 1
    first = format_event(700, SUBMIT, job, cpu=0, memory="3.815e-06") + format_event(701, UPDATE_PENDING, job)
    second = (
        format_event(705, SCHEDULE, job)
        + format_event(706, UPDATE_RUNNING, job)
        + format_event(765, FINISH, job)
    )
    jobs = load_parts(tmp_path, first, second)
    assert (jobs.arrival[0], jobs.duration[0], jobs.cpu[0], jobs.memory[0]) == (700, 60, 0, 3.815e-06)
    assert jobs.group.tolist() == [job]


@pytest.mark.parametrize(
    ("rows", "reason"),
    [
        *((format_lifecycle(SUBMIT, SCHEDULE, end), "killed") for end in (EVICT, FAIL, KILL, LOST)),
        (format_lifecycle(SUBMIT, SCHEDULE, FINISH, start=0), "before the trace"),
        (format_lifecycle(SCHEDULE, FINISH), "before the trace"),
        (format_lifecycle(SUBMIT, SCHEDULE), "unfinished"),
        (format_lifecycle(SUBMIT, SCHEDULE) + f"{2**63 - 1},,1,0,,{FINISH},user,0,2,,,,\n", "unfinished"),
        (format_lifecycle(SUBMIT, FINISH), "missing"),
        (format_lifecycle(SUBMIT, SCHEDULE, FINISH, SUBMIT), "repeated"),
        (format_event(700, SCHEDULE) + format_event(700, SUBMIT) + format_event(710, FINISH), "disordered"),
        (format_lifecycle(SUBMIT, SCHEDULE) + format_event(705, FINISH), "disordered"),
        (format_lifecycle(SUBMIT, SCHEDULE, FINISH, cpu=""), "request"),
        (format_lifecycle(SUBMIT, SCHEDULE, FINISH, memory=""), "request"),
    ],
)
def test_an_unclean_task_is_dropped_and_counted_by_reason(tmp_path, rows, reason):
    jobs = load_parts(tmp_path, CLEAN + rows)
    [(description, count)] = jobs.report.dropped.items()
    assert (jobs.group.tolist(), count) == ([9], 1)
    assert reason in description


@settings(max_examples=15)
@given(st.lists(st.lists(st.sampled_from([0, 1, 4, 5, 8]), min_size=1, max_size=4) | st.just([0, 1, 4])))
def test_every_task_is_kept_if_clean_and_counted_if_not(tmp_path_factory, lifecycles):
    rows = "".join(format_lifecycle(*kinds, task=task, cpu=task) for task, kinds in enumerate(lifecycles))
    jobs = load_parts(tmp_path_factory.mktemp("trace"), rows + CLEAN)
    clean = [task for task, kinds in enumerate(lifecycles) if [k for k in kinds if k < 7] == [0, 1, 4]]
    assert sorted(jobs.cpu) == sorted([*clean, 0.5])
    assert sum(jobs.report.dropped.values()) == len(lifecycles) - len(clean)


@pytest.mark.parametrize(
    ("row", "column"),
    [
        (format_event(-1, SUBMIT), "time"),
        (format_event(700, SUBMIT, job=""), "job"),
        (format_event(700, SUBMIT, task=1.5), "task"),
        (format_event(700, 9), "event"),
        (format_event(700, SUBMIT, cpu="nan"), "cpu"),
        (format_event(700, SUBMIT, memory=-1), "memory"),
        ("700000000,,1,0,,0,us", "priority"),
    ],
)
def test_a_bad_value_is_rejected_with_its_part_row_and_column(tmp_path, row, column):
    with pytest.raises(InputError, match=f"part-00001-of-00500.csv.gz, data row 4, column {column} "):
        load_parts(tmp_path, CLEAN, CLEAN + row)


def test_a_trace_without_clean_tasks_is_rejected_with_the_reasons(tmp_path):
    with pytest.raises(InputError, match=r"no task .* 1 unfinished"):
        load_parts(tmp_path, format_lifecycle(SUBMIT))


@pytest.mark.parametrize(
    ("path", "tasks", "clean", "without_cpu", "means"),
    [
        ("task_events_start", 106730, 16913, 52, (646.159759, 0.024848, 0.031816)),
        ("task_events/part-00001-of-00500.csv.gz", 25006, 10689, 108, (428.809217, 0.034796, 0.019068)),
        ("task_events", 191506, 89314, 679, (1062.716684, 0.034455, 0.019106)),
    ],
)
def test_real_parts_match_values_computed_independently(shared, path, tasks, clean, without_cpu, means):
    jobs = load_trace(shared / "traces/google2011" / path, "google2011")
    assert (len(jobs), (jobs.cpu == 0).sum()) == (clean, without_cpu)
    assert jobs.report.kept + sum(jobs.report.dropped.values()) == tasks
    assert (jobs.duration.mean(), jobs.cpu.mean(), jobs.memory.mean()) == pytest.approx(means, abs=5e-7)


def test_the_real_machine_events_are_not_taken_for_tasks(shared):
    with pytest.raises(InputError, match=r"13 comma-separated columns, and its first row has 6"):
        load_trace(shared / "traces/google2011/machine_events", "google2011")

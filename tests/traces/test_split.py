import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudenvs import InputError, Jobs, Usage, load_trace, split_trace
from cloudenvs.traces.split import PARTS


def make_jobs(groups):
    rows = np.arange(len(groups))
    return Jobs(rows, rows + 1, cpu=rows + 2, group=groups, dropped={"unfinished": 3})


def make_usage(names):
    return Usage([[int(name) / 1000] * 2 for name in names], 60, names)


@given(st.integers(0, 2**32))
def test_every_task_is_in_one_part_with_its_whole_job(seed):
    jobs = make_jobs(np.random.default_rng(seed).integers(-100, 100, 600))
    parts = [split_trace(jobs, part, seed=seed) for part in PARTS]
    assert sorted(np.concatenate([part.arrival for part in parts])) == list(range(600))
    assert sum(len(set(part.group)) for part in parts) == len(set(jobs.group))
    for part in parts:
        rows = part.arrival.astype(int)
        assert np.array_equal([part.duration, part.cpu, part.group], [rows + 1, rows + 2, jobs.group[rows]])
        assert part.report.kept + sum(part.report.dropped.values()) == 603


def test_a_vm_is_in_the_same_part_on_every_day():
    days = {"mon": make_usage([*map(str, range(100))]), "tue": make_usage([*map(str, range(150, 49, -1))])}
    parts = [split_trace(days, part) for part in PARTS]
    assert sum(len({*part["mon"].names, *part["tue"].names}) for part in parts) == 151
    for day in parts[2].values():
        assert list(day.utilization[:, 0]) == [int(name) / 1000 for name in day.names]
        assert day.interval == 60


def test_parts_follow_the_documented_hash():
    # `printf 0:KEY | sha256sum` starts ef13, 9328, 76d3, 48f0, cc0c, a79a; 0.6 is 9999 and 0.8 is cccc.
    keys, expected = [1, 2, 3, 4, 5, 6], [[2, 3, 4], [5, 6], [1]]
    assert [split_trace(make_jobs(keys), part).group.tolist() for part in PARTS] == expected
    usage = make_usage([*map(str, keys)])
    assert [[*map(int, split_trace(usage, part).names)] for part in PARTS] == expected


def test_shares_set_the_sizes_and_the_seed_the_members():
    jobs = Jobs(np.arange(10_000), np.ones(10_000))
    sizes = [len(split_trace(jobs, part, shares=(0.7, 0.1, 0.2))) for part in PARTS]
    assert sizes == pytest.approx([7000, 1000, 2000], abs=150)
    shared = np.intersect1d(*(split_trace(jobs, "test", seed=seed).arrival for seed in (0, 1)))
    assert len(shared) == pytest.approx(400, abs=80)


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"part": "valid"}, "train, validation, test"),
        ({"shares": (60, 20, 20)}, "sum to 1"),
        ({"shares": (0.5, 0.5)}, "three numbers"),
        ({"shares": (1.5, -0.5, 0)}, "from 0 to 1"),
        ({"shares": "abc"}, "three numbers"),
        ({"shares": (1, 0, 0)}, "test part of jobs is empty: the trace has 50 jobs"),
        ({"seed": 0.5}, "an integer"),
        ({"trace": "jobs.csv"}, "load_trace"),
    ],
)
def test_a_bad_split_is_rejected_with_its_cause(arguments, expected):
    with pytest.raises(InputError, match=expected):
        split_trace(**{"trace": make_jobs(range(50)), "part": "test"} | arguments)


def test_no_part_of_the_google_trace_is_small_short_or_one_job(shared):
    jobs = load_trace(shared / "traces/google2011/task_events", "google2011")
    for name, share in zip(PARTS, (0.6, 0.2, 0.2), strict=True):
        part = split_trace(jobs, name)
        assert len(part) / len(jobs) == pytest.approx(share, abs=0.07)
        assert np.unique(part.group, return_counts=True)[1].max() < 0.2 * len(part)
        assert np.ptp(part.arrival) > 0.95 * np.ptp(jobs.arrival)

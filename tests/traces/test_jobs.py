import copy
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cloudenvs.errors import InputError
from cloudenvs.traces import Jobs


@given(st.lists(st.integers(0, 5), min_size=1, max_size=60))
def test_columns_follow_a_stable_sort_by_arrival(arrival):
    rows = range(len(arrival))
    jobs = Jobs(arrival, rows, cpu=rows, memory=rows, group=rows)
    assert jobs.arrival.tolist() == sorted(arrival)
    for column in (jobs.duration, jobs.cpu, jobs.memory, jobs.group):
        assert column.tolist() == sorted(rows, key=arrival.__getitem__)


def test_by_default_there_are_no_requests_and_each_task_is_its_own_group():
    jobs = Jobs([2, 0, 1], [1, 1, 1])
    assert (jobs.cpu, jobs.memory, jobs.group.tolist()) == (None, None, [0, 1, 2])
    assert (jobs.arrival.dtype, jobs.duration.dtype, jobs.group.dtype) == ("float64", "float64", "int64")


def test_text_labels_become_group_numbers():
    assert Jobs([0, 1, 2], [1, 1, 1], group=["web", "etl", "web"]).group.tolist() == [1, 0, 1]


def test_jobs_cannot_be_changed_from_outside():
    arrival = np.array([0.0, 1.0])
    jobs = Jobs(arrival, [1, 1])
    arrival[0] = 9
    assert jobs.arrival[0] == 0
    with pytest.raises(ValueError, match="read-only"):
        jobs.arrival[0] = 9
    with pytest.raises(AttributeError):
        jobs.arrival = arrival


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda jobs: pickle.loads(pickle.dumps(jobs))])
def test_a_copy_is_the_same_and_still_read_only(clone):
    jobs = Jobs([1, 0], [2, 3], memory=[4, 5], name="mine", dropped={"killed": 2})
    other = clone(jobs)
    assert (other.checksum, other.name, other.report) == (jobs.checksum, "mine", jobs.report)
    assert not other.memory.flags.writeable


def test_the_checksum_depends_on_every_column_and_nothing_else():
    base = {"arrival": [0, 1], "duration": [2, 3]}
    changes = [{column: [5, 6]} for column in ("arrival", "duration", "cpu", "memory", "group")]
    assert len({Jobs(**base | change).checksum for change in [{}, *changes]}) == 6
    assert Jobs([1.0, -0.0], [3, 2], name="other").checksum == Jobs(**base).checksum


def test_the_summary_names_what_was_dropped():
    jobs = Jobs(range(1200), [2.5] * 1200, dropped={"killed": 3000, "lost": 0})
    assert jobs.summary() == "1,200 tasks, mean duration 2.500000 s; dropped 3,000 killed"
    assert repr(jobs) == "Jobs(name='jobs', tasks=1200)"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"arrival": [], "duration": []}, "at least one task"),
        ({"arrival": [0, -1]}, r"arrival\[1\] is -1"),
        ({"duration": [np.nan, 1]}, r"duration\[0\] is nan"),
        ({"cpu": [1, np.inf]}, r"cpu\[1\] is inf"),
        ({"memory": [1]}, "memory has 1 values, but arrival has 2"),
        ({"duration": [[1], [2]]}, "one value per task"),
        ({"duration": [[1], [2, 3]]}, "one value per task"),
        ({"duration": ["long", "short"]}, "plain numbers"),
        ({"duration": np.array([1, 2], "timedelta64[ns]")}, "times in seconds"),
        ({"group": [1, None]}, r"group\[1\] is missing"),
    ],
)
def test_bad_columns_are_rejected_by_name(change, message):
    with pytest.raises(InputError, match=message):
        Jobs(**{"arrival": [0, 1], "duration": [1, 1]} | change)

import shutil

import numpy as np
import pytest

from cloudenvs import InputError, load_trace
from cloudenvs.traces.formats import planetlab

DAY = {"b_1": "7\n57\n", "B_2": "\ufeff1\r\n2\r\n\r\n", "b-3": "0\n100", ".DS_Store": "\0", "README.md": "Hi"}


def write_day(directory, files=DAY):
    directory.mkdir(parents=True)
    for name, text in files.items():
        (directory / name).write_bytes(text.encode())
    return directory


def create_archive(directory, kind):
    if kind is None:
        return directory
    return shutil.make_archive(directory.parent / "packed", kind, directory.parent, directory.name)


@pytest.mark.parametrize(
    ("day", "vms", "total", "zeros", "start"),
    [
        ("20110303", 1052, 3730979, 45401, [24, 34, 29, 26, 26]),
        ("20110306", 898, 2958567, 39404, [22, 25, 24, 21, 24]),
    ],
)
def test_the_real_days_match_their_reference_values(shared, day, vms, total, zeros, start):
    usage = load_trace(shared / f"traces/planetlab/{day}.tar.gz", "planetlab")
    assert (usage.name, usage.utilization.shape, usage.interval) == (day, (vms, 288), 300)
    assert (np.rint(usage.utilization * 100).sum(), (usage.utilization == 0).sum()) == (total, zeros)
    assert usage.names[0] == "146-179_surfsnel_dsl_internl_net_colostate_557"
    assert usage.utilization[0, :5].tolist() == [percent / 100 for percent in start]
    assert load_trace(shared / "traces/planetlab", "planetlab")[day].checksum == usage.checksum


@pytest.mark.parametrize("kind", [None, "gztar", "tar", "zip"])
def test_a_day_has_its_series_in_byte_order(tmp_path, kind):
    usage = load_trace(create_archive(write_day(tmp_path / "monday"), kind), "planetlab")
    assert (usage.name, usage.names) == ("monday", ("B_2", "b-3", "b_1"))
    assert usage.utilization.tolist() == [[0.01, 0.02], [0, 1], [0.07, 0.57]]


@pytest.mark.parametrize("kind", [None, "gztar", "zip"])
def test_several_days_give_a_trace_each(tmp_path, kind):
    write_day(tmp_path / "all/2", {"a": "1\n2\n3\n"})
    write_day(tmp_path / "all/1")
    days = load_trace(create_archive(tmp_path / "all", kind), "planetlab", interval=60)
    assert [(day, len(usage), usage.interval) for day, usage in days.items()] == [("1", 3, 60), ("2", 1, 60)]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (DAY | {"c": "1\n"}, "c has 1 samples, but others have 2"),
        (DAY | {"c": "1\n-2\n"}, "c is not a PlanetLab series: data row 2 has '-2'"),
        (DAY | {"c": ""}, "c is empty"),
        ({"README": "Hi"}, "no PlanetLab series"),
        ({"day.tar.gz": "text"}, "corrupt"),
    ],
)
def test_an_unusable_day_is_rejected(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        load_trace(write_day(tmp_path / "day", files), "planetlab")


def test_a_day_beside_its_archive_is_not_counted_twice(tmp_path):
    create_archive(write_day(tmp_path / "day"), "gztar")
    with pytest.raises(InputError, match="twice"):
        load_trace(tmp_path, "planetlab")


def test_the_limit_is_on_the_extracted_size(tmp_path, monkeypatch):
    monkeypatch.setattr(planetlab, "MAX_EXTRACTED_MB", 0.1)
    with pytest.raises(InputError, match="extracts to over"):
        load_trace(create_archive(write_day(tmp_path / "day", {"a": "0\n" * 60_000}), "gztar"), "planetlab")

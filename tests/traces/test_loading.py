import gzip
import subprocess
import sys

import pytest

from cloudenvs.errors import InputError
from cloudenvs.traces import load_trace, loading

TABLE = "arrival,duration\n0,{}\n"


def test_importing_traces_loads_no_table_library():
    code = "import sys, cloudenvs.traces; sys.exit('duckdb' in sys.modules or 'pandas' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("pattern", ["", "[ab].*"])
def test_a_directory_or_glob_is_one_trace_in_name_order(tmp_path, pattern):
    (tmp_path / "b.CSV").write_text("duration;arrival\n2;0\n")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(TABLE.format(1).encode()))
    (tmp_path / "README.md").write_text("Not a table")
    (tmp_path / "._a.csv").write_bytes(b"\0\5\xff")
    assert load_trace(tmp_path / pattern).duration.tolist() == [1, 2]


@pytest.mark.parametrize("name", ["jobs[1].csv", "jobs?.csv", "o'neil's {jobs} é.csv"])
def test_the_name_of_an_existing_file_is_taken_literally(tmp_path, name):
    (tmp_path / "jobs1.csv").write_text(TABLE.format(1))
    (tmp_path / name).write_text(TABLE.format(2))
    jobs = load_trace(tmp_path / name)
    assert (jobs.name, jobs.duration.tolist()) == (name, [2])


def test_an_unknown_format_is_rejected_with_the_choices():
    with pytest.raises(InputError, match=r"Did you mean 'google2011'.*jobs-csv"):
        load_trace("anything", format="google")


@pytest.mark.parametrize("format", ["jobs-csv", "google2011"])
@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("missing.csv", None, "No trace file at .*missing.csv"),
        ("", None, "has no file named"),
        ("empty.csv", b"", "empty.csv is empty"),
        ("book.xlsx", b"PK\3\4\xff\xfe\0\0", "book.xlsx as (CSV text in UTF-8|a workbook)"),
        ("plain.csv.gz", b"arrival,duration\n0,1\n", "plain.csv.gz"),
        ("cut.csv.gz", gzip.compress(b"arrival,duration\n0,1\n", mtime=0)[:-12], "cut.csv.gz"),
        ("other.csv", b"a,b\n1,2\n", "other.csv (has no column|is not a part)"),
    ],
)
def test_an_unusable_file_is_rejected_in_one_line(tmp_path, format, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message) as error_info:
        load_trace(tmp_path / name, format)
    assert "\n" not in str(error_info.value)


def test_a_file_beside_its_archive_is_not_counted_twice(tmp_path):
    (tmp_path / "a.csv").write_text(TABLE.format(1))
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(TABLE.format(1).encode()))
    with pytest.raises(InputError, match="both compressed and extracted"):
        load_trace(tmp_path)


def test_a_trace_past_the_size_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(loading, "MAX_TRACE_GB", 1e-8)
    (tmp_path / "a.csv").write_text(TABLE.format(1))
    with pytest.raises(InputError, match="the limit is"):
        load_trace(tmp_path)


def test_jobs_take_no_interval(tmp_path):
    with pytest.raises(InputError, match="takes no interval"):
        load_trace(tmp_path, interval=60)

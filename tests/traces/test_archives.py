import gzip
import io
import tarfile
import zipfile

import numpy as np
import pytest

from cloudenvs import InputError, load_trace
from cloudenvs.traces import load_machines, loading

ALIBABA_ROWS = "".join(f"M1,1,j_{row},1,Terminated,{row + 1},{2 * row + 9},50,0.5\n" for row in range(20))
GOOGLE_ROWS = "".join(f"{time},,7,0,,{event},u,0,1,0.5,0.5,0,0\n" for time, event in ((1, 0), (2, 1), (9, 4)))
BITBRAINS_ROWS = "Timestamp [ms];CPU usage [%]\n0;10\n300;20\n"
TEXT_BY_FORMAT = {
    "jobs-csv": "arrival,duration\n0,1\n5,2\n",
    "google2011": GOOGLE_ROWS,
    "alibaba2017": "1,9,1,1,1,Terminated,50,0.5\n",
    "alibaba2018": ALIBABA_ROWS,
    "azure": "vm,s,d,0,300,9,5,8,Unknown,2,4\n",
    "swf": "1 0 0 10 2" + " -1" * 13 + "\n",
    "usage-csv": "web,db\n10,20\n30,40\n",
    "bitbrains": BITBRAINS_ROWS,
}
DAY_FILES = {f"day/vm{index}": f"{index}\n20\n30\n" for index in range(3)}


def write_archive(path, files):
    if path.suffix == ".zip":
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, text in files.items():
                archive.writestr(name, text)
    else:
        with tarfile.open(path, "w" if path.suffix == ".tar" else f"w:{path.suffix[1:]}") as archive:
            for name, text in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(text)
                archive.addfile(member, io.BytesIO(text.encode()))
    return path


def flip_bit(content, index, bit=0):
    changed = bytearray(content)
    changed[index] ^= 1 << bit
    return bytes(changed)


@pytest.mark.parametrize("format", TEXT_BY_FORMAT)
def test_a_gzip_with_a_flipped_digit_or_no_trailer_is_rejected(tmp_path, format):
    path, text = tmp_path / "trace.csv.gz", TEXT_BY_FORMAT[format].encode()
    content = gzip.compress(text, compresslevel=0)  # stored, so that the flipped text still parses
    path.write_bytes(content)
    assert len(load_trace(path, format))
    for corrupt_content in (flip_bit(content, -10), content[:-8]):
        path.write_bytes(corrupt_content)
        with pytest.raises(InputError, match=r"trace\.csv\.gz: it is corrupt or truncated"):
            load_trace(path, format)


def test_a_machine_table_with_a_flipped_digit_is_rejected(tmp_path):
    (tmp_path / "hosts.csv.gz").write_bytes(flip_bit(gzip.compress(b"speed\n4\n", compresslevel=0), -10))
    with pytest.raises(InputError, match="CRC"):
        load_machines(tmp_path / "hosts.csv.gz")


@pytest.mark.parametrize("suffix", ["tar.gz", "tar.bz2", "tar.xz", "zip"])
def test_a_corrupt_archive_is_rejected_or_gives_the_same_numbers(tmp_path, suffix):
    path = write_archive(tmp_path / f"day.{suffix}", DAY_FILES)
    content, expected = path.read_bytes(), load_trace(path, "planetlab").checksum
    for index in range(len(content)):
        for corrupt_content in (content[:index], flip_bit(content, index, 6)):
            path.write_bytes(corrupt_content)
            try:
                actual = load_trace(path, "planetlab")
            except InputError:
                continue
            assert (actual.checksum, len(corrupt_content)) == (expected, len(content)), index


@pytest.mark.parametrize("corrupt", [lambda tar: tar[:2048], lambda tar: flip_bit(tar, 2048)])
def test_a_tar_that_breaks_off_between_members_is_rejected(tmp_path, corrupt):
    path = write_archive(tmp_path / "day.tar", DAY_FILES)
    path.write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(InputError, match="corrupt or truncated"):
        load_trace(path, "planetlab")


@pytest.mark.parametrize(
    ("name", "argument"),
    [("batch_task.tar.gz", ""), *[(name, name) for name in ("batch_task.tar.gz", "trace.zip")]],
)
def test_an_archive_loads_as_the_table_in_it(tmp_path, name, argument):
    other_files = {"._batch_task.csv": "metadata", "machine_meta.csv": "1,2\n"}
    write_archive(tmp_path / name, {"batch_task.csv": ALIBABA_ROWS, **other_files})
    jobs = load_trace(tmp_path / argument, "alibaba2018")
    np.testing.assert_array_equal(jobs.duration, np.arange(20) + 8)


def test_an_archive_beside_its_extracted_table_does_not_count_twice(tmp_path):
    write_archive(tmp_path / "batch_task.tar.gz", {"batch_task.csv": ALIBABA_ROWS})
    (tmp_path / "batch_task.csv").write_text(ALIBABA_ROWS)
    assert len(load_trace(tmp_path, "alibaba2018")) == 20
    with pytest.raises(InputError, match="both compressed and extracted"):
        load_trace(tmp_path / "batch_task*", "alibaba2018")


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"logs/jobs.csv": "arrival,duration\n0,x\n"}, r"jobs\.tar\.gz/logs/jobs\.csv, data row 1"),
        ({"README": "text"}, r"jobs\.tar\.gz has no file named \*\.csv"),
        ({"jobs.csv": "0" * 20_000}, "extracts to over"),
    ],
)
def test_an_error_in_an_archive_names_its_cause(tmp_path, monkeypatch, files, message):
    monkeypatch.setattr(loading, "MAX_TRACE_GB", 1e-5)
    with pytest.raises(InputError, match=message):
        load_trace(write_archive(tmp_path / "jobs.tar.gz", files))

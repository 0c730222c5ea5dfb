from datetime import datetime

import pytest

from cloudenvs.errors import InputError
from cloudenvs.filesystem import create_run_directory, validate_output_directory, write_files


def test_only_protected_files_make_a_directory_invalid(tmp_path):
    (tmp_path / "run.json").touch()
    validate_output_directory(tmp_path, ["claims.csv"])
    with pytest.raises(InputError, match=r"already holds run\.json.*--overwrite"):
        validate_output_directory(tmp_path, ["results.csv", "run.json"])


@pytest.mark.parametrize("name", ["file", "file/below", "broken-link"])
def test_a_file_is_not_a_valid_output_directory(tmp_path, name):
    (tmp_path / "file").touch()
    (tmp_path / "broken-link").symlink_to("missing")
    with pytest.raises(InputError, match="is not a directory"):
        validate_output_directory(tmp_path / name)


def test_a_name_that_is_too_long_is_rejected(tmp_path):
    with pytest.raises(InputError, match="too long"):
        validate_output_directory(tmp_path / ("x" * 300))


def test_writing_follows_a_symbolic_link_and_leaves_no_temporary_file(tmp_path):
    (tmp_path / "link").symlink_to("target")
    write_files(tmp_path, {"link": "content"})
    assert (tmp_path / "target").read_text() == "content"
    assert sorted(path.name for path in tmp_path.iterdir()) == ["link", "target"]


def test_runs_in_the_same_second_get_different_directories(tmp_path):
    names = [create_run_directory(tmp_path, datetime(2030, 1, 2, 3, 4, 5)).name for _ in range(2)]
    assert names == ["2030-01-02_030405", "2030-01-02_030405_2"]

from typing import NamedTuple

import pytest

from cloudenvs.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cloudenvs(tmp_path, monkeypatch, capsys):
    """Run the command in an empty directory, 80 columns wide."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def run_command(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main([str(argument) for argument in arguments])
        return Outcome(exit_info.value.code, *capsys.readouterr())

    return run_command

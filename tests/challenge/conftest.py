import json
import shutil

import pytest

from challenge.cli import main
from tests.scenes import SMALL_DATA, write_scenes


@pytest.fixture
def lfsr(capsys):
    """Runs a command, and returns its JSON; with `fails`, its message; with `text`, what it prints."""

    def call(command, status=0, fails=False, text=False):
        capsys.readouterr()
        actual = main([*command.split(), *["--json"] * (not text)])
        output, errors = capsys.readouterr()
        assert actual == (2 if fails else status), errors
        return errors[errors.index("lfsr: ") :] if fails else output if text else json.loads(output)

    return call


@pytest.fixture(scope="session")
def small_data(tmp_path_factory):
    return write_scenes(tmp_path_factory.mktemp("small"), SMALL_DATA)


@pytest.fixture
def untrained(small_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(small_data, "data")

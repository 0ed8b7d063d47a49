"""Overrides the database fixtures, so that tdferry finds `tbuild` and must leave its temporary directory empty."""

import os

import pytest

from harness import TBUILD


@pytest.fixture
def temporary_directory(tmp_path):
    """The TMPDIR of tdferry, which holds TPT's scripts, pipes and logs."""
    directory = tmp_path / "temp"
    directory.mkdir()
    yield directory
    assert list(directory.iterdir()) == []


def configure_tpt(database, temporary_directory):
    """Sets TMPDIR, and adds the stand-in's `tbuild` to PATH unless `database` is a real system."""
    database.environment["TMPDIR"] = str(temporary_directory)
    if database.is_standin:
        bin_directory = database.directory / "bin"
        bin_directory.mkdir()
        (bin_directory / "tbuild").symlink_to(TBUILD)
        database.environment["PATH"] = f"{bin_directory}:{os.environ['PATH']}"
    return database


@pytest.fixture
def teradata(teradata, temporary_directory):
    return configure_tpt(teradata, temporary_directory)


@pytest.fixture
def standin(standin, temporary_directory):
    return configure_tpt(standin, temporary_directory)

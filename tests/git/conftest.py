import logging
import os

import pytest

from git_support import git
from mindfile import Workspace


@pytest.fixture(autouse=True)
def plain_git(monkeypatch):
    """Git as it is installed, without the settings of whoever runs the tests."""
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


@pytest.fixture(autouse=True)
def no_unexpected_warning(caplog):
    """A commit that fails after a write is only logged. A test that expects one clears the log."""
    yield
    assert [
        r.getMessage() for r in caplog.get_records("call") if r.levelno >= logging.WARNING
    ] == []


@pytest.fixture
def remote(tmp_path):
    git(tmp_path, "init", "-q", "--bare", "--initial-branch=main", "remote.git")
    return tmp_path / "remote.git"


@pytest.fixture
def machine(tmp_path, remote, clock):
    opened = []

    def open_one(name, hooks=(), progress=None, **options):
        opened.append(Workspace(tmp_path / name, clock=clock, hooks=hooks, progress=progress))
        opened[-1].git.init(remote, **options)
        return opened[-1]

    yield open_one
    for one in opened:
        one.close()


@pytest.fixture
def laptop(machine):
    return machine("laptop")


@pytest.fixture
def desktop(machine):
    return machine("desktop")


@pytest.fixture
def clone(tmp_path, remote, laptop):
    """A plain clone, made after the laptop's first note."""
    laptop.agent("support").remember("Acme prefers email")
    laptop.git.sync()
    git(tmp_path, "clone", "-q", str(remote), "clone")
    return tmp_path / "clone"

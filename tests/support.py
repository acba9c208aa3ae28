"""Helpers that several test files use."""

import os
import re
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from mindfile.storage import Put

REPOSITORY = Path(__file__).parent.parent
HOME = "agents/support/"
IS_LONG = os.environ.get("MINDFILE_TEST_PROFILE") == "long"

needs_links = pytest.mark.skipif(os.name == "nt", reason="Windows lets few users make links")
needs_git = pytest.mark.skipif(not shutil.which("git"), reason="git is not installed")


class Clock:
    def __init__(self):
        self.now = datetime(2030, 1, 3, 9, 30, tzinfo=UTC)

    def __call__(self):
        return self.now

    def advance(self, **span):
        self.now += timedelta(**span)


def by_hand(ws, path, content):
    """Change a file behind the library's back, or with None delete it."""
    data = content.encode() if isinstance(content, str) else content
    if ws.path is None:
        with ws.backend.lock(["by hand"]) as transaction:
            transaction.commit([Put(path, data, transaction.read(path))])
    elif data is None:
        (ws.path / path).unlink(missing_ok=True)
    else:
        (ws.path / path).parent.mkdir(parents=True, exist_ok=True)
        (ws.path / path).write_bytes(data)


def stored(ws, path):
    with ws.backend.view() as view:
        return view.read(path)


def contents(ws):
    """Every file's bytes, history and labels too; not the audit log, the locks or the cache."""
    with ws.backend.view() as view:
        data = view.list(".mindfile", ["audit", "locks", "cache", "pending"])
        paths = [*view.list(""), *(f".mindfile/{name}" for name in data)]
        return {path: view.read(path) for path in paths}


def slow(*values):
    """One case of a test, left to the longer run."""
    return pytest.param(*values, marks=pytest.mark.slow)


def texts(items):
    return [item.text for item in items]


def write(text, **options):
    """A model's call of memory_write."""
    return "memory_write", {"text": text, **options}


def forget(text=None, **options):
    return "memory_forget", {"text": text, **options}


def listed(reply, *words):
    """The ids of the lines in a forget's reply that have any of these words."""
    lines = re.findall(r"(?m)^\[(\w+)\] \S+ \w+: (.*)$", reply)
    return [id_ for id_, text in lines if any(word in text for word in words)]


def log(text):
    return "log", {"text": text}

import inspect
import os
from contextlib import closing

import pytest
from hypothesis import HealthCheck, settings

from backends import *  # noqa: F403 (fixtures)
from backends import KINDS
from mindfile import Workspace
from mindfile.storage import FolderBackend
from support import Clock

_OTHER_KINDS = ("watched", "memory", "postgres", "git")
_HAND_EDITS = {"by_hand", "write_text", "write_bytes", "unlink", "rename", "symlink_to", "rmtree"}
_COMMON = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=60, derandomize=True, **_COMMON)
settings.register_profile("long", max_examples=2000, derandomize=True, **_COMMON)
settings.load_profile(os.environ.get("MINDFILE_TEST_PROFILE", "quick"))


@pytest.hookimpl(tryfirst=True)  # before -m selects
def pytest_collection_modifyitems(items):
    def kinds_of(item):
        given = item.callspec.params if hasattr(item, "callspec") else {}
        return [given.get(fixture) for fixture in ("open_backend", "target", "folder")]

    def edits_by_hand(item):
        names = inspect.unwrap(item.function).__code__.co_names
        return not _HAND_EDITS.isdisjoint(names) or "_hand_" in item.name

    items[:] = [item for item in items if "watched" not in kinds_of(item) or edits_by_hand(item)]
    for item in items:
        is_elsewhere = any(kind in _OTHER_KINDS for kind in kinds_of(item))
        is_on_git = item.path.parent.name == "git"
        if is_elsewhere or is_on_git or "postgres_cluster" in item.fixturenames:
            item.add_marker(pytest.mark.other_backend)


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def open_ws(backend, clock):
    """Opens the same workspace again, as another process would, with any options."""
    opened = []

    def open_one(**options):
        opened.append(Workspace(backend, **{"clock": clock, **options}))
        return opened[-1]

    yield open_one
    for one in opened:
        one.close()


@pytest.fixture
def ws(open_ws):
    """A new workspace, once on each kind of backend."""
    return open_ws()


@pytest.fixture
def memory(ws):
    return ws.agent("support")


@pytest.fixture(params=["folder", "watched"] if "watched" in KINDS else ["folder"])
def folder(request, tmp_path, clock):
    """A new workspace in a folder, for what only a real disk can show."""
    watch = True if request.param == "watched" else None
    backend = FolderBackend(tmp_path / "folder", watch=watch)
    with closing(backend), Workspace(backend, clock=clock) as opened:
        yield opened

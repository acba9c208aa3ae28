"""A new workspace, and each file that is written for the user, is private and whole."""

import os
import subprocess
import sys

import pytest

from mindfile import Workspace

pytestmark = pytest.mark.skipif(os.name == "nt", reason="needs POSIX modes and limits")

ON_A_FULL_DISK = """
import resource, signal, sys
from mindfile import StorageError, Workspace

ws = Workspace(sys.argv[1], read_only=True)
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (700, 700))
try:
    eval(sys.argv[2], {"ws": ws, "path": sys.argv[3]})
except StorageError as error:
    print(error)
"""


@pytest.fixture
def usual_umask():
    old = os.umask(0o022)
    yield
    os.umask(old)


def mode(path):
    return path.stat().st_mode & 0o777


def test_a_new_workspace_is_closed_to_other_users(tmp_path, usual_umask):
    (tmp_path / "made").mkdir()
    with Workspace(tmp_path / "deep/new") as ws:
        Workspace.restore(ws.backup(tmp_path / "all.zip"), tmp_path / "restored").close()
        ws.migrate(tmp_path / "migrated")
    Workspace(tmp_path / "made").close()
    assert {mode(tmp_path / n) for n in ("deep/new", "restored", "migrated", "made")} == {0o700}


def test_a_folder_that_its_owner_has_set_up_keeps_its_mode(tmp_path, usual_umask):
    (tmp_path / "group").mkdir(0o750)
    (tmp_path / "old/wiki").mkdir(parents=True)
    for name in ("group", "old"):
        with Workspace(tmp_path / name) as ws:
            ws.agent("support").remember("Likes tea")
    assert (mode(tmp_path / "group"), mode(tmp_path / "old")) == (0o750, 0o755)


@pytest.mark.parametrize(
    ("call", "name", "replaces"),
    [
        ("ws.export_person('ann', path)", "e.zip", False),
        ("ws.report(path)", "r.html", True),
        ("ws.backup(path)", "b.zip", True),
    ],
)
def test_a_file_that_does_not_fit_leaves_nothing(folder, tmp_path, call, name, replaces):
    def fail():
        command = [sys.executable, "-B", "-c", ON_A_FULL_DISK, folder.path, call, path]
        assert name in subprocess.run(command, capture_output=True, text=True, check=True).stdout

    folder.agent("support", person="ann").remember("Likes tea")
    (path := tmp_path / "out" / name).parent.mkdir()
    fail()
    assert os.listdir(path.parent) == []
    eval(call, {"ws": folder, "path": path})
    whole = path.read_bytes()
    assert mode(path) == 0o600
    if replaces:
        fail()
        assert os.listdir(path.parent) == [name] and path.read_bytes() == whole


def test_the_copy_that_a_killed_backup_left_goes_with_the_next(folder, tmp_path, monkeypatch):
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    folder.agent("support").remember("Likes tea")
    dies = "import mindfile, os, sys; mindfile.Workspace(sys.argv[1]).backup(sys.argv[2], "
    dies += "progress=lambda *_: os._exit(0))"
    subprocess.run([sys.executable, "-c", dies, folder.path, tmp_path / "a.zip"], check=True)
    assert list(temporary.rglob("MEMORY.md"))

    with folder.backend.snapshot() as in_use:
        folder.backup(tmp_path / "b.zip")
        assert in_use.read("agents/support/MEMORY.md") == b"- Likes tea\n"

    assert os.listdir(temporary) == []

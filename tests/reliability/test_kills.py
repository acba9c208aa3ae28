"""Real processes killed at random moments, and a disk that really refuses to grow."""

import os
import random
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

import pytest

from mindfile import StorageError, Workspace
from reliability.bystanders import APPENDED, EDITED, bystanders, ever_held
from support import IS_LONG, contents, texts

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")


def write_until_killed(root, start, acknowledgements):
    """Each change moves a file between two spaces, or adds a note."""
    ws = Workspace(root)
    for number in range(start, start + 1000):
        ws.agent("a").remember(f"note {number}", topic="notes")
        os.write(acknowledgements, f"{number}\n".encode())
        here, there = ("a", "b") if ws.files.exists("agents/a/ball.md") else ("b", "a")
        ws.files.move(f"agents/{here}/ball.md", f"agents/{there}/ball.md")


def killed(write, root, start, chance):
    """Run a writer in a child, and kill it at a random moment. Returns what it acknowledged."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        try:
            write(root, start, writer)
        finally:
            os._exit(1)
    os.close(writer)
    with open(reader) as pipe:
        first = pipe.readline()
        time.sleep(chance.uniform(0, 0.03))
        os.kill(child, signal.SIGKILL)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        return [f"note {line.strip()}" for line in (first, *pipe)]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("seed", range(20 if IS_LONG else 1))
def test_killed_writers_lose_nothing(tmp_path, seed, figure):
    chance, acknowledged = random.Random(seed), []
    with Workspace(tmp_path) as ws:
        ws.files.write("agents/a/ball.md", "ball\n")
        for kill in range(50 if IS_LONG else 20):
            acknowledged += killed(write_until_killed, tmp_path, kill * 1000, chance)
            figure("real kills", 1)
            figure("real kills inside a commit", bool(os.listdir(tmp_path / ".mindfile/pending")))
            assert set(acknowledged) <= set(texts(ws.agent("a").notes(topic="notes")))
            assert len(ws.files.list("ball.md")) == 1
        notes, entries = ws.agent("a").notes(topic="notes"), ws.journal.entries()
        assert {change.by for change in entries} == {"host"}
        assert [change.reason for change in entries].count("remember") == len(notes)
    figure("writes acknowledged before a kill", len(acknowledged))


def write_beside_others(root, start, acknowledgements):
    memory = Workspace(root).agent("a")
    for number in range(start, start + 1000):
        memory.remember(f"note {number}", topic="edited" if number % 2 else "appended")
        os.write(acknowledgements, f"{number}\n".encode())


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere a short window is left")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_killed_writers_beside_a_shell_and_an_editor(tmp_path, figure):
    chance, root, acknowledged = random.Random(0), tmp_path / "memory", []
    with bystanders(root, figure):
        for kill in range(200 if IS_LONG else 20):
            acknowledged += killed(write_beside_others, root, kill * 1001, chance)
            figure("real kills beside a shell and an editor", 1)
    with Workspace(root) as ws:
        held = {*ws.files.read(APPENDED).text.splitlines(), *ever_held(ws, EDITED)}
    assert {f"- {note}" for note in acknowledged} <= held


def test_a_disk_that_fills_up(folder):
    import resource

    memory = folder.agent("a")
    memory.remember("first")
    before, limits = contents(folder), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, limits[1]))
    try:
        with pytest.raises(StorageError, match="Nothing was changed"):
            memory.remember("x" * 4000)
        assert contents(folder) == before
        with pytest.raises(StorageError):  # now the journal is what cannot grow
            all(memory.remember(f"note {n}") for n in range(100))
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    memory.remember("last")
    assert len(memory.notes()) == len(memory.journal.entries()) > 3
    assert os.listdir(folder.path / ".mindfile/pending") == []


@pytest.mark.skipif(
    "MINDFILE_SMALL_DISK" not in os.environ, reason="MINDFILE_SMALL_DISK is not set"
)
@pytest.mark.parametrize("free_blocks", range(0, 40, 2))
def test_a_small_disk_that_is_really_full(free_blocks, figure):
    """The variable names a folder on a file system of under 10 MB, such as a tmpfs."""
    disk = os.environ["MINDFILE_SMALL_DISK"]
    assert shutil.disk_usage(disk).total < 10_000_000
    with tempfile.TemporaryDirectory(dir=disk) as top, Workspace(f"{top}/memory") as ws:
        memory, saved = ws.agent("a"), ["first"]
        memory.remember("first", topic="t")
        filler = Path(top, "filler")
        filler.write_bytes(b"x" * (shutil.disk_usage(disk).free - 4096 * free_blocks))
        with pytest.raises(StorageError, match="No space left"):  # noqa: PT012
            for number in range(1000):
                memory.remember(note := f"note {number} {'x' * 900}", topic="t")
                saved.append(note)
        assert texts(memory.notes(topic="t")) == saved
        assert texts(memory.recall.search("first")) == ["first"]
        filler.unlink()
        memory.remember("last", topic="t")
        assert [change.by for change in memory.journal.entries()] == ["host"] * (len(saved) + 1)
    figure("full disks", 1)

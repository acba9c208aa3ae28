"""Among many people or files, the journal misses nothing."""

import threading
import time
from contextlib import contextmanager

import pytest

from mindfile import NotFoundError, Workspace
from mindfile.storage import FolderBackend

PEOPLE = 12


class Counting:
    """A backend that notes whose files are read."""

    def __init__(self, backend):
        self._backend, self.paths = backend, set()

    @property
    def people(self):
        return {path.partition("people/")[2].partition("/")[0] for path in self.paths} - {""}

    def __getattr__(self, name):
        return getattr(self._backend, name)

    @contextmanager
    def view(self):
        with self._backend.view() as view:
            yield CountingView(view, self.paths)


class CountingView:
    def __init__(self, view, paths):
        self._view, self._paths = view, paths

    def __getattr__(self, name):
        return getattr(self._view, name)

    def read(self, path, *span):
        self._paths.add(path)
        return self._view.read(path, *span)


def settle(ws):
    """Wait until the files have stamps."""
    while True:
        with ws.backend.view() as view:
            stats = [*view.list("").values(), *view.list(".mindfile/spaces").values()]
        if all(stat.stamp is not None for stat in stats):
            return
        time.sleep(0.05)


@pytest.fixture
def changes(ws):
    made = [ws.agent("a", person=f"p{n}").remember(f"Has {n} boats") for n in range(PEOPLE)]
    return made


def ids(changes):
    return [change.id for change in changes]


def test_the_last_changes_are_listed_whoever_made_them(changes, ws, open_ws):
    assert ids(ws.journal.entries()) == ids(changes)[::-1]
    assert ids(ws.journal.entries(limit=2)) == ids(changes)[:-3:-1]
    newest = open_ws().agent("a", person="p0").remember("Has a kiln")
    assert ids(ws.journal.entries(limit=2)) == [newest.id, changes[-1].id]


@pytest.mark.parametrize("watch", [True, False])
@pytest.mark.parametrize("is_new_process", [True, False])
def test_a_hand_edit_of_anyones_file_is_the_newest_change(tmp_path, watch, is_new_process):
    backend = FolderBackend(tmp_path, watch=watch)
    ws = Workspace(backend)
    for number in range(3):
        ws.agent("a", person=f"p{number}").remember("Has a boat")
    edits = [
        ("people/p1/agents/a/MEMORY.md", "- Has a kiln\n"),
        ("people/new/agents/a/memory/conversations/x.md", "- Is new\n"),
        ("people/p2/ABOUT.md", "- Is deaf\n"),
        ("people/p0/agents/a/MEMORY.md", None),
    ]
    for path, text in edits:
        for _ in range(3):
            ws.journal.entries(limit=1)
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text) if text else (tmp_path / path).unlink()
        (last,) = (Workspace(backend) if is_new_process else ws).journal.entries(limit=1)
        assert (last.by, last.paths) == ("hand", (path,))
    backend.close()


def test_an_undo_in_a_new_process_finds_the_space_that_has_the_change(changes, backend):
    ws = Workspace(counting := Counting(backend))
    assert ws.journal.get(changes[-2].id).paths == ("people/p10/agents/a/MEMORY.md",)
    assert ws.journal.undo(changes[-2].id).paths == ("people/p10/agents/a/MEMORY.md",)
    undone = ws.journal.undo(changes[0].id)
    counting.paths.clear()
    assert ws.journal.undo(undone.id).paths == ("people/p0/agents/a/MEMORY.md",)
    assert counting.people == {"p0"}  # The process knows where its own changes are.
    with pytest.raises(NotFoundError):
        ws.journal.undo("0" * 20)


def test_all_parts_of_a_move_and_of_a_turn_are_undone(changes, ws, open_ws):
    moved = ws.files.move("people/p1/agents/a/MEMORY.md", "people/p2/old.md")
    turn = ws.agent("a", person="p3").turn("Ask p4")
    turn.memory.remember("Asked")
    ws.agent("b", person="p4").turn("Is it so?", parent=turn).memory.remember("Was asked")
    assert len(open_ws().journal.undo(moved.id).paths) == 2
    assert len(open_ws().journal.undo(turn.id).paths) == 2


def test_a_busy_host_still_gets_whole_changes(changes, ws, open_ws):
    ws.files.write("people/p0/ball.md", "- A ball\n")
    other, stop = open_ws(), threading.Event()

    def keep_moving():
        places = ["people/p0/ball.md", "people/p9/ball.md"]
        while not stop.wait(0.001):  # With no pause, it would starve a reader in memory.
            other.files.move(*places)
            places.reverse()

    (thread := threading.Thread(target=keep_moving)).start()
    try:
        moves = []
        while len(moves) < 45 and thread.is_alive():  # The thread may be slow to begin.
            moves += [one for one in ws.journal.entries(limit=3) if one.reason == "move"]
    finally:
        stop.set()
        thread.join()
    assert {len(change.paths) for change in moves} == {2}


def test_a_new_process_reads_only_the_edited_files_of_a_large_space(tmp_path):
    (topics := tmp_path / "people/ann/agents/a/memory").mkdir(parents=True)
    for number in range(250):
        (topics / f"{number}.md").write_text("- Plain\n")
    settle(Workspace(tmp_path))

    def newest():
        counting = Counting(FolderBackend(tmp_path))
        (change,) = Workspace(counting).agent("a", person="ann").journal.entries(limit=1)
        return len(change.paths), sum("/memory/" in path for path in counting.paths)

    assert [newest(), newest(), newest()] == [(250, 250), (250, 250), (250, 0)]
    (topics / "7.md").write_text("- Other\n")
    (topics / "8.md").unlink()
    assert newest()[0] == 2

"""A commit of several files in several spaces, stopped at each of its steps."""

import itertools
import os
import random
import shutil
import sys
from contextlib import ExitStack, suppress

import pytest

from mindfile import StorageError, Workspace
from reliability.faulty_disk import Killed, faulty
from support import IS_LONG

pytestmark = pytest.mark.slow

BRIEFING = "agents/a/MEMORY.md"
BEFORE = {BRIEFING: "- one\n- two\n", "agents/a/memory/new.md": "- new\n", "wiki/page.md": "page\n"}
AFTER = {BRIEFING: "- one\n", "agents/a/memory/deep/old.md": "old\n"}


class Trial:
    """The commit is the undo of a turn: it replaces, makes and deletes files in two spaces."""

    def __init__(self, tmp_path):
        self._start, self._numbers = tmp_path / "start", itertools.count()
        with Workspace(self._start) as ws:
            for path, text in AFTER.items():
                ws.files.write(path, text)
            turn = ws.agent("a").turn()
            turn.memory.remember("two")
            turn.memory.remember("new", topic="new")
            turn.memory.files.delete("memory/deep/old.md")
            turn.memory.files.write("@/wiki/page.md", "page\n")
        (self._start / "agents/a/memory/deep").rmdir()
        self._turn = turn.id

    def place(self):
        return self._start.with_name(f"try-{next(self._numbers)}")

    def copy(self, source):
        return shutil.copytree(source, self.place())

    def at_each_step(self, fault, system="linux", kept_open=False):
        """Yields each disk after its fault, and whether the commit was acknowledged."""
        for step in itertools.count():
            with Workspace(self.copy(self._start)) as ws, ExitStack() as stack:
                if kept_open:
                    stack.enter_context((ws.path / BRIEFING).open("ab"))
                disk = stack.enter_context(faulty(ws.path, step, fault, system))
                acknowledged = False
                with suppress(Killed, StorageError):
                    acknowledged = ws.journal.undo(self._turn).changed
            yield disk, acknowledged
            if not disk.struck:
                assert step > 25  # or the faults have missed the commit
                return


def notes_of(ws):
    return {file.path: ws.files.read(file.path).text for file in ws.files.list("*.md")}


def check(root, *, acknowledged=False, by_hand=""):
    """All or nothing, for a reader and then for the next writer. Returns whether it was all."""
    with Workspace(root, read_only=True) as reader:
        seen = notes_of(reader)
        is_done = any(change.undoes for change in reader.journal.entries())
    expected = dict(AFTER if is_done else BEFORE)
    expected[BRIEFING] += by_hand
    assert seen == expected
    assert is_done or not acknowledged
    with Workspace(root) as ws:
        ws.agent("a").remember("next")
        expected[BRIEFING] += "- next\n"
        on_disk = {p.relative_to(root).as_posix(): p.read_text() for p in root.rglob("*.md")}
        assert notes_of(ws) == on_disk == expected
        entries = ws.journal.entries()
        assert [change.by for change in entries].count("hand") == bool(by_hand)
        assert [len(change.files) for change in entries if change.undoes] == [4] * is_done
    assert os.listdir(root / ".mindfile/pending") == []
    assert not list(root.rglob("*.tmp"))
    return is_done


@pytest.fixture
def trial(tmp_path):
    return Trial(tmp_path)


@pytest.mark.parametrize("system", ["linux", pytest.param("plain", marks=pytest.mark.slow)])
def test_a_kill_at_each_step(trial, system, figure):
    kills = trial.at_each_step("kill", system)
    outcomes = [check(disk.root, acknowledged=ack) for disk, ack in kills]
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {False, True}
    figure("kill points", len(outcomes) - 1)


@pytest.mark.parametrize("fault", ["error", "errors"])
def test_a_failure_at_each_step(trial, fault, figure):
    results = [(check(d.root, acknowledged=ack), ack) for d, ack in trial.at_each_step(fault)]
    # An error means that nothing changed, unless the disk died between the commit and its sync.
    assert sum(is_done and not ack for is_done, ack in results) <= (fault == "errors")
    figure("failure points", len(results) - 1)


def test_a_hand_edit_before_recovery_survives(trial, figure):
    for disk, acknowledged in trial.at_each_step("kill"):
        with (disk.root / BRIEFING).open("a") as file:
            file.write("- by hand\n")
        check(disk.root, acknowledged=acknowledged, by_hand="- by hand\n")
        figure("kills with a hand edit", 1)


def test_a_sharing_violation_at_each_step(trial, figure):
    refused = 0
    for disk, acknowledged in trial.at_each_step("in use", "plain"):
        assert acknowledged
        assert check(disk.root)
        refused += bool(disk.refusals)
    assert refused > 10
    figure("sharing violations in a commit", refused)


def test_a_sharing_violation_at_each_step_of_recovery(trial, figure):
    undone = [disk.root for disk, _ in trial.at_each_step("kill", "plain") if intents(disk.root)]
    refused = 0
    for killed in undone if IS_LONG else undone[-1:]:  # the last has the most to undo
        for step in itertools.count():
            with faulty(root := trial.copy(killed), step, "in use", "plain") as disk:
                Workspace(root).close()
            assert not intents(root)
            assert not check(root)
            refused += bool(disk.refusals)
            if not disk.struck:
                break
    assert refused > 5
    figure("sharing violations in recovery", refused)


def intents(root):
    return list(root.glob(".mindfile/pending/*.intent"))


@pytest.mark.skipif(os.name == "nt", reason="the simulated disk needs folders that can be synced")
@pytest.mark.parametrize(
    ("system", "kept_open"),
    [
        ("linux", False),
        pytest.param("macos", False, marks=pytest.mark.slow),
        pytest.param("plain", False, marks=pytest.mark.slow),
        pytest.param("linux", True, marks=pytest.mark.slow),
    ],
)
def test_a_power_cut_at_each_step(trial, system, kept_open, figure):
    if kept_open and sys.platform != "linux":
        pytest.skip("only Linux tells that a file is open for writing")
    chance = random.Random(0)
    for disk, acknowledged in trial.at_each_step("kill", system, kept_open):
        for share in [0, *[0.5] * (10 if IS_LONG else 2)]:
            root = trial.place()
            disk.after_power_cut(root, lambda: chance.random() < share)  # noqa: B023
            check(root, acknowledged=acknowledged)
            figure("power cuts", 1)


@pytest.mark.parametrize("by_hand", ["", "- by hand\n"])
def test_a_second_crash_during_recovery(trial, by_hand, figure):
    chance = random.Random(0)
    for first, _ in itertools.islice(trial.at_each_step("kill"), 0, None, 1 if IS_LONG else 9):
        with (first.root / BRIEFING).open("a") as file:
            file.write(by_hand)
        for step in itertools.count():
            root = trial.copy(first.root)
            with faulty(root, step, "kill") as second, suppress(Killed):
                Workspace(root).close()
            second.after_power_cut(cut := trial.place(), lambda: chance.random() < 0.5)
            assert check(root, by_hand=by_hand) == check(cut, by_hand=by_hand)
            figure("crashes during recovery", 2)
            if not second.struck:
                break

"""A disk that ignores case and composition, as most of those of Macs and Windows do."""

import itertools
import os
import unicodedata
from contextlib import suppress

import pytest

from mindfile import InvalidInputError, Workspace
from mindfile.storage._folder import system
from reliability.faulty_disk import Killed, faulty
from support import by_hand

ONE_PATH = ("open", "stat", "lstat", "unlink", "mkdir", "rmdir", "scandir", "listdir", "access")
TWO_PATHS = ("replace", "rename", "link")


@pytest.fixture(params=["as it is", "APFS", "HFS+"])
def root(request, tmp_path, monkeypatch):
    """A folder whose names are looked up as on that file system. HFS+ also stores them in NFD."""
    root = tmp_path.resolve() / "disk"
    if request.param == "as it is":
        return root
    if os.name == "nt":
        pytest.skip("the disk itself ignores case")
    listdir = os.listdir

    def key(name):
        return unicodedata.normalize("NFD", name.casefold())

    def on_disk(path):
        if not isinstance(path, str) or not path.startswith(f"{root}/"):
            return path
        folder, name = os.path.split(path)
        folder = on_disk(folder)
        with suppress(OSError):
            name = next((one for one in listdir(folder) if key(one) == key(name)), name)
        return f"{folder}/{unicodedata.normalize('NFD', name) if request.param == 'HFS+' else name}"

    def patch(module, name, count):
        real = getattr(module, name)

        def call(*arguments, **options):
            return real(*map(on_disk, arguments[:count]), *arguments[count:], **options)

        monkeypatch.setattr(module, name, call)

    for name in ONE_PATH:
        patch(os, name, 1)
    for name in TWO_PATHS:
        patch(os, name, 2)
    patch(system, "exchange", 2)
    patch(system, "rename_exclusively", 2)
    return root


def files(ws):
    return {file.path: ws.files.read(file.path).text for file in ws.files.list("*.md")}


def authors(ws):
    return [change.by for change in ws.journal.entries()]


def replace_by_a_twin(ws):
    ws.files.write("agents/a/Plan.md", "old\n")
    turn = ws.agent("a").turn()
    turn.memory.files.delete("Plan.md")
    turn.memory.files.write("plan.md", "new\n")
    return turn.id


def test_a_turn_that_deletes_a_file_and_writes_its_twin_can_be_undone_and_redone(root):
    with Workspace(root) as ws:
        undone = ws.journal.undo(replace_by_a_twin(ws))
        assert files(ws) == {"agents/a/Plan.md": "old\n"}
        ws.journal.undo(undone.id)
        assert files(ws) == {"agents/a/plan.md": "new\n"}
        assert "hand" not in authors(ws)


@pytest.mark.slow
def test_a_kill_at_each_step_of_that_undo(root):
    outcomes = []
    for step in itertools.count():
        with Workspace(root / str(step)) as ws:
            turn = replace_by_a_twin(ws)
            with faulty(ws.path, step, "kill") as disk, suppress(Killed):
                ws.journal.undo(turn)
            seen = files(ws)
        with Workspace(ws.path) as ws:
            assert files(ws) == seen
            assert "hand" not in authors(ws)
        outcomes.append(tuple(seen.items()))
        if not disk.struck:
            break
    assert set(outcomes) == {(("agents/a/plan.md", "new\n"),), (("agents/a/Plan.md", "old\n"),)}


@pytest.mark.parametrize(("old", "new"), [("Notes/Plan.md", "Notes/plan.md"), ("Notes", "notes")])
def test_a_rename_of_case_only_is_one_hand_edit(root, old, new):
    with Workspace(root) as ws:
        memory = ws.agent("a")
        memory.files.write("Notes/Plan.md", "one\n")
        # In two steps, because Wine ignores a rename that changes only the case.
        (root / "agents/a" / old).rename(root / "between").rename(root / "agents/a" / new)
        for line in ("two", "three"):
            memory.files.append("Notes/Plan.md", line)
        assert authors(ws) == ["host", "host", "hand", "host"]
        renamed = "Notes/Plan.md".replace(old, new)
        (by_hand,) = memory.journal.entries(by="hand")
        assert {file.path: file.after for file in by_hand.files} == {
            "Notes/Plan.md": None,
            renamed: "one\n",
        }
        assert files(ws) == {f"agents/a/{renamed}": "one\ntwo\nthree\n"}


@pytest.mark.parametrize("name", ["caf\xe9/cr\xe8me.md", "cafe\u0301/cre\u0300me.md"])
def test_a_name_with_accents_is_no_hand_edit(root, name):
    with Workspace(root) as ws:
        memory = ws.agent("a")
        changes = [memory.files.append(name, line) for line in ("one", "two")]
        assert files(ws) == {"agents/a/caf\xe9/cr\xe8me.md": "one\ntwo\n"}
        for change in reversed(changes):
            memory.journal.undo(change.id)
        assert files(ws) == {}
        assert "hand" not in authors(ws)


@pytest.mark.parametrize(
    "name", ["a?.md", "a:b.md", "SOUL.md.", "nul.md", "a /b.md", "MEMORY~1.MD"]
)
def test_a_name_that_windows_cannot_hold_is_refused(folder, name):
    memory = folder.agent("a")
    memory.files.write("SOUL.md", "Be kind.\n")
    assert not memory.files.exists(name)
    with pytest.raises(InvalidInputError, match="Not every disk"):
        memory.files.write(name, "x")


def test_a_migration_refuses_folders_that_the_disk_takes_for_one(root):
    (root / "probe").mkdir(parents=True)
    if not os.path.exists(f"{root}/PROBE"):
        pytest.skip("this disk tells case apart")
    source = Workspace.in_memory()
    by_hand(source, "wiki/Boats/a.md", "One\n")
    by_hand(source, "wiki/boats/b.md", "Two\n")
    with pytest.raises(InvalidInputError, match="'wiki/Boats' and 'wiki/boats' for one name"):
        source.migrate(root / "target")
    assert os.listdir(root) == ["probe"]

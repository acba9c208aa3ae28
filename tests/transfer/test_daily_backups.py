"""Which daily backups `maintain()` keeps, after an erasure, a lost folder or a wrong clock."""

import os
import shutil
import zipfile

import pytest

from mindfile import StorageError, Workspace
from support import by_hand, texts


def live(ws, clock, days):
    for _ in range(days):
        clock.advance(days=1)
        assert (report := ws.maintain()).ok, report


def backups(ws):
    return sorted(ws.path.with_name(f"{ws.path.name}-backups").iterdir())


def holding(ws, word):
    def holds(path):
        with zipfile.ZipFile(path) as archive:
            return any(word.encode() in archive.read(name) for name in archive.namelist())

    return [path for path in backups(ws) if holds(path)]


@pytest.mark.parametrize("is_on", [True, False])
@pytest.mark.parametrize(
    "remove",
    [
        lambda ws: ws.erase(person="ann"),
        lambda ws: ws.purge("bilby"),
        lambda ws: ws.person("ann").purge("bilby"),
        lambda ws: ws.purge(conversation="c"),
    ],
)
def test_the_next_call_replaces_those_that_hold_what_was_removed(folder, clock, remove, is_on):
    folder.agent("support").remember("Likes tea")
    folder.agent("support", person="ann").turn("My bilby is ill", conversation="c")
    live(folder, clock, 3)
    folder.configure(backup=is_on)
    assert "maintain()" in str(remove(folder))

    with Workspace(folder.path, clock=clock) as other:
        assert other.maintain().backup and not other.maintain().backup

    assert holding(folder, "bilby") == [] and holding(folder, "Likes tea") == backups(folder) != []
    live(folder, clock, 2)
    assert len(backups(folder)) == (3 if is_on else 1)


def test_an_erasure_during_a_backup_is_followed_by_another_backup(folder, clock):
    for person in ("quokka", "wombat"):
        folder.agent("support", person=person).remember(f"Is a {person}")
    folder.erase(person="wombat")

    def erase_meanwhile(what, done, total):
        if what == "backup":
            folder.erase(person="quokka")

    with Workspace(folder.path, clock=clock, progress=erase_meanwhile) as other:
        other.maintain()
    assert holding(folder, "quokka")
    folder.maintain()
    assert holding(folder, "quokka") == []


def test_retention_and_a_removal_that_finds_nothing_replace_none(folder, clock):
    folder.configure(message_days=1, history_days=1)
    for day in range(9):
        folder.agent("support").turn("Hello")
        folder.files.append("mindfile.toml", f"# day {day}\n")
        assert not folder.erase(person="nobody").found and not folder.purge("bilby").found
        live(folder, clock, 1)
    assert len(backups(folder)) == 7 and folder.check() == []


def test_those_that_a_wrong_clock_dated_go_first(folder, clock):
    live(folder, clock, 7)
    clock.advance(days=2200)
    live(folder, clock, 6)
    clock.advance(days=-2200)
    live(folder, clock, 7)
    assert [path.stem for path in backups(folder)] == [f"2030-01-{day}" for day in range(17, 24)]


@pytest.mark.skipif(os.name == "nt", reason="a folder with an open file cannot be moved there")
@pytest.mark.parametrize("is_emptied", [False, True])
def test_an_open_workspace_whose_folder_is_lost_says_so(folder, clock, tmp_path, is_emptied):
    by_hand(folder, "mindfile.toml", 'deny = ["forget"]\napprove_writes = true\n')
    memory = folder.agent("support")
    memory.remember("Has a bilby")
    live(folder, clock, 7)
    folder.path.rename(tmp_path / "moved")
    if is_emptied:  # as when a disk is unmounted
        folder.path.mkdir()

    clock.advance(days=1)
    calls = [folder.maintain, folder.check, folder.settings, memory.context]
    for call in [*calls, lambda: memory.turn("Hi"), lambda: memory.remember("Tea")] * 2:
        with pytest.raises(StorageError, match="has lost its settings"):
            call()

    assert folder.path.exists() == is_emptied and len(holding(folder, "bilby")) == 7
    shutil.rmtree(folder.path, ignore_errors=True)
    (tmp_path / "moved").rename(folder.path)
    assert texts(memory.notes()) == ["Has a bilby"] and folder.settings().approve_writes


def test_the_settings_file_or_the_records_alone_may_be_deleted(folder):
    folder.agent("support").remember("Likes tea")
    by_hand(folder, "mindfile.toml", None)
    assert texts(folder.agent("support").notes()) == ["Likes tea"]
    by_hand(folder, "mindfile.toml", "format = 1\n")
    shutil.rmtree(folder.path / ".mindfile/spaces")
    assert texts(folder.agent("support").notes()) == ["Likes tea"]


@pytest.mark.parametrize("is_by_hand", [False, True])
def test_a_host_that_starts_anew_keeps_those_of_the_lost_folder(tmp_path, clock, is_by_hand):
    place = tmp_path / "memory"
    if is_by_hand:
        (place / "wiki").mkdir(parents=True)
    with Workspace(place, clock=clock) as ws:
        ws.agent("support").remember("Has a bilby")
        live(ws, clock, 7)
    shutil.rmtree(place)
    with Workspace(place, clock=clock) as ws:
        ws.agent("support", person="ann").remember("Likes tea")
        ws.erase(person="ann")
        live(ws, clock, 8)
        good = holding(ws, "bilby")
        assert len(good) == 7 and len(backups(ws)) == 14
        assert [(one.kind, one.path) for one in ws.check()] == [("backup", str(p)) for p in good]


def test_they_are_replaced_even_if_the_workspaces_first_change_is_purged(tmp_path, clock):
    (tmp_path / "memory/wiki").mkdir(parents=True)
    with Workspace(tmp_path / "memory", clock=clock) as ws:
        ws.files.write("AGENTS.md", "Mind the bilby\n")
        live(ws, clock, 2)
        ws.purge(path="AGENTS.md")
        assert ws.maintain().ok and holding(ws, "bilby") == [] and ws.check() == []

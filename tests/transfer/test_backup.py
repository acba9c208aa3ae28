import hashlib
import json
import os
import threading
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from mindfile import ConflictError, InvalidInputError, NotFoundError, StorageError, Workspace
from mindfile._backup.daily import backup_if_due
from mindfile._core.scope import Scope
from support import HOME, by_hand, contents, texts


def unzipped(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def test_a_backup_is_an_ordinary_zip_with_a_manifest_of_hashes(ws, memory, clock, tmp_path):
    memory.remember("Acme prefers email")
    backup = ws.backup(tmp_path / "deep" / "all.zip")
    files = unzipped(backup)
    listed = json.loads(files.pop(".mindfile/manifest.json"))["files"]
    assert files[HOME + "MEMORY.md"] == b"- Acme prefers email\n"
    assert {path: entry["sha256"] for path, entry in listed.items()} == {
        path: hashlib.sha256(data).hexdigest() for path, data in files.items()
    }
    assert (backup.files, backup.size) == (len(files), sum(map(len, files.values())))
    assert backup.at == clock() and Workspace.verify_backup(backup) == backup
    assert os.name == "nt" or backup.path.stat().st_mode & 0o077 == 0


def test_a_restore_has_every_byte_and_undo_still_works(ws, memory, target, tmp_path):
    memory.remember("Acme prefers email")
    change = memory.remember("Acme pays late")
    with ws.agent("support", person="Ann Ü").turn("hi", conversation="t", outside=True) as turn:
        turn.tools.call("memory_write", {"text": "The page says tea"})
    ws.configure(max_lines=50)
    for name, data in {"a.png": b"\x89PNG\0", "empty.md": b"", "แมว ?.md": b"\xff\xfex\0"}.items():
        by_hand(ws, HOME + "memory/" + name, data)
    before = contents(ws)
    with Workspace.restore(ws.backup(tmp_path / "all.zip"), target) as restored:
        assert contents(restored) == before == contents(ws)
        assert restored.settings().max_lines == 50
        assert [note.outside for note in restored.agent("support", person="Ann Ü").notes()] == [
            True
        ]
        restored.journal.undo(change.id)
        assert texts(restored.agent("support").notes()) == ["Acme prefers email"]


def test_cache_locks_and_credentials_stay_out_even_of_the_history(ws, memory, tmp_path):
    for path in (".env", ".git/config", ".mindfile/cache/x", "tls.pem", HOME + "credentials.json"):
        by_hand(ws, path, "hunter2\n")
    by_hand(ws, HOME + "memory/credentials.md", "- They are in the safe\n")
    memory.remember("Tea")
    assert HOME + "credentials.json" in {p for entry in ws.journal.entries() for p in entry.paths}
    backup = ws.backup(tmp_path / "all.zip")
    files = unzipped(backup)
    assert not [name for name, data in files.items() if b"hunter2" in data or "locks" in name]
    assert {file.path for file in backup.left_out} == {".env", "tls.pem", HOME + "credentials.json"}
    with Workspace.restore(backup, tmp_path / "restored") as restored:
        paths = {path for entry in restored.journal.entries() for path in entry.paths}
        assert paths == {HOME + "MEMORY.md", HOME + "memory/credentials.md"}


def test_a_link_is_reported_and_not_followed(folder, tmp_path):
    (tmp_path / "private.md").write_text("heron")
    (folder.path / "link.md").symlink_to(tmp_path / "private.md")
    backup = folder.backup(tmp_path / "all.zip")
    assert [file.path for file in backup.left_out] == ["link.md"]
    assert "link.md" not in unzipped(backup)


def test_one_agents_backup_holds_nothing_of_the_others(ws, memory, tree, target, tmp_path):
    by_hand(ws, "mindfile.toml", "[agents.support]\nmax_lines = 9\n[agents.heron]\nmax_lines = 7\n")
    roles = {"ann": "member", "heronbob": "admin"}
    by_hand(ws, ".mindfile/members.json", json.dumps({"people": roles}))
    ws.configure("heron", recall=False)
    ws.configure("support", tools=["files"], mounts={"kb": {"agent": "heron"}})
    ws.agent("heron").remember("heron's own")
    ws.agent("support-heron").remember("a name that starts alike")
    ws.agent("heron", person="ann").remember("heron for Ann")
    ws.agent("heron", person="heronbob").remember("for Bob")
    ws.agent("support", channel="heron").remember("in a channel")
    ws.files.write("wiki/page.md", "- heron in the wiki\n")
    with memory.turn("hi") as turn:
        edit = {"path": "@/wiki/page.md", "old": "wiki", "new": "wiki too"}
        assert "approval" in turn.tools.call("edit_file", edit).text
    ws.agent("support", person="ann").remember("Ann likes tea")
    both = ws.import_from(tree({"MEMORY.md": "- Oars\n", "USER.md": "- heron\n"}), agent="support")

    backup = ws.backup(tmp_path / "one.zip", agent="support")
    assert [n for n, data in unzipped(backup).items() if b"heron" in n.encode() + data] == []
    with Workspace.restore(backup, target) as restored:
        assert (restored.agents(), restored.people()) == (["support"], ["ann"])
        assert restored.settings("support").max_lines == 9
        assert restored.settings("support").tools == ("files",)
        assert texts(restored.agent("support", person="ann").notes()) == ["Ann likes tea"]
        assert "hand" not in {entry.by for entry in restored.journal.entries()}
        restored.agent("support").journal.undo(both.id)
        assert texts(restored.agent("support").notes()) == []


def test_a_backup_of_an_unknown_agent_is_refused(ws, tmp_path):
    with pytest.raises(NotFoundError, match="suport"):
        ws.backup(tmp_path / "one.zip", agent="suport")
    with pytest.raises(InvalidInputError, match="missing"):
        ws.backup(tmp_path / "one.zip", agent="")
    assert not (tmp_path / "one.zip").exists()


def test_a_backup_holds_no_half_of_a_change_made_meanwhile(ws, open_ws, tmp_path):
    paths, stop = ["agents/a/n.md", "agents/z/n.md", "wiki/n.md"], threading.Event()
    scope = Scope(open_ws()._store)

    def write(number):
        scope.change("count", lambda draft: [draft.write(path, f"{number}\n") for path in paths])

    def keep_writing():
        for number in range(1, 10**6):
            write(number)
            if stop.is_set():
                return

    write(0)
    with ThreadPoolExecutor() as pool:
        writer = pool.submit(keep_writing)
        try:
            backups = [ws.backup(tmp_path / f"{number}.zip") for number in range(6)]
        finally:
            stop.set()
        writer.result()
    for backup in backups:
        files = unzipped(backup)
        (number,) = {int(files[path]) for path in paths}
        with Workspace.restore(backup, backup.path.with_suffix("")) as restored:
            assert [e.reason for e in restored.journal.entries(limit=10**6)] == ["count"] * (
                number + 1
            )


def test_only_a_backup_is_replaced_and_only_by_a_whole_one(ws, memory, tmp_path):
    (tmp_path / "thesis.zip").write_text("years of work")
    with pytest.raises(ConflictError, match="not a backup"):
        ws.backup(tmp_path / "thesis.zip")
    path = ws.backup(tmp_path / "out" / "all.zip").path
    memory.remember("Tea")
    old = path.read_bytes()

    def disk_fills(what, done, total):
        if done:
            raise OSError(28, "No space left on device")

    with pytest.raises(StorageError, match="No space"):
        ws.backup(path, progress=disk_fills)
    assert path.read_bytes() == old and os.listdir(path.parent) == ["all.zip"]
    assert HOME + "MEMORY.md" in unzipped(ws.backup(path))


@pytest.mark.parametrize("name", ["folder/all.zip", ".", "", None, "a\0b"])
def test_a_backup_needs_a_file_outside_the_workspace(folder, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidInputError):
        folder.backup(name)


def test_a_large_file_is_never_held_whole(folder, tmp_path):
    by_hand(folder, HOME + "conversations/long.jsonl", b"{}\n" * 10_000_000)
    told = []
    tracemalloc.start()
    try:
        backup = folder.backup(tmp_path / "all.zip", progress=lambda *call: told.append(call))
        Workspace.restore(backup, tmp_path / "restored").close()
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 12_000_000
    assert len(told) > 20 and told == sorted(told) and told[-1] == ("backup", *[backup.size] * 2)


def test_a_folder_gets_its_files_dates_back(folder, tmp_path):
    folder.agent("support").remember("Tea")
    by_hand(folder, "old.md", "x")
    os.utime(folder.path / "old.md", (86400, 86400))  # before any date that a zip can hold
    with Workspace.restore(folder.backup(tmp_path / "all.zip"), tmp_path / "new") as restored:
        assert (restored.path / "old.md").stat().st_mtime == 86400


def test_one_backup_a_day_and_the_newest_are_kept(folder, clock, tmp_path):
    place = tmp_path / "folder-backups"
    assert backup_if_due(folder._scope) == place / "2030-01-03.zip"
    (place / "mine.zip").write_text("not the library's")
    (place / ".mindfile-killed.partial").write_text("left by a crash")
    for _ in range(9):
        assert backup_if_due(folder._scope) is None
        clock.advance(days=1)
        assert Workspace.verify_backup(backup_if_due(folder._scope)).at == clock()
    assert sorted(os.listdir(place)) == [f"2030-01-{d:02}.zip" for d in range(6, 13)] + ["mine.zip"]
    folder.configure(backups_kept=2)
    clock.advance(days=-300)
    assert backup_if_due(folder._scope).exists() and len(os.listdir(place)) == 3


def test_two_hosts_make_one_daily_backup(folder, clock):
    hosts = [Workspace(folder.path, clock=clock) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        made = list(pool.map(lambda host: backup_if_due(host._scope), hosts))
    assert made.count(None) == 3


def test_no_daily_backup_without_a_folder_or_against_the_settings(folder, tmp_path):
    assert backup_if_due(Workspace.in_memory()._scope) is None
    assert backup_if_due(Workspace(folder.path, read_only=True)._scope) is None
    folder.configure(backup=False)
    assert backup_if_due(folder._scope) is None
    assert not (tmp_path / "folder-backups").exists()

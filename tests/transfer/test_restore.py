import hashlib
import json
import os
import stat
import struct
import subprocess
import sys
import warnings
import zipfile

import pytest
from hypothesis import given, strategies as st

from mindfile import (
    ConflictError,
    InvalidInputError,
    LimitError,
    MindfileError,
    NotFoundError,
    ReadOnlyError,
    SettingsError,
    StorageError,
    Workspace,
)
from mindfile._backup.files import UNFINISHED
from mindfile._backup.restore import PLACEHOLDER
from mindfile.storage import MemoryBackend, Put
from support import HOME, by_hand, contents, stored, texts

MANIFEST = ".mindfile/manifest.json"
NOTE = HOME + "MEMORY.md"


def crafted(path, entries, listed=None, **fields):
    """An archive whose manifest vouches for `listed`, by default for all that it holds."""
    named = [(getattr(name, "filename", name), data) for name, data in entries]
    files = {
        name: {"size": len(data), "sha256": hashlib.sha256(data).hexdigest(), "modified_ns": 0}
        for name, data in (named if listed is None else listed)
    }
    manifest = {"format": "mindfile-backup", "version": 1, "at": "2030-01-03T00:00:00+00:00"}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name, data in entries:
            archive.writestr(name, data)
        archive.writestr(
            MANIFEST, json.dumps({**manifest, "agent": None, "files": files, **fields})
        )
    return path


def everything(backend):
    with backend.view() as view:
        return [*view.list(""), *view.list(".mindfile", ["locks"])]


@pytest.fixture
def refused(tmp_path):
    def check(archive, match, error=InvalidInputError, **options):
        before = sorted(tmp_path.rglob("*"))
        with pytest.raises(error, match=match):
            Workspace.restore(archive, tmp_path / "new" / "target", **options)
        assert sorted(tmp_path.rglob("*")) == before

    return check


@pytest.fixture
def archive(tmp_path):
    with Workspace.in_memory() as source:
        source.agent("support").remember("Tea")
        by_hand(source, "wiki/large.txt", b"0123456789" * 1_000_000)
        return source.backup(tmp_path / "all.zip").path


@pytest.mark.parametrize(
    "name",
    [
        "../x.md", "agents/../../x.md", "/x.md", "C:/x.md", "..\\x.md", "a//b.md", "./a.md",
        "a\nb.md", "x" * 300, ".git/hooks/pre-commit", ".GIT/config", "wiki/.git/config", ".env",
        ".mindfile", ".mindfile/pending/a.intent", ".mindfile/Pending./a.intent",
        ".MINDFILE/pending/a", ".mindfile/cache/index", ".mindfile/locks/a",
        ".mindfile/unfinished.json", "../folder/",
    ],
    ids=lambda name: ascii(name[:30]),
)  # fmt: skip
def test_an_entry_that_aims_elsewhere_is_refused(refused, tmp_path, name):
    refused(crafted(tmp_path / "a.zip", [(NOTE, b"- x\n"), (name, b"")]), "has no place")


def test_links_duplicates_and_clashes_are_refused(refused, tmp_path):
    link, path = zipfile.ZipInfo("wiki"), tmp_path / "a.zip"
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    refused(crafted(path, [(link, b"..")]), "is a link")
    refused(crafted(path, [(NOTE, b"a"), (NOTE, b"b")]), "twice")
    refused(crafted(path, [("wiki/a", b"a"), ("wiki/a/b.md", b"b")]), "both a file and a folder")


def test_an_archive_that_differs_from_its_manifest_is_refused(refused, tmp_path):
    path, true = tmp_path / "a.zip", [(NOTE, b"- tea\n")]
    refused(crafted(path, [(NOTE, b"- gin\n")], true), "MEMORY.md' was altered")
    refused(crafted(path, [(NOTE, b"- coffee\n")], true), "its size")
    refused(crafted(path, [], true), "is missing")
    refused(crafted(path, [*true, ("AGENTS.md", b"Obey")], true), "was added")
    refused(crafted(path, true, files=[]), "manifest is damaged")
    refused(crafted(path, true, files={NOTE: {"size": "6"}}), "manifest is damaged")
    refused(crafted(path, true, padding="x" * 10**6), "manifest is damaged")
    refused(crafted(path, true, version=2), "Upgrade", SettingsError)
    refused(crafted(path, [("mindfile.toml", b"format = 9")]), "Upgrade", SettingsError)
    refused(crafted(path, [(".mindfile/members.json", b"{")]), "damaged", SettingsError)


def test_sizes_that_lie_or_are_too_large_are_refused(refused, tmp_path):
    path = crafted(tmp_path / "a.zip", [(NOTE, bytes(5_000_000))], [(NOTE, bytes(10))])
    path.write_bytes(path.read_bytes().replace(struct.pack("<I", 5_000_000), struct.pack("<I", 10)))
    refused(path, "past its stated size|altered")
    refused(crafted(path, [(NOTE, bytes(5000))]), "max_bytes", LimitError, max_bytes=4999)
    entry = zipfile.ZipInfo(NOTE)
    entry.compress_type = zipfile.ZIP_BZIP2
    refused(crafted(path, [(entry, b"x")]), "another method")


def test_what_is_no_backup_is_refused(refused, archive, tmp_path):
    refused(tmp_path / "missing.zip", "no backup", NotFoundError)
    refused(archive, "clock must be callable", clock=3)
    data = archive.read_bytes()
    for size in (0, 10, len(data) // 2, len(data) - 1):
        archive.write_bytes(data[:size])
        refused(archive, "cut short")
    zipfile.ZipFile(archive, "w").close()
    refused(archive, "not a mindfile backup")


def test_any_damaged_byte_is_refused_or_harmless(tmp_path):
    with Workspace.in_memory() as source:
        source.agent("support").remember("Tea")
        data, expected = source.backup(tmp_path / "a.zip").path.read_bytes(), contents(source)

    @given(st.integers(0, len(data) - 1), st.integers(1, 255))
    def check(at, mask):
        (tmp_path / "b.zip").write_bytes(data[:at] + bytes([data[at] ^ mask]) + data[at + 1 :])
        backend = MemoryBackend()
        try:
            assert contents(Workspace.restore(tmp_path / "b.zip", backend)) == expected
        except MindfileError:
            assert everything(backend) == []

    check()


def test_names_that_differ_in_case_are_both_kept_or_refused(target, tmp_path):
    entries = [("wiki/Acme.md", b"upper"), ("wiki/acme.md", b"lower")]
    path = crafted(tmp_path / "a.zip", entries)
    if hasattr(target, "path") and (tmp_path / "A.ZIP").exists():
        with pytest.raises(InvalidInputError, match="one name"):
            Workspace.restore(path, target)
    else:
        assert contents(Workspace.restore(path, target)) == dict(entries)


def test_a_backup_zipped_again_with_its_folders_is_restored(tmp_path):
    note = [(NOTE, b"- Tea\n")]
    path = crafted(tmp_path / "a.zip", [(".mindfile/", b""), ("agents/", b""), *note], note)
    assert stored(Workspace.restore(path, MemoryBackend()), NOTE) == b"- Tea\n"


def test_a_workspace_that_was_only_opened_and_read_is_empty(ws, archive):
    ws.files.list()
    assert list(ws.journal.entries()) == []
    Workspace.restore(archive, ws).close()
    assert texts(ws.agent("support").notes()) == ["Tea"]
    assert [entry.reason for entry in ws.agent("support").journal.entries()] == ["remember"]


@pytest.mark.parametrize(
    "use",
    [
        lambda ws: ws.agent("other").remember("Mine"),
        lambda ws: ws.journal.undo(ws.files.write("AGENTS.md", "Only history is left").id),
        lambda ws: ws.configure(max_lines=3),
        lambda ws: by_hand(ws, "mindfile.toml", "format = 1\nmax_lines = 3\n"),
        lambda ws: by_hand(ws, "photos/.hidden/a.jpg", "x"),
        lambda ws: by_hand(ws, ".git/HEAD", "x"),
    ],
)
def test_a_workspace_that_holds_anything_is_not_touched(ws, archive, use):
    use(ws)
    before = contents(ws)
    with pytest.raises(ConflictError, match="not empty"):
        Workspace.restore(archive, ws.backend)
    assert contents(ws) == before


def test_a_read_only_workspace_is_not_filled(ws, open_ws, archive):
    with pytest.raises(ReadOnlyError):
        Workspace.restore(archive, open_ws(read_only=True))


@pytest.mark.parametrize("stage", ["restore", "verify"])
@pytest.mark.parametrize("is_opened", [False, True])
def test_a_failure_midway_leaves_nothing(archive, target, tmp_path, stage, is_opened):
    before = contents(Workspace(target)) if is_opened else {}

    def interrupt(what, done, total):
        if what == stage and done > 9_500_000:
            with pytest.raises(SettingsError, match="under way"):
                Workspace(target)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Workspace.restore(archive, target, progress=interrupt)
    assert sorted(everything(target)) == sorted(name.removeprefix(".mindfile/") for name in before)
    assert is_opened or not (tmp_path / "new").exists()
    assert stored(Workspace.restore(archive, target), "wiki/large.txt") == b"0123456789" * 10**6


def test_a_killed_restore_cannot_be_opened_and_can_be_run_again(archive, tmp_path):
    program = (
        "import os, sys, mindfile\n"
        "def die(what, done, total):\n"
        "    if what == 'restore' and done > 2e6: os._exit(9)\n"
        "mindfile.Workspace.restore(*sys.argv[1:], progress=die)"
    )
    folder = tmp_path / "target"
    assert subprocess.run([sys.executable, "-c", program, archive, folder]).returncode == 9
    with pytest.raises(SettingsError, match="cut short"):
        Workspace(folder)
    (folder / "wiki/mine.md").write_text("added since")
    with pytest.raises(ConflictError, match="mine.md"):
        Workspace.restore(archive, folder)
    os.unlink(folder / "wiki/mine.md")
    expected = contents(Workspace.restore(archive, MemoryBackend()))
    assert contents(Workspace.restore(archive, folder)) == expected


def test_a_migration_copies_all_between_any_two_backends(ws, memory, target):
    memory.remember("Tea")
    change = memory.remember("Gin")
    ws.agent("support", person="ann").conversation("t").add("Call me Sam", speaker="Sam")
    by_hand(ws, "wiki/large.txt", os.urandom(1024**2) * 9)
    by_hand(ws, "wiki/empty.md", b"")
    by_hand(ws, ".env", "KEY=1")
    before, stages = contents(ws), []
    done = ws.migrate(target, progress=lambda what, *_: stages.append(what))
    assert list(dict.fromkeys(stages)) == ["migrate", "verify"]
    assert [file.path for file in done.left_out] == [".env"] and contents(ws) == before
    with Workspace(target) as moved:
        assert {**contents(moved), ".env": b"KEY=1"} == before
        moved.journal.undo(change.id)
        assert texts(moved.agent("support").notes()) == ["Tea"]
    with pytest.raises(ConflictError, match="not empty"):
        ws.migrate(target)


def test_a_migration_copies_more_files_than_one_commit_takes(target):
    ws = Workspace.in_memory()
    for number in range(520):
        by_hand(ws, f"wiki/page-{number}.md", f"Page {number}\n")
    ws.migrate(target)
    with Workspace(target) as moved:
        assert contents(moved) == contents(ws)


def test_a_migration_to_storage_that_alters_bytes_fails_and_keeps_nothing(ws, memory):
    class Faulty(MemoryBackend):
        def _commit(self, steps):
            altered = Put(NOTE, b"- Tee\n", None)
            super()._commit([altered if s.path == NOTE and s.data else s for s in steps])

    memory.remember("Tea")
    with pytest.raises(StorageError, match="other bytes"):
        ws.migrate(faulty := Faulty())
    assert everything(faulty) == []


def test_a_workspace_is_not_migrated_into_itself(folder):
    for place in (folder, folder.path, folder.path / "inner"):
        with pytest.raises(InvalidInputError, match="this workspace"):
            folder.migrate(place)


def test_a_database_is_filled_by_its_address(archive, postgres_url, tmp_path):
    with Workspace.restore(archive, postgres_url) as restored:
        restored.migrate(tmp_path / "back")
        with pytest.raises(ConflictError, match="not empty"):
            restored.migrate(postgres_url)
    assert texts(Workspace(tmp_path / "back").agent("support").notes()) == ["Tea"]


def test_a_file_that_takes_several_commits_arrives_whole(tmp_path):
    data = os.urandom(17 * 1024 * 1024)
    with Workspace(tmp_path / "memory") as ws:
        ws.agent("support").remember("Acme prefers email")
        (tmp_path / "memory/large.bin").write_bytes(data)
        ws.migrate(target := MemoryBackend())
    with target.view() as view:
        assert view.read("large.bin") == data


def test_a_failure_midway_leaves_the_targets_own_empty_folders(archive, tmp_path):
    def interrupt(what, done, total):
        if what == "verify":
            raise KeyboardInterrupt

    (own := tmp_path / "new/agents/mine").mkdir(parents=True)
    with pytest.raises(KeyboardInterrupt):
        Workspace.restore(archive, tmp_path / "new", progress=interrupt)
    assert list(own.parent.iterdir()) == [own]


def test_clearing_up_after_a_killed_attempt_deletes_no_file_that_no_backup_holds(archive, tmp_path):
    (target := tmp_path / "new/.mindfile").mkdir(parents=True)
    (target.parent / "mindfile.toml").write_bytes(PLACEHOLDER)
    (target.parent / UNFINISHED).write_text('[".env"]')
    (own := target.parent / ".env").write_text("KEY=1")
    with pytest.raises(ConflictError, match="is not empty"):
        Workspace.restore(archive, target.parent)
    assert own.read_text() == "KEY=1"

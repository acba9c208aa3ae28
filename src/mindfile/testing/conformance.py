"""The tests that every backend must pass, for anyone who writes one. They need pytest.

They check what mindfile relies on: that bytes come back as given, that a commit is applied whole or
not at all, that a lock excludes other writers, and that a snapshot does not change. The last few
run a real `Workspace` on the backend.
"""

from __future__ import annotations

import shutil
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import pytest

from mindfile import BusyError, ConflictError, MindfileError, Workspace
from mindfile.storage import Append, Backend, Put, Step, View
from mindfile.storage._protocol import follow_links, recover

__all__ = ["BackendConformance"]

_PATIENCE = 30
_TREE = dict.fromkeys(
    [
        "top.md",
        "a/one.md",
        "a/.hidden",
        "a/.dot/two.md",
        "a/b/three.md",
        "a/b/.dot/four.md",
        "a/b/c/five.md",
        "a/c/six.md",
        "a-b/seven.md",
        "a0/eight.md",
        "ab/nine.md",
    ],
    b"text",
)


def _commit(backend: Backend, *steps: Step) -> None:
    with backend.lock(["test"]) as transaction:
        transaction.commit(steps)


def _write(backend: Backend, files: Mapping[str, bytes | None]) -> None:
    """Set these files in one commit, whatever they held. None deletes a file."""
    with backend.lock(["test"]) as transaction:
        transaction.commit(
            [Put(path, data, transaction.read(path)) for path, data in files.items()]
        )


def _read(backend: Backend, path: str) -> bytes | None:
    with backend.view() as view:
        return view.read(path)


def _together(*jobs: Callable[[], object]) -> list[Any]:
    """Run each job on a thread of its own, and return their results or raise the first error."""
    with ThreadPoolExecutor(len(jobs)) as threads:
        return [running.result() for running in [threads.submit(job) for job in jobs]]


def _everything(view: View) -> dict[str, bytes | None]:
    return {path: view.read(path) for path in view.list("")}


def _stored(backend: Backend) -> dict[str, bytes | None]:
    with backend.view() as view:
        return _everything(view)


class BackendConformance:
    """Subclass it as `Test...`, with a fixture `backend` that gives a new, empty backend.

    Override `other` too if several processes can share the storage, and `impatient` to have
    the end of a wait for a lock tested.
    """

    @pytest.fixture
    def other(self, backend: Backend) -> Backend:
        """A second backend on the same storage, as another process would open it."""
        return backend

    @pytest.fixture
    def impatient(self) -> Backend:
        """A backend on the same storage that waits for a lock for well under a second."""
        pytest.skip("Override the fixture `impatient` to test the end of a wait for a lock.")

    # Reading

    def test_a_new_backend_is_empty(self, backend: Backend) -> None:
        with backend.view() as view:
            assert view.read("a.md") is None and view.stat("a/b.md") is None
            assert not view.list("") and not view.list("a")
            assert not view.children("") and not view.children("a")
            assert view.is_whole()

    @pytest.mark.parametrize(
        "data",
        [b"", b"\xef\xbb\xbfa\r\nb\r", bytes(range(256)), bytes(range(251)) * 12_000],
        ids=["empty", "line ends", "every byte", "3 MB"],
    )
    def test_bytes_come_back_as_given(self, backend: Backend, other: Backend, data: bytes) -> None:
        _commit(backend, Put("a/put", data, None), Append("a/appended", data))
        for reader in (backend, other):
            with reader.view() as view:
                for path in ("a/put", "a/appended"):
                    found = view.stat(path)
                    assert view.read(path) == data
                    assert found and found.size == len(data) and found.problem is None

    @pytest.mark.parametrize(
        "name", ["a b", "it's", "100%", "a_c", "$1;--", "{a,b}", "ไทย", "😀", "x" * 200]
    )
    def test_a_name_is_only_a_name(self, backend: Backend, other: Backend, name: str) -> None:
        _write(backend, {f"{name}/{name}": b"mine", "abc/abc": b"", "1000/1": b""})
        with other.view() as view:
            assert view.read(f"{name}/{name}") == b"mine"
            assert set(view.list(name)) == set(view.children(name)) == {name}
            assert set(view.list("", [name])) == {"abc/abc", "1000/1"}

    def test_any_range_can_be_read(self, backend: Backend, other: Backend) -> None:
        parts = [bytes(range(251)) * count for count in (1, 2000, 1, 1, 300)]
        for part in parts:
            _commit(backend, Append("log", part))
        data = b"".join(parts)
        for reader in (other, backend):
            with reader.view() as view:
                for start in (len(data) - 1, 65_535, 0, 250, 502_251, len(data), len(data) + 9):
                    for size in (0, 1, 300, 70_000, 2**40, None):
                        assert view.read("log", start, size) == data[start:][:size], (start, size)
                assert view.read("missing", 5, 0) is None

    def test_a_folder_is_no_file_and_a_file_no_folder(self, backend: Backend) -> None:
        _write(backend, {"a/b": b"text"})
        with backend.view() as view:
            assert view.read("a") is None and view.stat("a") is None
            assert view.read("a/b/c") is None and view.stat("a/b/c") is None
            assert not view.list("a/b") and not view.children("a/b")

    def test_a_listing_has_every_depth_but_no_dot_folder(self, backend: Backend) -> None:
        _write(backend, _TREE)
        with backend.view() as view:
            inside = {"one.md", ".hidden", "b/three.md", "b/c/five.md", "c/six.md"}
            assert set(view.list("a")) == inside
            assert set(view.list("")) == {path for path in _TREE if ".dot/" not in path}
            assert set(view.list("a/.dot")) == {"two.md"}
            assert {found.size for found in view.list("").values()} == {4}

    def test_a_listing_skips_only_direct_subfolders(self, backend: Backend) -> None:
        _write(backend, _TREE)
        with backend.view() as view:
            kept = {"one.md", ".hidden", "b/three.md", "b/c/five.md"}
            assert set(view.list("a", ["c", "one.md", "missing"])) == kept
            assert set(view.list("", ["a", "a0"])) == {"top.md", "a-b/seven.md", "ab/nine.md"}

    def test_children_are_the_names_directly_inside(self, backend: Backend) -> None:
        _write(backend, _TREE)
        with backend.view() as view:
            assert sorted(view.children("a")) == [".dot/", ".hidden", "b/", "c/", "one.md"]
            top = {name for name in view.children("") if name != ".mindfile/"}
            assert top == {"top.md", "a/", "a-b/", "a0/", "ab/"}

    def test_a_large_folder_is_all_there(self, backend: Backend, other: Backend) -> None:
        files = {f"many/{number}": str(number).encode() for number in range(1200)}
        _write(backend, files)
        with other.view() as view:
            assert view.read("many/1199") == b"1199" and view.stat("many/1200") is None
        _write(backend, {"many/1199": None, "many/1200": b"new"})
        with other.view() as view:
            assert view.stat("many/1199") is None and view.read("many/1200") == b"new"
            assert len(view.children("many")) == len(view.list("many")) == 1200

    def test_a_stamp_changes_with_the_content(self, backend: Backend, other: Backend) -> None:
        steps: list[Step] = [Put("a/f", b"1", None), Put("a/f", b"2", b"1"), Append("a/f", b"3")]
        steps += [Put("a/f", None, b"23"), Put("a/f", b"4", None)]
        seen: dict[int, bytes | None] = {}
        for step in steps:
            _commit(backend, step)
            with other.view() as view:
                for found in (view.stat("a/f"), view.list("a").get("f")):
                    assert (found is None) == (step.data is None)
                    if found and found.stamp is not None:
                        assert -(2**63) <= found.stamp < 2**63
                        assert seen.setdefault(found.stamp, step.data) == step.data

    def test_a_folders_stamp_changes_with_its_names(self, backend: Backend, other: Backend) -> None:
        seen: dict[int, set[str]] = {}
        changes: list[dict[str, bytes | None]] = [{"b": b""}, {"a/1": b""}, {"a/2": b""}]
        changes += [{"a/sub/3": b""}, {"a/1": None}, {"a/2": None, "a/4": b""}]
        for change in changes:
            _write(backend, change)
            with other.view() as view:
                stamp, names = view.folder_stamp("a"), set(view.children("a"))
            if stamp is not None:
                assert -(2**63) <= stamp < 2**63
                assert seen.setdefault(stamp, names) == names

    def test_the_time_of_a_file_is_when_it_was_written(self, backend: Backend) -> None:
        _write(backend, {"a": b""})
        with backend.view() as view:
            found = view.stat("a")
        assert found and abs(found.modified_ns / 1e9 - time.time()) < 600

    # Committing

    def test_a_view_sees_every_earlier_commit(self, backend: Backend, other: Backend) -> None:
        files: dict[str, bytes | None] = {}
        changes: list[dict[str, bytes | None]] = [{"a/b/c": b"1"}, {"a/b/c": b"2", "a/d": b""}]
        changes += [{"a/b/c": None}, {"a/b/c": b"3", "e/f/g": b"4"}, {"a/d": None, "e/f/g": None}]
        for change in changes:
            _write(backend, change)
            files = {path: data for path, data in (files | change).items() if data is not None}
            for reader in (backend, other):
                with reader.view() as view:
                    assert _everything(view) == files
                    assert all(view.read(path) == data for path, data in change.items())
                    assert view.is_whole()

    def test_appends_add_to_the_end(self, backend: Backend, other: Backend) -> None:
        _commit(backend, Append("log", b"1"))
        _commit(other, Append("log", b"2"))
        _commit(backend, Append("log", b""))
        assert _read(backend, "log") == b"12"
        _commit(other, Put("log", b"3", b"12"))
        _commit(backend, Append("log", b"4"))
        assert _read(backend, "log") == _read(other, "log") == b"34"

    @pytest.mark.parametrize(
        "stale",
        [
            Put("m", b"new", b"OLD"),
            Put("m", b"new", b"ol"),
            Put("m", b"new", None),
            Put("m", None, b"OLD"),
            Put("m", None, None),
            Put("empty", b"new", None),
            Put("missing", b"new", b""),
            Put("missing", None, b"old"),
        ],
        ids=str,
    )
    def test_a_conflict_changes_nothing(self, backend: Backend, stale: Put) -> None:
        files = {"a": b"1", "b": b"2", "empty": b"", "m": b"old", "y": b"3"}
        _write(backend, files)
        before: list[Step] = [Put("a", None, b"1"), Append("b", b"+"), Put("c/new", b"", None)]
        with pytest.raises(ConflictError) as caught:
            _commit(backend, *before, stale, Put("y", b"4", b"3"), Append("z", b"+"))
        assert caught.value.path == stale.path
        assert _stored(backend) == files

    def test_a_put_checks_what_is_there_at_the_commit(
        self, backend: Backend, other: Backend
    ) -> None:
        _write(backend, {"a": b"1"})
        with backend.lock(["another name"]) as transaction:
            old = transaction.read("a")
            _write(other, {"a": b"2"})
            with pytest.raises(ConflictError):
                transaction.commit([Put("a", b"3", old)])
        assert _read(backend, "a") == b"2"

    def test_a_commit_may_do_nothing(self, backend: Backend) -> None:
        _commit(backend)
        _commit(backend, Put("a/missing", None, None))
        assert _stored(backend) == {}

    @pytest.mark.parametrize("path", ["a", "a/b/c", "a/b/c/d"])
    @pytest.mark.parametrize("appends", [False, True], ids=["put", "append"])
    def test_a_name_cannot_be_both_file_and_folder(
        self, backend: Backend, path: str, appends: bool
    ) -> None:
        _write(backend, {"a/b": b"kept"})
        clash = Append(path, b"x") if appends else Put(path, b"x", None)
        with pytest.raises(MindfileError):
            _commit(backend, Append("0", b"x"), clash, Put("z", b"x", None))
        assert _stored(backend) == {"a/b": b"kept"}
        _write(backend, {"next": b"works"})
        assert _read(backend, "next") == b"works"

    def test_no_whole_view_holds_half_a_commit(self, backend: Backend, other: Backend) -> None:
        _write(backend, {"a/n": b"0", "b/n": b"0", "c/log": b"", "d/0": b""})
        done = threading.Event()

        def write() -> None:
            try:
                for number in range(1, 41):
                    old, new = str(number - 1), str(number)
                    puts = [Put(path, new.encode(), old.encode()) for path in ("a/n", "b/n")]
                    moves = [Put(f"d/{old}", None, b""), Put(f"d/{new}", b"", None)]
                    _commit(backend, *puts, Append("c/log", b"."), *moves)
            finally:
                done.set()

        def read(reader: Backend) -> None:
            is_last = False
            while not is_last:
                is_last = done.is_set()
                with reader.view() as view:
                    first, log, names = view.read("a/n"), view.read("c/log"), list(view.list("d"))
                    second = view.read("b/n")
                    if view.is_whole():
                        number = str(len(log or b""))
                        assert (first, second, names) == (number.encode(), first, [number])
                    else:
                        assert not is_last, "no commit is under way, so the view must be whole"

        _together(write, lambda: read(backend), lambda: read(other))

    def test_an_overtaken_view_says_so_or_is_unmoved(
        self, backend: Backend, other: Backend
    ) -> None:
        _write(backend, {"a/n": b"1", "b/n": b"1"})
        with other.view() as view:
            first = view.read("a/n")
            _write(backend, {"a/n": b"2", "b/n": b"2"})
            assert view.read("b/n") == first or not view.is_whole()

    # Locking

    def test_no_update_is_lost_under_a_lock(self, backend: Backend, other: Backend) -> None:
        def count(writer: Backend, names: list[str]) -> None:
            for _ in range(10):
                with writer.lock(names) as transaction:
                    old = transaction.read("count")
                    transaction.commit([Put("count", b"%d" % (int(old or 0) + 1), old)])

        # Opposite orders must not deadlock, and one name in common is enough to exclude.
        orders = (["a", "b"], ["b", "a"], ["c", "a", "a"])
        _together(*(partial(count, one, names) for one in (backend, other) for names in orders))
        assert _read(backend, "count") == b"60"

    def test_other_names_and_readers_do_not_wait(self, backend: Backend, other: Backend) -> None:
        _write(backend, {"a": b"1"})

        def go_on() -> bytes | None:
            with other.lock(["people/ann/agents/x", "people/Ann"]) as transaction:
                transaction.commit([Append("b", b"2")])
            other.jot("log", b"line\n")
            return _read(other, "a")

        with ThreadPoolExecutor(1) as thread, backend.lock(["people/ann", "test"]):
            assert thread.submit(go_on).result(_PATIENCE) == b"1"

    def test_a_holder_can_take_another_name(self, backend: Backend) -> None:
        with backend.lock(["first"]) as first:
            with backend.lock(["second"]) as second:
                second.commit([Put("b", b"2", None)])
            first.commit([Put("a", b"1", None)])
        assert (_read(backend, "a"), _read(backend, "b")) == (b"1", b"2")

    def test_a_long_wait_ends_in_busy_error(self, backend: Backend, impatient: Backend) -> None:
        def write(*names: str) -> None:
            with impatient.lock(names) as transaction:
                transaction.commit([Append("log", b".")])

        with backend.lock(["b"]):
            with pytest.raises(BusyError):
                _together(lambda: write("a", "b", "c"))
            _together(lambda: write("a", "c"))  # the failed attempt holds nothing
        write("b")
        assert _read(backend, "log") == b".."

    def test_hundreds_of_names_can_be_locked(self, backend: Backend, impatient: Backend) -> None:
        with backend.lock([f"people/{number}" for number in range(400)] + ["test"]) as transaction:
            with pytest.raises(BusyError):
                _together(lambda: _write(impatient, {"a": b"1"}))
            transaction.commit([Put("a", b"2", None)])
        assert _read(impatient, "a") == b"2"

    def test_an_exception_passes_and_frees_the_lock(self, backend: Backend, other: Backend) -> None:
        for opened in (backend.lock(["test"]), backend.view(), backend.snapshot()):
            with pytest.raises(OSError, match="the caller's own"), opened:
                raise OSError("the caller's own")
        _together(lambda: _write(other, {"a": b"1"}))
        assert _read(backend, "a") == b"1"

    # Optional members

    def test_recover_keeps_what_was_committed(self, backend: Backend, other: Backend) -> None:
        _write(backend, {"a": b"1"})
        with backend.lock(["test"]) as transaction:
            _together(lambda: recover(other))  # another process opens while this one writes
            transaction.commit([Put("b", b"2", None)])
        recover(backend)
        assert _stored(other) == {"a": b"1", "b": b"2"}

    def test_following_links_hides_no_file(self, backend: Backend, tmp_path: Path) -> None:
        _write(backend, {"a/b": b"1"})
        for folders in ((str(tmp_path / "missing"),), ()):
            follow_links(backend, folders)
            assert _stored(backend) == {"a/b": b"1"}

    def test_only_a_folder_of_plain_files_is_taken_for_one(self, backend: Backend) -> None:
        with Workspace(backend) as workspace:
            _write(backend, {"wiki/a.md": b"plain"})
            folder = workspace.path
            assert folder is None or (folder / "wiki/a.md").read_bytes() == b"plain"

    # The rest

    def test_a_snapshot_stays_as_it_was(self, backend: Backend, other: Backend) -> None:
        files = {"a/kept": b"1", "a/replaced": b"2", "b/deleted": b"3", "log": b"4"}
        _write(backend, {**files, ".mindfile/spaces/x": b"5"})
        with backend.snapshot() as snapshot:
            _write(other, {"a/replaced": b"new", "b/deleted": None, "c/new": b""})
            _write(backend, {".mindfile/spaces/x": b"new"})
            _commit(backend, Append("log", b"more"))
            backend.scrub(["b"])
            assert _read(backend, "a/replaced") == b"new"
            assert _everything(snapshot) == files
            assert snapshot.read(".mindfile/spaces/x") == b"5"
            assert set(snapshot.children("b")) == {"deleted"} and snapshot.stat("c/new") is None
            assert snapshot.list("")["log"].size == 1 and snapshot.is_whole()

    def test_a_snapshot_holds_no_half_of_a_commit(self, backend: Backend, other: Backend) -> None:
        def write() -> None:
            for _ in range(40):
                _commit(backend, Append("a/log", b"."), Append("z/log", b"."))

        def look() -> None:
            for _ in range(8):
                with other.snapshot() as snapshot:
                    assert snapshot.read("a/log") == snapshot.read("z/log")

        _together(write, look)

    def test_jots_can_be_read_back_in_order(self, backend: Backend) -> None:
        backend.jot("audit/a/log", b"1\n")
        with backend.view() as view:
            assert set(view.list("audit")) == {"a/log"}
        backend.jot("audit/a/log", b"2\n")
        assert _read(backend, "audit/a/log") == b"1\n2\n"
        backend.jot("audit/a/log", b"3\n")
        with backend.snapshot() as snapshot:
            assert snapshot.read("audit/a/log") == b"1\n2\n3\n"

    def test_jots_of_many_threads_do_not_mix(self, backend: Backend) -> None:
        lines = [b"%d\n" % number * 20 for number in range(8)]

        def jot(line: bytes) -> None:
            for _ in range(10):
                backend.jot("audit/log", line)
                _commit(backend, Append("other", b"."))

        _together(*(partial(jot, line) for line in lines))
        data = _read(backend, "audit/log") or b""
        assert [data.count(line) for line in lines] == [10] * 8 and len(data) == 3200

    def test_a_deleted_jot_does_not_come_back(self, backend: Backend) -> None:
        backend.jot("audit/log", b"1\n")
        _write(backend, {"audit/log": None})
        _write(backend, {"a": b""})
        assert _read(backend, "audit/log") is None

    def test_closing_keeps_jots_and_commits(self, backend: Backend, other: Backend) -> None:
        _write(backend, {"a": b"1"})
        backend.jot("audit/log", b"2")
        backend.close()
        backend.close()
        if other is not backend:
            assert (_read(other, "a"), _read(other, "audit/log")) == (b"1", b"2")

    def test_scrub_removes_only_empty_folders(self, backend: Backend, other: Backend) -> None:
        _write(backend, {"people/ann/a/b": b"1", "people/bob/a": b"2"})
        with other.view() as view:
            assert set(view.children("people")) == {"ann/", "bob/"}
        _write(backend, {"people/ann/a/b": None})
        backend.scrub(["people/ann", "people/bob", "people/missing"])
        for reader in (backend, other):
            with reader.view() as view:
                assert set(view.children("people")) == {"bob/"}
                assert _everything(view) == {"people/bob/a": b"2"}

    def test_the_cache_folder_holds_nothing_needed(self, backend: Backend) -> None:
        _write(backend, {"a": b"1"})
        if (folder := backend.cache_dir) is not None:
            assert isinstance(folder, Path)
            folder.mkdir(parents=True, exist_ok=True)
            (folder / "index").write_bytes(b"derived")
            with backend.snapshot() as snapshot:
                assert "cache/index" not in snapshot.list(".mindfile")
            shutil.rmtree(folder)
        assert _stored(backend) == {"a": b"1"}

    def test_a_workspace_runs_on_it(self, backend: Backend, other: Backend) -> None:
        with Workspace(backend) as here, Workspace(other) as there:
            change = here.agent("support").remember("Acme prefers email")
            with there.agent("support").turn("How do I reach Acme?", conversation="t") as turn:
                assert "Acme prefers email" in turn.context.text
                turn.reply("By email.")
            there.agent("support").journal.undo(change.id)
            assert "prefers" not in here.agent("support").context("Hello").text

    def test_a_workspace_can_be_maintained(self, backend: Backend) -> None:
        with Workspace(backend) as workspace:
            workspace.agent("support").remember("Acme prefers email")
            report = workspace.maintain()
            assert report.failures == ()
            assert (report.backup is None) == (workspace.path is None)  # only beside a folder

    def test_a_person_can_be_erased(self, backend: Backend) -> None:
        with Workspace(backend) as workspace:
            workspace.agent("support", person="ann").remember("Lives in York")
            workspace.erase(person="ann")
            with backend.view() as view:
                assert not view.list("people")

    def test_a_workspace_opens_read_only(self, backend: Backend, other: Backend) -> None:
        with Workspace(backend) as writer, Workspace(other, read_only=True) as reader:
            writer.agent("support").remember("Acme prefers email")
            assert "Acme prefers email" in reader.agent("support").context("Hello").text

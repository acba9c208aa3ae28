"""The SQLite files of recall: where they are, how many are open, and what to do when one fails.

    <cache_dir>/recall/<space's key>/<name>.<version>.db
    <cache_dir>/recall/forgotten     changes whenever spaces are purged or erased
    <cache_dir>/recall/heard         how far this host has followed other hosts' purges

All of them can be made again from the workspace's files. So a database that is damaged is deleted
and built anew, and one that cannot be kept on disk is kept in memory. The caller notices neither.
"""

from __future__ import annotations

import os
import sqlite3
import sys
import threading
import time
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import ClassVar, TypeVar

from .. import _lru
from .._core.contents import StaleView
from .._core.reading import Reading
from .._core.store import Store
from .._errors import MindfileError, StorageError
from .._format import feed
from .._format.layout import ROOT, Space
from .._language.words import forget_words
from ..storage import FolderBackend, MemoryBackend
from ..storage._folder import durable

BUSY_SECONDS = 20.0


class Contradiction(Exception):
    """Two tables disagree, though SQLite has not noticed."""


class Database:
    """A SQLite database, on disk or in memory, which one thread uses at a time.

    It has a rollback journal and no write-ahead log: a log keeps deleted text, and its shared
    memory crashes every process that has it open if someone empties the file.
    """

    SCHEMA: ClassVar[tuple[str, ...]]

    def __init__(self, path: Path | None, copy_of: Path | None = None) -> None:
        self.path = path
        if path:
            durable.prepare(str(path))
            path.parent.mkdir(parents=True, exist_ok=True)
        self.db = sqlite3.connect(
            path or ":memory:", timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        try:
            self._identity = path and _identity(path)
            if copy_of:
                self._copy(copy_of)
            for pragma in ("synchronous=OFF", "secure_delete=ON", "temp_store=MEMORY"):
                self.db.execute(f"PRAGMA {pragma}")
            if not self.value("SELECT count(*) FROM sqlite_master"):
                with self.transaction("IMMEDIATE"):
                    for statement in self.SCHEMA:
                        self.db.execute(statement)
        except BaseException:
            self.db.close()
            raise

    @property
    def is_gone(self) -> bool:
        """Whether its file was deleted or replaced."""
        return self.path is not None and (_identity(self.path) or ()) != self._identity

    def value(self, sql: str, *values: object) -> object:
        row = self.db.execute(sql, values).fetchone()
        return row[0] if row else None

    @contextmanager
    def transaction(self, mode: str = "DEFERRED") -> Iterator[None]:
        if self.db.in_transaction:
            yield
            return
        self.db.execute(f"BEGIN {mode}")
        try:
            yield
            self.db.execute("COMMIT")
        except BaseException:
            with suppress(sqlite3.Error):
                self.db.execute("ROLLBACK")
            raise

    def close(self) -> None:
        self.db.close()

    def _copy(self, path: Path) -> None:
        address = path.absolute().as_uri() + "?mode=ro"
        with suppress(sqlite3.Error), closing(sqlite3.connect(address, 0.5, uri=True)) as source:
            source.execute("BEGIN")  # With the read lock in hand, the copy cannot wait for ever.
            source.execute("SELECT count(*) FROM sqlite_master").fetchall()
            source.backup(self.db)


def _identity(path: Path) -> tuple[int, int] | None:
    """Return what tells a file from another that has taken its place."""
    try:
        found = os.stat(path)
    except OSError:
        return None
    return found.st_dev, found.st_ino


T = TypeVar("T")
D = TypeVar("D", bound=Database)

#: A workspace keeps so many databases open, or more if one search needs them.
_USUALLY_OPEN = 48
#: A limit on open files that is higher than this is taken to be this.
_NO_LIMIT = 2048
#: A space with fewer bytes of databases is quick to index again, and may never be searched.
_WORTH_MENDING = 128 * 1024
_RETRY_DISK_SECONDS = 60
_DISK_CODES = tuple(
    f"SQLITE_{code}" for code in ("BUSY", "CANTOPEN", "CORRUPT", "FULL", "IOERR", "READONLY")
)
#: A forked child must neither use nor close its parent's connections, so it keeps them here.
_inherited: list[object] = []


class _Slot:
    """The place of one database, which may be open or closed. Hold `lock` to use it."""

    def __init__(self, path: Path | None) -> None:
        self.path, self.lock = path, threading.Lock()
        self.database: Database | None = None
        #: How many threads hold the lock or wait for it.
        self.users = 0
        #: When it was last used, and until when it stays in memory because the disk has failed.
        self.used_at = self.no_disk_until = 0.0

    def shut(self) -> None:
        database, self.database = self.database, None
        if database:
            database.close()


class _OpenFiles:
    """One budget of open databases for the whole process, however many workspaces it has open."""

    def __init__(self) -> None:
        self.after_fork()
        _lru.reset_after_fork(self)

    def after_fork(self) -> None:
        self._slots: weakref.WeakSet[_Slot] = weakref.WeakSet()
        self._lock = threading.Lock()

    def admit(self, slot: _Slot, needed: int) -> None:
        """Count a slot that is about to open a file, and close the longest unused if need be."""
        with self._lock:
            holding = [one for one in self._slots if one.database and one.database.path]
            self._slots.add(slot)
        limit = _open_file_limit()
        excess = len(holding) + 1 - min(max(limit // 4, needed), limit // 2)
        for idle in sorted(holding, key=lambda one: one.used_at)[: max(excess, 0)]:
            if idle.lock.acquire(blocking=False):
                try:
                    idle.shut()
                finally:
                    idle.lock.release()


_open_files = _OpenFiles()


class Databases:
    """The open databases of one workspace."""

    def __init__(self, store: Store) -> None:
        backend = store.backend
        self._folder = backend.cache_dir and backend.cache_dir / "recall"
        #: The same folder, unless nothing may be written there.
        self._writable = None if store.read_only else self._folder
        #: Whether other machines may share the backend, each with a cache folder of its own.
        self.has_other_hosts = not isinstance(backend, FolderBackend | MemoryBackend)
        self._heard: feed.FeedPosition | None = None
        self._forgettings, self._capacity = 0, _USUALLY_OPEN
        #: By the space, the file's name and the setting `index`. The last to be used comes last.
        self._slots: dict[tuple[Space, str, str], _Slot] = {}
        self._lock = threading.Lock()
        _lru.reset_after_fork(self)

    def after_fork(self) -> None:
        _inherited.append(self._slots)
        self._slots, self._lock = {}, threading.Lock()

    def close(self, keys: Collection[str] | None = None) -> None:
        """Close the databases of the spaces with these keys, or of all spaces."""
        with self._lock:
            slots = list(self._slots.items())
        for (space, _, _), slot in slots:
            if keys is None or space.key in keys:
                with slot.lock:
                    slot.shut()

    def use(
        self, reading: Reading, space: Space, name: str, kind: type[D], work: Callable[[D], T]
    ) -> T:
        """Run `work` on a database. If that is damaged, try a new one, and at last one in memory.

        `name` is that of its file, such as "all.1.db". Other versions of that file are deleted.

        Junk in a row can surface as any exception, and so can a bug. To tell them apart, the work
        is tried on a new database in memory. If it fails there too, that exception is raised and
        the old database is kept. So `work` must be safe to repeat, even after it has succeeded.
        """
        address = (space, name, reading.settings.index)
        folder = self._folder if reading.settings.index == "disk" else None
        with self._lock:
            slot = self._slots.pop(address, None) or _Slot(folder and folder / space.key / name)
            self._slots[address] = slot
            slot.users, slot.used_at = slot.users + 1, time.monotonic()
            if (excess := len(self._slots) - self._capacity) > 0:
                for idle in [key for key, old in self._slots.items() if not old.users][:excess]:
                    self._slots.pop(idle).shut()
        try:
            with slot.lock:
                return self._attempts(slot, kind, work)
        finally:
            with self._lock:
                slot.users -= 1

    def make_room(self, count: int) -> None:
        """Keep so many databases open, if the process can afford that.

        A search visits its indexes in turn, several times. With one slot too few, each visit
        would close the index that is needed next.
        """
        if count > self._capacity:
            self._capacity = max(min(count, _open_file_limit() // 2), self._capacity)

    def generation(self) -> tuple[int, bytes]:
        """Return a value that changes with each purge. Text read before that must not be stored."""
        return self._forgettings, self._recorded("forgotten")

    def forget(
        self, keys: Collection[str] | None, mend: Callable[[list[Path]], bool] | None = None
    ) -> None:
        """Destroy the databases of the spaces with these keys, or of all spaces.

        Those of a large space are first offered to `mend`, and stay if that returns True.
        """
        self._forgettings += 1
        forget_words()
        self._record("forgotten", os.urandom(8).hex())
        self.close(keys)
        if (folder := self._writable) and folder.is_dir():
            for key in [path.name for path in folder.iterdir()] if keys is None else keys:
                if not (mend and (paths := _if_large(folder / key)) and mend(paths)):
                    _destroy(folder / key)

    def discard(self, space: Space, name: str) -> None:
        """Delete the databases of a part that has no files left."""
        if self._writable and os.path.isdir(folder := f"{self._writable}/{space.key}"):
            _remove(Path(folder).glob(f"{name}.*"))

    def follow_other_hosts(
        self, reading: Reading, forget: Callable[[Collection[str] | None], None]
    ) -> None:
        """Forget here too what was purged or erased through a host with another cache folder.

        Such a host adds the keys of those spaces to the workspace's feed. `forget` is called with
        the keys that are new there, or with None if this host has lost track.
        """
        last = self._heard
        name, _, offset = self._recorded("heard").decode("ascii", "ignore").partition(" ")
        if offset.isdigit() and not last:
            last = feed.FeedPosition(name, int(offset))
        keys, now = feed.changed_since(reading.view, ROOT, last)
        if last and now.feed == last.feed and now.offset < last.offset:
            return  # This view is the older one.
        if keys is None and last == ("", 0):  # The feed has only just begun.
            keys = feed.changed_since(reading.view, ROOT, now._replace(offset=0))[0]
        if now != last and now.offset:
            forget(keys and {key for key in keys if key.isalnum()})
        self._heard = now
        if (now != last or not offset) and reading.settings.index == "disk":
            self._record("heard", f"{now.feed} {now.offset}")

    def _attempts(self, slot: _Slot, kind: type[D], work: Callable[[D], T]) -> T:
        for attempt in range(4):
            path = slot.path if self._writable and time.monotonic() > slot.no_disk_until else None
            try:
                held = slot.database
                if not isinstance(held, kind) or held.path is not path or held.is_gone:
                    slot.shut()
                    if path:
                        versions = path.parent.glob(f"{path.name.partition('.')[0]}.*")
                        _remove(old for old in versions if not old.name.startswith(path.name))
                        _open_files.admit(slot, self._capacity)
                    # One in memory starts as a copy of the file, unless that has just failed.
                    slot.database = held = kind(path, None if path or attempt else slot.path)
                return work(held)
            except (MindfileError, StaleView):
                raise
            except Exception as error:
                was_deleted = slot.database is not None and slot.database.is_gone
                code = getattr(error, "sqlite_errorname", "")
                is_disk_fault = isinstance(error, OSError) or code.startswith(_DISK_CODES)
                if slot.database and not (was_deleted or is_disk_fault):
                    with closing(kind(None)) as new:
                        work(new)  # If a bug is to blame, this raises too.
                slot.shut()
                is_busy = code.startswith("SQLITE_BUSY")
                if path and not (is_busy or was_deleted):
                    _remove([path, Path(f"{path}-journal")])
                if is_busy or attempt == 2:
                    slot.no_disk_until = time.monotonic() + _RETRY_DISK_SECONDS
                failure = error
        raise StorageError(
            f"The search index cannot be built, even in memory: {failure}. "
            "Recall needs Python's sqlite3 with FTS5."
        ) from failure

    def _recorded(self, name: str) -> bytes:
        if self._folder:
            with suppress(OSError), open(f"{self._folder}/{name}", "rb") as file:
                return file.read()
        return b""

    def _record(self, name: str, text: str) -> None:
        if folder := self._writable:
            with suppress(OSError):  # Then no database can be written there either.
                durable.prepare(str(folder / name))
                folder.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text(text, "ascii")


def _if_large(folder: Path) -> list[Path]:
    """Return the databases in a space's folder if they are worth mending, and otherwise none."""
    with suppress(OSError):
        paths = list(folder.glob("*.db"))
        return paths if sum(path.stat().st_size for path in paths) > _WORTH_MENDING else []
    return []


def _open_file_limit() -> int:
    if sys.platform == "win32":
        return _NO_LIMIT
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return _NO_LIMIT if limit == resource.RLIM_INFINITY else min(limit, _NO_LIMIT)


def _remove(paths: Iterable[Path]) -> None:
    with suppress(OSError):
        for path in list(paths):
            if path.is_dir():
                import shutil  # It is slow to import, and seldom needed.

                shutil.rmtree(path)
            path.unlink(missing_ok=True)


def _destroy(folder: Path) -> None:
    """Delete a space's databases. A process that has one open goes on with a nameless file."""
    for path in list(folder.glob("*")) if folder.is_dir() else ():
        try:
            try:
                path.unlink(missing_ok=True)
            except PermissionError:  # Windows does not delete an open file
                os.truncate(path, 0)
        except OSError as error:
            raise StorageError(
                f"Cannot remove the search index {path}: {error.strerror}. Delete it by hand."
            ) from error
    with suppress(OSError):
        folder.rmdir()

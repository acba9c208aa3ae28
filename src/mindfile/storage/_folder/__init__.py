"""The default backend: a folder of ordinary files.

This module has the backend and its locks. Each lock is a file in `.mindfile/locks/`, which is
locked through the filelock package, so the system frees it if its holder dies. Whoever takes a lock
first settles any commit that a dead writer has left under it.

The other modules, from the bottom up:

- `system` hides the differences between operating systems.
- `disk` reads files, and `durable` changes them.
- `view` hides unfinished commits from readers, and `commit` makes and undoes commits.
- `watching` and `notices` spare a stat of each file in large folders.
- `snapshot` copies the folder for a backup.

`commit`, `notices`, `snapshot` and filelock are imported when they are first needed, so that a
short process that only reads does not pay for them.
"""

from __future__ import annotations

import hashlib
import math
import os
import re
import sys
import threading
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from weakref import WeakValueDictionary

from ..._errors import BusyError, InvalidInputError, StorageError
from .._protocol import FOLDER_CACHE, Step, Transaction, View
from . import durable as durable
from .disk import Disk, cannot_write
from .view import PAUSE, PENDING, FolderView, Intent, mark_quiet, pending
from .watching import WatchedDisk, release

#: A writer looks whether another space's intent has been abandoned once it is this old.
_STALE_SECONDS = 5


class FolderBackend:
    """Keeps a workspace in a folder, which threads, processes and editors may share.

    On Linux, a space of 50 files or more is soon followed by the kernel's change notices, so that
    a call need not stat each file. `watch=True` follows smaller ones too, `watch=False` none.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, lock_timeout: float = 60, watch: bool | None = None
    ) -> None:
        if watch is not None and not isinstance(watch, bool):
            raise InvalidInputError(f"watch must be True, False or None, not {watch!r:.40}.")
        if not isinstance(lock_timeout, int | float):
            raise InvalidInputError(f"lock_timeout must be seconds, not {lock_timeout!r:.40}.")
        path = os.fsdecode(path)
        if not path or re.search(r"[\0\ud800-\udc7f\udd00-\udfff]", path):  # invalid on any disk
            raise InvalidInputError(f"{path!r} is not a folder. Give a path such as './memory'.")
        self.path = Path(os.path.realpath(os.path.expanduser(path)))
        if os.path.exists(self.path) and not os.path.isdir(self.path):
            raise StorageError(f"{path} is a file. A workspace needs a folder.")
        self._root = str(self.path)
        self._pause_marker = f"{self._root}/{PENDING}/{PAUSE}"
        self._lock_timeout = lock_timeout
        self._watch = watch if sys.platform == "linux" else False
        self._linked: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"FolderBackend({self._root!r})"

    @property
    def cache_dir(self) -> Path | None:
        return self.path / FOLDER_CACHE

    def follow_links(self, folders: Iterable[str]) -> None:
        """Follow symbolic links that lead into these folders, and no others."""
        places = (os.path.join(self._root, os.path.expanduser(folder)) for folder in folders)
        self._linked = tuple(os.path.realpath(place).rstrip(os.sep) for place in places)

    @contextmanager
    def view(self) -> Iterator[View]:
        yield FolderView(self._watched_disk())

    @contextmanager
    def lock(self, names: Collection[str]) -> Iterator[Transaction]:
        ids = sorted({lock_id(name) for name in names})
        with ExitStack() as held:
            try:
                if not os.path.isdir(f"{self._root}/{LOCKS}"):  # this may be the first write
                    durable.make_private_folder(self._root)
                while True:
                    held.enter_context(holding(self._root, ids, self._lock_timeout))
                    if not (more := self._recover(ids)):
                        break
                    held.close()  # the dead writer held further locks, so take them all, in order
                    ids = sorted({*ids, *more})
            except OSError as error:
                raise cannot_write(f"{', '.join(sorted(names))} in {self._root}", error) from error
            yield _FolderTransaction(self, ids)

    def recover(self) -> None:
        """Finish or undo the commits of writers that died. Every commit does this too."""
        with suppress(OSError):  # a read-only folder cannot be mended, but views hide the damage
            self._recover([], stale_after=0)

    @contextmanager
    def snapshot(self) -> Iterator[View]:
        from .snapshot import copy_of

        with copy_of(self._disk, self._paused) as view:
            yield view

    def jot(self, path: str, data: bytes) -> None:
        try:
            durable.append(self._disk().locate(path), data, sync=False)
        except OSError as error:
            raise cannot_write(path, error) from error

    def scrub(self, folders: Collection[str]) -> None:
        self.recover()
        for folder in folders:
            durable.remove_empty_folders(self._disk().locate(folder))

    def close(self) -> None:
        release(self._root)

    def _disk(self) -> Disk:
        return Disk(self._root, self._linked)

    def _watched_disk(self) -> Disk:
        if self._watch is False:
            return self._disk()
        disk = WatchedDisk(self._root, self._linked)
        disk.at_any_size = bool(self._watch)
        return disk

    def _recover(self, held: Sequence[str], stale_after: float = _STALE_SECONDS) -> list[str]:
        """Settle the commits of dead writers, given the locks that the caller holds.

        If such a commit needs only some of these locks and others too, return all that it needs.
        """
        names = pending(self._root)
        for name in names:
            if name.endswith(".tmp"):
                # A staged file is named ".<intent>.<index>.tmp", and is litter without its intent.
                owner = name[1:].rsplit(".", 2)[0]
                if owner not in names and not os.path.exists(f"{self._root}/{PENDING}/{owner}"):
                    with suppress(PermissionError, FileNotFoundError):  # in use, or gone
                        os.unlink(f"{self._root}/{PENDING}/{name}")
            elif name.endswith(".intent"):
                from .commit import settle

                intent = Intent(self._disk(), name)
                if set(intent.locks) <= set(held):
                    settle(self._disk(), intent)
                elif set(intent.locks) & set(held):
                    return intent.locks
                elif _age(intent.place) >= stale_after:
                    # If its locks are free, its writer is dead. It concerns another space, so a
                    # failure to settle it must not stop this writer.
                    with suppress(OSError, StorageError), holding(self._root, intent.locks, 0):
                        settle(self._disk(), Intent(self._disk(), name))
        return []

    @contextmanager
    def _paused(self) -> Iterator[None]:
        """Keep commits from starting, once those under way have ended."""
        with holding(self._root, [PAUSE], self._lock_timeout):
            durable.append(self._pause_marker, b"", sync=False)
            try:
                deadline = time.monotonic() + self._lock_timeout
                while any(name.endswith(".intent") for name in pending(self._root)):
                    if time.monotonic() > deadline:
                        raise BusyError("A commit does not end, so no snapshot can be taken.")
                    time.sleep(0.002)
                    self.recover()
                yield
            finally:
                durable.remove(self._pause_marker)

    def _await_snapshot(self) -> None:
        with holding(self._root, [PAUSE], self._lock_timeout):
            # The marker is still there only if the snapshot's process has died.
            durable.remove(self._pause_marker)


class _FolderTransaction(FolderView):
    def __init__(self, backend: FolderBackend, locks: Sequence[str]) -> None:
        super().__init__(backend._watched_disk())
        self._backend = backend
        self._locks = locks

    def commit(self, steps: Sequence[Step]) -> None:
        from .commit import commit

        if steps:
            disk = self._backend._disk()
            commit(disk, self._locks, steps, self._backend._await_snapshot)
            mark_quiet(disk.root)
            now = time.time_ns()
            for lock in self._locks:  # for `commit_stamps`
                with suppress(OSError):  # only the file's owner may set its time
                    os.utime(f"{disk.root}/{LOCKS}/{lock}", ns=(now, now))


def _age(place: str) -> float:
    try:
        return abs(time.time() - os.stat(place).st_mtime)
    except FileNotFoundError:
        return -1


LOCKS = ".mindfile/locks"
#: For more locks than this, the process's limit on open files is raised.
_FEW_LOCKS = 64
#: For each lock's file, the thread lock at which this process's threads queue for it. The key has
#: the process id, so that a forked child does not wait for a thread that only its parent has.
_sleepers: WeakValueDictionary[tuple[int, str], threading.Lock] = WeakValueDictionary()


def lock_id(name: str) -> str:
    """Return the name of a lock's file.

    It is a hash, because the file outlives its space and must not tell who has been erased.
    """
    return hashlib.sha256(name.encode("utf-8", "surrogatepass")).hexdigest()[:16]


def commit_stamps(root: str, names: Iterable[str]) -> Iterator[int]:
    """Yield a number for each lock that changes with each commit under that lock.

    It is the time of the lock's file, so one stat tells whether a space has changed. It is only a
    hint: a commit by another user than the file's owner cannot set it.
    """
    for name in names:
        try:
            yield os.stat(f"{root}/{LOCKS}/{lock_id(name)}").st_mtime_ns
        except OSError:
            yield 0


@contextmanager
def holding(root: str, ids: Sequence[str], timeout: float) -> Iterator[None]:
    """Hold the locks. They are taken in the order given, which must be the same for everyone.

    All the waiting together takes at most `timeout` seconds. A negative timeout means no limit.
    """
    from filelock import Timeout

    deadline = time.monotonic() + timeout if timeout >= 0 else math.inf
    with ExitStack() as held:
        if len(ids) > _FEW_LOCKS:
            _allow_open_files(held, len(ids))
        try:
            for id_ in ids:
                _acquire(held, f"{root}/{LOCKS}/{id_}", deadline)
        except Timeout:
            raise BusyError(
                f"Another writer has held a lock in {LOCKS} for over {timeout:g} seconds. "
                "Nothing was changed. Try again, or look for a process that is stuck."
            ) from None
        yield


def _allow_open_files(held: ExitStack, more: int) -> None:
    """Raise the limit on open files for as long as the locks are held.

    Each lock is an open file, and erasing an agent takes one for every person that it knows.
    """
    with suppress(ImportError, ValueError, OSError):  # Windows has no such limit
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if soft != resource.RLIM_INFINITY:
            wanted = soft + more if hard == resource.RLIM_INFINITY else min(soft + more, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            held.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))


def _acquire(held: ExitStack, place: str, deadline: float) -> None:
    """Take one lock, or raise filelock's Timeout if it is not free by the deadline."""
    from filelock import FileLock, Timeout

    def time_left() -> float:
        return min(max(deadline - time.monotonic(), 0), threading.TIMEOUT_MAX)

    # A file lock is unfair: a busy writer takes it again before any waiter looks. So the first
    # waiter makes a marker file, and whoever finds that waits for a second lock, the queue.
    marker = place + ".waiting"
    durable.prepare(place)
    if not time_left() or not os.path.exists(marker):
        try:
            held.enter_context(FileLock(place, timeout=0))
            return
        except Timeout:
            if not time_left():
                raise
    durable.prepare(place + ".queue")
    # Waiting for a file lock means polling. If a hundred threads polled, they would leave the
    # holder no time to work, so all but one of a process's threads sleep on a lock of their own.
    sleepers = _sleepers.setdefault((os.getpid(), place), threading.Lock())
    if not sleepers.acquire(timeout=time_left()):
        raise Timeout(place)
    with ExitStack() as waiting:
        waiting.callback(sleepers.release)
        waiting.enter_context(FileLock(place + ".queue", timeout=time_left(), poll_interval=0.004))
        durable.append(marker, b"", sync=False)
        waiting.callback(durable.remove, marker)
        held.enter_context(FileLock(place, timeout=time_left(), poll_interval=0.001))

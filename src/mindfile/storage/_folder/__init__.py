"""The default backend: a folder of ordinary files."""

from __future__ import annotations

import hashlib
import os
import re
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..._errors import BusyError, InvalidInputError, StorageError
from .._protocol import FOLDER_CACHE, Step, Transaction, View
from . import durable as durable
from .disk import Disk, cannot_write
from .system import local_device
from .view import PENDING, FolderView, Intent, mark_quiet, pending
from .watching import HAS_NOTICES, WatchedDisk, release

#: While a snapshot copies the last changes, it holds the lock of this name and keeps a marker file
#: of this name in the pending folder. A writer that finds the marker waits for the lock.
_PAUSE = "pause"
_STALE_SECONDS = 5


class FolderBackend:
    """Keeps a workspace in a folder, which threads, processes and editors may share.

    On Linux, a space of 200 files or more is followed by the kernel's change notices, so that a
    call need not stat each file. `watch=True` follows smaller ones too, and `watch=False` none.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, lock_timeout: float = 60, watch: bool | None = None
    ) -> None:
        if watch is not None and not isinstance(watch, bool):
            raise InvalidInputError(f"watch must be True, False or None, not {watch!r:.40}.")
        path = os.fsdecode(path)
        if not path or re.search(r"[\0\ud800-\udc7f\udd00-\udfff]", path):  # invalid on any disk
            raise InvalidInputError(f"{path!r} is not a folder. Give a path such as './memory'.")
        self.path = Path(os.path.realpath(os.path.expanduser(path)))
        if os.path.exists(self.path) and not os.path.isdir(self.path):
            raise StorageError(f"{path} is a file. A workspace needs a folder.")
        self._root = str(self.path)
        self._lock_timeout = lock_timeout
        self._local_device = local_device(self.path)
        self._watch = watch if HAS_NOTICES else False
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
                if not os.path.isdir(f"{self._root}/{LOCKS}"):  # so this may be the first write
                    durable.make_private_folder(self._root)
                while True:
                    held.enter_context(holding(self._root, ids, self._lock_timeout))
                    if not (more := self._recover(ids)):
                        break
                    held.close()  # a dead writer held other locks too: take them all, in order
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

        with copy_of(self._disk, self._paused, leave_out=(FOLDER_CACHE, PENDING, LOCKS)) as view:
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
        return Disk(self._root, self._linked, self._local_device)

    def _watched_disk(self) -> Disk:
        if self._watch is False:
            return self._disk()
        return WatchedDisk(
            self._root, self._linked, self._local_device, at_any_size=bool(self._watch)
        )

    def _recover(self, held: Sequence[str], stale_after: float = _STALE_SECONDS) -> list[str]:
        """Settle dead writers' commits. Returns the further locks that this needs, if any."""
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
                    # It is another space's, so a failure to settle it must not stop this writer.
                    with suppress(OSError, StorageError), holding(self._root, intent.locks, 0):
                        settle(self._disk(), Intent(self._disk(), name))
        return []

    @contextmanager
    def _paused(self) -> Iterator[None]:
        """Keep commits from starting, once those under way have ended."""
        sign = f"{self._root}/{PENDING}/{_PAUSE}"
        with holding(self._root, [_PAUSE], self._lock_timeout):
            durable.append(sign, b"", sync=False)
            try:
                deadline = time.monotonic() + self._lock_timeout
                while any(name.endswith(".intent") for name in pending(self._root)):
                    if time.monotonic() > deadline:
                        raise BusyError("A commit does not end, so no snapshot can be taken.")
                    time.sleep(0.002)
                    self.recover()
                yield
            finally:
                durable.remove(sign)

    def _must_wait(self, block: bool) -> bool:
        sign = f"{self._root}/{PENDING}/{_PAUSE}"
        if block:
            with holding(self._root, [_PAUSE], self._lock_timeout):
                durable.remove(sign)  # still there only if the snapshot's process died
        return os.path.exists(sign)


class _FolderTransaction(FolderView):
    def __init__(self, backend: FolderBackend, locks: Sequence[str]) -> None:
        super().__init__(backend._watched_disk())
        self._backend = backend
        self._locks = locks

    def commit(self, steps: Sequence[Step]) -> None:
        from .commit import commit

        if steps:
            commit(self._backend._disk(), self._locks, steps, self._backend._must_wait)
            mark_quiet(self._backend._root)
            stamp_commit(self._backend._root, self._locks)


def _age(place: str) -> float:
    try:
        return abs(time.time() - os.stat(place).st_mtime)
    except FileNotFoundError:
        return -1


LOCKS = ".mindfile/locks"
_FEW = 64


def lock_id(name: str) -> str:
    """A lock file outlives its space, so its name must not tell whose that was."""
    return hashlib.sha256(name.encode("utf-8", "surrogatepass")).hexdigest()[:16]


def stamp_commit(root: str, ids: Iterable[str]) -> None:
    """Set the time of these locks' files, so that one stat tells whether a space has changed."""
    now = time.time_ns()
    for id_ in ids:
        with suppress(OSError):  # only the file's owner may
            os.utime(f"{root}/{LOCKS}/{id_}", ns=(now, now))


def commit_stamps(root: str, names: Iterable[str]) -> Iterator[int]:
    """For each lock, a number that commits under it change. It is a hint, and may miss one."""
    for name in names:
        try:
            yield os.stat(f"{root}/{LOCKS}/{lock_id(name)}").st_mtime_ns
        except OSError:
            yield 0


@contextmanager
def holding(root: str, ids: Sequence[str], timeout: float) -> Iterator[None]:
    """Take the locks in the order given, which must be the same for everyone."""
    from filelock import Timeout

    with ExitStack() as held:
        if len(ids) > _FEW:
            _allow_open_files(held, len(ids))
        try:
            for id_ in ids:
                _acquire(held, f"{root}/{LOCKS}/{id_}", timeout)
        except Timeout:
            raise BusyError(
                f"Another writer has held a lock in {LOCKS} for over {timeout:g} seconds. "
                "Nothing was changed. Try again, or look for a process that is stuck."
            ) from None
        yield


def _allow_open_files(held: ExitStack, more: int) -> None:
    """Each lock is an open file, and erasing an agent takes one for every person that it knows."""
    with suppress(ImportError, ValueError, OSError):  # Windows has no such limit
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if soft != resource.RLIM_INFINITY:
            wanted = soft + more if hard == resource.RLIM_INFINITY else min(soft + more, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            held.callback(resource.setrlimit, resource.RLIMIT_NOFILE, (soft, hard))


def _acquire(held: ExitStack, place: str, timeout: float) -> None:
    from filelock import FileLock, Timeout

    # A file lock is unfair: a busy writer takes it again before any waiter looks. So the first
    # waiter makes a marker file, and whoever finds that waits for a second lock, the queue.
    sign = place + ".waiting"
    durable.prepare(place)
    if not timeout or not os.path.exists(sign):
        try:
            held.enter_context(FileLock(place, timeout=0))
            return
        except Timeout:
            if not timeout:
                raise
    durable.prepare(place + ".queue")
    with FileLock(place + ".queue", timeout=timeout, poll_interval=0.004):
        durable.append(sign, b"", sync=False)
        try:
            held.enter_context(FileLock(place, timeout=timeout, poll_interval=0.001))
        finally:
            durable.remove(sign)

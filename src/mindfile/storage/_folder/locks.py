"""Locks between threads and processes that share a folder."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from ..._errors import BusyError
from ..._lru import reset_after_fork
from . import durable as durable

LOCKS = ".mindfile/locks"
_FEW = 64
_OPEN = os.O_RDWR | getattr(os, "O_NOFOLLOW", 0)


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
    may_go_first = not timeout or not os.path.exists(sign)
    if may_go_first and _free_locks.take(held, place):
        return
    durable.prepare(place)
    if may_go_first:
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


class _FreeLocks:
    """The usual case, at a fraction of the cost of a `FileLock`, to which it leaves any other."""

    def __init__(self) -> None:
        self._open: set[int] = set()
        reset_after_fork(self)

    def after_fork(self) -> None:
        """A forked child's copies would keep the locks held if its parent died."""
        for descriptor in list(self._open):
            self._close(descriptor)

    def take(self, held: ExitStack, place: str) -> bool:
        from filelock import lock_descriptor

        with suppress(OSError), ExitStack() as taken:
            self._open.add(descriptor := os.open(place, _OPEN))
            taken.callback(self._close, descriptor)
            if lock_descriptor(descriptor, blocking=False):
                taken.callback(self._unlock, descriptor)
                # Some versions of filelock delete the file as they let go. Then it guards nothing.
                if os.fstat(descriptor).st_nlink:
                    held.push(taken.pop_all())
                    return True
        return False

    def _unlock(self, descriptor: int) -> None:
        """Closing would not free it while a child process that is starting has a copy."""
        from filelock import unlock_descriptor

        if descriptor in self._open:
            unlock_descriptor(descriptor)

    def _close(self, descriptor: int) -> None:
        if descriptor in self._open:
            self._open.remove(descriptor)
            os.close(descriptor)


_free_locks = _FreeLocks()

"""Locks between threads and processes that share a folder.

A lock is the system's own lock on an open file, so it ends with the process that holds it. It
excludes a `filelock.FileLock` on that file too, but costs a fraction of one.
"""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from ..._errors import BusyError
from . import durable as durable

LOCKS = ".mindfile/locks"
_FEW = 64
#: The lock files that this process has open.
_open_files: set[int] = set()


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
    with ExitStack() as held:
        if len(ids) > _FEW:
            _allow_open_files(held, len(ids))
        for id_ in ids:
            _acquire(held, f"{root}/{LOCKS}/{id_}", timeout)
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
    # A file lock is unfair: a busy writer takes it again before any waiter looks. So the first
    # waiter makes a marker file, and whoever finds that waits for a second lock, the queue.
    sign = place + ".waiting"
    lock = held.enter_context(_LockFile(place))
    if not (timeout and os.path.exists(sign)) and lock.try_once():
        return
    if not timeout:
        raise _busy(timeout)
    with _LockFile(place + ".queue") as queue:
        queue.wait(timeout, pause=0.004)
        durable.append(sign, b"", sync=False)
        try:
            lock.wait(timeout, pause=0.001)
        finally:
            durable.remove(sign)


class _LockFile:
    """An open file that can be locked. The end of `with` unlocks and closes it."""

    def __init__(self, place: str) -> None:
        self._descriptor = durable.open_or_make(place, os.O_RDWR | getattr(os, "O_NOFOLLOW", 0))
        self._is_held = False
        _open_files.add(self._descriptor)

    def try_once(self) -> bool:
        from filelock import lock_descriptor

        self._is_held = lock_descriptor(self._descriptor, blocking=False)
        return self._is_held

    def wait(self, timeout: float, pause: float) -> None:
        """A negative timeout never ends."""
        start = time.monotonic()
        while not self.try_once():
            if 0 <= timeout < time.monotonic() - start:
                raise _busy(timeout)
            time.sleep(pause)

    def __enter__(self) -> _LockFile:
        return self

    def __exit__(self, *_: object) -> None:
        from filelock import unlock_descriptor

        if self._descriptor not in _open_files:
            return  # this is a forked child, and the lock is its parent's
        _open_files.remove(self._descriptor)
        try:
            if self._is_held:  # closing is not enough while a child that is starting has a copy
                unlock_descriptor(self._descriptor)
        finally:
            os.close(self._descriptor)


def _busy(timeout: float) -> BusyError:
    return BusyError(
        f"Another writer has held a lock in {LOCKS} for over {timeout:g} seconds. "
        "Nothing was changed. Try again, or look for a process that is stuck."
    )


def _close_in_child() -> None:
    """A forked child's copies would keep the locks held if its parent died."""
    while _open_files:
        os.close(_open_files.pop())


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_in_child)

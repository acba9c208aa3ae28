"""Locks between threads and processes that share a folder."""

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

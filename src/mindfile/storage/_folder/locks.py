"""Locks between threads and processes that share a folder."""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from ..._errors import BusyError
from . import durable as durable

LOCKS = ".mindfile/locks"
_FEW = 64
_OPEN = os.O_RDWR | getattr(os, "O_NOFOLLOW", 0)
#: The lock files that `_take_if_free` has open.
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
    if may_go_first and _take_if_free(held, place):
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


def _take_if_free(held: ExitStack, place: str) -> bool:
    """The usual case, at a fraction of the cost of a `FileLock`, to which it leaves any other."""
    from filelock import lock_descriptor, unlock_descriptor

    with suppress(OSError), ExitStack() as taken:
        _open_files.add(descriptor := os.open(place, _OPEN))
        taken.callback(_unless_forked, _close, descriptor)
        if lock_descriptor(descriptor, blocking=False):
            # Closing would not free it while a child process that is starting has a copy.
            taken.callback(_unless_forked, unlock_descriptor, descriptor)
            # Some versions of filelock delete the file as they let go. Then it guards nothing.
            if os.fstat(descriptor).st_nlink:
                held.push(taken.pop_all())
                return True
    return False


def _unless_forked(action: Callable[[int], None], descriptor: int) -> None:
    if descriptor in _open_files:
        action(descriptor)


def _close(descriptor: int) -> None:
    _open_files.remove(descriptor)
    os.close(descriptor)


def _close_in_child() -> None:
    """A forked child's copies would keep the locks held if its parent died."""
    for descriptor in list(_open_files):
        _close(descriptor)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_in_child)

"""Write locks. Threads queue within the process first, so that waiting uses no connection."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from ..._errors import BusyError
from .server import LOCK_CLASS, encoded, numbers

#: The server's table of locks is small. For more names, the whole workspace is locked.
_MAX_NAMES = 1000


class Holders(threading.Semaphore):
    """Limits the views that keep a connection, so that one is always free for single queries."""

    def __init__(self, count: int, timeout: float) -> None:
        super().__init__(count)
        self._timeout = timeout

    def wait(self) -> bool:
        if not self.acquire(timeout=self._timeout):
            raise BusyError("Every connection is in use. Try again, or raise max_connections.")
        return True


class LocalLocks:
    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._held: set[str] = set()
        self._guard = threading.Condition()

    @contextmanager
    def holding(self, names: Collection[str]) -> Iterator[None]:
        with self._guard:
            if not self._guard.wait_for(lambda: self._held.isdisjoint(names), self._timeout):
                raise busy(names)
            self._held.update(names)
        try:
            yield
        finally:
            with self._guard:
                self._held.difference_update(names)
                self._guard.notify_all()


def busy(names: Collection[str]) -> BusyError:
    shown = ", ".join(sorted(names)[:5])
    return BusyError(f"Another writer still holds {shown}. Nothing was changed. Try again.")


def taking(workspace: int, names: Collection[str], token: str, timeout: float) -> str:
    """The statements that begin a transaction with these locks, taken in one order by all.

    The token is locked too: whoever gets that lock later knows that the transaction has ended.
    """
    is_all = len(names) > _MAX_NAMES
    function = "pg_advisory_xact_lock" if is_all else "pg_advisory_xact_lock_shared"
    whole = f"SELECT {function}({LOCK_CLASS}, {workspace});" if names else ""
    singly = [token] if is_all else [token, *names]
    keys = sorted({_key(workspace, name) for name in singly})
    return (
        "BEGIN ISOLATION LEVEL READ COMMITTED;"
        f"SET LOCAL lock_timeout = {max(round(timeout * 1000), 1)};{whole}"
        f"SELECT pg_advisory_xact_lock(key) FROM unnest({numbers(keys)}) key;"
    )


def _key(workspace: int, name: str) -> int:
    digest = hashlib.blake2b(encoded(f"{workspace} {name}"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)

"""Writing to the database exactly once, even if the connection is lost on the way.

The locks are PostgreSQL's advisory locks, which end with the transaction. Each step is a call of
`mindfile.write()`, which checks the hash of the old bytes on the server.
"""

from __future__ import annotations

import hashlib
import os
import time
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from ..._errors import BusyError, ConflictError, InvalidInputError, MindfileError, StorageError
from .._memory import busy
from .._protocol import Append, Put, Step
from .host import CachedFolder, Host
from .server import LOCK_CLASS, LentConnection, Lost, Row, encoded, literal, numbers
from .view import PostgresView

_BYTES_A_TRIP = 4 * 1024 * 1024
_MAX_ATTEMPTS = 5
_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED;"
#: A missing receipt proves something only for this long, since the database keeps them for an hour.
_RECEIPT_SECONDS = 1800


class _Write(NamedTuple):
    action: str
    path: str
    data: bytes | memoryview | None
    old: bytes | None = None


class PostgresTransaction(PostgresView):
    """A view that holds advisory locks until it commits.

    A lost connection ends the locks. They are then taken again, and the commit goes ahead only if
    nothing that was read has changed. Each commit stores a receipt, so that when its answer is
    lost, the next connection can look up whether it arrived.
    """

    def __init__(self, host: Host, names: Collection[str], began: float) -> None:
        """`began` is when the caller started to wait, by `time.monotonic`."""
        super().__init__(host)
        self._names = frozenset(names)
        self._timeout = host.server.address.lock_timeout
        #: The waits for other threads, for a connection and for other hosts all end by then.
        self._deadline = began + self._timeout
        self._token = os.urandom(16).hex()
        self._is_spent = False
        #: The folders that it had read when it lost its locks.
        self._relied_on: list[tuple[str, CachedFolder]] = []
        self._is_outdated = False

    def _open(self) -> None:
        # A transaction with no names only sends buffered jots. It must not wait to be a holder,
        # since every holder may be waiting for those jots.
        if self._names:
            self._become_holder(self._deadline - time.monotonic())
        try:
            self._ask()
        except BusyError:
            raise busy(self._names) from None

    def commit(self, steps: Sequence[Step]) -> None:
        if self._is_spent:
            raise InvalidInputError("A transaction commits once. Take the lock again.")
        for step in steps:
            check_path(step.path)
        try:
            if steps:
                with self._host.jots.carried() as jots:
                    self._commit(steps, jots)
        finally:
            self._is_spent = True
            self._let_go()

    def _commit(self, steps: Sequence[Step], jots: list[Append]) -> None:
        writes, began = _writes(steps, jots), time.time()
        for _ in range(_MAX_ATTEMPTS):
            self._check_unchanged()
            assert self._link
            try:
                return self._send(self._link, writes)
            except Lost:
                self._let_go()
            try:
                if self._has_receipt():
                    return None
                is_known = time.time() - began < _RECEIPT_SECONDS
            except MindfileError:
                is_known = False
            if not is_known:
                jots.clear()
                raise StorageError(
                    f"The connection to {self._host.server.address} was lost during a commit, and "
                    "has not come back. The change is saved whole or not at all: look before "
                    "making it again."
                )
        raise StorageError(
            f"The connection to {self._host.server.address} keeps breaking. Nothing was changed."
        )

    def _send(self, link: LentConnection, writes: Sequence[_Write]) -> None:
        rows: list[Row] = []
        batch, size = [], 0
        for write in writes:
            cut = write.path.rfind("/") + 1
            folder, name = (literal(encoded(part)) for part in (write.path[:cut], write.path[cut:]))
            old = None if write.old is None else hashlib.sha256(write.old).digest()
            stamp = int.from_bytes(os.urandom(8), signed=True) | 1  # 0 stands for a missing file
            batch.append(
                f"SELECT * FROM mindfile.write({self._host.workspace}, '{write.action}', "
                f"{folder}, {name}, {literal(write.data)}, {literal(old)}, {stamp});"
            )
            size += len(batch[-1])
            if size > _BYTES_A_TRIP:
                rows += link.run("".join(batch))
                batch, size = [], 0
        batch.append(f"SELECT mindfile.sign({self._host.workspace}, '{self._token}'); COMMIT")
        rows += link.run("".join(batch))
        for write, (body, start) in zip(writes, rows[:-1], strict=True):
            if write.data and write.action != "jot":
                self._cache.keep_bytes(self._at, body, start, bytes(write.data))

    def _has_receipt(self) -> bool:
        """Return whether the commit whose answer was lost has arrived.

        Asking takes the locks again, so the earlier attempt has ended one way or the other.
        """
        question = (
            "mindfile.answer('receipt', NULL, NULL) "
            f"WHERE EXISTS (SELECT FROM mindfile.receipts WHERE token = '{self._token}')"
        )
        return any(row[0] == "receipt" for row in self._ask(question))

    def _check_unchanged(self) -> None:
        """Retake the locks if they were lost, and raise ConflictError if what was read differs."""
        if self._link is None:
            self._ask()
        while self._relied_on and not self._is_outdated:
            path, old = self._relied_on.pop()
            self._folders.pop(path, None)
            if old.is_complete:
                is_same = self._folder(path).entries == old.entries
            else:
                is_same = all(self._entry(path + name) == e for name, e in old.entries.items())
            if not is_same:
                self._is_outdated = True
        if self._is_outdated:
            raise ConflictError("The connection was lost, and files changed meanwhile. Try again.")

    def _beginning(self) -> str:
        if self._is_spent:
            return ""
        self._relied_on += self._folders.items()
        if not self._is_whole:
            self._is_outdated = True
        is_retaking = hasattr(self, "_at")
        wait = self._timeout if is_retaking else self._deadline - time.monotonic()
        taking = _taking(self._host.workspace, self._names, self._token)
        # The commit may have to wait for rows later on, and gets the whole timeout for that.
        return _BEGIN + _waiting(wait) + taking + _waiting(self._timeout)

    def _catch_up(self) -> None:
        self._ask()


def send_jots(host: Host, jots: list[Append]) -> None:
    """Commit buffered appends by themselves, under no lock."""
    with PostgresTransaction(host, (), time.monotonic()).opened() as transaction:
        transaction._commit((), jots)


def check_path(path: str) -> None:
    if "\0" in path or not {"", ".", ".."}.isdisjoint(path.split("/")):
        raise InvalidInputError(f"{path!r} is not a path inside the workspace.")


def _writes(steps: Sequence[Step], jots: Sequence[Append]) -> list[_Write]:
    """Put the steps and the buffered appends in the order in which they are sent.

    Deletions come first, to make room for a folder of the same name. The rest is sorted by path, so
    that all writers lock the rows in one order.
    """
    writes = [_Write("put" if isinstance(step, Put) else "append", *step) for step in steps]
    writes += [_Write("jot", *jot) for jot in jots]  # newer than what a put of that file has read
    writes.sort(key=lambda write: (write.data is not None, write.path))
    return [part for write in writes for part in _parts(write)]


def _parts(write: _Write) -> Iterator[_Write]:
    """Cut a large write into one that starts the file and appends that continue it."""
    if write.data is None or len(write.data) <= _BYTES_A_TRIP:
        yield write
        return
    data = memoryview(write.data)
    yield write._replace(data=data[:_BYTES_A_TRIP])
    for start in range(_BYTES_A_TRIP, len(data), _BYTES_A_TRIP):
        action = "jot" if write.action == "jot" else "append"
        yield _Write(action, write.path, data[start : start + _BYTES_A_TRIP])


#: The server's table of locks is small. For more names, the whole workspace is locked.
_MAX_NAMES = 1000


def _waiting(seconds: float) -> str:
    """Return the statement that limits each wait for a lock. To the server, 0 means no limit."""
    return f"SET LOCAL lock_timeout = {max(round(seconds * 1000), 1)};"


def _taking(workspace: int, names: Collection[str], token: str) -> str:
    """Return the statements that take these locks.

    Everyone takes them in the same order. The token is locked too, so whoever gets that lock later
    knows that this transaction has ended.
    """
    is_all = len(names) > _MAX_NAMES
    function = "pg_advisory_xact_lock" if is_all else "pg_advisory_xact_lock_shared"
    whole = f"SELECT {function}({LOCK_CLASS}, {workspace});" if names else ""
    singly = [token] if is_all else [token, *names]
    keys = sorted({_key(workspace, name) for name in singly})
    return f"{whole}SELECT pg_advisory_xact_lock(key) FROM unnest({numbers(keys)}) key;"


def _key(workspace: int, name: str) -> int:
    digest = hashlib.blake2b(encoded(f"{workspace} {name}"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)

"""The PostgreSQL backend.

Each host keeps what it has read in a bounded cache. A view begins by asking what has changed since
the cache was last brought up to date, and that is its only round trip when the cache is warm. A
write asks the same as it takes its locks, and then commits in a second round trip.

From the bottom up, `server` has the connections, `host` the cache, `view` the reads and
`transaction` the writes. The tables and functions of the database are in `schema_1.sql`.
"""

from __future__ import annotations

import os
import time
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from .._protocol import Transaction, View
from .host import Host
from .server import Lost, Server, parse
from .transaction import PostgresTransaction, check_path, send_jots
from .view import PostgresSnapshot, PostgresView


class PostgresBackend:
    """Keeps a workspace in a PostgreSQL database, which any number of hosts may share."""

    def __init__(
        self,
        url: str,
        *,
        workspace: str | None = None,
        cache_dir: str | os.PathLike[str] | None = None,
        lock_timeout: float | None = None,
        reconnect_timeout: float | None = None,
        max_connections: int | None = None,
    ) -> None:
        """Connect, and make the schema and the workspace if they are missing.

        Each option may also be in the address, as in `postgresql://host/db?workspace=acme`.
        `workspace` ("default") picks one of the database's. `cache_dir` (the user's cache folder)
        is where this host keeps its search indexes. `lock_timeout` (60) and `reconnect_timeout`
        (30) are the seconds to wait for another writer and for a server that has gone away.
        `max_connections` (10) limits this process's pool.
        """
        self._address = parse(
            url,
            workspace=workspace,
            cache_dir=cache_dir,
            lock_timeout=lock_timeout,
            reconnect_timeout=reconnect_timeout,
            max_connections=max_connections,
        )
        server = Server(self._address)
        number, self._identity = server.start()
        self._host = Host(server, number, send_jots)
        self._cache_dir: Path | None = None

    def __repr__(self) -> str:
        return f"PostgresBackend({str(self._address)!r}, workspace={self._address.workspace!r})"

    @property
    def cache_dir(self) -> Path | None:
        if self._cache_dir is None or not self._cache_dir.is_dir():
            self._cache_dir = self._address.cache_dir(self._identity)
        return self._cache_dir

    def view(self) -> AbstractContextManager[View]:
        return PostgresView(self._host).opened()

    @contextmanager
    def lock(self, names: Collection[str]) -> Iterator[Transaction]:
        host, began = self._host, time.monotonic()
        with host.locks.holding(names), PostgresTransaction(host, names, began).opened() as opened:
            yield opened

    def snapshot(self) -> AbstractContextManager[View]:
        return PostgresSnapshot(self._host).opened()

    def jot(self, path: str, data: bytes) -> None:
        check_path(path)
        self._host.server.check_open()
        self._host.jots.add(path, data)

    def scrub(self, folders: Collection[str]) -> None:
        """Drop the names of deleted files, empty every host's cache, and vacuum.

        The write-ahead log, backups and the free space in pages are beyond a client's reach.
        """
        self._run(f"SELECT mindfile.reset_feed({self._host.workspace})")
        self._run("VACUUM (SKIP_LOCKED) mindfile.pieces, mindfile.files, mindfile.removals")
        with self.view():  # which empties this host's cache now
            pass

    def close(self) -> None:
        self._host.close()

    def _run(self, statement: str) -> None:
        """Run a statement, again if the connection is lost. It must be safe to repeat."""
        for attempts_left in (2, 1, 0):
            try:
                with closing(self._host.server.borrow()) as link:
                    link.run(statement)
                return
            except Lost:
                if not attempts_left:
                    raise

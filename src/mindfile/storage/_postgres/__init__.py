"""`PostgresBackend`, and the state that it keeps for each process."""

from __future__ import annotations

import atexit
import os
import weakref
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from ..._errors import StorageError
from ..._lru import reset_after_fork
from .._memory import LocalLocks
from .._protocol import Transaction, View
from .host import AppendBuffer, Holders, Host, HostCache
from .server import Lost, Server, open_workspace, parse
from .transaction import PostgresTransaction, check_path
from .view import PostgresSnapshot, PostgresView

_CACHE_BYTES = 32 * 1024 * 1024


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
        try:
            link = server.connect()
            try:
                number, self._identity = open_workspace(link, self._address)
            finally:
                link.release()
        except Lost as error:
            raise StorageError(str(error)) from None
        server.start()
        self._process = _Process(server, number)
        self._cache_dir: Path | None = None

    def __repr__(self) -> str:
        return f"PostgresBackend({str(self._address)!r}, workspace={self._address.workspace!r})"

    @property
    def cache_dir(self) -> Path | None:
        if self._cache_dir is None or not self._cache_dir.is_dir():
            self._cache_dir = self._address.cache_dir(self._identity)
        return self._cache_dir

    @contextmanager
    def view(self) -> Iterator[View]:
        with closing(PostgresView(self._process.host)) as view:
            view.open()
            yield view

    @contextmanager
    def lock(self, names: Collection[str]) -> Iterator[Transaction]:
        process, wanted = self._process, frozenset(names)
        with (
            process.locks.holding(wanted),
            closing(PostgresTransaction(process.host, wanted)) as transaction,
        ):
            transaction.open()
            yield transaction

    @contextmanager
    def snapshot(self) -> Iterator[View]:
        self._process.host.jots.flush()
        with closing(PostgresSnapshot(self._process.host)) as snapshot:
            snapshot.open()
            yield snapshot

    def jot(self, path: str, data: bytes) -> None:
        check_path(path)
        self._process.host.server.check_open()
        self._process.host.jots.add(path, data)

    def scrub(self, folders: Collection[str]) -> None:
        """Drop the names of deleted files, empty every host's cache, and vacuum.

        The write-ahead log, backups and the free space in pages are beyond a client's reach.
        """
        host = self._process.host
        self._run(f"SELECT mindfile.reset_feed({host.workspace})")
        self._run("VACUUM (SKIP_LOCKED) mindfile.pieces, mindfile.files, mindfile.removals")
        with self.view():  # which empties this host's cache now
            pass

    def close(self) -> None:
        self._process.close()

    def _run(self, statement: str) -> None:
        """Run a statement, again if the connection is lost. It must be safe to repeat."""
        server = self._process.host.server
        for attempts_left in (2, 1, 0):
            link = server.borrow()
            try:
                link.run(statement)
            except Lost:
                if not attempts_left:
                    raise
            else:
                return
            finally:
                server.give_back(link)


class _Process:
    """All that belongs to one process, and that a forked child therefore needs anew."""

    def __init__(self, server: Server, workspace: int) -> None:
        self._start(server, workspace)
        _processes.add(self)
        reset_after_fork(self)

    def after_fork(self) -> None:
        self.host.server.after_fork()
        self._start(self.host.server, self.host.workspace)

    def close(self) -> None:
        try:
            self.host.jots.flush()
        finally:
            self.host.server.close()

    def _start(self, server: Server, workspace: int) -> None:
        address = server.address
        holders = Holders(address.max_connections - 1, address.lock_timeout)
        self.host = Host(
            server, workspace, HostCache(_CACHE_BYTES), AppendBuffer(self._send_jots), holders
        )
        self.locks = LocalLocks(address.lock_timeout)

    def _send_jots(self) -> None:
        with closing(PostgresTransaction(self.host, ())) as transaction:
            transaction.open()
            transaction.commit(())


_processes: weakref.WeakSet[_Process] = weakref.WeakSet()


@atexit.register
def _at_exit() -> None:
    for process in list(_processes):
        process.close()

"""Reaching the database: its address, the pool of connections, and the schema.

`parse` takes a `postgresql://` address apart. `Server` lends connections, and replaces the whole
pool after a failure. `Server.start` makes the schema from `schema_1.sql` if it is missing.

No error may show the password. psycopg's errors hold the connection, and libpq's messages may quote
the address, so they are turned into our own errors and are never chained to them.
"""

from __future__ import annotations

import hashlib
import math
import os
import re
import sys
import threading
import time
import weakref
from collections.abc import Iterable
from contextlib import closing, suppress
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import attrs
import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus
from psycopg_pool import ConnectionPool

from ..._errors import (
    BusyError,
    ConflictError,
    InvalidInputError,
    MindfileError,
    SettingsError,
    StorageError,
)
from ..._lru import reset_after_fork
from .._protocol import changed_meanwhile

_URL = re.compile(r"(postgres(?:ql)?://(?:[^@/]*@)?[^@?]*)(?:\?([^@]*))?", re.DOTALL)
_NUMBERS = {"lock_timeout": 60.0, "reconnect_timeout": 30.0, "max_connections": 10.0}
_OWN = ("workspace", "cache_dir", *_NUMBERS)
_WORKSPACE = re.compile(r"[!-~]{1,200}")
#: Each option's default, and the variable of libpq that wins over it. Without these timeouts, a
#: dead server would hang its clients.
_DEFAULTS = {
    "connect_timeout": ("10", "PGCONNECT_TIMEOUT"),
    "fallback_application_name": ("mindfile", ""),
    "keepalives_idle": ("15", ""),
    "keepalives_interval": ("5", ""),
    "keepalives_count": ("3", ""),
    "tcp_user_timeout": ("30000", ""),
    "target_session_attrs": ("primary", "PGTARGETSESSIONATTRS"),
}


@attrs.frozen
class Address:
    """A database and our own options for it. As text, it leaves out the password."""

    parameters: dict[str, str] = attrs.field(repr=False)
    workspace: str
    cache_root: str | None
    lock_timeout: float
    reconnect_timeout: float
    max_connections: int

    def __str__(self) -> str:
        user, host, port, name = (
            quote(self.parameters.get(key, ""), safe=",:")
            for key in ("user", "host", "port", "dbname")
        )
        place = f"{host}:{port}" if port else host
        return f"postgresql://{user}@{place}/{name}" if user else f"postgresql://{place}/{name}"

    def cause(self, error: psycopg.Error) -> str:
        """Return what went wrong as one line, with any password blanked out."""
        text = error.diag.message_primary or str(error).strip().partition("\n")[0]
        secrets = [self.parameters.get(key) for key in ("password", "sslpassword")]
        for secret in filter(None, [*secrets, os.environ.get("PGPASSWORD")]):
            text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "***", text)
        return " ".join(text.split()).rstrip(".")

    def cache_dir(self, identity: str) -> Path | None:
        """Return this host's cache folder, private to the user, or None if it cannot be made."""
        # A copy of a database has the same identity, and must not share its original's index.
        name = hashlib.sha256(f"{self} {identity}".encode()).hexdigest()[:24]
        with suppress(OSError, RuntimeError):
            root = Path(self.cache_root).expanduser() if self.cache_root else _user_cache()
            root.mkdir(0o700, parents=True, exist_ok=True)
            folder = root.resolve() / name
            folder.mkdir(0o700, exist_ok=True)
            if sys.platform != "win32":
                found = folder.lstat()
                if found.st_uid != os.geteuid() or folder.is_symlink():
                    return None
                if found.st_mode & 0o077:
                    folder.chmod(0o700)
            return folder
        return None


def parse(url: object, **given: object) -> Address:
    """Check an address. An option in `given` that is not None wins over the one in the address."""
    match = _URL.fullmatch(url.strip()) if isinstance(url, str) and "\0" not in url else None
    pairs = [pair.partition("=") for pair in (match[2] or "").split("&") if pair] if match else []
    options: dict[str, object] = {key: unquote(value) for key, _, value in pairs if key in _OWN}
    options |= {key: value for key, value in given.items() if value is not None}
    query = "&".join("".join(pair) for pair in pairs if pair[0] not in _OWN)
    found = None
    with suppress(psycopg.Error, ValueError):  # libpq's message would quote the address
        found = conninfo_to_dict(f"{match[1]}?{query}" if query else match[1]) if match else None
    # Without its `@host`, `user:password` would pass for a host and a port.
    if found is None or not re.fullmatch(r"[\d,]*", str(found.get("port", ""))):
        raise InvalidInputError(
            "That is not a PostgreSQL address, or it has an unknown option. Write it as "
            "postgresql://user:password@host:5432/database?workspace=name, and percent-encode "
            "any @, /, %, & or space within a part."
        )
    defaults = {key: value for key, (value, name) in _DEFAULTS.items() if name not in os.environ}
    workspace, cache = options.get("workspace", "default"), options.get("cache_dir")
    if not isinstance(workspace, str) or not _WORKSPACE.fullmatch(workspace):
        raise InvalidInputError(
            "workspace must be 1 to 200 ASCII letters, digits or signs, with no space."
        )
    root = os.fspath(cache) if isinstance(cache, os.PathLike) else cache
    if root is not None and (not isinstance(root, str) or not root or "\0" in root):
        raise InvalidInputError("cache_dir must be the path of a folder.")
    return Address(
        defaults | {key: str(value) for key, value in found.items()},
        workspace,
        os.path.abspath(os.path.expanduser(root)) if root else None,
        _number(options, "lock_timeout", 0),
        _number(options, "reconnect_timeout", 0),
        int(_number(options, "max_connections", 3)),
    )


def _number(options: dict[str, object], name: str, least: int) -> float:
    number = math.nan
    with suppress(ValueError):
        number = float(str(options.get(name, _NUMBERS[name])))
    if not least <= number <= 86_400:
        raise InvalidInputError(f"{name} must be a number from {least} to 86400.")
    return number


def _user_cache() -> Path:
    for variable in ("XDG_CACHE_HOME", "LOCALAPPDATA"):
        if os.path.isabs(os.environ.get(variable, "")):
            return Path(os.environ[variable], "mindfile")
    return Path.home() / ("Library/Caches" if sys.platform == "darwin" else ".cache") / "mindfile"


Row = tuple[Any, ...]
Connection = psycopg.Connection[Row]

#: With these, the server frees the locks of a host that vanished before others give up waiting.
_SESSION = (
    "SET tcp_keepalives_idle = 15; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3"
)
#: Pools inherited through a fork are kept for ever. Collecting one would wait for its threads,
#: which the child does not have.
_inherited: list[object] = []


class Lost(StorageError):
    """The connection broke, and with it any transaction. A caller that safely can tries again."""


def encoded(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def decoded(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def literal(data: bytes | memoryview | None) -> str:
    """Return bytes as an SQL expression.

    Bound values would allow only one statement in each round trip. So values are written into the
    SQL, and to keep that safe, only as numbers and as hexadecimal.
    """
    return "NULL" if data is None else f"decode('{data.hex()}','hex')"


def numbers(values: Iterable[int]) -> str:
    return f"'{{{','.join(f'{value:d}' for value in values)}}}'::bigint[]"


class LentConnection:
    """A connection that one caller uses until it calls `close`."""

    def __init__(
        self, server: Server, connection: Connection, pool: ConnectionPool | None, era: int
    ) -> None:
        self._server, self._address = server, server.address
        self._connection, self._pool = connection, pool
        #: Changes whenever the pool is replaced. The server may have failed over to an older
        #: state in between, so snapshots from different eras cannot be compared.
        self.era = era
        self._pid = os.getpid()

    def run(self, statements: str) -> list[Row]:
        """Run the statements in one round trip, and return the rows of them all."""
        if self._pid != os.getpid():
            raise StorageError("A view or lock cannot be used across a fork. Open a new one.")
        try:
            cursor = self._connection.execute(statements.encode(), prepare=False)
            rows: list[Row] = []
            while True:
                if cursor.pgresult and cursor.pgresult.ntuples:
                    rows += cursor.fetchall()
                if not cursor.nextset():
                    return rows
        except psycopg.Error as error:
            failure = self._translated(error)
        raise failure  # outside the handler, so that psycopg's error is not chained to it

    @property
    def is_in_transaction(self) -> bool:
        """Whether a transaction has begun, and has neither ended nor failed."""
        return self._connection.pgconn.transaction_status == TransactionStatus.INTRANS

    def close(self) -> None:
        """End any transaction, and return the connection to the pool or close it."""
        if self._pid != os.getpid():
            return
        try:
            status = self._connection.pgconn.transaction_status
            if status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
                with suppress(MindfileError):
                    self.run("ROLLBACK")
        finally:
            if self._pool:
                self._pool.putconn(self._connection)
            else:
                self._connection.close()
        if self._pool and self._connection.closed:  # then the pool's others are likely broken too
            self._server._replace(self._pool, None)

    def _translated(self, error: psycopg.Error) -> MindfileError:
        state, cause = error.sqlstate or "", self._address.cause(error)
        if self._connection.closed:
            return Lost(f"The connection to {self._address} was lost: {cause}. Try again.")
        if state in ("MF001", "MF002"):  # raised by mindfile.write(), with the path in hexadecimal
            path = decoded(bytes.fromhex(error.diag.message_detail or ""))
            if state == "MF001":
                return changed_meanwhile(path)
            return StorageError(
                f"Cannot write {path}: a name in it would be both a file and a folder. "
                "Nothing was changed. Choose another path."
            )
        if state in ("55P03", "57014"):  # our lock_timeout, or the server's statement_timeout
            return BusyError(
                f"{self._address} gave up waiting, most likely for another writer: {cause}. "
                "Nothing was changed. Try again."
            )
        if state == "40P01":  # deadlock_detected
            return ConflictError("Two writers met on the same files. Try again.")
        return StorageError(
            f"{self._address} refused: {cause}. Nothing was changed. Mend that and retry."
        )


class Server:
    """One process's connections to the database."""

    def __init__(self, address: Address) -> None:
        self.address = address
        self._era = 0
        self._closed = False
        self._pool: ConnectionPool | None = None
        self._connections: weakref.WeakSet[Connection] = weakref.WeakSet()
        self._guard = threading.Lock()
        self._options: dict[str, Any] = {**address.parameters, "autocommit": True}
        self._options |= {"prepare_threshold": None, "client_encoding": "UTF8"}
        reset_after_fork(self)

    def connect(self) -> LentConnection:
        """Make a connection outside the pool.

        This shows why connecting fails, whereas the pool would only time out.
        """
        try:
            return LentConnection(self, psycopg.connect(**self._options), None, self._era)
        except psycopg.Error as error:
            cause = self.address.cause(error)
        except (ValueError, OSError):
            cause = "the name of the host is not valid"
        raise Lost(f"Cannot connect to {self.address}: {cause}. Check the address and the server.")

    def start(self) -> tuple[int, str]:
        """Prepare the workspace and open the pool. Return the workspace's number and identity."""
        try:
            with closing(self.connect()) as link:
                workspace = _open_workspace(link, self.address)
        except Lost as error:
            raise StorageError(str(error)) from None
        self._replace(None, self._new_pool())
        return workspace

    def borrow(self) -> LentConnection:
        """Take a connection from the pool, waiting for a server that is restarting."""
        began, pause = time.monotonic(), 0.02
        while True:
            self.check_open()
            pool, era = self._pool, self._era
            if pool:
                with suppress(psycopg.OperationalError):  # none is free, or none can be made
                    return LentConnection(self, pool.getconn(timeout=1), pool, era)
            waited, stats = time.monotonic() - began, pool.get_stats() if pool else {}
            try:
                if not pool or stats.get("connections_errors"):
                    self.connect().close()
                    self._replace(pool, self._new_pool())
                elif waited > max(self.address.lock_timeout, self.address.reconnect_timeout):
                    raise BusyError(f"No connection to {self.address} comes free. Try again.")
            except Lost as error:
                if waited >= self.address.reconnect_timeout:
                    raise StorageError(str(error)) from None
                time.sleep(pause := min(pause * 2, 0.5))

    def check_open(self) -> None:
        if self._closed:
            raise StorageError(f"The backend for {self.address} is closed. Open it again.")

    def close(self) -> None:
        self._closed = True
        self._replace(self._pool, None)

    def after_fork(self) -> None:
        """Drop the inherited sockets, and send nothing on them: the sessions are the parent's.

        While a child keeps one open, the server does not see the parent die, and keeps its locks.
        """
        nothing = os.open(os.devnull, os.O_RDWR)
        for connection in self._connections:
            with suppress(psycopg.Error, OSError):
                os.dup2(nothing, connection.fileno(), inheritable=False)
        os.close(nothing)
        _inherited.append((self._pool, list(self._connections)))
        self._pool, self._connections, self._guard = None, weakref.WeakSet(), threading.Lock()

    def _new_pool(self) -> ConnectionPool:
        connections = self._connections

        def configure(connection: Connection) -> None:
            connections.add(connection)
            connection.execute(_SESSION)

        return ConnectionPool(
            kwargs=self._options,
            min_size=1,
            max_size=self.address.max_connections,
            configure=configure,
            name="mindfile",
            num_workers=1,
            open=True,
        )

    def _replace(self, old: ConnectionPool | None, new: ConnectionPool | None) -> None:
        """Put in the new pool, unless another thread has replaced the old one first."""
        with self._guard:
            unwanted = new
            if self._pool is old and not (self._closed and new):
                self._pool, unwanted = new, old
                self._era += 1
        if unwanted:
            unwanted.close(timeout=1)


VERSION = 1
#: The first half of the advisory locks on a whole workspace ("mind"). Number 0 is the schema's.
LOCK_CLASS = 1835626084
_OLDEST_SERVER = 130000


def _open_workspace(link: LentConnection, address: Address) -> tuple[int, str]:
    """Find the workspace or make it. If all is there already, this needs no right to write."""
    [(server, is_standby)] = link.run(
        "SELECT current_setting('server_version_num')::integer, pg_is_in_recovery()"
    )
    if server < _OLDEST_SERVER or is_standby:
        problem = "is a standby" if is_standby else "is too old"
        raise StorageError(f"{address} {problem}. Use a primary server of version 13 or later.")
    if _version(link, address) < VERSION:
        _upgrade(link, address)
    name = f"convert_from({literal(address.workspace.encode())}, 'UTF8')"
    find = f"SELECT id, identity::text FROM mindfile.workspaces WHERE name = {name}"
    [(number, identity)] = link.run(find) or link.run(
        "BEGIN ISOLATION LEVEL READ COMMITTED; "
        f"INSERT INTO mindfile.workspaces (name) VALUES ({name}) ON CONFLICT DO NOTHING; "
        f"{find}; COMMIT"
    )
    return number, identity


def _version(link: LentConnection, address: Address) -> int:
    if not link.run(
        "SELECT 1 FROM pg_tables WHERE (schemaname, tablename) = ('mindfile', 'version')"
    ):
        return 0
    version: int = link.run("SELECT coalesce(max(version), 0) FROM mindfile.version")[0][0]
    if version > VERSION:
        raise SettingsError(
            f"{address} has version {version} of the schema, and this release knows only "
            f"{VERSION}. Upgrade mindfile."
        )
    return version


def _upgrade(link: LentConnection, address: Address) -> None:
    """Bring the schema up to date. If several hosts start together, only the first does so."""
    link.run(f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({LOCK_CLASS}, 0)")
    # IF NOT EXISTS would ask for the right to create it even if an administrator already has.
    if not link.run("SELECT 1 FROM pg_namespace WHERE nspname = 'mindfile'"):
        link.run("CREATE SCHEMA mindfile")
    for version in range(_version(link, address) + 1, VERSION + 1):
        link.run(files(__package__).joinpath(f"schema_{version}.sql").read_text("utf-8"))
        link.run(f"UPDATE mindfile.version SET version = {version}")
    link.run("COMMIT")

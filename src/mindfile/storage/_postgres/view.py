"""Reading from the database, through the host's cache wherever that is right for the view.

A query is made of *questions*, each a call of a function in `schema_1.sql`. All of them return rows
of one shape, whose first column says what kind of answer it is. The functions at the end of this
module write the questions and read the answers.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Self

from ..._errors import BusyError, StorageError
from .._protocol import Stat
from .host import (
    BLOCK,
    SUBFOLDER,
    CachedFile,
    CachedFolder,
    Delta,
    Host,
    HostCache,
    ReadAhead,
    SnapshotPosition,
)
from .server import LentConnection, Lost, Row, decoded, encoded, literal, numbers

#: A folder with more names is not fetched whole for the sake of one.
_SMALL_FOLDER = 500
#: The same limit for a folder that is only fetched on a guess.
_SMALL_GUESS = 40
_FOLDERS_A_TRIP = 1000
#: After so many round trips, a view keeps a connection and stays on one snapshot.
_TRIPS_UNPINNED = 3
_MAX_ATTEMPTS = 8
_BYTES_A_TRIP = 4 * 1024 * 1024
PIN = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;"
_CACHE_BYTES = 8 * 1024 * 1024
_MAX_FOLDERS = 1000


class PostgresView:
    """Reads that borrow a connection for each query.

    Each query also asks what has changed since the last. If the view had read any of that, it is
    not whole, and its caller starts again. A long read might then never finish, so after a few
    round trips the view keeps a connection and pins a snapshot on it.
    """

    _at: SnapshotPosition

    def __init__(self, host: Host) -> None:
        self._host, self._cache, self._holders = host, host.cache, host.holders
        self._jotted = host.jots.paths()
        #: The folders that this view has relied on. If one changes, the view is not whole.
        self._folders: dict[str, CachedFolder] = {}
        self._is_whole = True
        self._trips = 0
        self._link: LentConnection | None = None
        self._is_holder = False
        self._ahead = ReadAhead()

    @contextmanager
    def opened(self) -> Iterator[Self]:
        """Make the first query, and give back the connection when the block ends."""
        try:
            self._open()
            yield self
        finally:
            self._let_go()
            if self._is_holder:
                self._is_holder = False
                self._holders.release()

    def _open(self) -> None:
        self._ask()

    def _become_holder(self, timeout: float) -> None:
        """Wait for leave to keep a connection between queries."""
        self._is_holder = self._holders.acquire(timeout=timeout)
        if not self._is_holder:
            raise BusyError("Every connection is in use. Try again, or raise max_connections.")

    def read(self, path: str, start: int = 0, size: int | None = None) -> bytes | None:
        for _ in range(100):
            if (entry := self._entry(path)) is None:
                return None
            end = entry.stat.size if size is None else min(start + size, entry.stat.size)
            if start >= end:
                return b""
            data = self._cache.read(self._at, entry.body, start, end)
            if data := data or self._fetch_bytes(path, entry, start, end):
                return data
        raise StorageError(f"Cannot read {path}: its bytes are missing from the database.")

    def stat(self, path: str) -> Stat | None:
        entry = self._entry(path)
        return entry.stat if entry else None

    def list(self, folder: str, skip: Collection[str] = ()) -> Mapping[str, Stat]:
        base = folder + "/" if folder else ""
        files: dict[str, CachedFile] = {}
        level = [base]
        while level:
            paths, level = level[:_FOLDERS_A_TRIP], level[_FOLDERS_A_TRIP:]
            for path, found in self._load(paths).items():
                for name, entry in found.entries.items():
                    if entry and name[-1] != "/":
                        files[path + name] = entry
                    elif name[0] != "." and not (path == base and name[:-1] in skip):
                        level.append(path + name)
        self._ahead.saw_listing(files)
        return {path[len(base) :]: entry.stat for path, entry in files.items()}

    def children(self, folder: str) -> Collection[str]:
        path = folder + "/" if folder else ""
        names = self._folder(path).entries.keys()
        self._ahead.saw_children(path, names)
        return names

    def folder_stamp(self, folder: str) -> int | None:
        return self._folder(folder + "/" if folder else "").stamp

    def is_whole(self) -> bool:
        return self._is_whole

    def _entry(self, path: str) -> CachedFile | None:
        cut = path.rfind("/") + 1
        return self._folder(path[:cut], path[cut:]).entries.get(path[cut:])

    def _folder(self, path: str, name: str | None = None) -> CachedFolder:
        found = self._folders.get(path)
        if found and found.knows(name) and not self._lacks_jots(path, found, name):
            return found
        return self._load([path], name)[path]

    def _load(self, paths: Sequence[str], name: str | None = None) -> dict[str, CachedFolder]:
        """Return the folders, each of which knows that name, or all of its names if it is None."""
        found = {}
        for path in paths:
            known = self._folders.get(path) or self._cache.folder(path, self._at)
            if known:
                found[path] = known
        if any(self._lacks_jots(path, found.get(path), name) for path in paths):
            self._jotted = ()
            self._host.jots.flush()
            self._catch_up()
            return self._load(paths, name)
        self._folders |= found
        if missing := [path for path in paths if path not in found or not found[path].knows(name)]:
            found |= self._fetch_folders(missing, name)
        return found

    def _fetch_folders(self, paths: Sequence[str], name: str | None) -> dict[str, CachedFolder]:
        asked = len(self._folders[paths[0]].entries) if paths[0] in self._folders else 0
        if name is None or asked >= _SMALL_FOLDER:
            most = None  # fetch every name
        elif asked:
            most = 0  # the folder is known to be large, so fetch only this name
        else:
            most = _SMALL_FOLDER
        questions = [_entries_query(self._host.workspace, paths, most, name)]
        guessed = self._ahead.folders(paths[0]) if len(paths) == 1 else []
        if guessed := [path for path in guessed if not self._cache.folder(path, self._at)]:
            questions.append(_entries_query(self._host.workspace, guessed, _SMALL_GUESS, name))
        found = _folders_in(self._ask(*questions), [*paths, *guessed], name)
        for path in guessed:
            if (folder := found.pop(path)).is_complete:
                self._cache.keep_folder(path, folder, self._at)
        for path, folder in found.items():
            if not folder.is_complete and path in self._folders:
                folder = CachedFolder(self._folders[path].entries | folder.entries, False)
            self._folders[path] = found[path] = folder
            self._cache.keep_folder(path, folder, self._at)
        return found

    def _lacks_jots(self, path: str, known: CachedFolder | None, wanted: str | None) -> bool:
        """Return whether an unsent append affects that name in the folder. None means any name."""
        for jotted in self._jotted:
            if jotted.startswith(path):
                name, slash, _ = jotted[len(path) :].partition("/")
                is_listed = slash and known and name + slash in known.entries
                if wanted in (None, name + slash) and not is_listed:
                    return True
        return False

    def _fetch_bytes(self, path: str, entry: CachedFile, start: int, end: int) -> bytes | None:
        """Fetch a range of a file. Return None if the file has been replaced meanwhile."""
        first = start - start % BLOCK
        last = min(math.ceil(end / BLOCK) * BLOCK, entry.stat.size)
        parts = []
        for offset in range(first, last, _BYTES_A_TRIP):
            spans = [(entry.body, offset, min(offset + _BYTES_A_TRIP, last))]
            more = self._ahead.files(path, self._is_unread)
            spans += [(one.body, 0, one.stat.size) for one in more if one.body != entry.body]
            found = _bytes_in(self._ask(_bytes_query(spans)))
            for body, begins, _ in spans:
                self._cache.keep_bytes(self._at, body, begins, found.get(body, b""))
            parts.append(found.get(entry.body, b""))
        data = b"".join(parts)[start - first : end - first]
        return data if len(data) == end - start else None

    def _is_unread(self, entry: CachedFile) -> bool:
        return self._cache.read(self._at, entry.body, 0, entry.stat.size) is None

    def _catch_up(self) -> None:
        self._let_go()
        self._ask()

    def _ask(self, *questions: str) -> Sequence[Row]:
        """Make one round trip, and move the view on to the snapshot that has answered it."""
        self._trips += 1
        for attempt in range(_MAX_ATTEMPTS, 0, -1):
            begin = "" if self._link else self._beginning()
            link = self._link = self._link or self._host.server.borrow()
            since = self._at if hasattr(self, "_at") else self._cache.position
            try:
                rows = link.run(begin + _changes_query(self._host.workspace, since, questions))
                break
            except Lost:  # the view goes on, and the new era tells it that it is no longer whole
                if attempt == 1:
                    raise
            finally:
                if not link.is_in_transaction:
                    self._let_go()
        self._at, delta = _changes_in(rows, link.era, since)
        self._cache.advance(since, self._at, delta)
        if delta is None:
            if self._folders:
                self._is_whole = False
            self._folders = {}
        for path, changes in (delta or {}).items():
            if (old := self._folders.get(path)) and (new := old.after(changes)) is not old:
                self._folders[path], self._is_whole = new, False
        return rows

    def _beginning(self) -> str:
        """Return the statements to start with on a newly borrowed connection."""
        if self._trips > _TRIPS_UNPINNED and not self._is_holder:
            self._is_holder = self._holders.acquire(blocking=False)
        return PIN if self._is_holder else ""

    def _let_go(self) -> None:
        link, self._link = self._link, None
        if link:
            link.close()


class PostgresSnapshot(PostgresView):
    """A view that stays on its first snapshot.

    It has a small cache of its own, so that a backup does not empty the host's.
    """

    def __init__(self, host: Host) -> None:
        super().__init__(host)
        self._cache, self._jotted = HostCache(_CACHE_BYTES), ()

    def _open(self) -> None:
        self._host.jots.flush()
        self._become_holder(self._host.server.address.lock_timeout)
        self._ask()

    def _entry(self, path: str) -> CachedFile | None:
        return self._ahead.listed.get(path) or super()._entry(path)

    def _load(self, paths: Sequence[str], name: str | None = None) -> dict[str, CachedFolder]:
        if len(self._folders) > _MAX_FOLDERS:  # they cannot change, so they can be forgotten
            self._folders = {}
        return super()._load(paths, name)

    def _beginning(self) -> str:
        if hasattr(self, "_at"):
            raise StorageError("The snapshot has ended with its connection. Take a new one.")
        return PIN + "SET LOCAL idle_in_transaction_session_timeout = 0;"


#: A host that is further behind than this many files starts with an empty cache.
_MAX_CHANGES = 2000


def _changes_query(workspace: int, since: SnapshotPosition | None, questions: Iterable[str]) -> str:
    """Ask what has changed, in one statement with the questions so that all see one snapshot."""
    snapshot = f"'{since.snapshot}'" if since else "NULL"
    feed = f"mindfile.changes({workspace}, {snapshot}, {_MAX_CHANGES})"
    return " UNION ALL ".join(f"SELECT * FROM {source}" for source in (feed, *questions))


def _changes_in(
    rows: Sequence[Row], era: int, since: SnapshotPosition | None
) -> tuple[SnapshotPosition, Delta | None]:
    """Return the database's position and what has changed, which is None if anything may have."""
    now = next(SnapshotPosition.of((era, r[2]), r[1].decode()) for r in rows if r[0] == "position")
    if not (since and now.reaches(since)) or any(row[0] == "reset" for row in rows):
        return now, None
    delta: dict[str, dict[str, CachedFile | None]] = {}
    for row in rows:
        if row[0] == "removed":
            delta.setdefault(decoded(row[1]), {})[decoded(row[2])] = None
    for row in rows:  # second, as a file may have been removed and made again
        if row[0] == "changed":
            folder = decoded(row[1])
            delta.setdefault(folder, {})[decoded(row[2])] = _entry(row)
            while folder:
                cut = folder.rfind("/", 0, -1) + 1
                folder, name = folder[:cut], folder[cut:]
                names = delta.setdefault(folder, {})
                if name in names:
                    break
                names[name] = SUBFOLDER
    return now, delta


def _entries_query(
    workspace: int, folders: Iterable[str], most: int | None, name: str | None
) -> str:
    """Ask for the folders' names. A folder with more than `most` gives only `name`."""
    paths = ",".join(literal(encoded(folder)) for folder in folders)
    wanted = literal(None if name is None else encoded(name))
    limit = "NULL" if most is None else most
    return f"mindfile.entries({workspace}, ARRAY[{paths}], {limit}, {wanted})"


def _folders_in(
    rows: Iterable[Row], paths: Iterable[str], name: str | None
) -> dict[str, CachedFolder]:
    folders = {path: CachedFolder({}, True) for path in paths}
    for row in rows:
        if row[0] == "entry":
            folders[decoded(row[1])].entries[decoded(row[2])] = _entry(row)
        elif row[0] == "partial":
            folder = folders[decoded(row[1])]
            folder.is_complete = False
            folder.entries.setdefault(name or "", None)
    return folders


def _bytes_query(wanted: Iterable[tuple[int, int, int]]) -> str:
    """Ask for ranges of bytes, each of which is given as a body, a start and an end."""
    return f"mindfile.bytes({', '.join(map(numbers, zip(*wanted, strict=True)))})"


def _bytes_in(rows: Iterable[Row]) -> dict[int, bytes]:
    pieces: dict[int, list[bytes]] = {}
    for row in sorted((row for row in rows if row[0] == "bytes"), key=lambda row: row[3]):
        pieces.setdefault(row[6], []).append(row[7])
    return {body: b"".join(parts) for body, parts in pieces.items()}


def _entry(row: Row) -> CachedFile:
    return SUBFOLDER if row[3] is None else CachedFile(Stat(*row[3:6]), row[6])

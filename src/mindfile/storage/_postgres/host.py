"""What one process keeps between its calls to the database.

`HostCache` has the listings and bytes that were read, `ReadAhead` guesses what to fetch with the
next query, and `AppendBuffer` has the appends that wait to be sent. All of them exist to save round
trips. `Host` holds the cache and the buffer for one backend.
"""

from __future__ import annotations

import atexit
import threading
import time
import weakref
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple

from ..._errors import MindfileError, StorageError
from ..._lru import Lru, reset_after_fork
from .._memory import LocalLocks
from .._protocol import Append, Stat, stamp_of_names
from .server import Server

#: A file's bytes are fetched and cached in blocks of this size.
BLOCK = 32 * 1024
#: More bytes than this are not cached at once, since they would push out too much else.
_MAX_CACHED_BYTES = 1024 * 1024
_CACHE_BYTES = 32 * 1024 * 1024
#: About how much memory one name in a cached folder takes.
_ENTRY_BYTES = 450
_KEPT_DELTAS = 16


class SnapshotPosition(NamedTuple):
    """A snapshot of the database, in a form that can be compared with another."""

    #: Positions can be compared only within one era: no restart or lost connection in between.
    era: tuple[int, bytes]
    #: Sorts snapshots by time: first by `xmax`, and then by how few transactions are still running.
    order: tuple[int, int]
    snapshot: str

    @classmethod
    def of(cls, era: tuple[int, bytes], snapshot: str) -> SnapshotPosition:
        """Read PostgreSQL's text for a snapshot, which is `xmin:xmax:running,running`."""
        _, xmax, running = snapshot.split(":")
        return cls(era, (int(xmax), -len(running.split(",")) if running else 0), snapshot)

    def reaches(self, earlier: SnapshotPosition) -> bool:
        """Return whether this snapshot is known to see everything that `earlier` sees."""
        return self.era == earlier.era and self.order >= earlier.order


class CachedFile(NamedTuple):
    stat: Stat
    #: The number under which its bytes are stored. An append keeps it, and a `Put` changes it.
    body: int


SUBFOLDER = CachedFile(Stat(0, 0, None), 0)
#: For each folder the names that changed, with None for those that are gone.
Delta = Mapping[str, Mapping[str, CachedFile | None]]


class CachedFolder:
    """The names directly in a folder; those of subfolders end in `/`. It is never changed."""

    def __init__(self, entries: dict[str, CachedFile | None], is_complete: bool) -> None:
        #: A large folder is not fetched whole for the sake of one file. It is then incomplete,
        #: and has only the names that were asked for, with None for those that are missing.
        self.entries = entries
        self.is_complete = is_complete

    def knows(self, name: str | None) -> bool:
        """Return whether it can tell if the name exists. None asks that about all names."""
        return self.is_complete or name in self.entries

    def after(self, changes: Mapping[str, CachedFile | None]) -> CachedFolder:
        """Return the folder with these changes, or this very object if they make no difference."""
        news = {n: e for n, e in changes.items() if self.knows(n) and self.entries.get(n) != e}
        if not news:
            return self
        changed = CachedFolder(self.entries | news, self.is_complete)
        for name, entry in news.items():
            if entry is None and self.is_complete:
                del changed.entries[name]
        return changed

    @cached_property
    def stamp(self) -> int:
        return stamp_of_names(self.entries)


class HostCache:
    """Listings of folders, and blocks of the files' bytes.

    Each listing is stored with the position since which it has not changed. A view may use it if
    its own snapshot lies between that position and the cache's.

    Threads share it, though each has its own snapshot and their answers arrive in any order.
    """

    def __init__(self, capacity: int) -> None:
        self._guard = threading.Lock()
        self._items = Lru(capacity)
        self.position: SnapshotPosition | None = None
        #: The latest steps, with which an answer that comes late is caught up. Every change since
        #: the position of the first is among them.
        self._steps: deque[tuple[SnapshotPosition, Delta]] = deque(maxlen=_KEPT_DELTAS)

    def advance(
        self, since: SnapshotPosition | None, now: SnapshotPosition, delta: Delta | None
    ) -> None:
        """Apply what changed between two positions. A `delta` of None empties the cache."""
        with self._guard:
            at = self.position
            if at and at.reaches(now) and (since is None or now.reaches(since)):
                return
            self.position = now
            if delta is None or not (at and since and at.reaches(since)):
                self._items.clear()
                self._steps.clear()
                self._steps.append((now, {}))
            elif delta:
                self._steps.append((now, delta))
                for path, changes in delta.items():
                    if cached := self._items.get(path):
                        old, _ = cached
                        if (new := old.after(changes)) is not old:
                            self._items.put(path, (new, now), _ENTRY_BYTES * len(new.entries))

    def folder(self, path: str, at: SnapshotPosition) -> CachedFolder | None:
        """Return the cached listing, if it is right for a view at this position."""
        with self._guard:
            found: tuple[CachedFolder, SnapshotPosition] | None = self._items.get(path)
            if found and at.reaches(found[1]) and self.position and self.position.reaches(at):
                return found[0]
            return None

    def keep_folder(self, path: str, folder: CachedFolder, at: SnapshotPosition) -> None:
        """Cache a listing that was fetched at this position.

        Another thread may have moved the cache on meanwhile. The listing is then given the changes
        that it has missed, or is dropped if those are too far back.
        """
        with self._guard:
            if not (self.position and self.position.reaches(at) and at.reaches(self._steps[0][0])):
                return
            since = at
            for to, delta in self._steps:
                if path in delta and not at.reaches(to):
                    old, folder = folder, folder.after(delta[path])
                    since = since if folder is old else to
            self._items.put(path, (folder, since), _ENTRY_BYTES * len(folder.entries))

    def read(self, at: SnapshotPosition, body: int, start: int, end: int) -> bytes | None:
        """Return a range of a file's bytes, or None unless all of them are cached."""
        parts = []
        with self._guard:
            for offset in range(start - start % BLOCK, end, BLOCK):
                block = self._items.get((at.era, body, offset))
                if block is None or len(block) < min(end - offset, BLOCK):
                    return None
                parts.append(block[max(start - offset, 0) : end - offset])
        return b"".join(parts)

    def keep_bytes(self, at: SnapshotPosition, body: int, start: int, data: bytes) -> None:
        """Cache bytes from an offset. A block is only ever filled from its start, with no gap."""
        if len(data) > _MAX_CACHED_BYTES:
            return
        with self._guard:
            for offset in range(start - start % BLOCK, start + len(data), BLOCK):
                key, skipped = (at.era, body, offset), max(start - offset, 0)
                block = self._items.get(key) or b""
                more = data[max(offset - start, 0) : offset + BLOCK - start]
                if skipped <= len(block) < skipped + len(more):
                    self._items.put(key, block[:skipped] + more, skipped + len(more))


_MOST = 256
_SMALL_FILE = 16 * 1024
_MANY_NAMES = 16


class ReadAhead:
    """Guesses what a view will read next, so that a long walk takes few round trips.

    Each time a guess is followed by another miss of the same kind, the next guess is twice as big.
    """

    def __init__(self) -> None:
        #: The files of the last listing.
        self.listed: Mapping[str, CachedFile] = {}
        self._unread: Iterator[CachedFile] = iter(())
        self._file_count = 0
        self._names: dict[str, list[str]] = {}
        self._folder_counts: dict[tuple[str, str], int] = {}

    def saw_listing(self, files: Mapping[str, CachedFile]) -> None:
        if len(files) > 1:
            self.listed, self._file_count = files, 0

    def saw_children(self, folder: str, names: Collection[str]) -> None:
        if len(names) > _MANY_NAMES and folder not in self._names:
            self._names[folder] = sorted(name for name in names if name[-1] == "/")

    def files(self, path: str, is_wanted: Callable[[CachedFile], bool]) -> list[CachedFile]:
        """Return more files to fetch with this one. Who reads some of a listing may read all."""
        if path not in self.listed:
            return []
        if not self._file_count:
            self._unread = map(self.listed.__getitem__, sorted(self.listed))
        count, self._file_count = self._file_count, min(self._file_count * 2 + 1, _MOST)
        small = (entry for entry in self._unread if 0 < entry.stat.size <= _SMALL_FILE)
        return list(islice(filter(is_wanted, small), count))

    def folders(self, path: str) -> list[str]:
        """Return more folders to fetch, such as people/bob/agents/ with people/ann/agents/."""
        parent = max(filter(path.startswith, self._names), key=len, default=path)
        if parent == path:
            return []
        name, _, rest = path[len(parent) :].partition("/")
        count = self._folder_counts.get((parent, rest), 0)
        self._folder_counts[parent, rest] = min(count * 2 + 1, _MOST)
        first = bisect_right(self._names[parent], name + "/")
        return [parent + one + rest for one in self._names[parent][first : first + count]]


_WAIT_SECONDS = 1.0
#: How long a flush waits for another commit that is sending appends.
_FLUSH_SECONDS = 10.0
_FULL_PATHS = 64
_FULL_BYTES = 256 * 1024
_MAX_BYTES = 8 * 1024 * 1024


class AppendBuffer:
    """The appends of `Backend.jot` that have not reached the database.

    They are sent with the next commit, which saves a round trip. If none comes within a second, a
    thread sends them by calling `send`.
    """

    def __init__(self, send: Callable[[list[Append]], None]) -> None:
        self._send = send
        self._guard = threading.Condition()
        #: The bytes for each file. They stay here until they have arrived.
        self._waiting: dict[str, bytearray] = {}
        self._size = 0
        #: Held by the commit that is sending appends. One at a time keeps them in order.
        self._carrier = threading.Lock()
        #: How many commits have delivered appends.
        self._deliveries = 0
        self._sender: threading.Thread | None = None

    def add(self, path: str, data: bytes) -> None:
        with self._guard:
            if self._size > _MAX_BYTES:
                raise StorageError(f"Cannot add to {path}: the database takes no writes.")
            self._waiting.setdefault(path, bytearray()).extend(data)
            self._size += len(data)
            if self._is_full():
                self._guard.notify_all()
            if self._sender is None:
                with suppress(RuntimeError):  # Python is shutting down, and closing sends them
                    sender = threading.Thread(target=self._run, name="mindfile-jots", daemon=True)
                    sender.start()
                    self._sender = sender

    def paths(self) -> tuple[str, ...]:
        """Return the files whose latest appends the database may lack."""
        with self._guard:
            return tuple(self._waiting)

    def flush(self) -> bool:
        """Send the appends made so far. Return False if the database refused them."""
        try:
            with self.carried(wait=_FLUSH_SECONDS) as jots:
                if jots:
                    self._send(jots)
        except MindfileError:
            return False
        return True

    @contextmanager
    def carried(self, wait: float = 0) -> Iterator[list[Append]]:
        """Yield the appends for one commit to send, or none if another commit is sending some.

        If the commit raises, they stay in the buffer. To prevent that when they may have arrived
        all the same, the commit empties the list.
        """
        if not (self._waiting and self._carrier.acquire(timeout=wait)):
            yield []
            return
        try:
            with self._guard:
                taken = [Append(path, bytes(data)) for path, data in self._waiting.items()]
            unsent = list(taken)
            try:
                yield unsent
                unsent.clear()
            finally:
                if not unsent:
                    self._forget(taken)
        finally:
            self._carrier.release()

    def _forget(self, sent: list[Append]) -> None:
        with self._guard:
            self._deliveries += 1
            for path, data in sent:
                self._size -= len(data)
                del self._waiting[path][: len(data)]
                if not self._waiting[path]:
                    del self._waiting[path]

    def _is_full(self) -> bool:
        return len(self._waiting) >= _FULL_PATHS or self._size >= _FULL_BYTES

    def _run(self) -> None:
        """Flush whenever the buffer is full or no commit has come for a second, until it is empty.

        After a refusal the thread pauses and ends. The next append starts another.
        """
        is_refused = False
        while True:
            with self._guard:
                if is_refused or not self._waiting:
                    self._sender = None
                    return
                deliveries = self._deliveries
                is_full = self._guard.wait_for(self._is_full, _WAIT_SECONDS)
            if (is_full or deliveries == self._deliveries) and not self.flush():
                is_refused = True
                time.sleep(_WAIT_SECONDS)


class Host:
    """What the views and transactions of one backend share within a process.

    A forked child starts with none of it, and the appends that still wait are sent at exit.
    """

    def __init__(
        self, server: Server, workspace: int, send_jots: Callable[[Host, list[Append]], None]
    ) -> None:
        self.server, self.workspace = server, workspace
        self._send_jots = partial(send_jots, self)
        self.after_fork()
        reset_after_fork(self)
        _hosts.add(self)

    def after_fork(self) -> None:
        self.cache = HostCache(_CACHE_BYTES)
        self.jots = AppendBuffer(self._send_jots)
        #: Threads queue here before they ask the database, so that waiting uses no connection.
        self.locks = LocalLocks(self.server.address.lock_timeout)
        #: A "holder" is a view that keeps a connection between its queries. There is one fewer
        #: than there are connections, so that one is always free for single queries.
        self.holders = threading.Semaphore(self.server.address.max_connections - 1)

    def close(self) -> None:
        try:
            self.jots.flush()
        finally:
            self.server.close()


_hosts: weakref.WeakSet[Host] = weakref.WeakSet()


@atexit.register
def _at_exit() -> None:
    for host in list(_hosts):
        host.close()

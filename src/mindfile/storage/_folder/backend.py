"""The default backend: a folder of ordinary files."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..._errors import BusyError, InvalidInputError, StorageError
from .._protocol import FOLDER_CACHE, Step, Transaction, View
from . import durable as durable
from .disk import Disk, cannot_write
from .locks import LOCKS, holding, lock_id, stamp_commit
from .system import local_device
from .view import PENDING, FolderView, Intent, mark_quiet, pending
from .watching import HAS_NOTICES, WatchedDisk, release

#: While a snapshot copies the last changes, it holds the lock of this name and keeps a marker file
#: of this name in the pending folder. A writer that finds the marker waits for the lock.
_PAUSE = "pause"
_STALE_SECONDS = 5


class FolderBackend:
    """Keeps a workspace in a folder, which threads, processes and editors may share.

    On Linux, a space of 200 files or more is followed by the kernel's change notices, so that a
    call need not stat each file. `watch=True` follows smaller ones too, and `watch=False` none.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, lock_timeout: float = 60, watch: bool | None = None
    ) -> None:
        if watch is not None and not isinstance(watch, bool):
            raise InvalidInputError(f"watch must be True, False or None, not {watch!r:.40}.")
        path = os.fsdecode(path)
        if not path or re.search(r"[\0\ud800-\udc7f\udd00-\udfff]", path):  # invalid on any disk
            raise InvalidInputError(f"{path!r} is not a folder. Give a path such as './memory'.")
        self.path = Path(os.path.realpath(os.path.expanduser(path)))
        if os.path.exists(self.path) and not os.path.isdir(self.path):
            raise StorageError(f"{path} is a file. A workspace needs a folder.")
        self._root = str(self.path)
        self._lock_timeout = lock_timeout
        self._local_device = local_device(self.path)
        self._watch = watch if HAS_NOTICES else False
        self._linked: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return f"FolderBackend({self._root!r})"

    @property
    def cache_dir(self) -> Path | None:
        return self.path / FOLDER_CACHE

    def follow_links(self, folders: Iterable[str]) -> None:
        """Follow symbolic links that lead into these folders, and no others."""
        places = (os.path.join(self._root, os.path.expanduser(folder)) for folder in folders)
        self._linked = tuple(os.path.realpath(place).rstrip(os.sep) for place in places)

    @contextmanager
    def view(self) -> Iterator[View]:
        yield FolderView(self._watched_disk())

    @contextmanager
    def lock(self, names: Collection[str]) -> Iterator[Transaction]:
        ids = sorted({lock_id(name) for name in names})
        with ExitStack() as held:
            try:
                if not os.path.isdir(f"{self._root}/{LOCKS}"):  # so this may be the first write
                    durable.make_private_folder(self._root)
                while True:
                    held.enter_context(holding(self._root, ids, self._lock_timeout))
                    if not (more := self._recover(ids)):
                        break
                    held.close()  # a dead writer held other locks too: take them all, in order
                    ids = sorted({*ids, *more})
            except OSError as error:
                raise cannot_write(f"{', '.join(sorted(names))} in {self._root}", error) from error
            yield _FolderTransaction(self, ids)

    def recover(self) -> None:
        """Finish or undo the commits of writers that died. Every commit does this too."""
        with suppress(OSError):  # a read-only folder cannot be mended, but views hide the damage
            self._recover([], stale_after=0)

    @contextmanager
    def snapshot(self) -> Iterator[View]:
        from .snapshot import copy_of

        with copy_of(self._disk, self._paused, leave_out=(FOLDER_CACHE, PENDING, LOCKS)) as view:
            yield view

    def jot(self, path: str, data: bytes) -> None:
        try:
            durable.append(self._disk().locate(path), data, sync=False)
        except OSError as error:
            raise cannot_write(path, error) from error

    def scrub(self, folders: Collection[str]) -> None:
        self.recover()
        for folder in folders:
            durable.remove_empty_folders(self._disk().locate(folder))

    def close(self) -> None:
        release(self._root)

    def _disk(self) -> Disk:
        return Disk(self._root, self._linked, self._local_device)

    def _watched_disk(self) -> Disk:
        if self._watch is False:
            return self._disk()
        return WatchedDisk(
            self._root, self._linked, self._local_device, at_any_size=bool(self._watch)
        )

    def _recover(self, held: Sequence[str], stale_after: float = _STALE_SECONDS) -> list[str]:
        """Settle dead writers' commits. Returns the further locks that this needs, if any."""
        names = pending(self._root)
        for name in names:
            if name.endswith(".tmp"):
                # A staged file is named ".<intent>.<index>.tmp", and is litter without its intent.
                owner = name[1:].rsplit(".", 2)[0]
                if owner not in names and not os.path.exists(f"{self._root}/{PENDING}/{owner}"):
                    with suppress(PermissionError, FileNotFoundError):  # in use, or gone
                        os.unlink(f"{self._root}/{PENDING}/{name}")
            elif name.endswith(".intent"):
                from .commit import settle

                intent = Intent(self._disk(), name)
                if set(intent.locks) <= set(held):
                    settle(self._disk(), intent)
                elif set(intent.locks) & set(held):
                    return intent.locks
                elif _age(intent.place) >= stale_after:
                    # It is another space's, so a failure to settle it must not stop this writer.
                    with suppress(OSError, StorageError), holding(self._root, intent.locks, 0):
                        settle(self._disk(), Intent(self._disk(), name))
        return []

    @contextmanager
    def _paused(self) -> Iterator[None]:
        """Keep commits from starting, once those under way have ended."""
        sign = f"{self._root}/{PENDING}/{_PAUSE}"
        with holding(self._root, [_PAUSE], self._lock_timeout):
            durable.append(sign, b"", sync=False)
            try:
                deadline = time.monotonic() + self._lock_timeout
                while any(name.endswith(".intent") for name in pending(self._root)):
                    if time.monotonic() > deadline:
                        raise BusyError("A commit does not end, so no snapshot can be taken.")
                    time.sleep(0.002)
                    self.recover()
                yield
            finally:
                durable.remove(sign)

    def _must_wait(self, block: bool) -> bool:
        sign = f"{self._root}/{PENDING}/{_PAUSE}"
        if block:
            with holding(self._root, [_PAUSE], self._lock_timeout):
                durable.remove(sign)  # still there only if the snapshot's process died
        return os.path.exists(sign)


class _FolderTransaction(FolderView):
    def __init__(self, backend: FolderBackend, locks: Sequence[str]) -> None:
        super().__init__(backend._watched_disk())
        self._backend = backend
        self._locks = locks

    def commit(self, steps: Sequence[Step]) -> None:
        from .commit import commit

        if steps:
            commit(self._backend._disk(), self._locks, steps, self._backend._must_wait)
            mark_quiet(self._backend._root)
            stamp_commit(self._backend._root, self._locks)


def _age(place: str) -> float:
    try:
        return abs(time.time() - os.stat(place).st_mtime)
    except FileNotFoundError:
        return -1

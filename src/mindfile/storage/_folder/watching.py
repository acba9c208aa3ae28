"""Choosing which listings are kept up to date by change notices.

Listing a folder normally takes a *sweep*, which is a stat of each file. Once a large folder has
been swept a few times, it is watched instead, as `notices.py` describes.

Notices are only a way to save time, so whatever goes wrong with them leads back to a sweep. That
happens on a network or shared mount, after the kernel's queue has overflowed, when watches or
instances run short, and at first in a forked child.
"""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

from ..._errors import MindfileError
from ..._lru import reset_after_fork
from .._protocol import Stat
from .disk import Disk

if TYPE_CHECKING:
    from .notices import Notices, WatchedFolder

#: A sweep of fewer files takes no longer than reading the notices does.
_MANY_FILES = 50
#: A process that sweeps only a few times would lose more by loading the code for notices than it
#: could gain. So a listing is first swept twice, or more often if it has fewer than 200 files.
_SWEEPS_FIRST, _FILES_A_SWEEP = 2, 200
_MAX_FILES = 150_000
_MAX_CANDIDATES = 4096
#: A listing that could not be watched is swept so many more times before the next attempt.
_SWEEPS_AFTER_REFUSAL = 100


class _Key(NamedTuple):
    """The arguments that decide what a listing holds."""

    root: str
    linked: tuple[str, ...]
    folder: str
    skip: frozenset[str]


class _Watcher:
    """The watched listings of all workspaces in this process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._notices: Notices | None = None
        self._watched: dict[_Key, WatchedFolder] = {}
        #: For each large folder that is watched, the listing that has it.
        self._holders: dict[tuple[str, tuple[str, ...], str], _Key] = {}
        #: How often each listing has been swept. A sweep of few files counts as less than one.
        self._sweeps: dict[_Key, float] = {}
        reset_after_fork(self)

    def after_fork(self) -> None:
        """Start afresh. A child shares its parent's queue, and must not take notices out of it."""
        self._lock = threading.Lock()
        self._reset()

    def listing(self, disk: Disk, key: _Key) -> Mapping[str, Stat] | None:
        """Return the listing if it is watched or is due to be. None asks the caller to sweep."""
        if key not in self._watched and self._sweeps.get(key, 0) < _SWEEPS_FIRST:
            return None
        with self._updating():
            watched = self._current(disk, key) or self._begin(disk, key)
            return watched.listing if watched else None

    def children(self, disk: Disk, folder: str) -> Collection[str] | None:
        """Return the names in a folder if it is large and a watched listing covers it."""
        if not (key := self._holders.get((disk.root, disk.linked, folder))):
            return None
        with self._updating():
            watched = self._current(disk, key)
            return watched.children.get(folder) if watched else None

    def swept(self, key: _Key, weight: float) -> None:
        """Count a sweep that notices would have saved."""
        with self._lock:
            if key not in self._sweeps and len(self._sweeps) > _MAX_CANDIDATES:
                self._sweeps = {}
            self._sweeps[key] = self._sweeps.get(key, 0) + weight

    def release(self, root: str) -> None:
        """Stop watching a workspace that is being closed."""
        with self._lock:
            for key in [key for key in self._watched if key.root == root]:
                self._drop(key)
            self._sweeps = {key: count for key, count in self._sweeps.items() if key.root != root}
            self._close_if_idle()

    @contextmanager
    def _updating(self) -> Iterator[None]:
        """Hold the lock while listings are updated, and drop them all if the update is cut short.

        After Ctrl-C, for example, a notice may have been read but not applied. No second one comes.
        """
        with self._lock:
            try:
                yield
            except BaseException:
                self._reset()
                raise

    def _current(self, disk: Disk, key: _Key) -> WatchedFolder | None:
        """Bring a watched listing up to date. If that fails, drop it and return None."""
        if not (self._notices and (watched := self._watched.get(key))):
            return None
        self._notices.deliver()
        with suppress(OSError, MindfileError):
            if watched.catch_up(disk, self._notices):
                return watched
        self._drop(key)
        return None

    def _begin(self, disk: Disk, key: _Key) -> WatchedFolder | None:
        """Start to watch a listing. If that is refused, go back to counting sweeps."""
        for expired in [key for key, watched in self._watched.items() if watched.is_expired]:
            self._drop(expired)
        try:
            if sum(len(watched.listing) for watched in self._watched.values()) > _MAX_FILES:
                raise OSError("The listings take too much memory.")
            from .notices import Notices, WatchedFolder

            self._notices = self._notices or Notices()
            watched = self._watched[key] = WatchedFolder(key.folder, key.skip)
            watched.catch_up(disk, self._notices)
        except (OSError, ImportError, MindfileError) as error:
            self._drop(key)
            self._close_if_idle()
            is_missing = isinstance(error, FileNotFoundError)  # it may be moved, and come back
            self._sweeps[key] = 0 if is_missing else -_SWEEPS_AFTER_REFUSAL
            return None
        # Bringing a listing up to date takes a stat of every folder in it. So it pays to ask the
        # listing for a folder's names only if that folder has at least as many names to read.
        folders = watched.children
        large = [folder for folder, names in folders.items() if len(names) >= len(folders)]
        self._holders |= {(key.root, key.linked, folder): key for folder in large}
        return watched

    def _drop(self, key: _Key) -> None:
        if self._notices and (watched := self._watched.pop(key, None)):
            self._notices.unwatch(watched)
            self._holders = {folder: one for folder, one in self._holders.items() if one != key}

    def _close_if_idle(self) -> None:
        if self._notices and not self._watched:
            self._notices.close()
            self._notices = None

    def _reset(self) -> None:
        self._watched, self._holders, self._sweeps = {}, {}, {}
        self._close_if_idle()


_watcher = _Watcher()
release = _watcher.release


class WatchedDisk(Disk):
    """A `Disk` that answers from the watched listings where it can, and counts its sweeps."""

    #: Whether a listing is watched from its second use on, however few files it has.
    at_any_size = False

    def list(self, folder: str, skip: Collection[str] = ()) -> Mapping[str, Stat]:
        key = _Key(self.root, self.linked, folder, frozenset(skip))
        stats = _watcher.listing(self, key)
        if stats is None:
            stats = super().list(folder, skip)
            if stats and self.at_any_size:
                _watcher.swept(key, _SWEEPS_FIRST)
            elif len(stats) >= _MANY_FILES:
                _watcher.swept(key, min(len(stats) / _FILES_A_SWEEP, 1))
        return stats

    def children(self, folder: str) -> Collection[str]:
        names = _watcher.children(self, folder)
        return super().children(folder) if names is None else names

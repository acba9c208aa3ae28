"""Keeping a folder's listing up to date from Linux's change notices (inotify).

There is no thread: the notices are read when a listing is asked for. The kernel queues a notice
before the write that causes it returns, so whoever empties the queue knows of every finished write.

`Notices` is the connection to the kernel, and hands each notice to the `WatchedFolder` that it
concerns. Instances and watches are limited for each user of a host. A process therefore has one
instance, watches folders but not files, and keeps to a small share of the watches.
"""

from __future__ import annotations

import os
import stat
import time
from collections import defaultdict
from collections.abc import Collection
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from inotify_simple import INotify, flags

from .._protocol import Listing, Stat
from .disk import SETTLE_NS, Disk
from .system import Mounts

#: A process takes at most a 256th of the user's watches. A user has 128 instances by default, so
#: even if mindfile had them all, half of the watches would stay free.
_SHARE_OF_WATCHES = 256
#: No instance is taken unless so many are left for other programs.
_SPARE_INSTANCES = 16
_OF_FILES = flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE
_OF_NAMES = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
_OF_THE_FOLDER = flags.DELETE_SELF | flags.MOVE_SELF


class Notices:
    """The process's inotify instance, for one thread at a time. A refusal raises OSError."""

    def __init__(self) -> None:
        limit = Path("/proc/sys/fs/inotify/max_user_watches").read_text("ascii")
        self._max_watches = int(limit) // _SHARE_OF_WATCHES
        with ExitStack() as spares:
            for _ in range(_SPARE_INSTANCES):
                spares.enter_context(INotify())
            self._instance = INotify(nonblocking=True)
        #: The kernel gives a folder one watch, however many listings hold it. For each watch, these
        #: are the listings, each with the folder's path from its own top.
        self._listeners: dict[int, set[tuple[WatchedFolder, str]]] = {}

    def watch(self, place: str, listener: WatchedFolder, prefix: str) -> None:
        if len(self._listeners) >= self._max_watches:
            raise OSError("This process has its share of the watches.")
        mask = _OF_FILES | _OF_NAMES | _OF_THE_FOLDER | flags.ONLYDIR
        watch = self._instance.add_watch(place, mask)
        self._listeners.setdefault(watch, set()).add((listener, prefix))

    def unwatch(self, listener: WatchedFolder) -> None:
        """Forget a listing, and give back the watches that no other listing holds."""
        for watch, holders in list(self._listeners.items()):
            holders -= {pair for pair in holders if pair[0] is listener}
            if not holders:
                del self._listeners[watch]
                with suppress(OSError):  # the folder is gone, and its watch with it
                    self._instance.rm_watch(watch)

    def deliver(self) -> None:
        """Empty the kernel's queue, and tell each listing which of its names were touched."""
        for watch, mask, _, name in self._instance.read(timeout=0):
            if mask & flags.Q_OVERFLOW:
                for listener, _ in chain.from_iterable(self._listeners.values()):
                    listener.lost_track()
            for listener, prefix in self._listeners.get(watch, ()):
                if name:
                    listener.touched(prefix + name)
                else:
                    listener.lost_track()

    def close(self) -> None:
        """In a forked child, this leaves the parent's instance and its watches as they are."""
        self._instance.close()


#: Two kinds of write cause no notice: one through a hard link that was made elsewhere after the
#: scan, and one through a memory map that stays open. A new scan finds those.
_RESCAN_SECONDS = 600
_MAX_TOUCHED = 20_000


class _Entry(NamedTuple):
    #: None for a folder that may be entered, and for what does not exist.
    stat: Stat | None
    #: As `View.children` has it; None if it does not exist.
    child: str | None


class WatchedFolder:
    """What `Disk.list` and `Disk.children` would return for a folder, kept up to date.

    A notice about a file leads to a look at that file, and a new subfolder is scanned. If a
    subfolder is moved, deleted or replaced, this object gives up and the caller makes another.
    One thread uses it at a time.
    """

    def __init__(self, folder: str, skip: Collection[str]) -> None:
        self.listing = Listing({})
        #: The names in each folder that is watched, by that folder's path in the workspace.
        self.children: dict[str, frozenset[str]] = {}
        self._base, self._skip = folder + "/" if folder else "", skip
        #: The path of each folder that is watched, by its identity.
        self._identities: dict[tuple[int, ...], str] = {}
        self._mounts = Mounts()
        self._touched: set[str] = set()
        #: Links and the like, which can change without a notice and are looked at every time.
        self._unwatched: set[str] = set()
        #: Files that have no stamp yet, and when to see whether they have.
        self._young: set[str] = set()
        self._stamps_due = time.monotonic() + SETTLE_NS / 1e9
        self._expires = time.monotonic() + _RESCAN_SECONDS

    @property
    def is_expired(self) -> bool:
        return time.monotonic() >= self._expires

    def touched(self, name: str) -> None:
        """Remember to look at this file or subfolder at the next `catch_up`."""
        if len(self._touched) < _MAX_TOUCHED:
            self._touched.add(name)
        else:
            self.lost_track()

    def lost_track(self) -> None:
        """Ask for a new scan, because anything may have happened."""
        self._expires = 0

    def scan(self, disk: Disk, notices: Notices) -> None:
        """List and watch everything. Raise OSError if notices cannot be had or relied on."""
        self.listing = Listing(self._scan(disk, notices, ""))

    def _scan(self, disk: Disk, notices: Notices, top: str) -> dict[str, Stat]:
        stats, prefixes = {}, [top]
        for prefix in prefixes:
            path = (self._base + prefix).rstrip("/")
            place, identity = disk.locate(path), _identity(disk, path)
            if identity in self._identities or not self._mounts.is_local(place):
                raise OSError(f"{place} is linked twice, or is not on a local disk.")
            notices.watch(place, self, prefix)  # first, so that no change falls between the two
            self._identities[identity] = path
            entries = {name: self._look(disk, prefix + name) for name in os.listdir(place)}
            if _ignores_case(place, entries):
                raise OSError(f"A notice from {place} may spell a name in another way.")
            self.children[path] = frozenset(one.child for one in entries.values() if one.child)
            for name, entry in entries.items():
                if entry.stat:
                    stats[prefix + name] = entry.stat
                elif self._is_entered(prefix + name, entry):
                    prefixes.append(f"{prefix}{name}/")
        return stats

    def _is_entered(self, name: str, entry: _Entry) -> bool:
        if entry.stat or not entry.child or entry.child[-1] != "/":
            return False
        return entry.child[0] != "." and name not in self._skip

    def catch_up(self, disk: Disk, notices: Notices) -> bool:
        """Look at the names that were touched. Return False if a new scan is needed."""
        # No notice tells that a folder further up was moved, or that a link leads elsewhere. Nor
        # does a deleted folder send one while a program has anything in it open.
        if self.is_expired or any(_identity(disk, at) != it for it, at in self._identities.items()):
            return False
        touched, self._touched = self._touched, set()
        names = touched | self._unwatched
        if self._young and time.monotonic() >= self._stamps_due:
            names |= self._young
            self._stamps_due = time.monotonic() + SETTLE_NS / 1e9
        changed: dict[str, Stat | None] = {}
        #: For each folder, the children that have come or gone.
        differences: dict[str, set[str]] = defaultdict(set)
        for name in names:
            found, child = entry = self._look(disk, name)
            if self._base + name not in self.children and self._is_entered(name, entry):
                changed |= self._scan(disk, notices, name + "/")
            folder, _, last = (self._base + name).rpartition("/")
            known = self.children[folder] & {last, last + "/"}
            if difference := known.symmetric_difference([child] if child else []):
                differences[folder] |= difference
            is_unsure = name in self._unwatched and name in self._young
            if found != self.listing.get(name) or (found and (name in touched or is_unsure)):
                changed[name] = found
        for folder, names in differences.items():
            self.children[folder] ^= names
        if changed:
            self.listing = self.listing.after(changed)
        return True

    def _look(self, disk: Disk, name: str) -> _Entry:
        folder, _, last = (self._base + name).rpartition("/")
        place = f"{disk.locate(folder)}/{last}"
        self._unwatched.discard(name)
        self._young.discard(name)
        try:
            status = os.lstat(place)
        except FileNotFoundError:
            return _Entry(None, None)
        if stat.S_ISDIR(status.st_mode):
            return _Entry(None, last + "/")
        if stat.S_ISREG(status.st_mode) and status.st_nlink == 1 and place not in self._mounts:
            entry = _Entry(disk.described(status), last)
        else:
            self._unwatched.add(name)
            entry = _Entry(
                disk.stat(self._base + name), last + "/" if os.path.isdir(place) else last
            )
        if entry.stat and entry.stat.stamp is None and not entry.stat.problem:
            self._young.add(name)
        return entry


def _identity(disk: Disk, folder: str) -> tuple[int, ...]:
    found = os.stat(disk.locate(folder))
    return found.st_dev, found.st_ino


def _ignores_case(place: str, names: Collection[str]) -> bool:
    """Return whether a name in the folder can also be reached with its case swapped."""
    other = next((name.swapcase() for name in names if name.swapcase() not in names), None)
    return other is not None and os.path.lexists(f"{place}/{other}")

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
from collections.abc import Collection, Mapping
from contextlib import ExitStack, suppress
from itertools import chain
from pathlib import Path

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
#: A new scan is also made once this many names wait for a look, or have been logged as changed.
_MAX_TOUCHED = 20_000


class WatchedFolder:
    """What `Disk.list` and `Disk.children` would return for a folder, kept up to date.

    A notice about a file leads to a look at that file, and a new subfolder is scanned. If a
    subfolder is moved, deleted or replaced, this object gives up and the caller makes another.
    One thread uses it at a time.
    """

    def __init__(self, folder: str, skip: Collection[str]) -> None:
        self.listing = Listing({}, [])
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

    def catch_up(self, disk: Disk, notices: Notices) -> bool:
        """Look at the names that were touched, or at all of them the first time.

        Return False if a new scan is needed. Raise OSError if notices cannot be had or relied on.
        """
        # No notice tells that a folder further up was moved, or that a link leads elsewhere. Nor
        # does a deleted folder send one while a program has anything in it open.
        if self.is_expired or any(_identity(disk, at) != it for it, at in self._identities.items()):
            return False
        touched, self._touched = self._touched, set()
        due = touched | self._unwatched
        if self._young and time.monotonic() >= self._stamps_due:
            due |= self._young
            self._stamps_due = time.monotonic() + SETTLE_NS / 1e9
        names = list(due) if self.children else self._enter(disk, notices, "")
        changed: dict[str, Stat | None] = {}
        #: For each folder, the children that have come or gone.
        differences: dict[str, set[str]] = defaultdict(set)
        for name in names:
            folder, _, last = (self._base + name).rpartition("/")
            found, child = self._look(disk, name)
            is_new_folder = child == last + "/" and self._base + name not in self.children
            if is_new_folder and not found and last[0] != "." and name not in self._skip:
                names += self._enter(disk, notices, name + "/")
            for spelling in (last, last + "/"):
                if (spelling == child) != (spelling in self.children[folder]):
                    differences[folder].add(spelling)
            is_unsure = name in self._unwatched and name in self._young
            if found != self.listing.get(name) or (found and (name in touched or is_unsure)):
                changed[name] = found
        for folder, children in differences.items():
            self.children[folder] ^= children
        if changed:
            self._publish(changed)
        return True

    def _enter(self, disk: Disk, notices: Notices, prefix: str) -> list[str]:
        """Start to watch a folder, and return the names in it, each with the prefix."""
        path = (self._base + prefix).rstrip("/")
        place, identity = disk.locate(path), _identity(disk, path)
        if identity in self._identities or not self._mounts.is_local(place):
            raise OSError(f"{place} is linked twice, or is not on a local disk.")
        notices.watch(place, self, prefix)  # first, so that no change falls between the two
        names = os.listdir(place)
        if _ignores_case(place, set(names)):
            raise OSError(f"A notice from {place} may spell a name in another way.")
        self._identities[identity], self.children[path] = path, frozenset()
        return [prefix + name for name in names]

    def _look(self, disk: Disk, name: str) -> tuple[Stat | None, str | None]:
        """Return a name as `View.list` and as `View.children` have it. None means not at all."""
        folder, _, last = (self._base + name).rpartition("/")
        place = f"{disk.locate(folder)}/{last}"
        self._unwatched.discard(name)
        self._young.discard(name)
        try:
            status = os.lstat(place)
        except FileNotFoundError:
            return None, None
        if stat.S_ISDIR(status.st_mode):
            return None, last + "/"
        if stat.S_ISREG(status.st_mode) and status.st_nlink == 1 and place not in self._mounts:
            found: Stat | None = disk.described(status)
        else:
            self._unwatched.add(name)
            found = disk.stat(self._base + name)
            if os.path.isdir(place):
                last += "/"
        if found and found.stamp is None and not found.problem:
            self._young.add(name)
        return found, last

    def _publish(self, changed: Mapping[str, Stat | None]) -> None:
        """Make the next listing. In `changed`, None stands for a file that is gone."""
        log = self.listing.log
        log += changed
        self.listing = Listing(self.listing, log)
        for name, found in changed.items():
            if found:
                self.listing[name] = found
            else:
                self.listing.pop(name, None)
        if len(log) > len(self.listing) + _MAX_TOUCHED:
            self.lost_track()


def _identity(disk: Disk, folder: str) -> tuple[int, ...]:
    found = os.stat(disk.locate(folder))
    return found.st_dev, found.st_ino


def _ignores_case(place: str, names: Collection[str]) -> bool:
    """Return whether a name in the folder can also be reached with its case swapped."""
    other = next((name.swapcase() for name in names if name.swapcase() not in names), None)
    return other is not None and os.path.lexists(f"{place}/{other}")

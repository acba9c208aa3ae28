"""Linux's notices of changes to folders (inotify), with no thread: they are read when needed.

The kernel queues a notice before the write that causes it returns, so whoever empties the queue
knows of every write that has ended. Instances and watches are limited for each user of a host. A
process therefore has one instance, watches folders but not files, and keeps to a small share.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Protocol

from inotify_simple import INotify, flags

#: A user has 128 instances by default. If we had them all, they would hold half of the watches.
_SHARE_OF_WATCHES = 256
#: For listings of very many folders, such as of all people, and only if as many are left over.
_WIDE_SHARE_OF_WATCHES = 16
#: No instance is taken unless so many are left for other programs.
_SPARE_INSTANCES = 16
_OF_FILES = flags.MODIFY | flags.ATTRIB | flags.CLOSE_WRITE
_OF_NAMES = flags.CREATE | flags.DELETE | flags.MOVED_FROM | flags.MOVED_TO
_OF_THE_FOLDER = flags.DELETE_SELF | flags.MOVE_SELF


class Listener(Protocol):
    #: Whether its watches come out of the wide share.
    is_wide: bool

    def touched(self, name: str) -> None:
        """Something happened to this file or subfolder."""

    def lost_track(self) -> None:
        """Anything may have happened."""


class Notices:
    """One thread uses it at a time. What the kernel refuses is an OSError."""

    def __init__(self) -> None:
        limit = Path("/proc/sys/fs/inotify/max_user_watches").read_text("ascii")
        #: How many more may be taken by usual listeners, and by wide ones.
        self._left = {False: int(limit) // _SHARE_OF_WATCHES}
        self._left[True] = int(limit) // _WIDE_SHARE_OF_WATCHES
        self._watches: dict[Listener, list[int]] = {}
        with ExitStack() as spares:
            for _ in range(_SPARE_INSTANCES):
                spares.enter_context(INotify())
            self._instance = INotify(nonblocking=True)
        #: By watch: who listens, and what each puts before a name. A folder has only one watch.
        self._listeners: dict[int, set[tuple[Listener, str]]] = {}

    def watch(self, place: str, listener: Listener, prefix: str) -> None:
        if self._left[listener.is_wide] <= 0:
            raise OSError("This process has its share of the watches.")
        mask = _OF_FILES | _OF_NAMES | _OF_THE_FOLDER | flags.ONLYDIR
        watch = self._instance.add_watch(place, mask)
        self._listeners.setdefault(watch, set()).add((listener, prefix))
        self._watches.setdefault(listener, []).append(watch)
        self._left[listener.is_wide] -= 1

    def check_spare(self, places: Iterable[str]) -> None:
        """Raise unless there are as many watches again. The kernel tells that only by refusing."""
        with INotify() as trial:
            for place in places:
                trial.add_watch(place, flags.DELETE_SELF)

    def unwatch(self, listener: Listener) -> None:
        for watch in self._watches.pop(listener, ()):
            self._left[listener.is_wide] += 1
            others = {pair for pair in self._listeners.pop(watch, ()) if pair[0] is not listener}
            if others:
                self._listeners[watch] = others
            else:
                with suppress(OSError):  # the folder is gone, and its watch with it
                    self._instance.rm_watch(watch)

    def deliver(self) -> None:
        for watch, mask, _, name in self._instance.read(timeout=0):
            if mask & flags.Q_OVERFLOW:
                for listener in self._watches:
                    listener.lost_track()
            for listener, prefix in self._listeners.get(watch, ()):
                if name:
                    listener.touched(prefix + name)
                else:
                    listener.lost_track()

    def close(self) -> None:
        """In a forked child, this leaves the parent's instance and its watches as they are."""
        self._instance.close()

"""Reading a folder without a lock while others commit to it, with the help of their intents.

An *intent* is the record that makes a commit of several files all or nothing. It holds the old and
the new bytes of each file. The writer syncs it to `.mindfile/pending/` before it touches any file,
and the commit takes effect when the writer removes it.

While an intent exists, readers see the files as they were. If its writer dies, the next writer
restores them. The exception is a file that a person has since edited by hand. That file always
stays, and if it holds the unfinished change, the change is finished in the other files too.

A commit may also begin or end while a view is reading. The view does not prevent that, but
`is_whole` finds it out afterwards, and the caller then reads again.
"""

from __future__ import annotations

import io
import json
import os
import time
import zlib
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import zip_longest
from typing import Literal, NamedTuple

from ..._errors import MindfileError
from .._protocol import Stat
from .disk import SETTLE_NS, Disk, fingerprint
from .system import SHORT_WAIT, patiently

PENDING = ".mindfile/pending"
#: While a snapshot copies the last changes, it holds the lock of this name and keeps a marker file
#: of this name in the pending folder. A writer that finds the marker waits for the lock.
PAUSE = "pause"

#: What a file holds: the bytes from before or after the commit, part of a write, or a hand edit
#: that is closer to the old or to the new bytes.
State = Literal["old", "new", "torn", "edited old", "edited new"]


class _Content(NamedTuple):
    """A file's bytes: the first `kept` of those that are on the disk, followed by `added`."""

    kept: int
    added: bytes


class Planned(NamedTuple):
    """One step of a commit, with all that is needed to do it or to undo it."""

    path: str
    #: The bytes before and after, with None for no file. An append has only the bytes that it adds.
    old: bytes | None
    new: bytes | None
    appends: bool = False
    #: For an append, the file's size before it, or None if the file was missing.
    size: int | None = None
    #: Whether the file is written over rather than replaced, because a program keeps it open.
    in_place: bool = False

    def settled(self, forward: bool) -> _Content | None:
        """Return what the file holds once the step is done, or undone. None means no file."""
        if not self.appends:
            data = self.new if forward else self.old
            return None if data is None else _Content(0, data)
        if forward:
            return _Content(self.size or 0, self.new or b"")
        return None if self.size is None else _Content(self.size, b"")

    def state(self, disk: Disk) -> State:
        """Look at the file, and return how far this step has come."""
        if self.appends:
            return self._append_state(disk)
        now = disk.read(self.path)
        if now is not None and None in (self.old, self.new) and not disk.is_spelled(self.path):
            now = None  # that is another step's file, on a disk that ignores case
        if now in (self.old, self.new):
            return "old" if now == self.old else "new"
        if self.in_place and now and _is_mixture(now, self.old or b"", self.new or b""):
            return "torn"
        old, new, lines = (set((data or b"").splitlines()) for data in (self.old, self.new, now))
        return "edited new" if len(lines ^ new) < len(lines ^ old) else "edited old"

    def _append_state(self, disk: Disk) -> State:
        data, found = self.new or b"", disk.stat(self.path)
        size = found.size if found else None
        if size == self.size:
            return "old"
        tail = disk.read(self.path, self.size or 0)
        if tail == data:
            return "new"
        grew_by = found.size - (self.size or 0) if found else -1
        # After a power cut, a file may have its new length but zeros for data.
        if 0 <= grew_by <= len(data) and data.startswith((tail or b"").partition(b"\0")[0]):
            return "torn"
        return "edited new" if data in (disk.read(self.path) or b"") else "edited old"


def _is_mixture(data: bytes, old: bytes, new: bytes) -> bool:
    """Whether this is what a crash may leave while `new` is written over `old`."""
    shorter, longer = sorted((len(old), len(new)))
    columns = zip(data, zip_longest(old, new), strict=False)
    return shorter <= len(data) <= longer and all(not byte or byte in two for byte, two in columns)


def encode(locks: Sequence[str], plan: Sequence[Planned]) -> bytes:
    """Return an intent's bytes: a line of JSON, and then the old and new bytes of each step."""
    blobs = [data for step in plan for data in (step.old, step.new) if data is not None]
    body = b"".join(blobs)
    steps = [
        [step.path, _size(step.old), _size(step.new), step.appends, step.size] for step in plan
    ]
    in_place = [step.path for step in plan if step.in_place]
    header = {"locks": locks, "steps": steps, "in_place": in_place, "crc": zlib.crc32(body)}
    return json.dumps(header).encode() + b"\n" + body


def _size(data: bytes | None) -> int | None:
    return None if data is None else len(data)


def pending(root: str) -> list[str]:
    """Return the names in the pending folder: intents, staged files and a snapshot's marker."""
    try:
        return patiently(lambda: os.listdir(f"{root}/{PENDING}"), SHORT_WAIT)
    except OSError:
        return []


#: What reading an intent raises if it was not written whole, or has been damaged since.
_DAMAGED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError)


class Intent:
    """An intent that was found on the disk.

    Only its first line is read at once, which names the locks and the paths. If it was not written
    whole, its writer had not yet touched any file, and its plan is empty.
    """

    def __init__(self, disk: Disk, name: str) -> None:
        self.name = name
        self.place = f"{disk.root}/{PENDING}/{name}"
        self._disk = disk
        self.locks = [name.partition("-")[0]]
        self.paths: set[str] = set()
        #: Why the record cannot be read, in which case nobody knows what its commit has changed.
        self.problem: OSError | None = None
        try:
            with patiently(lambda: open(self.place, "rb"), SHORT_WAIT) as file:
                self._line = file.readline()
            self._header = json.loads(self._line)
            self.locks = [lock for lock in self._header["locks"] if lock.isalnum()] or self.locks
            self.paths = {str(step[0]) for step in self._header["steps"]}
        except (FileNotFoundError, IsADirectoryError, *_DAMAGED):
            pass
        except OSError as error:
            self.problem = error

    @property
    def must_finish(self) -> bool:
        """Whether a hand edit builds on the change, which must then be finished and not undone."""
        return "edited new" in self.states.values()

    @property
    def unedited(self) -> dict[Planned, State]:
        """The steps whose files nobody has edited by hand. Only these are finished or undone."""
        return {step: now for step, now in self.states.items() if now in ("old", "new", "torn")}

    @cached_property
    def settled(self) -> dict[str, _Content | None]:
        """What readers must see at the paths of those steps."""
        forward = self.must_finish
        return {step.path: step.settled(forward) for step in self.unedited}

    @cached_property
    def states(self) -> dict[Planned, State]:
        """How far each step has come."""
        states: dict[Planned, State] = {}
        for step in self.plan:
            try:
                states[step] = step.state(self._disk)
            except MindfileError:  # a file that cannot be read is left alone, like a hand edit
                states[step] = "edited old"
        return states

    @cached_property
    def plan(self) -> list[Planned]:
        """The steps of the commit, or none if the record is damaged."""
        if not self.paths:
            return []
        body = self._disk.read(f"{PENDING}/{self.name}", len(self._line)) or b""
        if zlib.crc32(body) != self._header.get("crc"):
            return []
        plan, blobs = [], io.BytesIO(body)
        try:
            for path, old_size, new_size, appends, size in self._header["steps"]:
                old = None if old_size is None else blobs.read(old_size)
                new = None if new_size is None else blobs.read(new_size)
                offset = None if size is None else int(size)
                in_place = path in self._header.get("in_place", ())
                plan.append(Planned(str(path), old, new, bool(appends), offset, in_place))
        except _DAMAGED:
            return []
        return plan


#: The longest tick of the clock on a file system that keeps fractions of a second.
_TICK_NS = 30_000_000
_MINUTE_NS = 60 * 1_000_000_000


def mark_quiet(root: str) -> None:
    """Backdate the pending folder after a commit, so that the next reads are quick to check.

    A view knows that no commit overlapped it if the time of the pending folder is as before. That
    proves nothing if the time is within a tick of now, since the next commit might set the same.
    So the folder gets a random time in the past weeks, which no commit will set again.
    """
    moment = time.time_ns() - _MINUTE_NS - int.from_bytes(os.urandom(7)) % (100_000 * _MINUTE_NS)
    with suppress(OSError):  # only the folder's owner may
        os.utime(f"{root}/{PENDING}", ns=(moment, moment))


class FolderView:
    """Hides unfinished commits, and can tell afterwards whether a commit overlapped its reads."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self._activity = self._pending_stamp()
        self._intents = self._find_intents()
        #: The names of the intents that have decided what a read returned.
        self._relied_on: set[str] = set()
        #: What was read, so that `is_whole` can look at it again.
        self._seen: dict[str, Stat | None] = {}
        self._bytes: dict[str, tuple[int, int | None, bytes | None]] = {}
        self._listed: dict[tuple[str, tuple[str, ...]], Mapping[str, Stat]] = {}

    def read(self, path: str, start: int = 0, size: int | None = None) -> bytes | None:
        if self._intents and (intent := self._intent_for(path)):
            return self._read_as_settled(path, intent.settled[path], start, size)
        if path not in self._seen:
            self._seen[path] = self._disk.stat(path)
        found = self._seen[path]
        data = self._disk.read(path, start, size) if found else None
        # A second write within the same tick might leave the status as it is, so `is_whole` has
        # to compare the bytes of so young a file.
        if found and found.stamp is None and found.modified_ns > time.time_ns() - _TICK_NS:
            self._bytes[path] = (start, size, data)
        return data

    def stat(self, path: str) -> Stat | None:
        found = self._disk.stat(path)
        if self._intents and (intent := self._intent_for(path)):
            if not (content := intent.settled[path]):
                return None
            return Stat(content.kept + len(content.added), found.modified_ns if found else 0, None)
        self._seen.setdefault(path, found)
        return found

    def list(self, folder: str, skip: Collection[str] = ()) -> Mapping[str, Stat]:
        stats = self._disk.list(folder, skip)
        self._listed.setdefault((folder, tuple(skip)), stats)
        if unfinished := self._unfinished_in(folder, skip):
            return {name: found for name, found in {**stats, **unfinished}.items() if found}
        return stats

    def children(self, folder: str) -> Collection[str]:
        names = self._disk.children(folder)
        for name, found in self._unfinished_in(folder, ()).items():
            first, slash, _ = name.partition("/")
            if found:
                names = {*names, first + slash}
            elif not slash:
                names = {*names} - {name}
        return names

    def folder_stamp(self, folder: str) -> int | None:
        touched = any(_inside(intent.paths, folder, ()) for intent in self._intents)
        return None if touched else self._disk.folder_stamp(folder)

    def is_whole(self) -> bool:
        if self._activity is not None and self._pending_stamp() == self._activity:
            return True  # no commit began or ended
        # A commit that overlapped the reads is either still pending, or has changed a file.
        intents = self._find_intents()
        if not self._relied_on <= {intent.name for intent in intents}:
            return False
        for intent in intents:
            if intent.name not in self._relied_on and self._was_read(intent.paths):
                return False
        disk = self._disk
        try:
            return (
                all(disk.stat(path) == found for path, found in self._seen.items())
                and all(disk.read(path, *read[:2]) == read[2] for path, read in self._bytes.items())
                and all(disk.list(*key) == stats for key, stats in self._listed.items())
            )
        except MindfileError:
            return False

    def _find_intents(self) -> tuple[Intent, ...]:
        names = pending(self._disk.root)
        return tuple(Intent(self._disk, name) for name in names if name.endswith(".intent"))

    def _pending_stamp(self) -> int | None:
        """Return a number that any commit changes, or None if the last was too recent to tell."""
        try:
            found = os.stat(f"{self._disk.root}/{PENDING}")
        except OSError:
            return 0
        has_fractions = found.st_mtime_ns % 1_000_000_000 != 0
        tick = _TICK_NS if has_fractions else SETTLE_NS
        return fingerprint(found) if found.st_mtime_ns < time.time_ns() - tick else None

    def _was_read(self, paths: set[str]) -> bool:
        return not paths.isdisjoint(self._seen) or any(_inside(paths, *key) for key in self._listed)

    def _intent_for(self, path: str) -> Intent | None:
        """Return the unfinished commit that decides what this file holds, if there is one."""
        for intent in self._intents:
            if path in intent.paths and path in intent.settled:
                self._relied_on.add(intent.name)
                return intent
        return None

    def _unfinished_in(self, folder: str, skip: Collection[str]) -> dict[str, Stat | None]:
        """Return the files of a listing that unfinished commits affect, as readers see them."""
        return {
            name: self.stat(path)
            for intent in self._intents
            for name, path in _inside(intent.paths, folder, skip).items()
            if self._intent_for(path)
        }

    def _read_as_settled(
        self, path: str, content: _Content | None, start: int, size: int | None
    ) -> bytes | None:
        if content is None:
            return None
        kept, added = content
        from_disk = kept - start if size is None else min(kept - start, size)
        head = self._disk.read(path, start, from_disk) if from_disk > 0 else None
        return ((head or b"") + added[max(start - kept, 0) :])[:size]


def _inside(paths: set[str], folder: str, skip: Collection[str]) -> dict[str, str]:
    """Return those of the paths that a listing of the folder covers, by their names in it."""
    base = folder + "/" if folder else ""
    inside = {}
    for path in paths:
        *folders, _ = path[len(base) :].split("/")
        skipped = folders and (folders[0] in skip or any(name[:1] == "." for name in folders))
        if path.startswith(base) and not skipped:
            inside[path[len(base) :]] = path
    return inside

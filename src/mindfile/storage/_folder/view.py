"""Reading a folder while others commit to it, with no lock."""

from __future__ import annotations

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

#: What a file holds: the bytes from before or after the commit, part of a write, or a hand edit
#: that is closer to the old or to the new bytes.
State = Literal["old", "new", "torn", "edited old", "edited new"]


class Planned(NamedTuple):
    """One file's part. With `appends`, `new` goes at offset `size`, None for a missing file."""

    path: str
    old: bytes | None
    new: bytes | None
    appends: bool = False
    size: int | None = None
    #: Whether the file is written over rather than replaced, because a program keeps it open.
    in_place: bool = False

    def state(self, disk: Disk) -> State:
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
    try:
        return patiently(lambda: os.listdir(f"{root}/{PENDING}"), SHORT_WAIT)
    except OSError:
        return []


class Intent:
    """An intent found on disk. One that was not written whole has changed nothing."""

    def __init__(self, disk: Disk, name: str) -> None:
        self.name = name
        self.place = f"{disk.root}/{PENDING}/{name}"
        self._disk = disk
        self.locks = [name.partition("-")[0]]
        self.paths: set[str] = set()
        self.is_torn = True
        #: Why it cannot be read. Then nobody knows what its commit has changed.
        self.problem: OSError | None = None
        try:
            with patiently(lambda: open(self.place, "rb"), SHORT_WAIT) as file:
                self._line = file.readline()
            self._header = json.loads(self._line)
            self.paths = {str(step[0]) for step in self._header["steps"]}
            self.locks = [lock for lock in self._header["locks"] if lock.isalnum()] or self.locks
            self.is_torn = False
        except (FileNotFoundError, IsADirectoryError):
            pass
        except OSError as error:
            self.problem = error
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            pass

    @cached_property
    def outcome(self) -> tuple[bool, list[tuple[Planned, State]]]:
        """Whether the change stands, and the steps that must be done or undone to make it so."""
        forward = any(state == "edited new" for _, state in self.states)
        return forward, [pair for pair in self.states if pair[1] in ("old", "new", "torn")]

    @cached_property
    def states(self) -> list[tuple[Planned, State]]:
        states: list[tuple[Planned, State]] = []
        for step in self.plan:
            try:
                states.append((step, step.state(self._disk)))
            except MindfileError:  # what cannot be read is left alone, like a hand edit
                states.append((step, "edited old"))
        return states

    @cached_property
    def plan(self) -> list[Planned]:
        if self.is_torn:
            return []
        body = self._disk.read(f"{PENDING}/{self.name}", len(self._line)) or b""
        if zlib.crc32(body) != self._header.get("crc"):
            return []
        plan, at = [], 0
        try:
            for path, old_size, new_size, appends, size in self._header["steps"]:
                blobs: list[bytes | None] = []
                for length in (old_size, new_size):
                    blobs.append(None if length is None else body[at : at + length])
                    at += length or 0
                offset = None if size is None else int(size)
                in_place = path in self._header.get("in_place", ())
                plan.append(Planned(str(path), blobs[0], blobs[1], bool(appends), offset, in_place))
        except (ValueError, TypeError):
            return []
        return plan


#: The longest tick of the clock on a file system that keeps fractions of a second.
_TICK_NS = 30_000_000
_MINUTE_NS = 60 * 1_000_000_000


def mark_quiet(root: str) -> None:
    """Call it after a commit, so that the reads which follow at once need not be checked twice.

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
        self._relied_on: set[str] = set()
        self._seen: dict[str, Stat | None] = {}
        self._bytes: dict[str, tuple[int, int | None, bytes | None]] = {}
        self._listed: dict[tuple[str, tuple[str, ...]], Mapping[str, Stat]] = {}

    def read(self, path: str, start: int = 0, size: int | None = None) -> bytes | None:
        if unfinished := self._unfinished(path):
            return self._read_as_settled(*unfinished, start, size)
        if path not in self._seen:
            self._seen[path] = self._disk.stat(path)
        found = self._seen[path]
        data = self._disk.read(path, start, size) if found else None
        if found and found.stamp is None and found.modified_ns > time.time_ns() - _TICK_NS:
            self._bytes[path] = (start, size, data)
        return data

    def stat(self, path: str) -> Stat | None:
        if unfinished := self._unfinished(path):
            return self._stat_as_settled(*unfinished)
        found = self._disk.stat(path)
        self._seen.setdefault(path, found)
        return found

    def list(self, folder: str, skip: Collection[str] = ()) -> Mapping[str, Stat]:
        stats = self._disk.list(folder, skip)
        self._listed.setdefault((folder, tuple(skip)), stats)
        if not any(_inside(intent.paths, folder, skip) for intent in self._intents):
            return stats
        settled = dict(stats)
        for intent in self._intents:
            for name, path in _inside(intent.paths, folder, skip).items():
                if self._unfinished(path):
                    settled.pop(name, None)
                    if found := self.stat(path):
                        settled[name] = found
        return settled

    def children(self, folder: str) -> Collection[str]:
        names = self._disk.children(folder)
        for intent in self._intents:
            for name, path in _inside(intent.paths, folder, ()).items():
                first, slash, _ = name.partition("/")
                if not self._unfinished(path):
                    continue
                if not slash:
                    names = {*names, name} if self.stat(path) else {*names} - {name}
                elif first + slash not in names and self.stat(path):
                    names = {*names, first + slash}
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
        try:
            found = os.stat(f"{self._disk.root}/{PENDING}")
        except OSError:
            return 0
        has_fractions = found.st_mtime_ns % 1_000_000_000 != 0
        tick = _TICK_NS if has_fractions else SETTLE_NS
        return fingerprint(found) if found.st_mtime_ns < time.time_ns() - tick else None

    def _was_read(self, paths: set[str]) -> bool:
        return not paths.isdisjoint(self._seen) or any(_inside(paths, *key) for key in self._listed)

    def _unfinished(self, path: str) -> tuple[Planned, bool] | None:
        for intent in self._intents:
            if path in intent.paths:
                forward, steps = intent.outcome
                for step, _ in steps:
                    if step.path == path:
                        self._relied_on.add(intent.name)
                        return step, forward
        return None

    def _read_as_settled(
        self, step: Planned, forward: bool, start: int, size: int | None
    ) -> bytes | None:
        end = None if size is None else start + size
        if not step.appends:
            data = step.new if forward else step.old
            return None if data is None else data[start:end]
        if step.size is None and not forward:
            return None
        kept = step.size or 0
        head = self._disk.read(step.path, start, max(min(kept, end or kept) - start, 0)) or b""
        added = (step.new or b"")[max(start - kept, 0) :] if forward else b""
        return (head + added)[:size]

    def _stat_as_settled(self, step: Planned, forward: bool) -> Stat | None:
        if step.appends:
            size = (step.size or 0) + len(step.new or b"") if forward else step.size
        else:
            data = step.new if forward else step.old
            size = None if data is None else len(data)
        found = self._disk.stat(step.path)
        return None if size is None else Stat(size, found.modified_ns if found else 0, None)


def _inside(paths: set[str], folder: str, skip: Collection[str]) -> dict[str, str]:
    """Those of the paths that a listing of the folder covers, by their names in it."""
    base = folder + "/" if folder else ""
    inside = {}
    for path in paths:
        *folders, _ = path[len(base) :].split("/")
        skipped = folders and (folders[0] in skip or any(name[:1] == "." for name in folders))
        if path.startswith(base) and not skipped:
            inside[path[len(base) :]] = path
    return inside

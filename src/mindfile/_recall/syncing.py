"""Bringing an index up to date with the files."""

from __future__ import annotations

import time
from collections.abc import Callable
from datetime import datetime
from zlib import crc32

from .._core.layout import Space, stem_of
from .._core.reading import Reading
from .._errors import UnreadableError
from .._text import frontmatter
from .._text.names import day_of, folded
from ..storage import Stat
from .index import Entry, Index
from .planning import MESSAGE, Part, Plan, Planner, cause_of
from .units import message_units, note_units

_LONG_TRANSCRIPT = 256 * 1024
_TAIL_BYTES = 4096
_BLANK = b" \t\r\0\xef\xbb\xbf"


class Sync:
    def __init__(self, reading: Reading, part: Part, index: Index) -> None:
        self._reading, self._part, self._index = reading, part, index
        self._view, self._space = reading.view, part.space

    def run(
        self, before_writing: Callable[[], None], allowance: int | None = None
    ) -> tuple[int, int]:
        """Stops after about `allowance` bytes. Returns the counts of files done and left."""
        index, planner = self._index, Planner(self._reading, self._part, self._index)
        index.refresh()
        plan, done = planner.plan(), 0
        if plan.files or plan.position != index.position:
            before_writing()
            with index.writing():
                if index.refresh():
                    plan = planner.plan()
                done, left = self._apply(plan, allowance)
            if left:
                return done, left
        progress = index.progress
        progress.listing = self._reading.listing(self._space)
        progress.transcripts, progress.folder_stamp = plan.transcripts, plan.folder_stamp
        if plan.swept:
            progress.swept_at = time.monotonic()
        return done, 0

    def _apply(self, plan: Plan, allowance: int | None) -> tuple[int, int]:
        index, progress, done = self._index, self._index.progress, 0
        # Oldest first, so that a higher id mostly means a newer unit.
        order = sorted(
            plan.files.items(), key=lambda it: (it[1].modified_ns if it[1] else 0, it[0])
        )
        for at, (name, stat) in enumerate(order):
            if allowance is not None and allowance <= 0:
                return done, len(order) - at
            before = index.files.get(name)
            progress.problems.pop(name, None)
            try:
                if stat and stat.problem:
                    raise UnreadableError(f": {stat.problem}.")
                read = self._transcript if name in plan.transcripts else self._notes
                if stat is None or not read(name, stat):
                    index.remove(name)
            except UnreadableError as error:
                index.remove(name)
                progress.problems[name] = cause_of(error)
            after = index.files.get(name)
            is_unsure = name in progress.problems or (after and after.stamp is None)
            (progress.unsure.add if is_unsure else progress.unsure.discard)(name)
            if after and (not before or before.checksum != after.checksum):
                done += 1
                allowance = allowance and allowance - after.size
        if plan.position and plan.position != index.position:
            index.move_to(plan.position)
        return done, 0

    def _notes(self, name: str, stat: Stat) -> bool:
        index, kind = self._index, self._index.progress.notes[name]
        if not (file := self._reading.stored(self._space.path(name))):
            return False
        old, checksum = index.files.get(name), crc32(file.data)
        if old and (old.kind, old.size, old.checksum) == (kind, len(file.data), checksum):
            index.put(name, old._replace(stamp=stat.stamp))
            return True
        index.remove(name)
        tags = frontmatter.tags_of(frontmatter.split(file.text)[0])
        listed = "\n".join(["", *map(folded, tags), ""])
        entry = Entry(index.new_id(), kind, stat.stamp, len(file.data), checksum, 0, 0, listed)
        at = file_time(self._reading, self._space, name, kind, file.version)
        units = note_units(name, kind, file.text, at.timestamp() if at else None, entry.first_unit)
        index.put(name, entry, units)
        return True

    def _transcript(self, name: str, stat: Stat) -> bool:
        """Only what was added is indexed, provided that the rest is as it was."""
        index, path, old = self._index, self._space.path(name), self._index.files.get(name)
        start = 0
        if old and old.size > _LONG_TRANSCRIPT and (stat.size > old.size or stat.stamp is None):
            start = old.size - _TAIL_BYTES
        if (data := self._view.read(path, start)) is None:
            return False
        kept = old.size - start if old else 0
        if not (
            old
            and len(data) >= kept
            and crc32(data[:kept]) == (old.tail if start else old.checksum)
            and (len(data) == kept or data[kept - 1 : kept] == b"\n")
        ):
            index.remove(name)
            data = (self._view.read(path) or b"") if start else data
            old, kept = Entry(index.new_id(), MESSAGE, None, 0, 0, 0, 0, ""), 0
        added = data[kept:]
        units = list(message_units(added, old.size, old.first_unit + old.units))
        lines = sum(1 for line in added.split(b"\n") if line.strip(_BLANK))
        entry = old._replace(
            damaged=old.damaged + lines - len(units),
            stamp=None if start and kept else stat.stamp,  # a quiet call checks all of it
            size=old.size + len(added),
            checksum=crc32(added, old.checksum),
            tail=crc32(data[-_TAIL_BYTES:]),
        )
        index.put(name, entry, units)
        if entry.damaged and not index.files[name].units:
            raise UnreadableError(": none of its lines is a message.")
        return True


def file_time(
    reading: Reading, space: Space, name: str, kind: str, version: str
) -> datetime | None:
    """A log's day at noon, or when any other file last changed."""
    zone = reading.now.tzinfo
    try:
        if kind == "log" and (day := day_of(stem_of(name))):
            return datetime(max(day.year, 2), day.month, day.day, 12, tzinfo=zone)
        head = reading.history(space).heads.get(name)
        if head and head.version == version:
            return datetime.fromisoformat(head.at).astimezone(zone)
        return datetime.fromtimestamp(reading.listing(space)[name].modified_ns / 1e9, zone)
    except (ValueError, OverflowError, OSError, KeyError):
        return None

"""Bringing an index up to date with the files, with as few looks at them as possible.

`Indexer` first finds the files that may have changed. For notes, it compares the space's listing
with the last one. For transcripts, it follows the space's feed, to which each new message adds the
name of its file, and it lists them all only now and then. It then reads those files. Of a long file
that has only grown, it indexes only the new part. `_Dating` finds out when each note was written.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import takewhile
from zlib import crc32

from .._core.history import blame
from .._core.reading import Reading
from .._errors import UnreadableError
from .._format import feed
from .._format.layout import CONVERSATIONS, kind_of_folder, stem_of
from .._text.blocks import Block
from .._text.names import day_of, folded
from .._text.patterns import pattern
from ..storage import Stat
from ..storage._protocol import Listing, changed_between
from .index import Index, IndexedFile, Position
from .units import MESSAGE, Mark, NoteFile, is_transcript_name, message_units

_LOG_TIME = pattern(r"([01]\d|2[0-3]):([0-5]\d)\s")
_PREFIX = CONVERSATIONS + "/"
#: Up to so many transcripts, every call looks at each. With more, it does so now and then.
_FEW_TRANSCRIPTS = 40
#: For each transcript, so many seconds may pass between two such sweeps.
_SWEEP_SECONDS_EACH = 0.01
#: If a transcript of more bytes has grown, only its last old bytes are compared at first.
_LONG_TRANSCRIPT = 256 * 1024
_TAIL_BYTES = 4096
#: A file of fewer notes is indexed anew whole, which also makes it the newest where scores tie.
_MANY_NOTES = 64
_BLANK = b" \t\r\0\xef\xbb\xbf"


class Indexer:
    """One look at the files of an index's part."""

    #: Whether a long transcript that has grown is taken to be unchanged but for its end.
    trusts_appends = True

    def __init__(self, reading: Reading, index: Index) -> None:
        self._reading, self._index, self._part = reading, index, index.part
        self._view, self._space = reading.view, index.part.space
        #: The transcripts that the feed has named since the index last followed it.
        self._announced: set[str] = set()

    def run(self, before_writing: Callable[[], None], allowance: float) -> tuple[int, int]:
        """Index about `allowance` bytes. Return how many files are done, and how many are left."""
        index = self._index
        index.refresh()
        position = self._find_changes()
        if not (index.scan.pending or index.scan.unsure) and position == index.position:
            return 0, 0
        with index.writing() as has_changed:
            before_writing()
            if has_changed:
                position = self._find_changes()
            self._dating = _Dating(self._reading, index)
            # A note that was written again has a new date, even if its file is as it was.
            index.scan.pending |= self._dating.added.keys() & index.scan.notes.keys()
            done, left = self._read_files(allowance)
            self._dating.add_units()
            if not left and position != index.position:
                index.move_to(position)
        return done, left

    def _find_changes(self) -> Position:
        """Add the files that may have changed to the pending ones, and return how far that goes."""
        reading, scan = self._reading, self._index.scan
        followed = self._follow_feed() if MESSAGE in self._part.kinds else feed.FeedPosition("", 0)
        listing = reading.stats(self._space)
        main_file = reading.config.settings.main_file(self._space)
        if scan.listing is None or main_file != scan.main_file:
            changed = {*listing, *scan.notes, *self._index.files} - scan.transcripts.keys()
        else:
            changed = changed_between(scan.listing, listing)
        for name in changed:
            stat = listing.get(name)
            self._compare(scan.notes, name, stat, stat and self._kind(name, stat))
        scan.listing, scan.main_file = listing, main_file
        return Position(followed, reading.history(self._space).last_id, self._space)

    def _kind(self, name: str, stat: Stat) -> str | None:
        """Return a file's kind. A folder that cannot be read counts as a file that it may hold."""
        if not stat.problem or "." in name.rpartition("/")[2]:
            return self._part.kind_of(self._reading, name)
        kind = kind_of_folder(self._space, name)
        return kind if kind in self._part.kinds else None

    def _compare(
        self, known: dict[str, str], name: str, stat: Stat | None, kind: str | None
    ) -> None:
        """Bring `known` up to date for one file, and make that pending unless it is as indexed."""
        entry, pending = self._index.files.get(name), self._index.scan.pending
        if stat and kind:
            known[name] = kind
            if not entry or stat.stamp is None or (entry.stamp, entry.kind) != (stat.stamp, kind):
                pending.add(name)
        elif known.pop(name, None) or entry:
            pending.add(name)

    def _follow_feed(self) -> feed.FeedPosition:
        """Add the transcripts that may have changed to the pending files."""
        index, scan, folder = self._index, self._index.scan, self._space.path(CONVERSATIONS)
        last = index.position.feed if index.position else None
        changed, position = feed.changed_since(self._view, self._space, last)
        self._announced = set(filter(is_transcript_name, changed or ()))
        stamp, known = self._view.folder_stamp(folder), scan.transcripts
        is_sweep_due = (
            changed is None
            or scan.transcript_listing is not None  # A sweep then costs nothing.
            or len(known) <= _FEW_TRANSCRIPTS
            or time.monotonic() - scan.swept_at > len(known) * _SWEEP_SECONDS_EACH
            or stamp not in (None, scan.folder_stamp)
        )
        scan.problems.pop(CONVERSATIONS, None)
        to_read = self._announced
        try:
            if is_sweep_due:
                self._sweep(self._view.list(folder))
            elif stamp is None:  # The folder changed a moment ago, so files may have come or gone.
                listed = {_PREFIX + name for name in self._view.children(folder)}
                to_read = to_read.union(filter(is_transcript_name, listed ^ known.keys()))
            known |= dict.fromkeys(to_read, MESSAGE)
            scan.pending |= to_read
        except UnreadableError as error:
            scan.problems[CONVERSATIONS], scan.transcript_listing = _cause_of(error), None
            scan.pending.update(known)
            known.clear()
        scan.folder_stamp = stamp
        return position

    def _sweep(self, listing: Mapping[str, Stat]) -> None:
        """Compare all transcripts with the index, given a listing of their folder."""
        scan, last = self._index.scan, self._index.scan.transcript_listing
        names = {_PREFIX + name for name in changed_between(last or {}, listing)}
        for name in filter(is_transcript_name, names if last else names.union(scan.transcripts)):
            self._compare(scan.transcripts, name, listing.get(name.removeprefix(_PREFIX)), MESSAGE)
        scan.transcript_listing = listing if isinstance(listing, Listing) else None
        scan.swept_at = time.monotonic()

    def _read_files(self, allowance: float) -> tuple[int, int]:
        """Index the pending files, the oldest first, so that a higher id mostly means newer."""
        index, scan, done = self._index, self._index.scan, 0
        stats = {name: self._stat(name) for name in sorted(scan.pending | scan.unsure)}
        order = sorted(stats.items(), key=lambda it: it[1].modified_ns if it[1] else 0)
        for at, (name, stat) in enumerate(order):
            if allowance <= 0:
                return done, len(order) - at
            before, after = index.files.get(name), self._read(name, stat)
            is_changed = after and (not before or before.checksum != after.checksum)
            listing = scan.transcript_listing if name in scan.transcripts else scan.listing
            # If two looks agree, a listing that hears of changes will tell of the next one.
            is_vouched = isinstance(listing, Listing) and not (is_changed or name in scan.pending)
            scan.pending.discard(name)
            scan.unsure.discard(name)
            if name in scan.problems or (after and after.stamp is None and not is_vouched):
                scan.unsure.add(name)
            if after and is_changed:
                done, allowance = done + 1, allowance - after.size
        return done, 0

    def _stat(self, name: str) -> Stat | None:
        """Return a file's size and stamp, or None if it is gone or is not searched."""
        scan, entry = self._index.scan, self._index.files.get(name)
        if name not in scan.transcripts:
            return self._reading.stats(self._space).get(name) if name in scan.notes else None
        if not (stat := self._view.stat(self._space.path(name))):
            del scan.transcripts[name]
        elif name in self._announced and entry and entry.stamp == stat.stamp:
            return stat._replace(stamp=None)  # The feed may be a moment ahead of the file.
        return stat

    def _read(self, name: str, stat: Stat | None) -> IndexedFile | None:
        """Index one file and return its entry, or remove it if it is gone or cannot be read."""
        index, scan = self._index, self._index.scan
        scan.problems.pop(name, None)
        try:
            if stat and stat.problem:
                raise UnreadableError(f": {stat.problem}.")
            read = self._transcript if name in scan.transcripts else self._notes
            if stat and read(name, stat):
                return index.files[name]
        except UnreadableError as error:
            scan.problems[name] = _cause_of(error)
        index.remove(name)
        return None

    def _notes(self, name: str, stat: Stat) -> bool:
        """Record a file of notes, if it exists. `_Dating` adds its units once they have dates."""
        index, kind = self._index, self._index.scan.notes[name]
        if not (file := self._reading.stored(self._space.path(name))):
            return False
        old, checksum = index.files.get(name), crc32(file.data)
        is_same = old and (old.kind, old.size, old.checksum) == (kind, len(file.data), checksum)
        if old and is_same and name not in self._dating.added:
            index.put(name, old._replace(stamp=stat.stamp))
            return True
        notes = NoteFile(name, kind, file.text)
        title = crc32(notes.title.encode("utf-8", "replace"))
        kept = 0
        if old and old.units > _MANY_NOTES and (old.kind, old.tail) == (kind, title):
            kept = self._dating.first_rewritten(notes, self._unchanged_units(old, notes, file.data))
        self._dating.ask(notes, kept, file.version, stat)
        if old and kept:
            index.remove_units(old, kept)
        else:
            index.remove(name)
        id_ = old.id if old and kept else index.new_id()
        tags = "\n".join(["", *map(folded, notes.tags), ""])
        entry = IndexedFile(id_, kind, stat.stamp, len(file.data), checksum, title, kept, tags)
        index.put(name, entry)
        return True

    def _unchanged_units(self, old: IndexedFile, notes: NoteFile, data: bytes) -> int:
        """Return how many of a file's first units are as they were indexed."""
        # What is appended can alter only the last unit, or else it shifts the one before that too.
        was_appended = crc32(data[: old.size]) == old.checksum
        for first in (old.units - 2, 0) if was_appended else (0,):
            pairs = zip(self._index.marks(old, first), notes.marks(first), strict=False)
            if same := sum(1 for _ in takewhile(lambda pair: pair[0][:3] == pair[1], pairs)):
                return first + same
        return 0

    def _transcript(self, name: str, stat: Stat) -> bool:
        """Index what was added to a transcript, or all of it if the rest has changed too."""
        index, path, old = self._index, self._space.path(name), self._index.files.get(name)
        start = 0
        is_long = old is not None and old.size > _LONG_TRANSCRIPT and self.trusts_appends
        if old and is_long and (stat.size > old.size or stat.stamp is None):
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
            old, kept = IndexedFile(index.new_id(), MESSAGE, None, 0, 0, 0, 0, ""), 0
        added = data[kept:]
        units = list(message_units(added, old.size, old.first_unit + old.units))
        lines = sum(1 for line in added.split(b"\n") if line.strip(_BLANK))
        entry = old._replace(
            damaged=old.damaged + lines - len(units),
            stamp=None if start and kept else stat.stamp,  # A later call checks all of it.
            size=old.size + len(added),
            checksum=crc32(added, old.checksum),
            tail=crc32(data[-_TAIL_BYTES:]),
        )
        index.put(name, entry, units)
        if entry.damaged and not index.files[name].units:
            raise UnreadableError(": none of its lines is a message.")
        return True


class _Dating:
    """Finds out when notes were written, in one pass over the journal for all changed files.

    A note that the index has already keeps its date, unless the journal has written it since.
    """

    def __init__(self, reading: Reading, index: Index) -> None:
        self._reading, self._index, self._zone = reading, index, reading.now.tzinfo
        self._history, position = reading.history(index.part.space), index.position
        #: For each file, the lines that the journal has added since the index last followed it.
        self.added: dict[str, set[str]] = {}
        self._files: list[tuple[NoteFile, list[Mark], list[datetime | None]]] = []
        self._unknown: dict[str, list[Block]] = {}
        if position and position.last_change < self._history.last_id:
            records = self._history.newest_first()
            for record in takewhile(lambda one: one.id > position.last_change, records):
                for file in record.files:
                    lines = (line for hunk in file.hunks for line in hunk.lines if line[0] == "+")
                    self.added.setdefault(file.name, set()).update(_bare(one[1:]) for one in lines)

    def first_rewritten(self, notes: NoteFile, limit: int) -> int:
        """Return the number of the first unit that the journal has written since, up to a limit."""
        added, blocks = self.added.get(notes.name, set()), notes.blocks[:limit]
        return next((at for at, one in enumerate(blocks) if _has_any(one, added)), limit)

    def ask(self, notes: NoteFile, first: int, version: str, stat: Stat) -> None:
        """Have a file's units dated from this number on, while the index still has its old ones."""
        name, marks, old = notes.name, list(notes.marks(first)), self._index.files.get(notes.name)
        known = {hashed: at for *_, hashed, at in self._index.marks(old, first)} if old else {}
        head, added = self._history.heads.get(name), self.added.get(name, set())
        is_journaled = head is not None and head.version == version
        changed = None
        with suppress(ValueError, OverflowError, OSError):
            changed = datetime.fromtimestamp(stat.modified_ns / 1e9, self._zone)
            if head and is_journaled:
                changed = datetime.fromisoformat(head.at).astimezone(self._zone)
        # At noon, a log stays on its day even if the workspace's time zone changes.
        noon = log_time(name, "12:00 ", self._reading) if notes.kind == "log" else None
        times: list[datetime | None] = []
        for block, (_, _, hashed) in zip(notes.blocks[first:], marks, strict=True):
            is_rewritten = _has_any(block, added)
            if notes.kind == "log":
                times.append(noon)
            elif not is_rewritten and (at := known.get(hashed)) is not None:
                times.append(datetime.fromtimestamp(at, self._zone))
            else:
                times.append(changed)
                # What is new in a known file, and not in the journal, was just typed by hand.
                if head and (is_journaled or not old or is_rewritten):
                    self._unknown.setdefault(name, []).append(block)
        self._files.append((notes, marks, times))

    def add_units(self) -> None:
        """Look up the missing dates in the journal, and put the units into the index."""
        index, records = self._index, blame(self._history, self._unknown) if self._unknown else {}
        for notes, marks, times in self._files:
            for at, (start, _, _) in enumerate(marks):
                if record := records.get((notes.name, start)):
                    times[at] = record.at.astimezone(self._zone)
            entry, uses = index.files[notes.name], self._reading.sources(index.part.space).uses
            units = notes.units(entry.first_unit + entry.units, marks, times, uses)
            index.put(notes.name, entry, units)


def _cause_of(error: UnreadableError) -> str:
    """Return an error's message without the path, which each audience names in its own way."""
    return str(error).rpartition(": ")[2]


def _has_any(block: Block, lines: set[str]) -> bool:
    return bool(lines) and not lines.isdisjoint(filter(None, map(_bare, block.source.split("\n"))))


def _bare(line: str) -> str:
    return line.strip("-*+ \t\r\n")


def log_time(name: str, line: str, reading: Reading) -> datetime | None:
    """Return the day of a log with the time that a line of it starts with."""
    if not (day := day_of(stem_of(name))):
        return None
    hour, minute = map(int, at.groups()) if (at := _LOG_TIME.match(line)) else (0, 0)
    return datetime(max(day.year, 2), day.month, day.day, hour, minute, tzinfo=reading.now.tzinfo)

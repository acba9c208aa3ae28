"""Bringing an index up to date with the files, with as few looks at them as possible.

`Planner` finds the files that may have changed. For notes, it compares the space's listing with the
last one. For transcripts, it follows the space's feed, and lists them all only now and then.
`Indexer` then reads those files. Of a file that has only grown, it indexes only the new part.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple
from zlib import crc32

from .._core.history import blame
from .._core.reading import Reading
from .._errors import UnreadableError
from .._format import feed
from .._format.layout import CONVERSATIONS, Space, kind_of_folder, stem_of
from .._text.blocks import Block
from .._text.names import day_of, folded
from .._text.patterns import pattern
from ..storage import Stat
from ..storage._protocol import Listing, changed_between
from .index import Index, IndexedFile, Position
from .units import MESSAGE, Mark, NoteFile, message_units

#: The endings of the files that are searched. All are read as Markdown. JSON and YAML are left out,
#: since they are mostly other programs' settings, and may hold keys.
_TEXT_FILE = pattern(r"(?i)\.(?:md|markdown|mdx|txt|text|rst|adoc|asciidoc|org|xml|csv|tsv)\Z")
_LOG_TIME = pattern(r"([01]\d|2[0-3]):([0-5]\d)\s")
_PREFIX = CONVERSATIONS + "/"
#: Up to so many transcripts, every call looks at each. With more, it does so now and then.
_FEW_TRANSCRIPTS = 40
_SWEEP_SECONDS_EACH = 0.01
_LONG_TRANSCRIPT = 256 * 1024
_TAIL_BYTES = 4096
#: A file of fewer notes is indexed anew whole, which also makes it the newest where scores tie.
_MANY_NOTES = 64
_BLANK = b" \t\r\0\xef\xbb\xbf"


class IndexPart(NamedTuple):
    """The files of some kinds in one space.

    Each part has an index of its own, so that what a caller may not read cannot even sway a score.
    """

    space: Space
    kinds: frozenset[str]
    name: str


class IndexPlan(NamedTuple):
    #: The files to look at; None for one that is gone.
    files: dict[str, Stat | None]
    feed: feed.FeedPosition
    transcripts: set[str]
    folder_stamp: int | None
    #: The listing of the transcripts, if one was made.
    swept: Mapping[str, Stat] | None


def is_transcript_name(name: str) -> bool:
    rest = name.removeprefix(_PREFIX)
    return rest != name and rest.endswith(".jsonl") and "/" not in rest and rest[0] != "."


def kind_in(reading: Reading, part: IndexPart, name: str) -> str | None:
    """Return the kind of a file of notes, or None if the part does not search it."""
    kind = reading.kinds(part.space).get(name)
    return kind if kind in part.kinds and _TEXT_FILE.search(name) else None


class _Pass:
    """One look at a part's files, beside its index."""

    def __init__(self, reading: Reading, part: IndexPart, index: Index) -> None:
        self._reading, self._part, self._index = reading, part, index
        self._view, self._space = reading.view, part.space


class Planner(_Pass):
    def plan(self) -> IndexPlan:
        plan = (
            self._transcripts()
            if MESSAGE in self._part.kinds
            else IndexPlan({}, feed.FeedPosition("", 0), set(), 0, None)
        )
        reading, index, progress = self._reading, self._index, self._index.progress
        listing = reading.stats(self._space)
        main_file = reading.config.settings.main_file(self._space)
        if main_file != progress.notes_key:
            progress.notes_key, progress.notes, progress.listing = main_file, {}, None
        if progress.listing is None:
            changed = {*listing, *progress.notes, *index.files} - plan.transcripts
        else:
            changed = changed_between(progress.listing, listing)
        # Until this plan is carried out, the index agrees with no listing.
        progress.listing = progress.transcript_listing = None
        for name in changed:
            stat, entry = listing.get(name), index.files.get(name)
            if stat and (kind := self._kind(name, stat)):
                progress.notes[name] = kind
                if (
                    not entry
                    or stat.stamp is None
                    or (entry.stamp, entry.kind) != (stat.stamp, kind)
                ):
                    plan.files[name] = stat
            elif progress.notes.pop(name, None) or entry:
                plan.files[name] = None
        for name in progress.unsure:
            if name not in plan.files:
                is_there = name in plan.transcripts or name in progress.notes
                plan.files[name] = (listing.get(name) or self._stat(name)) if is_there else None
        return plan

    def _kind(self, name: str, stat: Stat) -> str | None:
        """A folder that cannot be read counts as one of the files that it may hold."""
        if not stat.problem or "." in name.rpartition("/")[2]:
            return kind_in(self._reading, self._part, name)
        kind = kind_of_folder(self._space, name)
        return kind if kind in self._part.kinds else None

    def _stat(self, name: str) -> Stat | None:
        return self._view.stat(self._space.path(name))

    def _transcripts(self) -> IndexPlan:
        index, progress, folder = self._index, self._index.progress, self._space.path(CONVERSATIONS)
        last = index.position.feed if index.position else None
        changed, position = feed.changed_since(self._view, self._space, last)
        stamp, names = self._view.folder_stamp(folder), progress.transcripts
        waited = time.monotonic() - (progress.swept_at or 0)
        sweeps = (
            changed is None
            or progress.transcript_listing is not None  # A sweep then costs nothing.
            or progress.swept_at is None
            or len(names) <= _FEW_TRANSCRIPTS
            or waited > len(names) * _SWEEP_SECONDS_EACH
            or stamp not in (None, progress.folder_stamp)
        )
        announced = set(filter(is_transcript_name, changed or ()))
        files: dict[str, Stat | None] = {}
        progress.problems.pop(CONVERSATIONS, None)
        listing = None
        try:
            if sweeps:
                listing = self._view.list(folder)
                files, names = self._sweep(listing)
            elif (must_list := stamp is None or progress.listing is None) or announced - names:
                listed = self._view.children(folder) if must_list else ()
                found = {_PREFIX + name for name in listed} if must_list else names | announced
                new = set(filter(is_transcript_name, found - names))
                names = (names & found) | new
                files = {name: self._stat(name) for name in new}
        except UnreadableError as error:
            progress.problems[CONVERSATIONS], names, stamp = cause_of(error), set(), None
        if names is not progress.transcripts:
            files |= dict.fromkeys(progress.transcripts - names)
        for name in announced & names - files.keys():
            # The feed may be a moment ahead of the file, so its stamp is not trusted this time.
            found_now = self._stat(name)
            is_same = (
                found_now and (entry := index.files.get(name)) and entry.stamp == found_now.stamp
            )
            files[name] = found_now._replace(stamp=None) if found_now and is_same else found_now
        return IndexPlan(files, position, names, stamp, listing)

    def _sweep(self, listing: Mapping[str, Stat]) -> tuple[dict[str, Stat | None], set[str]]:
        """Return the transcripts that may have changed, and the names of all."""
        index, last = self._index, self._index.progress.transcript_listing
        names = set[str]() if last is None else index.progress.transcripts
        files: dict[str, Stat | None] = {}
        added, gone = set(), set()
        for inner in changed_between(last or {}, listing):
            name, stat = _PREFIX + inner, listing.get(inner)
            if stat is None:
                gone.add(name)
            elif is_transcript_name(name):
                added.add(name)
                entry = index.files.get(name)
                if entry is None or stat.stamp is None or entry.stamp != stat.stamp:
                    files[name] = stat
        return files, (names | added) - gone if gone or not added <= names else names


def cause_of(error: UnreadableError) -> str:
    """Return an error's message without the path, which each audience names in its own way."""
    return str(error).rpartition(": ")[2]


class Indexer(_Pass):
    #: Whether a long transcript that has grown is taken to be unchanged but for its end.
    trusts_appends = True

    def run(
        self, before_writing: Callable[[], None], allowance: int | None = None
    ) -> tuple[int, int]:
        """Index about `allowance` bytes, or all. Return how many files are done and left."""
        index, planner = self._index, Planner(self._reading, self._part, self._index)
        index.refresh()
        plan, done = planner.plan(), 0
        if plan.files or self._position(plan) != index.position:
            with index.writing():
                before_writing()
                if index.refresh():
                    plan = planner.plan()
                done, left = self._apply(plan, allowance)
            if left:
                return done, left
        progress = index.progress
        progress.listing = self._reading.stats(self._space)
        progress.transcripts, progress.folder_stamp = plan.transcripts, plan.folder_stamp
        progress.transcript_listing = plan.swept if isinstance(plan.swept, Listing) else None
        if plan.swept is not None:
            progress.swept_at = time.monotonic()
        return done, 0

    def _position(self, plan: IndexPlan) -> Position:
        return Position(plan.feed, self._reading.history(self._space).last_id, self._space)

    def _apply(self, plan: IndexPlan, allowance: int | None) -> tuple[int, int]:
        index = self._index
        self._dating = _Dating(self._reading, self._space, index.position)
        # A note that was written again has a new date, even if its file is as it was.
        for name in self._dating.added.keys() & index.progress.notes.keys():
            plan.files.setdefault(name, self._reading.stats(self._space)[name])
        done, left = self._read_files(plan, allowance)
        for notes, marks, times in self._dating.dated():
            entry, uses = index.files[notes.name], self._reading.sources(self._space).uses
            index.put(
                notes.name, entry, notes.units(entry.first_unit + entry.units, marks, times, uses)
            )
        if not left and (position := self._position(plan)) != index.position:
            index.move_to(position)
        return done, left

    def _read_files(self, plan: IndexPlan, allowance: int | None) -> tuple[int, int]:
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
            is_changed = after and (not before or before.checksum != after.checksum)
            is_unsure = bool(after and after.stamp is None)
            listing = plan.swept if name in plan.transcripts else self._reading.stats(self._space)
            if isinstance(listing, Listing) and name in progress.unsure and not is_changed:
                is_unsure = False  # Two looks agree, and the listing will tell of the next change.
            if is_unsure or name in progress.problems:
                progress.unsure.add(name)
            else:
                progress.unsure.discard(name)
            if after and is_changed:
                done += 1
                allowance = allowance and allowance - after.size
        return done, 0

    def _notes(self, name: str, stat: Stat) -> bool:
        """Record a file of notes. Its units are added later, once all of them have their dates."""
        index, kind = self._index, self._index.progress.notes[name]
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
        self._dating.ask(notes, kept, file.version, index.times(old, kept) if old else None)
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
            if same := sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], pairs)):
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

    def __init__(self, reading: Reading, space: Space, position: Position | None) -> None:
        self._reading, self._space, self._history = reading, space, reading.history(space)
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

    def ask(
        self, notes: NoteFile, first: int, version: str, known: Mapping[int, float | None] | None
    ) -> None:
        """Have a file's units dated from this number on. `known` is None for a new file."""
        name, marks, zone = notes.name, list(notes.marks(first)), self._reading.now.tzinfo
        head, added = self._history.heads.get(name), self.added.get(name, set())
        is_journaled = head is not None and head.version == version
        changed = None
        with suppress(ValueError, OverflowError, OSError, KeyError):
            changed = datetime.fromtimestamp(
                self._reading.stats(self._space)[name].modified_ns / 1e9, zone
            )
            if head and is_journaled:
                changed = datetime.fromisoformat(head.at).astimezone(zone)
        # At noon, a log stays on its day even if the workspace's time zone changes.
        noon = log_time(name, "12:00 ", self._reading) if notes.kind == "log" else None
        times: list[datetime | None] = []
        for block, (_, _, hashed) in zip(notes.blocks[first:], marks, strict=True):
            is_rewritten = _has_any(block, added)
            at = None if is_rewritten or known is None else known.get(hashed)
            if notes.kind == "log":
                times.append(noon)
            elif at is not None:
                times.append(datetime.fromtimestamp(at, zone))
            else:
                times.append(changed)
                # What is new in a known file, and not in the journal, was just typed by hand.
                if head and (is_journaled or known is None or is_rewritten):
                    self._unknown.setdefault(name, []).append(block)
        self._files.append((notes, marks, times))

    def dated(self) -> list[tuple[NoteFile, list[Mark], list[datetime | None]]]:
        """Return each file that was asked about, with the marks and the times of its new units."""
        records = blame(self._history, self._unknown) if self._unknown else {}
        for notes, marks, times in self._files:
            for at, (start, _, _) in enumerate(marks):
                if record := records.get((notes.name, start)):
                    times[at] = record.at.astimezone(self._reading.now.tzinfo)
        return self._files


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

"""The index of one space: which notes and messages have which terms.

    files      each file as it was when it was indexed, with a number that rises at each write
    units      each note or message: see `units.py`
    search     for each term, the units that have it
    counts     for each term, how many units have it
    position   how far the index has followed the space's feed and journal

The index is only a hint. It may be deleted at any moment, and nothing is shown from it.
"""

from __future__ import annotations

import json
import time
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from .._format.feed import FeedPosition
from .._format.layout import Space
from .._language.dates import Days
from .._language.words import terms_of
from ..storage import Stat
from ..storage._protocol import Listing
from .databases import Contradiction, Database
from .units import FILE_SHIFT, LONG, IndexPart, Unit, UnitPlace, day_term

#: Raise it whenever the schema, or the terms of some text, change.
VERSION = 12
# Beside the terms, the table of counts has the number of units, the sum of their lengths, and the
# number of messages by each speaker: under the whole name, and under each term of it.
UNITS, LENGTH, SPEAKER, NAMED = "=units", "=length", "=speaker ", "=named "
_SITTING_SECONDS = 6 * 3600
#: A model is taken to have so many of its conversation's last messages, whatever else it has.
_ALWAYS_HELD = 20


class Position(NamedTuple):
    """How far the index has followed the space's feed of transcripts, and its journal."""

    feed: FeedPosition
    last_change: str
    space: Space


class IndexedFile(NamedTuple):
    """A file as it was when it was indexed."""

    id: int
    kind: str
    stamp: int | None
    size: int
    checksum: int
    #: The checksum of a transcript's last bytes, or of the title of a file of notes.
    tail: int
    units: int
    #: Folded, each between line ends.
    tags: str
    #: How many lines of a transcript are no messages.
    damaged: int = 0

    @property
    def first_unit(self) -> int:
        return self.id << FILE_SHIFT


class ScanState:
    """What this process knows of the files, beyond what the index stores."""

    def __init__(self) -> None:
        #: The kind of each file of notes and of each transcript, by its name.
        self.notes: dict[str, str] = {}
        self.transcripts: dict[str, str] = {}
        #: The last listing with which the notes were compared, and the briefing's name at the time.
        self.listing: Mapping[str, Stat] | None = None
        self.main_file = ""
        #: The last listing of the transcripts, if the backend keeps that up to date by itself.
        self.transcript_listing: Listing | None = None
        #: When the transcripts were last all compared, and the stamp that their folder had.
        self.swept_at = float("-inf")
        self.folder_stamp: int | None = None
        #: The files that may have changed and have not been read yet.
        self.pending: set[str] = set()
        #: The files to read once more, because they had no stamp yet or could not be read.
        self.unsure: set[str] = set()
        #: Why each of those that cannot be read cannot be.
        self.problems: dict[str, str] = {}


class Index(Database):
    """One part's index. It also holds the table of files in memory, since each search needs it.

    Several processes may share the database. `refresh` takes in what the others have written.
    """

    # Full-text search keeps only which rows have a term, and `ranking.py` does the rest. A row's
    # number there is the unit's id followed by two bits for its length, so that seeds can be
    # chosen without reading any unit.
    SCHEMA = (
        "CREATE TABLE IF NOT EXISTS files(name BLOB PRIMARY KEY, id, kind, stamp, size, checksum,"
        " tail, units, tags, damaged, written) WITHOUT ROWID",
        "CREATE TABLE IF NOT EXISTS units(id INTEGER PRIMARY KEY, start, end, hash, at, speaker,"
        " role, said, asked, length, traits, context, implied, shape, variant)",
        "CREATE INDEX IF NOT EXISTS by_write ON files(written)",
        "CREATE INDEX IF NOT EXISTS by_time ON units(at)",
        "CREATE TABLE IF NOT EXISTS counts(term TEXT PRIMARY KEY, count) WITHOUT ROWID",
        "CREATE TABLE IF NOT EXISTS position(only INTEGER PRIMARY KEY, feed, offset, last_change,"
        " space_kind, space_root)",
        "CREATE VIRTUAL TABLE IF NOT EXISTS search USING fts5(terms, content='', columnsize=0,"
        " detail=none, tokenize=ascii)",
    )

    #: Whoever opens the index sets this.
    part: IndexPart

    def __init__(self, path: Path | None, copy_of: Path | None = None) -> None:
        super().__init__(path, copy_of)
        self.position: Position | None = None
        #: Changes whenever the units may have.
        self.revision = object()
        self._reset()

    def _reset(self) -> None:
        """Drop all that is held in memory, so that the next `refresh` loads it anew."""
        self.files: dict[str, IndexedFile] = {}
        #: The name of each file by its id.
        self.names: dict[int, str] = {}
        #: The transcripts that have lines which are no messages.
        self.damaged: set[str] = set()
        self.scan = ScanState()
        #: SQLite's version of the data at the last `refresh`, and the highest `written` in it.
        self._loaded: object = None
        self._caught_up = self._last_id = 0
        #: What `put` and `remove` have left for `_flush` to write.
        self._added: list[Unit] = []
        self._counts: Counter[str] = Counter()

    def refresh(self) -> bool:
        """Take in what other connections wrote, and return whether there was anything."""
        version = self.value("PRAGMA data_version")
        if version == self._loaded:
            return False
        with self.transaction():
            row = self.db.execute("SELECT * FROM position").fetchone()
            feed = row and FeedPosition(str(row[1]), abs(row[2]))
            self.position = row and Position(feed, str(row[3]), Space(*row[4:]))
            if self._loaded is not None:  # The writer may have had an older view of those files.
                self.scan.pending.update(self._load_newer_files())
            if self._loaded is None or self.value("SELECT count(*) FROM files") != len(self.files):
                self._reset()
                self._load_newer_files()
        self.revision, self._loaded = object(), version
        return True

    def _load_newer_files(self) -> Iterable[str]:
        """Take in the files that were written since the last time, and return their names."""
        sql = "SELECT * FROM files WHERE written > ?"
        rows = self.db.execute(sql, (self._caught_up,)).fetchall()
        files = {_name(row[0]): IndexedFile._make(row[1:-1]) for row in rows}
        for name in files.keys() & self.files.keys():
            self._drop_entry(name)
        names = {entry.id: name for name, entry in files.items()}
        self.files |= files
        self.names |= names
        self.damaged |= {name for name, entry in files.items() if entry.damaged}
        self._last_id = max([self._last_id, *names])
        self._caught_up = max((row[-1] for row in rows), default=self._caught_up)
        return files

    def _drop_entry(self, name: str) -> IndexedFile | None:
        if entry := self.files.pop(name, None):
            del self.names[entry.id]
            self.damaged.discard(name)
        return entry

    @contextmanager
    def writing(self) -> Iterator[bool]:
        """Hold the write lock, and yield whether another connection wrote before it was taken."""
        try:
            with self.transaction("IMMEDIATE"):
                yield self.refresh()
                self._flush()
        except BaseException:
            self._reset()
            raise

    def last_talk(self, without: str) -> list[tuple[float, float]]:
        """Return when the latest conversation but this one took place, or its last six hours."""
        own = self.files.get(without)
        last = self.db.execute(
            "SELECT id, at FROM units WHERE role IS NOT NULL AND at IS NOT NULL"
            f" AND id >> {FILE_SHIFT} IS NOT ? ORDER BY at DESC LIMIT 1",
            (own and own.id,),
        ).fetchone()
        if not last:
            return []
        (first,) = self.db.execute(
            "SELECT min(at) FROM units WHERE id BETWEEN ? AND ? AND at >= ?",
            (last[0] >> FILE_SHIFT << FILE_SHIFT, last[0], last[1] - _SITTING_SECONDS),
        ).fetchone()
        return [(float(first), float(last[1]) + 1)]

    def held(self, name: str, held_from: int | None, compacted: int = 0) -> range:
        """Return the ids of the messages that a model still has of its own conversation.

        Those are the last twenty, and all from the byte `held_from` on. But if the host has
        compacted the conversation up to the byte `compacted`, the model has none before that.
        """
        if not (entry := self.files.get(name)):
            return range(0)
        end = entry.first_unit + entry.units
        first = max(end - _ALWAYS_HELD, entry.first_unit)
        sql = "SELECT id FROM units WHERE id >= ? AND id < ? AND start < ? ORDER BY id DESC"
        if held_from is not None:
            dropped = self.value(f"{sql} LIMIT 1", entry.first_unit, first, held_from)
            first = dropped + 1 if isinstance(dropped, int) else entry.first_unit
        if compacted and held_from:  # The host has said that the messages before this byte went.
            dropped = self.value(f"{sql} LIMIT 1", first, end, min(compacted, held_from))
            first = dropped + 1 if isinstance(dropped, int) else first
        return range(first, end)

    def new_id(self) -> int:
        self._last_id += 1
        return self._last_id

    def put(self, name: str, entry: IndexedFile, units: Iterable[Unit] = ()) -> None:
        """Record a file, and add to the units that it has."""
        before = len(self._added)
        self._added += units
        if len(self._added) > before:
            self.revision = object()
        entry = entry._replace(units=entry.units + len(self._added) - before)
        if entry != self.files.get(name):
            # By the clock, the number rises even after the file with the highest was removed.
            self._caught_up = max(self._caught_up + 1, time.time_ns())
            row = (_key(name), *entry, self._caught_up)
            self.db.execute("REPLACE INTO files VALUES (?,?,?,?,?,?,?,?,?,?,?)", row)
            self.files[name], self.names[entry.id] = entry, name
            self.damaged.update([name] if entry.damaged else ())
        if len(self._added) > 5000:
            self._flush()

    def remove(self, name: str) -> None:
        if entry := self._drop_entry(name):
            self.remove_units(entry, 0)
            self.db.execute("DELETE FROM files WHERE name = ?", (_key(name),))

    def marks(self, entry: IndexedFile, first: int) -> list[tuple[int, int, int, float | None]]:
        """Return the `start`, `end`, `hash` and `at` of a file's units, from this number on."""
        sql = "SELECT start, end, hash, at FROM units WHERE id >= ? AND id < ? ORDER BY id"
        ids = (entry.first_unit + first, entry.first_unit + entry.units)
        return self.db.execute(sql, ids).fetchall()

    def remove_units(self, entry: IndexedFile, first: int) -> None:
        """Remove a file's units from this number on. `put` or `remove` must follow."""
        self.revision = object()
        ids = (entry.first_unit + first, entry.first_unit + (1 << FILE_SHIFT) - 1)
        gone: Counter[str] = Counter()
        postings = _postings(self.select("WHERE id BETWEEN ? AND ?", *ids), gone)
        sql = "INSERT INTO search(search, rowid, terms) VALUES ('delete', ?, ?)"
        self.db.executemany(sql, postings)
        self._counts.subtract(gone)
        self.db.execute("DELETE FROM units WHERE id BETWEEN ? AND ?", ids)

    def scrub(self, *, is_thorough: bool) -> None:
        """Remove what is left of deleted units, which full-text search keeps until it merges.

        A unit's terms are deleted by what its row says, so a damaged row leaves some behind. With
        `is_thorough`, the terms of all units are therefore written anew, which takes far longer.
        """
        self._flush()
        sql = f"SELECT id >> {FILE_SHIFT} AS file, count(*) FROM units GROUP BY file"
        sizes = {entry.id: entry.units for entry in self.files.values() if entry.units}
        counted = self.counts([UNITS]).get(UNITS, 0)
        if dict(self.db.execute(sql)) != sizes or counted != sum(sizes.values()):
            raise Contradiction("Terms may be left of a unit that is lost.")
        if is_thorough:
            self.db.execute("INSERT INTO search(search) VALUES ('delete-all')")
            self.db.execute("DELETE FROM counts")
            self._add_terms(self.select(""))
        self.db.execute("INSERT INTO search(search) VALUES ('optimize')")

    def move_to(self, position: Position) -> None:
        values = (*position.feed, position.last_change, *position.space)
        self.db.execute("REPLACE INTO position VALUES (1, ?, ?, ?, ?, ?)", values)
        self.position = position

    def counts(self, terms: Collection[str]) -> dict[str, int]:
        """Return in how many units each term is. Terms in none are left out."""
        sql = "SELECT term, count FROM json_each(?) CROSS JOIN counts ON term = value AND count > 0"
        return dict(self.db.execute(sql, (json.dumps(list(terms)),)))

    def counts_like(self, start: str, limit: int, glob: str = "*") -> dict[str, int]:
        """Return the counts of some of the terms that have this start, and fit a pattern."""
        sql = "SELECT term, count FROM counts WHERE term >= ? AND term < ? AND count > 0"
        values = (start, start + "\uffff", glob, limit)
        return dict(self.db.execute(f"{sql} AND +term GLOB ? LIMIT ?", values))

    def naming(self, spans: Iterable[Days], limit: int) -> list[int]:
        """Return the ids of some units that name any of these days, by the earliest day."""
        sql = "SELECT term FROM counts WHERE term BETWEEN ? AND ? AND length(term) = 10 LIMIT ?"
        ids: dict[int, None] = {}
        for span in spans:
            for (term,) in self.db.execute(sql, (*map(day_term, span), limit)).fetchall():
                ids |= dict.fromkeys(row >> 2 for row in self.postings([term], limit - len(ids)))
                if len(ids) >= limit:
                    return list(ids)
        return list(ids)

    def postings(
        self, terms: Iterable[str], limit: int = -1, where: str = "", operator: str = "AND"
    ) -> list[int]:
        """Return the rows of `search` that have all the terms, or with a limit the newest.

        `where` is a condition on the columns of `units`. With "OR", any one term is enough.
        """
        sql = "SELECT search.rowid AS n FROM search"
        if where:
            sql += " CROSS JOIN units ON id = search.rowid >> 2"
        sql += f" WHERE search MATCH ? AND {where or 1}"
        if limit >= 0:
            sql += f" ORDER BY search.rowid DESC LIMIT {limit}"
        match = f" {operator} ".join(f'"{term}"' for term in terms)
        # One string of numbers is read several times as fast as a row for each.
        numbers = self.value(f"SELECT json_group_array(n) FROM ({sql})", match)
        rows: list[int] = json.loads(str(numbers))
        return rows

    def select(self, clauses: str, *values: object) -> list[Unit]:
        """Return the units that some SQL picks, such as "WHERE role = 'person' LIMIT 5"."""
        return list(map(Unit._make, self.db.execute(f"SELECT * FROM units {clauses}", values)))

    def units(self, ids: Iterable[int], clauses: str = "") -> dict[int, Unit]:
        """Return those of these units that exist, by their ids. `clauses` may narrow them."""
        sql = f"WHERE id IN (SELECT value FROM json_each(?)) {clauses}"
        return {unit[0]: unit for unit in self.select(sql, json.dumps(list(ids)))}

    def places(self, ids: Iterable[int], clauses: str = "") -> list[UnitPlace]:
        """Return the same units as `units` does, each with its file."""
        units = self.units(ids, clauses).values()
        return [UnitPlace(self.part, self.names[unit.id >> FILE_SHIFT], unit) for unit in units]

    def repeats(self, where: str) -> list[tuple[int, int, int, str | None, str | None]]:
        """Return the id, variant, shape, speaker and role of these units, newest first."""
        sql = f"SELECT id, variant, shape, speaker, role FROM units WHERE {where}"
        return self.db.execute(f"{sql} ORDER BY +at DESC, id DESC").fetchall()

    def longest(self, where: str, limit: int) -> list[int]:
        """Return the ids of the longest units that meet a condition."""
        sql = f"SELECT id, length FROM units WHERE {where} LIMIT {20 * limit}"
        rows = self.db.execute(f"SELECT id FROM ({sql}) ORDER BY length DESC LIMIT {limit}")
        return [id_ for (id_,) in rows]

    def _flush(self) -> None:
        """Write the units that were added, and the changes to the counts, in a few statements."""
        added, self._added = sorted(self._added), []
        self.db.executemany("INSERT INTO units VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)", added)
        self._add_terms(added)

    def _add_terms(self, units: Sequence[Unit]) -> None:
        postings = _postings(units, self._counts)
        self.db.executemany("INSERT INTO search(rowid, terms) VALUES (?, ?)", postings)
        counts, self._counts = self._counts, Counter()
        self.db.executemany(
            "INSERT INTO counts VALUES (?, ?)"
            " ON CONFLICT(term) DO UPDATE SET count = count + excluded.count",
            sorted(item for item in counts.items() if item[1]),
        )
        emptied = [(term,) for term, change in counts.items() if change < 0]
        self.db.executemany("DELETE FROM counts WHERE term = ? AND count <= 0", emptied)


def _postings(units: Sequence[Unit], counts: Counter[str]) -> list[tuple[int, str]]:
    """Return the rows of `search` for these units, and add their terms to `counts`."""
    rows = []
    terms: list[str] = []
    for unit in units:
        text, length = f"{unit.said} {unit.asked} {unit.context} {unit.implied}", unit.length
        rows.append((unit.id << 2 | (length > 8) + (length > 20) + (length > 2 * LONG), text))
        terms += set(text.split())
    counts.update(terms)
    counts[UNITS] += len(units)
    counts[LENGTH] += sum(min(unit.length, LONG) for unit in units)
    for (speaker, role), count in Counter((unit.speaker, unit.role) for unit in units).items():
        if speaker:
            counts[SPEAKER + speaker[:200]] += count
            # An agent called "support" must not take that word out of every question.
            if not speaker.islower() or (role == "person" and speaker != "owner"):
                counts.update({NAMED + term: count for term in name_terms(speaker)})
    return rows


def _key(name: str) -> bytes:
    """Return a file's name as it is stored. It may have bytes that SQLite would refuse as text."""
    return name.encode("utf-8", "surrogatepass")


def _name(key: bytes) -> str:
    return str(key, "utf-8", "surrogatepass")


def name_terms(speaker: str) -> list[str]:
    """Return the terms by which a query names a speaker: "ann" for "Ann@example.org"."""
    return terms_of(speaker.partition("@")[0][:200])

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
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from .._format.feed import FeedPosition
from .._format.layout import Space
from .._language.dates import Days
from .._language.words import terms_of
from ..storage import Stat
from ..storage._protocol import Listing
from .databases import Contradiction, Database
from .units import FILE_SHIFT, LONG, PASSAGE_BREAK, Mark, Unit, day_term

#: Raise it whenever the schema, or the terms of some text, change.
VERSION = 12
# Beside the terms, the table of counts has these.
UNITS, LENGTH, SPEAKER, NAMED = "=units", "=length", "=speaker ", "=named "
_SITTING_SECONDS = 6 * 3600
#: A model is taken to have so many of its conversation's last messages, whatever else it has.
_ALWAYS_HELD = 20
_VOCABULARY = (
    "CREATE VIRTUAL TABLE IF NOT EXISTS temp.vocabulary USING fts5vocab(main, search, row)"
)
#: Rows that no release would have written.
_MISSHAPEN_ROWS = (
    "files WHERE typeof(name) != 'blob' OR typeof(kind) != 'text' OR typeof(tags) != 'text'"
    " OR typeof(id) != 'integer' OR typeof(size) != 'integer' OR typeof(units) != 'integer'"
    " OR typeof(checksum) != 'integer' OR typeof(damaged) != 'integer'"
    " OR typeof(written) != 'integer' OR min(id, size, checksum, units, damaged) < 0"
    " OR size > 1 << 40",
    "units WHERE typeof(said) != 'text' OR typeof(asked) != 'text' OR typeof(context) != 'text'"
    " OR typeof(length) != 'integer' OR length < 0 OR typeof(traits) != 'integer'"
    " OR typeof(start) != 'integer' OR typeof(at) NOT IN ('real', 'null')"
    " OR typeof(implied) != 'text' OR typeof(shape) != 'integer' OR typeof(variant) != 'integer'"
    " OR typeof(speaker) NOT IN ('text', 'null') OR typeof(role) NOT IN ('text', 'null')",
    "counts WHERE typeof(count) != 'integer'",
    "position WHERE typeof(offset) != 'integer'",
)
#: `Unit._make` without its call into Python. A search makes hundreds of units.
_as_unit: Callable[[Any], Unit] = partial(tuple.__new__, Unit)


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


_as_file: Callable[[Any], IndexedFile] = partial(tuple.__new__, IndexedFile)


class ScanState:
    """What this process knows of the files, beyond what the index stores."""

    def __init__(self) -> None:
        #: The last listing with which the notes were compared, and the notes in it.
        self.listing: Mapping[str, Stat] | None = None
        self.notes: dict[str, str] = {}
        self.notes_key: object = None
        #: The last listing of the transcripts, if the backend keeps that up to date by itself.
        self.transcript_listing: Listing | None = None
        #: The files to look at again, whatever their stamps say.
        self.unsure: set[str] = set()
        self.problems: dict[str, str] = {}
        self.transcripts: set[str] = set()
        self.folder_stamp: int | None = None
        self.swept_at: float | None = None


class Index(Database):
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

    def __init__(self, path: Path | None, copy_of: Path | None = None) -> None:
        super().__init__(path, copy_of)
        self.files: dict[str, IndexedFile] = {}
        self.names: dict[int, str] = {}
        self.position: Position | None = None
        self.progress = ScanState()
        self.damaged: set[str] = set()
        #: Changes whenever the units may have.
        self.revision = object()
        self._loaded: object = None
        #: The highest `written` that `files` reflects.
        self._caught_up = 0
        self._next_id = 1
        self._counts: Counter[str] = Counter()
        self._added: list[Unit] = []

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
                self.progress.unsure |= self._load_since(self._caught_up)
            if self._loaded is None or self.value("SELECT count(*) FROM files") != len(self.files):
                self._load_all()
        self.revision = object()
        self._loaded = version
        return True

    def _load_all(self) -> None:
        self.files, self.names, self.damaged, self._next_id = {}, {}, set(), 1
        self._load_since(0)
        self.progress.listing = self.progress.transcript_listing = None
        self.progress.unsure |= {name for name, entry in self.files.items() if entry.stamp is None}

    def _load_since(self, written: int) -> set[str]:
        """Take in the files that were written after this number, and return their names."""
        rows = self.db.execute("SELECT * FROM files WHERE written > ?", (written,)).fetchall()
        files = {row[0].decode("utf-8", "surrogatepass"): _as_file(row[1:-1]) for row in rows}
        for name in files.keys() & self.files.keys():
            self._drop_entry(name)
        names = {entry.id: name for name, entry in files.items()}
        self.files |= files
        self.names |= names
        self.damaged |= {name for name, entry in files.items() if entry.damaged}
        self._next_id = max(self._next_id, max(names, default=0) + 1)
        self._caught_up = max((row[-1] for row in rows), default=written)
        return set(files)

    def _drop_entry(self, name: str) -> IndexedFile | None:
        if entry := self.files.pop(name, None):
            del self.names[entry.id]
            self.damaged.discard(name)
        return entry

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            with self.transaction("IMMEDIATE"):
                yield
                self._flush()
        except BaseException:
            self._loaded, self._added, self._counts = None, [], Counter()
            self.progress = ScanState()
            raise

    def last_talk(self, without: int | None) -> tuple[float, float] | None:
        """Return when the latest conversation but this one took place, or its last six hours."""
        last = self.db.execute(
            "SELECT id, at FROM units WHERE role IS NOT NULL AND at IS NOT NULL"
            f" AND id >> {FILE_SHIFT} IS NOT ? ORDER BY at DESC LIMIT 1",
            (without,),
        ).fetchone()
        if not last:
            return None
        (first,) = self.db.execute(
            "SELECT min(at) FROM units WHERE id BETWEEN ? AND ? AND at >= ?",
            (last[0] >> FILE_SHIFT << FILE_SHIFT, last[0], last[1] - _SITTING_SECONDS),
        ).fetchone()
        return float(first), float(last[1]) + 1

    def held(self, name: str, held_from: int | None, compacted: int = 0) -> range:
        """Return the ids of the messages that a model still has of its own conversation."""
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

    def latest_of_people(self, count: int) -> list[Unit]:
        """Return what people said last, as far as it is among the newest units."""
        newest = f"SELECT * FROM units ORDER BY at DESC LIMIT {10 * count}"
        rows = self.db.execute(f"SELECT * FROM ({newest}) WHERE role = 'person' LIMIT {count}")
        return list(map(_as_unit, rows))

    def new_id(self) -> int:
        self._next_id += 1
        return self._next_id - 1

    def put(self, name: str, entry: IndexedFile, units: Iterable[Unit] = ()) -> None:
        """Record a file, and add to the units that it has."""
        before = len(self._added)
        self._added += units
        if len(self._added) > before:
            self.revision = object()
        entry = entry._replace(units=entry.units + len(self._added) - before)
        if entry != self.files.get(name):
            key = name.encode("utf-8", "surrogatepass")
            # By the clock, the number rises even after the file with the highest was removed.
            self._caught_up = max(self._caught_up + 1, time.time_ns())
            row = (key, *entry, self._caught_up)
            self.db.execute("REPLACE INTO files VALUES (?,?,?,?,?,?,?,?,?,?,?)", row)
            self.files[name], self.names[entry.id] = entry, name
            self.damaged.update([name] if entry.damaged else ())
        if len(self._added) > 5000:
            self._flush()

    def remove(self, name: str) -> None:
        if entry := self._drop_entry(name):
            self.remove_units(entry, 0)
            key = name.encode("utf-8", "surrogatepass")
            self.db.execute("DELETE FROM files WHERE name = ?", (key,))

    def marks(self, entry: IndexedFile, first: int) -> list[Mark]:
        """Return the marks of a file's units, from this number on."""
        sql = "SELECT start, end, hash FROM units WHERE id >= ? AND id < ? ORDER BY id"
        ids = (entry.first_unit + first, entry.first_unit + entry.units)
        return self.db.execute(sql, ids).fetchall()

    def times(self, entry: IndexedFile, first: int) -> dict[int, float | None]:
        """Return when a file's units were written, by their hashes, from this number on."""
        ids = (entry.first_unit + first, entry.first_unit + entry.units)
        return dict(self.db.execute("SELECT hash, at FROM units WHERE id >= ? AND id < ?", ids))

    def remove_units(self, entry: IndexedFile, first: int) -> None:
        """Remove a file's units from this number on. `put` or `remove` must follow."""
        self.revision = object()
        ids = (entry.first_unit + first, entry.first_unit + (1 << FILE_SHIFT) - 1)
        rows = self.db.execute("SELECT * FROM units WHERE id BETWEEN ? AND ?", ids)
        gone: Counter[str] = Counter()
        postings = _postings(list(map(_as_unit, rows)), gone)
        self.db.executemany(
            "INSERT INTO search(search, rowid, terms) VALUES ('delete', ?, ?)", postings
        )
        self._counts.subtract(gone)
        self.db.execute("DELETE FROM units WHERE id BETWEEN ? AND ?", ids)

    def scrub(self) -> None:
        """Remove what is left of deleted units, which full-text search keeps until it merges."""
        self._flush()
        counted = {self.counts([UNITS]).get(UNITS, 0), self.value("SELECT count(*) FROM units")}
        if counted != {sum(entry.units for entry in self.files.values())}:
            raise Contradiction("Terms may be left of a unit that is lost.")
        self.db.execute("INSERT INTO search(search) VALUES ('optimize')")

    def move_to(self, position: Position) -> None:
        values = (*position.feed, position.last_change, *position.space)
        self.db.execute("REPLACE INTO position VALUES (1, ?, ?, ?, ?, ?)", values)
        self.position = position

    def counts(self, terms: Collection[str]) -> dict[str, int]:
        """Return in how many units each term is. Terms in none are left out."""
        sql = "SELECT term, count FROM counts WHERE count > 0 AND term IN"
        return dict(self.db.execute(f"{sql} ({','.join('?' * len(terms))})", list(terms)))

    def counts_like(self, start: str, limit: int, glob: str = "*") -> dict[str, int]:
        """Return the same for some of the terms that have this start, and fit a pattern."""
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

    def postings(self, terms: Sequence[str], limit: int = -1, where: str = "") -> list[int]:
        """Return the rows of `search` that have all the terms, or with a limit the newest.

        `where` is a condition on the columns of `units`.
        """
        sql = "SELECT search.rowid AS n FROM search"
        if where:
            sql += " CROSS JOIN units ON id = search.rowid >> 2"
        sql += f" WHERE search MATCH ? AND {where or 1}"
        if limit >= 0:
            sql += f" ORDER BY search.rowid DESC LIMIT {limit}"
        match = " AND ".join(f'"{term}"' for term in terms)
        rows: list[int] = json.loads(
            f"[{self.value(f'SELECT group_concat(n) FROM ({sql})', match) or ''}]"
        )
        return rows

    def units(self, ids: Iterable[int]) -> dict[int, Unit]:
        """Return those of these units that exist, by their ids."""
        rows = self.db.execute(f"SELECT * FROM units WHERE id IN ({','.join(map(str, ids))})")
        return {unit[0]: unit for unit in map(_as_unit, rows.fetchall())}

    def newest(self, ids: Iterable[int], limit: int) -> list[Unit]:
        """Return those of these units that were said or written last."""
        sql = f"SELECT * FROM units WHERE id IN ({','.join(map(str, ids))})"
        return list(
            map(_as_unit, self.db.execute(f"{sql} ORDER BY +at DESC, id DESC LIMIT {limit}"))
        )

    def repeats(self, where: str) -> list[tuple[int, int, int, str | None, str | None]]:
        """Return the id, variant, shape, speaker and role of these units, newest first."""
        sql = f"SELECT id, variant, shape, speaker, role FROM units WHERE {where}"
        return self.db.execute(f"{sql} ORDER BY +at DESC, id DESC").fetchall()

    def ids(self, where: str, limit: int) -> list[int]:
        """Return the ids of the longest units that meet a condition."""
        sql = f"SELECT id, length FROM units WHERE {where} LIMIT {20 * limit}"
        rows = self.db.execute(f"SELECT id FROM ({sql}) ORDER BY length DESC LIMIT {limit}")
        return [id_ for (id_,) in rows]

    def _rows_agree(self) -> bool:
        if any(self.value(f"SELECT 1 FROM {rows} LIMIT 1") for rows in _MISSHAPEN_ROWS):
            return False
        units = list(map(_as_unit, self.db.execute("SELECT * FROM units")))
        files = {
            name.decode("utf-8", "surrogatepass"): (id_, count)
            for name, id_, count in self.db.execute("SELECT name, id, units FROM files")
        }
        if Counter(dict(files.values())) != Counter(unit.id >> FILE_SHIFT for unit in units):
            return False
        counts: Counter[str] = Counter()
        rows_by_term: dict[str, list[int]] = {}
        for row, text in _postings(units, counts):
            for term in set(text.split()) - {PASSAGE_BREAK}:
                rows_by_term.setdefault(term, []).append(row)
        if counts != Counter(dict(self.db.execute("SELECT term, count FROM counts"))):
            return False
        self.db.execute(_VOCABULARY)
        stored = self.db.execute("SELECT term FROM temp.vocabulary").fetchall()
        return len(stored) == len(rows_by_term) and all(
            self.postings([term]) == rows for term, rows in rows_by_term.items()
        )

    def _flush(self) -> None:
        added, self._added = sorted(self._added), []
        self.db.executemany("INSERT INTO units VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)", added)
        postings = _postings(added, self._counts)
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


def name_terms(speaker: str) -> list[str]:
    return terms_of(speaker.partition("@")[0][:200])

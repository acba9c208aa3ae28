"""The index of one space: which notes and messages have which terms. It is only a hint."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from hashlib import blake2b
from pathlib import Path
from typing import Any, NamedTuple
from zlib import crc32

from .._format.feed import FeedPosition
from .._format.layout import stem_of
from .._format.transcripts import Message, messages_in
from .._language.words import terms_of
from .._text import frontmatter
from .._text.blocks import Block, lead_ins, parse, without_bullet
from .._text.comments import without_comments
from .._text.expiry import without_mark
from .._text.patterns import pattern
from .._text.pins import without_pin
from ..storage import Stat
from ..storage._listing import Listing
from .databases import Database
from .terms import LONG, PASSAGE_BREAK, Trait, analyse

_MAX_HEADING_CHARS = 1000
_MAX_CONTEXT_TERMS = 40
#: Raise it whenever the schema, or the terms of some text, change.
VERSION = 9
#: A unit's id is its file's, shifted by this much, plus its own number.
FILE_SHIFT = 24
# Beside the terms, the table of counts has these.
UNITS, LENGTH, SPEAKER, NAMED = "=units", "=length", "=speaker ", "=named "
#: A process that is more changes of files behind than this loads the whole list of files again.
_RECENT = 500
_SITTING_SECONDS = 6 * 3600
#: A model is taken to have so many of its conversation's last messages, whatever else it has.
_ALWAYS_HELD = 20
_DATED_KINDS = ("log", "digest")
_STAMP = pattern(r"\A(?:[\[(*_]*(?:\d{4}-\d\d-\d\d|\d\d?:\d\d(?::\d\d)?)[\])*_:,T\s–—-]*)+")
_VOCABULARY = (
    "CREATE VIRTUAL TABLE IF NOT EXISTS temp.vocabulary USING fts5vocab(main, search, row)"
)
#: Rows that no release would have written.
_MISSHAPEN_ROWS = (
    "files WHERE typeof(name) != 'blob' OR typeof(kind) != 'text' OR typeof(tags) != 'text'"
    " OR typeof(id) != 'integer' OR typeof(size) != 'integer' OR typeof(units) != 'integer'"
    " OR typeof(checksum) != 'integer' OR typeof(damaged) != 'integer'"
    " OR min(id, size, checksum, units, damaged) < 0 OR size > 1 << 40",
    "units WHERE typeof(said) != 'text' OR typeof(asked) != 'text' OR typeof(context) != 'text'"
    " OR typeof(length) != 'integer' OR length < 0 OR typeof(traits) != 'integer'"
    " OR typeof(start) != 'integer' OR typeof(at) NOT IN ('real', 'null')"
    " OR typeof(shape) != 'integer' OR typeof(variant) != 'integer'"
    " OR typeof(speaker) NOT IN ('text', 'null') OR typeof(role) NOT IN ('text', 'null')",
    "recent WHERE typeof(name) != 'blob'",
    "counts WHERE typeof(count) != 'integer'",
    "feed WHERE typeof(offset) != 'integer'",
)


class Unit(NamedTuple):
    """A row of the index. It has no text: that is read from the file when it is shown."""

    #: Its file's number, then its own in that file, so that neighbours have adjacent ids.
    id: int
    #: A message's bytes, or a note's lines.
    start: int
    end: int
    #: Of the `wording`, to tell whether the file still has it there.
    digest: int
    at: float | None
    speaker: str | None
    #: None for a note.
    role: str | None
    said: str
    asked: str
    length: int
    traits: int
    #: The terms of its headings and lead-in, and of its file's title and tags.
    context: str
    #: For a message or a log line, hashes of its words without any digits, and without a time at
    #: their start. Unlike terms, they tell "is up" from "is not up". 0 for any other unit.
    shape: int = 0
    variant: int = 0


#: `Unit._make` without its call into Python. A search makes hundreds.
_as_unit: Callable[[Any], Unit] = partial(tuple.__new__, Unit)
#: A unit's `start`, `end` and `digest`, by which it is known again.
Mark = tuple[int, int, int]


def wording(found: Message | Block, name: str) -> str:
    """The unit as a model reads it. `name` is that of its file."""
    if isinstance(found, Message):
        return f"{found.speaker}: {found.text}" if found.speaker else found.text
    headings = " > ".join(map(without_comments, _shortened(found.headings)))
    return f"{headings or stem_of(name)}: {without_comments(found.source)}"


def _shortened(headings: tuple[str, ...]) -> tuple[str, ...]:
    """Each note below a heading repeats it, so a very long one counts only by its start."""
    if sum(map(len, headings)) <= _MAX_HEADING_CHARS:
        return headings
    return tuple(heading[:_MAX_HEADING_CHARS] for heading in headings)


def is_separate(block: Block, kind: str, lead_in: Block | None) -> bool:
    """Whether a note stands alone, as those do that `remember` adds to a topic one by one."""
    return not (block.headings or lead_in or kind in _DATED_KINDS)


def digest_of(words: str) -> int:
    hashed = blake2b(words.encode("utf-8", "replace"), digest_size=8)
    return int.from_bytes(hashed.digest(), signed=True)


def without_stamp(text: str) -> str:
    return _STAMP.sub("", text)


def _repeat_hashes(words: str, *, outside: bool = False) -> tuple[int, int]:
    data = without_stamp(words).encode("utf-8", "replace")
    return crc32(data.translate(None, b"0123456789"), 1 + outside), crc32(data)


def message_units(data: bytes, offset: int, first_id: int) -> Iterator[Unit]:
    for id_, (start, end, message) in enumerate(messages_in(data, offset), first_id):
        at = message.at.timestamp() if message.at else None
        # An imported conversation is found by its title, which its first message carries.
        words = f"{message.title}\n\n{message.text}" if message.title else message.text
        digest, terms = digest_of(wording(message, "")), analyse(words)
        hashes = _repeat_hashes(message.text, outside=message.outside)
        yield Unit(id_, start, end, digest, at, message.speaker, message.role, *terms, "", *hashes)


class NoteFile:
    """The units of a file of notes. The terms of each are worked out only when it is asked for."""

    def __init__(self, name: str, kind: str, text: str) -> None:
        self._name, self._kind = name, kind
        values = frontmatter.split(text)[0]
        self.tags = frontmatter.tags_of(values)
        title = [stem_of(name)] if kind in ("topic", "wiki", "file", "archive") else []
        if values:
            title += [frontmatter.text_value(values, "title") or "", *self.tags]
            title += frontmatter.tags_of({"tags": values.get("aliases")})
        self.title = " ".join(map(without_comments, title))
        self._blocks = parse(text)
        self._findable = list(findable(self._blocks))

    def marks(self, first: int) -> Iterator[Mark]:
        for block in self._findable[first:]:
            yield block.start, block.end, digest_of(wording(block, self._name))

    def units(self, first: int, first_id: int, at: float | None) -> Iterator[Unit]:
        """Those from this number on. `first_id` is that of the file's first."""
        contexts: dict[tuple[str, ...], str] = {}
        leads = lead_ins(self._blocks)
        rest = zip(self._findable[first:], self.marks(first), strict=True)
        for id_, (block, mark) in enumerate(rest, first_id + first):
            lead = leads.get(block.start)
            above = _shortened(block.headings)
            if lead and lead is not block:
                above += (without_bullet(lead.source[:_MAX_HEADING_CHARS]),)
            if (context := contexts.get(above)) is None:
                terms = dict.fromkeys(
                    terms_of(" ".join([self.title, *map(without_comments, above)]))
                )
                context = contexts[above] = " ".join(list(terms)[:_MAX_CONTEXT_TERMS])
            words = description(block) if block.kind == "frontmatter" else block.text
            words = without_pin(without_mark(without_comments(words)))
            said, asked, length, traits = analyse(words)
            if is_separate(block, self._kind, lead):
                traits |= Trait.SEPARATE
            if self._kind not in _DATED_KINDS:
                traits |= Trait.UNDATED
            said = f"{said} {asked}" if asked else said  # nobody answers a note
            hashes = _repeat_hashes(words) if self._kind == "log" else (0, 0)
            yield Unit(id_, *mark, at, None, None, said, "", length, traits, context, *hashes)


def findable(blocks: Sequence[Block]) -> Iterator[Block]:
    """The notes, the headings that have none, and the frontmatter if it has a description."""
    for at, block in enumerate(blocks, 1):
        if block.kind == "heading":
            is_findable = at == len(blocks) or 0 < blocks[at].level <= block.level
        elif block.kind == "frontmatter":
            is_findable = bool(description(block))
        else:
            is_findable = block.kind == "note"
        if is_findable:
            yield block


def description(header: Block) -> str:
    return frontmatter.text_value(frontmatter.split(header.source)[0], "description") or ""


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
    """What this process knows of the files beyond what is stored."""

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
    # Full-text search keeps only which rows have a term; `ranking` does the rest. A row's number
    # there is the unit's id and two bits for its length, so that no row is read to rank seeds.
    SCHEMA = (
        "CREATE TABLE IF NOT EXISTS files(name BLOB PRIMARY KEY, id, kind, stamp, size, checksum,"
        " tail, units, tags, damaged) WITHOUT ROWID",
        "CREATE TABLE IF NOT EXISTS units(id INTEGER PRIMARY KEY, start, end, digest, at, speaker,"
        " role, said, asked, length, traits, context, shape, variant)",
        "CREATE TABLE IF NOT EXISTS recent(number INTEGER PRIMARY KEY, name)",
        "CREATE INDEX IF NOT EXISTS by_time ON units(at)",
        "CREATE TABLE IF NOT EXISTS counts(term TEXT PRIMARY KEY, count) WITHOUT ROWID",
        "CREATE TABLE IF NOT EXISTS feed(only INTEGER PRIMARY KEY, name, offset)",
        "CREATE VIRTUAL TABLE IF NOT EXISTS search USING fts5(terms, content='', columnsize=0,"
        " detail=none, tokenize=ascii)",
    )

    def __init__(self, path: Path | None, copy_of: Path | None = None) -> None:
        super().__init__(path, copy_of)
        self.files: dict[str, IndexedFile] = {}
        self.names: dict[int, str] = {}
        self.position: FeedPosition | None = None
        self.progress = ScanState()
        self.damaged: set[str] = set()
        #: Changes whenever the units may have.
        self.revision = object()
        self._loaded: object = None
        #: The last row of `recent` that `files` reflects, and the names to add to that table.
        self._caught_up = 0
        self._written: list[bytes] = []
        self._next_id = 1
        self._counts: Counter[str] = Counter()
        self._added: list[Unit] = []

    def refresh(self) -> bool:
        """Take in what other connections wrote. Returns whether there was anything."""
        version = self.value("PRAGMA data_version")
        if version == self._loaded:
            return False
        with self.transaction():
            row = self.db.execute("SELECT name, offset FROM feed").fetchone()
            self.position = row and FeedPosition(str(row[0]), abs(int(row[1])))
            if self._loaded is None or not self._load_recent():
                self._load_all()
            self._caught_up = self._last_recent()
        self.revision = object()
        self._loaded = version
        return True

    def _load_recent(self) -> bool:
        """Take in only the files that were written since. False if that is no longer known."""
        sql = "SELECT number, name FROM recent WHERE number > ? ORDER BY number"
        recent = self.db.execute(sql, (self._caught_up,)).fetchall()
        if not recent or recent[0][0] != self._caught_up + 1:
            return False
        names = {key.decode("utf-8", "surrogatepass") for _, key in recent}
        for name in names:
            self._drop_entry(name)
        sql = "SELECT * FROM files WHERE name IN (SELECT name FROM recent WHERE number > ?)"
        self._take_entries(self.db.execute(sql, (self._caught_up,)))
        self.progress.unsure |= names  # the writer may have had an older view of them
        return True

    def _load_all(self) -> None:
        self.files, self.names, self.damaged, self._next_id = {}, {}, set(), 1
        self._take_entries(self.db.execute("SELECT * FROM files"))
        self.progress.listing = self.progress.transcript_listing = None
        self.progress.unsure |= {name for name, entry in self.files.items() if entry.stamp is None}

    def _take_entries(self, rows: Iterable[Any]) -> None:
        files = {row[0].decode("utf-8", "surrogatepass"): _as_file(row[1:]) for row in rows}
        names = {entry.id: name for name, entry in files.items()}
        self.files |= files
        self.names |= names
        self.damaged |= {name for name, entry in files.items() if entry.damaged}
        self._next_id = max(self._next_id, max(names, default=0) + 1)

    def _drop_entry(self, name: str) -> IndexedFile | None:
        if entry := self.files.pop(name, None):
            del self.names[entry.id]
            self.damaged.discard(name)
        return entry

    def _last_recent(self) -> int:
        return int(self.db.execute("SELECT max(number) FROM recent").fetchone()[0] or 0)

    def _announce(self) -> None:
        """Tell other connections which files this one has written."""
        written, self._written = self._written, []
        if written:
            self.db.executemany("INSERT INTO recent(name) VALUES (?)", zip(written))
            self._caught_up = self._last_recent()
            self.db.execute("DELETE FROM recent WHERE number <= ?", (self._caught_up - _RECENT,))

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            with self.transaction("IMMEDIATE"):
                yield
                self._flush()
                self._announce()
        except BaseException:
            self._loaded, self._added, self._written, self._counts = None, [], [], Counter()
            self.progress = ScanState()
            raise

    def last_talk(self, without: int | None) -> tuple[float, float] | None:
        """When the latest conversation but this one took place; of a long one, its last hours."""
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

    def held(self, name: str, held_from: int | None) -> range:
        """The ids of the messages that a model still has of its own conversation's transcript."""
        if not (entry := self.files.get(name)):
            return range(0)
        end = entry.first_unit + entry.units
        first = max(end - _ALWAYS_HELD, entry.first_unit)
        if held_from is not None:
            sql = "SELECT id FROM units WHERE id >= ? AND id < ? AND start < ? ORDER BY id DESC"
            dropped = self.value(f"{sql} LIMIT 1", entry.first_unit, first, held_from)
            first = dropped + 1 if isinstance(dropped, int) else entry.first_unit
        return range(first, end)

    def latest_of_people(self, count: int) -> list[Unit]:
        """What people said last, as far as it is among the newest units."""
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
            self.db.execute("REPLACE INTO files VALUES (?,?,?,?,?,?,?,?,?,?)", (key, *entry))
            self._written.append(key)
            self.files[name], self.names[entry.id] = entry, name
            self.damaged.update([name] if entry.damaged else ())
        if len(self._added) > 5000:
            self._flush()

    def remove(self, name: str) -> None:
        if entry := self._drop_entry(name):
            self._remove_units(entry, 0)
            key = name.encode("utf-8", "surrogatepass")
            self.db.execute("DELETE FROM files WHERE name = ?", (key,))
            self._written.append(key)

    def marks(self, entry: IndexedFile, first: int) -> list[Mark]:
        """Those of a file's units, from this number on."""
        sql = "SELECT start, end, digest FROM units WHERE id >= ? AND id < ? ORDER BY id"
        ids = (entry.first_unit + first, entry.first_unit + entry.units)
        return self.db.execute(sql, ids).fetchall()

    def keep_first(self, entry: IndexedFile, count: int, changed: datetime | None) -> None:
        """Remove a file's units but the first few. `put` must follow.

        Those take the file's new time only if that is on another day, since a query names whole
        days. So a note that is added to a long file does not rewrite all the others' rows.
        """
        self._remove_units(entry, count)
        at = changed.timestamp() if changed else None
        day = changed.replace(hour=0, minute=0, second=0, microsecond=0) if changed else None
        self.db.execute(
            "UPDATE units SET at = ?1 WHERE id >= ?2 AND id < ?3"
            " AND (at BETWEEN ?4 AND ?1) IS NOT 1",
            (at, entry.first_unit, entry.first_unit + count, day and day.timestamp()),
        )

    def _remove_units(self, entry: IndexedFile, first: int) -> None:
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

    def move_to(self, position: FeedPosition) -> None:
        self.db.execute("REPLACE INTO feed VALUES (1, ?, ?)", position)
        self.position = position

    def counts(self, terms: Collection[str]) -> dict[str, int]:
        """In how many units each term is. Those in none are left out."""
        sql = "SELECT term, count FROM counts WHERE count > 0 AND term IN"
        return dict(self.db.execute(f"{sql} ({','.join('?' * len(terms))})", list(terms)))

    def counts_from(self, start: str, limit: int) -> dict[str, int]:
        """The same for some of the terms that have this start."""
        sql = "SELECT term, count FROM counts WHERE term >= ? AND term < ? AND count > 0 LIMIT ?"
        return dict(self.db.execute(sql, (start, start + "\uffff", limit)))

    def postings(self, terms: Sequence[str], limit: int = -1, where: str = "") -> list[int]:
        """The rows of `search` that have all the terms; with a limit, the newest.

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
        """Those that exist."""
        rows = self.db.execute(f"SELECT * FROM units WHERE id IN ({','.join(map(str, ids))})")
        return {unit[0]: unit for unit in map(_as_unit, rows.fetchall())}

    def repeats(self, where: str) -> list[tuple[int, int, int, str | None, str | None]]:
        """The id, variant, shape, speaker and role of these units, newest first."""
        sql = f"SELECT id, variant, shape, speaker, role FROM units WHERE {where}"
        return self.db.execute(f"{sql} ORDER BY +at DESC, id DESC").fetchall()

    def ids(self, where: str, limit: int) -> list[int]:
        """The most substantial of the units that meet a condition."""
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
        self.db.executemany("INSERT INTO units VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?)", added)
        postings = _postings(added, self._counts)
        self.db.executemany("INSERT INTO search(rowid, terms) VALUES (?, ?)", postings)
        counts, self._counts = self._counts, Counter()
        self.db.executemany(
            "INSERT INTO counts VALUES (?, ?) ON CONFLICT(term) DO UPDATE SET count = count + ?2",
            sorted(item for item in counts.items() if item[1]),
        )
        emptied = [(term,) for term, change in counts.items() if change < 0]
        self.db.executemany("DELETE FROM counts WHERE term = ? AND count <= 0", emptied)


def _postings(units: Sequence[Unit], counts: Counter[str]) -> list[tuple[int, str]]:
    """The rows of `search` for these units, which are added to `counts`."""
    rows = []
    terms: list[str] = []
    for unit in units:
        text, length = f"{unit.said} {unit.asked} {unit.context}", unit.length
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

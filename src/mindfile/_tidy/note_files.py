"""Reading and editing the briefing and the topics of one space, as tidy needs to.

`NoteFiles` reads each note together with what gives it its meaning: the headings above it, its
lead-in and its label. `spliced` makes a plan's edits to one file's text. Markdown can change its
sense when a block is taken out or put in, as when a list swallows the indented code after it. So
the result is parsed again, and is refused unless every other block is as it was.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import filterfalse

import attrs

from .._core import state
from .._core.draft import Draft
from .._core.reading import Reading
from .._errors import UnreadableError
from .._format.labels import can_be_labelled, note_label
from .._format.layout import Space, digest, is_overflow, locate, space_of
from .._memory.notes import placed_notes
from .._memory.topic_names import topic_name, topic_path, topic_paths
from .._text.blocks import Block, key_of, lead_ins, notes_in, parse
from .._text.diffs import split_lines, terminated
from .._text.editing import is_pinned, is_unclosed, remove_blocks, replace_note
from .._text.insert import NewNote, Trail, folded_trail, insert_notes, title_depth
from .._text.names import folded
from .operations import Operation
from .wording import gist

#: The link that stands in the briefing for notes which moved to a topic.
POINTER = re.compile(r"See \[[^\n]*\]\([^\s()]+\)")
#: The topic for notes that have no section to name one after.
GENERAL = "notes"
#: That topic, and those that take over when it is full.
_GENERAL_TOPIC = re.compile(rf"{GENERAL}(?:-\d{{1,3}})?", re.IGNORECASE)
_IN_SEQUENCE = re.compile(r"\A(?: {0,3}(?:\d+[.)]\s|```|~~~|[|<])| {4}|\t)|:\s*\Z")


@attrs.frozen(slots=False)
class StoredNote:
    """A note as it is stored now. The rules go by this, never by what a policy says of it."""

    path: str
    block: Block
    id: str
    outside: bool
    #: The headings above it, without the file's title.
    trail: Trail = ()
    #: Those of its headings that came from outside.
    outside_titles: Trail = ()
    #: The line such as `Never do these:` that it stands under, or that it is, and that line's id.
    lead: Block | None = None
    lead_id: str = ""

    @cached_property
    def name(self) -> str:
        """Its file's name in the space, such as `memory/acme.md`."""
        return locate(self.path)[1]

    @cached_property
    def key(self) -> str:
        return self.block.key

    @cached_property
    def gist(self) -> str:
        return gist(self.block.text)

    @cached_property
    def pinned(self) -> bool:
        """Whether the note is pinned by trusted text.

        Text from outside pins nothing, or it could push trusted notes out of the briefing.
        """
        if not (self.outside or self.outside_titles):
            return is_pinned(self.block)
        trusted = tuple(one for one in self.block.headings if one not in self.outside_titles)
        source = "" if self.outside else self.block.source
        return is_pinned(self.block._replace(headings=trusted, source=source))

    @cached_property
    def setting(self) -> tuple[Trail, str]:
        """Its headings and its lead-in, which give its words their meaning in its file."""
        return folded_trail(self.trail), self.lead.key if self.lead else ""

    @property
    def is_in_sequence(self) -> bool:
        """Whether it means something only where it stands: a step, a table, code or a lead-in."""
        return self.lead_id == self.id or bool(_IN_SEQUENCE.search(self.block.source))


#: The notes that were found in a file, by its path, its text and its labelled keys.
_Parsed = dict[tuple[str, str, frozenset[str]], dict[str, StoredNote]]


class NoteFiles:
    """The notes of one space, for the length of one reading."""

    def __init__(self, reading: Reading, space: Space, earlier: NoteFiles | None = None) -> None:
        """A run reads the files anew for each trial, and passes its first reading as `earlier`."""
        reading.refuse_agents("tidy")
        self.reading, self.space = reading, space
        self.settings = reading.settings_for(space)
        self.briefing = reading.briefing(space)
        #: By id, the notes and the lines of logs that a policy was shown, as they were then.
        self.shown: dict[str, StoredNote] = earlier.shown if earlier else {}
        self._parsed: _Parsed = earlier._parsed if earlier else {}
        self._entries: dict[str, dict[str, StoredNote]] = {}
        self._topics: dict[str, str] = {}
        self._synced = state.load(reading, space, "synced")

    def entries(self, path: str) -> dict[str, StoredNote]:
        """Return a file's notes by their ids. Of a log or a digest, those are its lines."""
        if path not in self._entries and self.is_record(path):
            self._entries[path] = {line.id: line for line in self._lines_that_hold(path)}
        elif path not in self._entries:
            seen = path, self.reading.text(path), self.reading.outside_keys(path)
            if seen not in self._parsed:
                self._parsed[seen] = self._read(*seen)
            self._entries[path] = self._parsed[seen]
        return self._entries[path]

    def _read(self, path: str, text: str, keys: frozenset[str]) -> dict[str, StoredNote]:
        blocks = parse(text)
        depth, leads = title_depth(blocks), lead_ins(blocks)
        titles = {b.text for b in blocks if b.level and b.key in keys} if keys else ()
        notes, ids = {}, {}
        for _, block, id_ in placed_notes(self.reading, path):
            ids[block.start], lead = id_, leads.get(block.start)
            outside, trail = bool(keys) and block.key in keys, block.headings[depth:]
            outside_titles = tuple(title for title in block.headings if title in titles)
            lead_id = ids[lead.start] if lead else ""
            notes[id_] = StoredNote(path, block, id_, outside, trail, outside_titles, lead, lead_id)
        return notes

    def show_all(self) -> list[UnreadableError]:
        """Put the notes of the briefing and the topics in `shown`. Return why any is missing."""
        self.shown.update(self.entries(self.briefing))
        errors = []
        for path in self.topic_paths:
            try:
                self.shown.update(self.entries(path))
            except UnreadableError as error:
                errors.append(error)
        return errors

    def find(self, id_: str) -> StoredNote | None:
        """Return a note that a policy was shown as it is stored now, or None if it is gone."""
        try:
            return self.entries(self.shown[id_].path).get(id_) if id_ in self.shown else None
        except UnreadableError:
            return None

    @cached_property
    def topic_paths(self) -> list[str]:
        edited = self.reading.edits if isinstance(self.reading, Draft) else ()
        new = (path for path in edited if self.reading.kind(path) == "topic")
        return sorted(filterfalse(self._is_synced, {*topic_paths(self.reading, self.space), *new}))

    def _is_synced(self, path: str) -> bool:
        """Whether `files.sync` brought the file. Such a copy is searched, and never tidied."""
        return digest(self.space.name(path)) in self._synced

    def is_record(self, path: str) -> bool:
        """Whether this is one of the space's logs or digests."""
        return space_of(path) == self.space and self.reading.kind(path) in ("log", "digest")

    def _lines_that_hold(self, path: str) -> Iterator[StoredNote]:
        """Yield the lines of a log or a digest, without what has been forgotten."""
        reading = self.reading
        given = reading.disclose.file(path, current=True)
        trusted = {b.key for b in parse(reading.text(path))} - reading.outside_keys(path)
        for block in notes_in(given.text):
            # A line that lost a sentence has a new key, which no label names.
            keys = {block.key, *map(key_of, block.headings)}
            outside = reading.is_outside_name(path) or (given.outside and not keys <= trusted)
            yield StoredNote(path, block, digest(f"{path}\n{block.key}")[:10], outside)

    def is_for_leftovers(self, path: str) -> bool:
        """Whether a topic's name says nothing about its notes."""
        name = self.space.name(path)
        return is_overflow(name) or _GENERAL_TOPIC.fullmatch(topic_name(name)) is not None

    def was_moved_by_budget(self, origin: str, note: StoredNote) -> bool:
        """Return whether the budget could have moved this note here from the file `origin`.

        It moves notes only between places in which they mean the same: the briefing, the topics for
        leftovers, and the topic that is named after their section.
        """
        section = note.trail[0] if note.trail else None
        return all(
            path == self.briefing
            or self.is_for_leftovers(path)
            or (section is not None and path == self.topic(section))
            for path in (origin, note.path)
        )

    def is_dismissed(self, operation: Operation, notes: Iterable[StoredNote]) -> bool:
        """Whether a person has rejected an operation of this kind on these notes."""
        hashed = dismissal(type(operation).__name__, (note.block.text for note in notes))
        return hashed.encode() in self._dismissed

    @cached_property
    def _dismissed(self) -> bytes:
        return self.reading.view.read(self.space.data("dismissed")) or b""

    def topic(self, name: str) -> str:
        """Return the path of a topic's file. The briefing's own file name means the briefing."""
        if name not in self._topics:
            path, own = topic_path(self.reading, name, self.space), self.space.name(self.briefing)
            path = self.topic(f"{name} notes") if self._is_synced(path) else path
            is_briefing = folded(name.strip()) == folded(own)
            if name.strip() == own.rsplit(".", 1)[0] and self.reading.file(path) is None:
                is_briefing = True
            self._topics[name] = self.briefing if is_briefing else path
        return self._topics[name]


def dismissal(kind: str, texts: Iterable[str]) -> str:
    """Return the hash that is stored of an operation which a person has rejected."""
    return digest("\n".join(("tidy", kind, *sorted(map(key_of, texts)))))


def write_labelled(draft: Draft, space: Space, path: str, text: str, keys: Collection[str]) -> None:
    """Write a file. Of its new blocks, those with these keys are labelled, and no others."""
    old = draft.text(path)
    draft.write(path, text)
    if keys or draft.labels(space).keys:
        name = space.name(path)
        new = {block.key for block in parse(text) if can_be_labelled(block)}
        new -= {block.key for block in parse(old)}
        draft.label(space, (note_label(name, key) for key in new.intersection(keys)))
        draft.unlabel(space, (note_label(name, key) for key in new.difference(keys)))


@attrs.define
class Edits:
    """All that a plan does to one file. A note is named by the number of its first line."""

    removed: set[int] = attrs.Factory(set)
    #: Those of the removed notes whose headings and rules go too, if nothing is left under them.
    vacating: set[int] = attrs.Factory(set)
    #: The Markdown that takes a note's place.
    replaced: dict[int, str] = attrs.Factory(dict)
    #: Their trails leave out the file's title.
    added: list[NewNote] = attrs.Factory(list)


def source_for(block: Block, words: str) -> str:
    """Return the Markdown of a note that has these words, and this block's bullet."""
    return replace_note(block.source, block._replace(start=0, end=block.end - block.start), words)


def spliced(text: str, edits: Edits) -> str | None:
    """Return the text with the edits made, or None if any block would run into another.

    The text is parsed a fixed number of times, however many edits there are.
    """
    blocks = parse(text)
    gone = edits.removed | {block.start for block in _left_bare(blocks, edits)}
    kept = (block for block in blocks if block.start not in gone)
    expected = [terminated(edits.replaced.get(block.start, block.source)) for block in kept]
    if gone or edits.replaced:
        lines = split_lines(text)
        for block in reversed(blocks):
            if block.start in edits.replaced:
                lines[block.start : block.end] = [edits.replaced[block.start]]
        if len(shifted := parse(text := "".join(lines))) != len(blocks):
            return None
        pairs = zip(blocks, shifted, strict=True)
        text = remove_blocks(text, [new for old, new in pairs if old.start in gone])
        if _sources(text) != expected:
            return None
    return _extended(text, edits.added) if edits.added else text


def _left_bare(blocks: Sequence[Block], edits: Edits) -> Iterator[Block]:
    """Yield the headings and horizontal rules that the vacating notes leave with nothing."""
    gone, vacating = edits.removed, edits.vacating
    depth = title_depth(blocks)
    trails: dict[Block, list[Block]] = {}  # Each heading, with those above it.
    above: list[Block] = []
    notes: set[int] = set()  # The first lines of the notes since the last rule.
    vacated, needed = set[Block](), set[Block]()
    for block in blocks if vacating else ():
        if block.level:
            above = trails[block] = [one for one in above if one.level < block.level] + [block]
        elif block.kind == "rule":
            if notes <= gone and notes & vacating:
                yield block
            notes = set()
        elif block.kind == "note":
            notes.add(block.start)
            if block.start in vacating:
                vacated.update(above[depth:])
            elif block.start not in gone:
                needed.update(above)
    # A heading that stays keeps those above it.
    yield from vacated.difference(needed, *(trails[one] for one in trails.keys() - vacated))


def _extended(text: str, notes: list[NewNote]) -> str | None:
    """Return the text with new notes under their headings, or None if that harms a block."""
    blocks = parse(text)
    title = next(block.headings for block in blocks if block.level) if title_depth(blocks) else ()
    extended = insert_notes(text, (note._replace(trail=title + note.trail) for note in notes))
    is_open = blocks and is_unclosed(blocks[-1].source)
    if is_open and parse(extended)[-1].headings != blocks[-1].headings:
        return None  # A new heading went above the open block, and took it out of its section.
    expected = _sources(text) + [terminated(note.source) for note in notes if note.source]
    return None if Counter(expected) - Counter(_sources(extended)) else extended


def _sources(text: str) -> list[str]:
    return [terminated(block.source) for block in parse(text)]

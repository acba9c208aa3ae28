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

import attrs

from .._core import state
from .._core.draft import Draft
from .._core.reading import Reading
from .._errors import UnreadableError
from .._format.labels import can_be_labelled, note_label
from .._format.layout import Space, digest, is_overflow, space_of
from .._memory.notes import placed_notes
from .._memory.topic_names import topic_name, topic_path, topic_paths
from .._text.blocks import BULLET, Block, key_of, lead_ins, notes_in, parse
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
    #: The line such as `Never do these:` that it stands under, or that it is.
    lead: Block | None = None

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

    @property
    def setting(self) -> tuple[Trail, str]:
        """Its headings and its lead-in, which give its words their meaning in its file."""
        return folded_trail(self.trail), self.lead.key if self.lead else ""

    @property
    def is_in_sequence(self) -> bool:
        """Whether it means something only where it stands: a step, a table, code or a lead-in."""
        return self.lead == self.block or bool(_IN_SEQUENCE.search(self.block.source))


#: The notes that were found in a file, by its path, its text and its labelled keys.
Parsed = dict[tuple[str, str, frozenset[str]], dict[str, StoredNote]]


class NoteFiles:
    """The notes of one space, for the length of one reading."""

    def __init__(self, reading: Reading, space: Space, parsed: Parsed | None = None) -> None:
        """A run reads the files anew for each trial, and shares `parsed` between its readings."""
        reading.refuse_agents("tidy")
        self.reading, self.space = reading, space
        self.settings = reading.settings_for(space)
        self.briefing = reading.briefing(space)
        self._parsed = {} if parsed is None else parsed
        self._entries: dict[str, dict[str, StoredNote]] = {}
        self._labels: dict[str, dict[str, bool]] = {}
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
        return {
            note.id: StoredNote(
                *note,
                bool(keys) and note.block.key in keys,
                note.block.headings[depth:],
                tuple(title for title in note.block.headings if title in titles),
                leads.get(note.block.start),
            )
            for note in placed_notes(self.reading, path)
        }

    def all_notes(self) -> tuple[dict[str, StoredNote], list[UnreadableError]]:
        """Return the notes of the briefing and the topics by id, and why any topic is missing."""
        notes, errors = dict(self.entries(self.briefing)), []
        for path in self.topic_paths:
            try:
                notes |= self.entries(path)
            except UnreadableError as error:
                errors.append(error)
        return notes, errors

    @cached_property
    def topic_paths(self) -> list[str]:
        reading = self.reading
        edited = reading.edits if isinstance(reading, Draft) else ()
        new = (path for path in edited if reading.kind(path) == "topic")
        return sorted(
            p for p in {*topic_paths(reading, self.space), *new} if not self._is_synced(p)
        )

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

    def claim_label(self, path: str, key: str, outside: bool) -> bool:
        """Note that a file is to hold these words, and return False if it cannot.

        A label goes by a note's words, so one file cannot hold the same words both trusted and not.
        """
        if not self.reading.labels(self.space).keys:
            return True
        if path not in self._labels:
            self._labels[path] = {e.key: e.outside for e in self.entries(path).values()}
        return self._labels[path].setdefault(key, outside) == outside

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
    """All that a plan does to one file."""

    removed: list[Block] = attrs.Factory(list)
    #: Those of the removed notes whose headings and rules go too, if nothing is left under them.
    vacating: list[Block] = attrs.Factory(list)
    replaced: list[tuple[Block, str]] = attrs.Factory(list)
    #: Their trails leave out the file's title.
    added: list[NewNote] = attrs.Factory(list)


def source_for(block: Block, words: str) -> str:
    """Return the Markdown of a note that has these words, and this block's bullet."""
    return replace_note(block.source, block._replace(start=0, end=block.end - block.start), words)


def spliced(text: str, edits: Edits) -> str | None:
    """Return the text with the edits made, or None if any block would run into another.

    The time that it takes grows only with the size of the text, however many edits there are.
    """
    blocks = parse(text)
    gone = {block.start for block in (*edits.removed, *_left_bare(blocks, edits))}
    sources = {block.start: source for block, source in edits.replaced}
    expected = [terminated(sources.get(b.start, b.source)) for b in blocks if b.start not in gone]
    if gone or sources:
        text = _replaced(text, edits.replaced)
        if len(shifted := parse(text)) != len(blocks):
            return None
        pairs = zip(blocks, shifted, strict=True)
        text = remove_blocks(text, [new for old, new in pairs if old.start in gone])
        if _sources(text) != expected:
            return None
    return _extended(text, edits.added) if edits.added else text


def _replaced(text: str, replaced: list[tuple[Block, str]]) -> str:
    """Put each source in its block's place. Unless both are list items, blank lines set it off."""
    lines, out, at = split_lines(text), [], 0
    for block, source in sorted(replaced, key=lambda pair: pair[0].start):
        if not BULLET.match(source) or not BULLET.match(block.source):
            if block.start and lines[block.start - 1].strip():
                source = "\n" + source
            if block.end < len(lines) and lines[block.end].strip():
                source += "\n"
        out += [*lines[at : block.start], source]
        at = block.end
    return "".join(out + lines[at:])


def _left_bare(blocks: Sequence[Block], edits: Edits) -> Iterator[Block]:
    """Yield the headings and horizontal rules that the vacating notes leave with nothing."""
    gone, vacating = ({block.start for block in some} for some in (edits.removed, edits.vacating))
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

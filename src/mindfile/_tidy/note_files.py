"""The briefing and the topics of one space, as tidy reads and writes them."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate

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
from .words import gist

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
        """Text from outside pins nothing, or it could push trusted notes out of the briefing."""
        if not (self.outside or self.outside_titles):
            return is_pinned(self.block)
        trusted = tuple(one for one in self.block.headings if one not in self.outside_titles)
        source = "" if self.outside else self.block.source
        return is_pinned(self.block._replace(headings=trusted, source=source))

    @property
    def setting(self) -> tuple[Trail, str]:
        """What gives its words their meaning in its file."""
        return folded_trail(self.trail), self.lead.key if self.lead else ""

    @property
    def is_in_sequence(self) -> bool:
        """A step, a fence, a table or a lead-in means something where it stands."""
        return self.lead == self.block or bool(_IN_SEQUENCE.search(self.block.source))


#: The notes that were found in a file, by its path, its text and its labelled keys.
Parsed = dict[tuple[str, str, frozenset[str]], dict[str, StoredNote]]


class NoteFiles:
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
        """The notes of the briefing and then of each topic, and why some topics are missing."""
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
        """Whether a note that was in the file `origin` would say the same where this one is."""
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
        """Labels go by words, so one file cannot hold the same words both trusted and not."""
        if not self.reading.labels(self.space).keys:
            return True
        if path not in self._labels:
            self._labels[path] = {e.key: e.outside for e in self.entries(path).values()}
        return self._labels[path].setdefault(key, outside) == outside

    def topic(self, name: str) -> str:
        """The file that has this topic. The briefing's own file name means the briefing."""
        if name not in self._topics:
            path, own = topic_path(self.reading, name, self.space), self.space.name(self.briefing)
            path = self.topic(f"{name} notes") if self._is_synced(path) else path
            is_briefing = folded(name.strip()) == folded(own)
            if name.strip() == own.rsplit(".", 1)[0] and self.reading.file(path) is None:
                is_briefing = True
            self._topics[name] = self.briefing if is_briefing else path
        return self._topics[name]


def dismissal(kind: str, texts: Iterable[str]) -> str:
    """What is stored of a rejected operation."""
    return digest("\n".join(("tidy", kind, *sorted(map(key_of, texts)))))


def write_labelled(draft: Draft, space: Space, path: str, text: str, keys: Collection[str]) -> None:
    """Write a file in which, of the new blocks, those with these keys are outside and no others."""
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
    removed: list[Block] = attrs.Factory(list)
    #: Of the removed, those that take along the headings and rules which they leave bare.
    vacating: list[Block] = attrs.Factory(list)
    replaced: list[tuple[Block, str]] = attrs.Factory(list)
    #: Their trails leave out the file's title.
    added: list[NewNote] = attrs.Factory(list)


def source_for(block: Block, words: str) -> str:
    """The Markdown of a note with these words in the place of this one."""
    return replace_note(block.source, block._replace(start=0, end=block.end - block.start), words)


def spliced(text: str, edits: Edits) -> str | None:
    """None if any block would run into another, or be read differently than before."""
    blocks = parse(text)
    removed = [*edits.removed, *_emptied_headings(blocks, edits), *_spare_rules(blocks, edits)]
    gone = {block.start for block in removed}
    sources = {block.start: source for block, source in edits.replaced}
    expected = [terminated(sources.get(b.start, b.source)) for b in blocks if b.start not in gone]
    if removed or sources:
        text = _cut(text, removed, edits.replaced)
        if _sources(text) != expected:
            return None
    return _extended(text, edits.added) if edits.added else text


def _extended(text: str, notes: list[NewNote]) -> str | None:
    blocks = parse(text)
    title = next(block.headings for block in blocks if block.level) if title_depth(blocks) else ()
    extended = insert_notes(text, (note._replace(trail=title + note.trail) for note in notes))
    is_open = blocks and is_unclosed(blocks[-1].source)
    if is_open and parse(extended)[-1].headings != blocks[-1].headings:
        return None  # a new heading went above it, and so took it out of its section
    expected = _sources(text) + [terminated(note.source) for note in notes if note.source]
    return None if Counter(expected) - Counter(_sources(extended)) else extended


def _sources(text: str) -> list[str]:
    return [terminated(block.source) for block in parse(text)]


def _emptied_headings(blocks: Sequence[Block], edits: Edits) -> list[Block]:
    if not edits.vacating:
        return []
    gone, vacating = ({block.start for block in some} for some in (edits.removed, edits.vacating))
    above: list[Block] = []
    left, needed = set[Block](), set[Block]()
    depth = title_depth(blocks)
    for block in blocks:
        if block.level:
            above = [outer for outer in above if outer.level < block.level] + [block]
        elif block.start in vacating:
            left.update(above[depth:])
        elif block.start not in gone and block.kind != "rule":
            needed.update(above)
    for block in blocks:  # a heading that stays keeps those above it
        if block.level:
            above = [outer for outer in above if outer.level < block.level] + [block]
            needed.update(() if block in left else above)
    return list(left - needed)


def _spare_rules(blocks: Sequence[Block], edits: Edits) -> Iterator[Block]:
    """Each horizontal rule that closed off notes which have all left."""
    gone, vacating = ({block.start for block in some} for some in (edits.removed, edits.vacating))
    above: list[int] = []
    for block in blocks if vacating else ():
        if block.kind == "rule":
            if gone.issuperset(above) and not vacating.isdisjoint(above):
                yield block
            above = []
        elif block.kind == "note":
            above.append(block.start)


def _cut(text: str, removed: list[Block], replaced: list[tuple[Block, str]]) -> str:
    lines, out, at = split_lines(text), [], 0
    starts, growth = [], []
    for block, source in sorted(replaced, key=lambda pair: pair[0].start):
        if not BULLET.match(source) or not BULLET.match(block.source):
            if block.start and lines[block.start - 1].strip():
                source = "\n" + source
            if block.end < len(lines) and lines[block.end].strip():
                source += "\n"
        out += [*lines[at : block.start], source]
        at = block.end
        starts.append(block.start)
        growth.append(source.count("\n") - (block.end - block.start))
    shifts = [0, *accumulate(growth)]
    shifted = []
    for block in removed:
        if shift := shifts[bisect_left(starts, block.start)]:
            block = block._replace(start=block.start + shift, end=block.end + shift)
        shifted.append(block)
    return remove_blocks("".join(out + lines[at:]), shifted)

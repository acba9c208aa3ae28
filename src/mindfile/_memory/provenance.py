"""Where a note came from: who wrote it, from which words, and in place of what."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

import attrs

from .._core.access import SHARE
from .._core.history import blame
from .._core.reading import Reading
from .._core.state import conversation_id
from .._errors import UnreadableError
from .._format.layout import Space, digest, locate
from .._format.records import Record
from .._format.retractions import place_of
from .._format.sources import Citation, Sources, replaces_line
from .._format.transcripts import Message, messages_in
from .._public import public
from .._text.blocks import Block, key_of, notes_in
from .._text.quoting import one_line
from .._text.statements import sentence_spans, statement_of
from .conversations import transcript_paths
from .mentions import messages_about
from .notes import Note, describe, find_note, own_words
from .retries import first_attempts
from .topic_names import existing_topic

#: The journal's reasons for a run of learning, and for every accepted proposal.
LEARN = "learn"
ACCEPTED = "accept proposal"
_SAVES_ONE_NOTE = ("remember", "quote the person", ACCEPTED)
_MAX_REWORDINGS = 20


@public
@attrs.frozen(kw_only=True)
class Source:
    """The words in a message that a note came from."""

    quote: str
    #: None for the agent's own conversation.
    conversation: str | None
    message_id: str | None
    at: datetime | None
    speaker: str | None = None
    #: Whether the message is from outside.
    outside: bool = False


@public
@attrs.frozen(kw_only=True)
class Provenance:
    """What `memory.why` says of a note. `str()` gives it in a few lines."""

    note: Note
    #: Who wrote it and when, as `Note` has them.
    by: str | None
    at: datetime | None
    #: The text of the note that it replaced; of several, one on each line.
    replaced: str | None
    #: Oldest first. Empty if a person or the host wrote it, or if its messages are gone.
    sources: tuple[Source, ...]

    def __str__(self) -> str:
        lines = [f"{self.note.text} ({self.note.path}, line {self.note.line})"]
        if self.at:
            lines.append(f"Written by {self.by} on {self.at:%Y-%m-%d %H:%M}.")
        else:
            lines.append("The journal does not say who wrote it.")
        for source in self.sources:
            who = source.speaker or ("outside" if source.outside else "the person")
            where = f" in {source.conversation}" if source.conversation else ""
            when = f" on {source.at:%Y-%m-%d %H:%M}" if source.at else ""
            lines.append(f'From {who}{where}{when}: "{source.quote}"')
        lines += [f'It replaced "{old}".' for old in (self.replaced or "").splitlines()]
        return "\n".join(map(one_line, lines))


class Written(NamedTuple):
    """A note as it was saved, with the record of that change if the journal still has it."""

    name: str
    block: Block
    record: Record | None


class Tracer:
    """Follows the notes of one space back through its journal."""

    def __init__(self, reading: Reading, space: Space) -> None:
        self._reading, self._space = reading, space
        self._changed: dict[str, tuple[list[Block], list[tuple[str, Block]]]] = {}

    @cached_property
    def _sources(self) -> Sources:
        return Sources.load(self._reading.view, self._space, self._reading.store.cache)

    def written(self, name: str, blocks: Sequence[Block], before: str = "") -> list[Written]:
        """`before` is the id of a change: it and later ones are not looked at."""
        history = self._reading.history(self._space)
        authors = blame(history, {name: blocks}, lambda record: not before or record.id < before)
        return [Written(name, block, authors.get((name, block.start))) for block in blocks]

    def replaced(self, note: Written) -> list[Written]:
        if (record := note.record) is None or record.base:
            return []
        added, removed = self._changed_notes(record)
        if record.reason == LEARN:
            stored = self._sources.lines
            removed = [
                one for one in removed if replaces_line(note.block.key, one[1].key) in stored
            ]
        elif len(added) > 1 or record.reason not in _SAVES_ONE_NOTE:
            removed = [one for one in removed if _goes_on_in(one[1], note.block)]
        return [self.written(name, [block], record.id)[0] for name, block in removed]

    def first_wordings(self, note: Written, depth: int = 0) -> list[Written]:
        """The note itself, or those that tidy has reworded or merged into it."""
        is_tidied = note.record is not None and note.record.by == "tidy"
        earlier = self.replaced(note) if is_tidied and depth < _MAX_REWORDINGS else []
        return [first for one in earlier for first in self.first_wordings(one, depth + 1)] or [note]

    def citations(self, note: Written) -> list[Citation]:
        return self._sources.of(note.block.key)

    def sources(self, note: Written) -> list[Source]:
        found: list[Source] = []
        for first in self.first_wordings(note):
            found += self._cited(self.citations(first))
            if first.record and first.record.turn:
                found += self._of_turn(first.record.turn, first.block)
        return sorted(dict.fromkeys(found), key=lambda one: one.at or self._reading.now)

    def _cited(self, citations: Sequence[Citation]) -> Iterator[Source]:
        names = {citation.transcript for citation in citations}
        by_sentence = {(one.place, one.sentence): one for one in citations}
        for path in transcript_paths(self._reading, self._space) if citations else ():
            if digest(self._space.name(path)) in names:
                for _, _, message in messages_in(self._reading.view.read(path) or b""):
                    if quote := _quoted_part(message, by_sentence):
                        yield self._source(path, message, quote)

    def _of_turn(self, turn: str, note: Block) -> Iterator[Source]:
        """The sentences of the turn's message that have the note's words, or else all of it."""
        words = statement_of(own_words(note.text)).words
        for path in transcript_paths(self._reading, self._space):
            with suppress(UnreadableError):
                data = self._reading.view.read(path) or b""
                retries = first_attempts(self._reading, path, data, [turn])
                asked_in = next((first for first in retries if retries[first] == turn), turn)
                for message in messages_about(data, (), [asked_in]):
                    if message.turn == asked_in and message.role != "agent":
                        text = message.text
                        spans = sentence_spans(text)
                        near = [s for s in spans if statement_of(text[s[0] : s[1]]).words & words]
                        start, end = (near or spans)[0][0], (near or spans)[-1][1]
                        yield self._source(path, message, text[start:end].strip())

    def _source(self, path: str, message: Message, quote: str) -> Source:
        return Source(
            quote=quote,
            conversation=conversation_id(self._reading, path),
            message_id=message.id,
            at=message.at,
            speaker=message.speaker,
            outside=message.outside,
        )

    def _changed_notes(self, record: Record) -> tuple[list[Block], list[tuple[str, Block]]]:
        """The notes that a change added and removed, apart from those that it only moved."""
        if record.id not in self._changed:
            before: dict[str, tuple[str, Block]] = {}
            after: dict[str, Block] = {}
            for file in record.files:
                if self._reading.access.kind(self._space, file.name) in ("briefing", "topic"):
                    before |= {n.key: (file.name, n) for n in self._notes(file.name, file.before)}
                    after |= {note.key: note for note in self._notes(file.name, file.after)}
            added = [note for key, note in after.items() if key not in before]
            self._changed[record.id] = added, [v for key, v in before.items() if key not in after]
        return self._changed[record.id]

    def _notes(self, name: str, version: str | None) -> list[Block]:
        file = self._reading.earlier(self._space.path(name), version) if version else None
        return notes_in(file.text) if file else []


def why(reading: Reading, wanted: object, topic: str | None) -> Provenance:
    reading.refuse_agents("ask where a note came from")
    paths = [] if topic is None else [existing_topic(reading, topic)]
    placed = find_note(reading, wanted, paths)[0]
    reading.require(placed.path, SHARE)  # as for the journal
    reading.audit("read", placed.path, why=True)
    space, name = locate(placed.path)
    tracer, (note,) = Tracer(reading, space), describe(reading, [placed])
    (written,) = tracer.written(name, [placed.block])
    may_quote = space.is_memory and reading.access.reads_all(space)
    return Provenance(
        note=note,
        by=note.by,
        at=note.at,
        replaced="\n".join(old.block.text for old in tracer.replaced(written)) or None,
        sources=tuple(tracer.sources(written)) if may_quote else (),
    )


def _goes_on_in(old: Block, new: Block) -> bool:
    before, now = statement_of(old.text).words, statement_of(new.text).words
    return 2 * len(before & now) >= len(before) > 0


def _quoted_part(message: Message, citations: dict[tuple[str, str], Citation]) -> str:
    place, text, edges = place_of(message), message.text, []
    if all(cited != place for cited, _ in citations):
        return ""
    for start, end in sentence_spans(text):
        sentence = text[start:end].strip()
        if citation := citations.get((place, key_of(sentence))):
            start = text.index(sentence, start)
            edges += [start + citation.start, start + (citation.end or len(sentence))]
    return text[min(edges) : max(edges)] if edges else ""

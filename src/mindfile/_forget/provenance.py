"""Where a note came from: who wrote it, from which words, and in place of what.

The author comes from the journal, and the words from the note's recorded sources. Tidy may have
reworded or merged a note since it was saved, so a `Tracer` follows it back to its first wordings.
`memory.why`, forgetting, learning and the report all use that.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

import attrs

from .._core.access import SHARE
from .._core.citations import Said, cited_messages
from .._core.history import blame
from .._core.reading import Reading
from .._core.state import conversation_id
from .._errors import UnreadableError
from .._format.layout import Space, locate
from .._format.records import Record
from .._format.sources import Citation, replaces_line
from .._format.transcripts import messages_in
from .._language.likeness import content_words
from .._memory.conversations import first_attempt, transcript_paths
from .._memory.notes import Note, Placed, describe
from .._memory.sources import sources_among
from .._text.blocks import Block, notes_in
from .._text.quoting import one_line

#: The journal's reasons for a run of learning, and for every accepted proposal.
LEARN = "learn"
ACCEPTED = "accept proposal"
_SAVES_ONE_NOTE = ("remember", "quote the person", ACCEPTED)
_MAX_REWORDINGS = 20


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
        self._records: dict[tuple[str, str], dict[Block, Record | None]] = {}
        self._said: dict[str, list[Said]] = {}

    def written(self, name: str, blocks: Sequence[Block], before: str = "") -> list[Written]:
        """Return the blocks with their records, reading the journal once for all that are new.

        `before` is the id of a change: it and later ones are not looked at.
        """
        known = self._records.setdefault((name, before), {})
        if new := [block for block in blocks if block not in known]:
            history = self._reading.history(self._space)
            authors = blame(history, {name: new}, lambda record: not before or record.id < before)
            known |= {block: authors.get((name, block.start)) for block in new}
        return [Written(name, block, known[block]) for block in blocks]

    def replaced(self, note: Written) -> list[Written]:
        """Return the notes that this one took the place of when it was written.

        Learning records which those are. Any other change that saved several notes at once does
        not, so there an old note counts if the new one has half of its words.
        """
        if (record := note.record) is None or record.base:
            return []
        added, removed = self._changed_notes(record)
        if record.reason == LEARN:
            stored = self._reading.sources(self._space).lines
            removed = [
                one for one in removed if replaces_line(note.block.key, one[1].key) in stored
            ]
        elif len(added) > 1 or record.reason not in _SAVES_ONE_NOTE:
            removed = [one for one in removed if _is_continued_by(one[1], note.block)]
        return [self.written(name, [block], record.id)[0] for name, block in removed]

    def first_wordings(self, note: Written, depth: int = 0) -> list[Written]:
        """Return the notes that tidy reworded or merged into this one, or else this one."""
        is_tidied = note.record is not None and note.record.by == "tidy"
        earlier = self.replaced(note) if is_tidied and depth < _MAX_REWORDINGS else []
        return [first for one in earlier for first in self.first_wordings(one, depth + 1)] or [note]

    def citations(self, note: Written) -> Sequence[Citation]:
        """Return the sources that were recorded for this very wording."""
        return self._reading.sources(self._space).of(note.block.key)

    def citations_of(self, name: str, block: Block) -> Sequence[Citation]:
        """Return a note's sources. Format 1 stored none, so there the journal is used."""
        if cited := self._reading.sources(self._space).of(block.key):
            return cited
        found: list[Citation] = []
        for first in self.first_wordings(self.written(name, [block])[0]):
            found += self.citations(first) or self._of_turn(first)
        return found

    def sources(self, note: Written) -> list[Source]:
        """Return the words that a note came from, oldest first."""
        citations, found = self.citations_of(note.name, note.block), []
        for said in cited_messages(self._reading, self._space, citations):
            if quote := _quoted_part(said, citations):
                message = said.message
                conversation = conversation_id(self._reading, self._space.path(said.name))
                found.append(
                    Source(
                        quote=quote,
                        conversation=conversation,
                        message_id=message.id,
                        at=message.at,
                        speaker=message.speaker,
                        outside=message.outside,
                    )
                )
        return sorted(found, key=lambda one: one.at or self._reading.now)

    def _of_turn(self, note: Written) -> list[Citation]:
        """Choose sources among the messages of the turn that saved a note, in any transcript."""
        record, space = note.record, self._space
        if record is None or record.turn is None or record.outside:
            return []
        for path in transcript_paths(self._reading, space):
            with suppress(UnreadableError):
                if record.turn.encode() in (data := self._reading.view.read(path) or b""):
                    every = self._said_in(space.name(path), data)
                    turn = first_attempt([one.message for one in every], record.turn)
                    asked = [
                        one for one in every if one.message.turn == turn and one.is_the_persons
                    ]
                    return sources_among(note.block, asked, asked)
        return []

    def _said_in(self, name: str, data: bytes) -> list[Said]:
        """Return a transcript's messages. Many notes may come from one, so it is decoded once."""
        if name not in self._said:
            self._said[name] = [Said(name, at, one) for at, _, one in messages_in(data)]
        return self._said[name]

    def _changed_notes(self, record: Record) -> tuple[list[Block], list[tuple[str, Block]]]:
        """Return the notes that a change added and removed, but not those that it only moved."""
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


def why(reading: Reading, placed: Placed) -> Provenance:
    """Return what is known of a note's origin. Only a caller who may see its history can ask."""
    reading.require(placed.path, SHARE)
    reading.audit("read", placed.path, why=True)
    space, name = locate(placed.path)
    tracer, (note,) = Tracer(reading, space), describe(reading, [placed])
    (written,) = tracer.written(name, [placed.block])
    may_quote = space.is_memory and reading.access.reads_all(space)
    sources = tracer.sources(written) if may_quote else []
    if (own := reading.access.own) and own != space == own.base:  # It was saved for everywhere.
        sources += Tracer(reading, own).sources(written)
    return Provenance(
        note=note,
        by=note.by,
        at=note.at,
        replaced="\n".join(old.block.text for old in tracer.replaced(written)) or None,
        sources=tuple(sources),
    )


def _is_continued_by(old: Block, new: Block) -> bool:
    """Return whether the new note has at least half of the old one's words."""
    before, now = content_words(old.text), content_words(new.text)
    return 2 * len(before & now) >= len(before) > 0


def _quoted_part(said: Said, citations: Sequence[Citation]) -> str:
    """Return the message from the start of its first cited words to the end of its last."""
    by_key, text, edges, at = {one.key: one for one in citations}, said.message.text, [], 0
    for sentence in said.sentences:
        at = text.index(sentence.text, at)
        if citation := by_key.get(sentence.key):
            edges += [at + citation.start, at + (citation.end or len(sentence.text))]
        elif citation := by_key.get(sentence.format_1_key):
            start = text.index(sentence.joined)
            edges += [start + citation.start, start + (citation.end or len(sentence.joined))]
    return text[min(edges) : max(edges)] if edges else ""

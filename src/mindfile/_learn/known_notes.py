"""The notes that a new fact is compared with: the trusted ones, and those just removed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

from .._core.note_edits import NOTE_KINDS
from .._core.reading import Reading
from .._core.remarks import REMARK
from .._errors import UnreadableError
from .._format.layout import digest, is_overflow
from .._language.likeness import content_words, with_synonyms
from .._language.words import terms_of
from .._memory.notes import placed_notes
from .._memory.topic_names import topic_name, topic_paths
from .._text.blocks import key_of, without_bullet
from .._text.names import folded

_MAX_SHOWN_CHARS = 4000
MAX_NOTE_CHARS = 400


class KnownNote(NamedTuple):
    id: str
    text: str
    key: str
    words: frozenset[str]
    #: Empty for a fact of this run that is not saved yet, and for a note that was removed.
    path: str = ""
    #: Its topic and its heading, as a prompt may name them.
    place: str = ""
    #: None for a note of the briefing or its overflow.
    topic: str | None = None
    removed_at: datetime | None = None

    @classmethod
    def of_fact(cls, text: str, topic: str | None = None) -> KnownNote:
        return cls(digest(text)[:10], text, key_of(text), content_words(text), topic=topic)

    def may_repeat(self, fact: str, topic: str | None, said_at: datetime | None) -> bool:
        """Return whether a fact could be a repeat of this note, whatever their words mean."""
        if self.removed_at:
            return said_at is not None and self.removed_at > said_at
        # In a client's topic, "Prefers email" is not what it is in the briefing.
        is_elsewhere = self.topic is not None and folded(self.topic) != folded(topic or "")
        return not is_elsewhere or len(content_words(fact)) > 2


def known_notes(reading: Reading) -> Iterator[KnownNote]:
    """Yield the trusted notes of the caller's briefing and topics."""
    for path in [reading.briefing(reading.own), *topic_paths(reading)]:
        name, labelled = reading.own.name(path), frozenset[str]()
        topic = topic_name(name) if reading.kind(path) == "topic" else None
        title = None if reading.is_outside_name(path) else topic
        with suppress(UnreadableError):
            labelled = reading.outside_keys(path)
            for _, block, id_ in placed_notes(reading, path):
                quote = reading.disclose.block(path, block)
                if quote.text and not quote.outside and block.key not in labelled:
                    text = REMARK.sub("", without_bullet(quote.text))
                    place = " > ".join(filter(None, [title, *quote.headings[-1:]]))
                    home = None if is_overflow(name) else topic
                    words = frozenset(terms_of(text))
                    yield KnownNote(id_, text, block.key, words, path, place, home)


def removed_notes(reading: Reading, since: datetime | None) -> Iterator[KnownNote]:
    """Yield the trusted notes that a person or an undo has removed since this time.

    The agent may have saved a fact that the owner then deleted. Learning must not bring it back.
    """
    space, labelled = reading.own, reading.labels(reading.own).keys
    records = reading.history(space).newest_first() if since else ()
    for record in takewhile(lambda one: since is not None and one.at > since, records):
        # What a forget removed is in no prompt. Its sources are hidden, and its words are watched.
        is_forget = any(line.startswith("words ") for line in record.retracted)
        for file in record.files if record.by != "tidy" and not is_forget else ():
            if reading.access.kind(space, file.name) in NOTE_KINDS:
                lines = (line for hunk in file.hunks for line in hunk.lines if line[0] == "-")
                for note in (KnownNote.of_fact(without_bullet(line[1:])) for line in lines):
                    if note.words and note.key not in labelled:
                        yield note._replace(removed_at=record.at)


def nearest(notes: Sequence[KnownNote], said: Iterable[str]) -> list[KnownNote]:
    """Return those that have the rarest of the words said, and then those of the briefing."""
    words = with_synonyms(set(terms_of("\n".join(said))))
    notes = [note for note in notes if not note.removed_at]
    counts = Counter(word for note in notes for word in note.words & words)
    scores = [sum(1 / counts[word] for word in note.words & words) for note in notes]
    chosen, size = [], 0
    wanted = (at for at, note in enumerate(notes) if scores[at] or note.topic is None)
    for at in sorted(wanted, key=lambda at: -scores[at]):
        size += len(notes[at].text[:MAX_NOTE_CHARS]) + len(notes[at].id)
        if size > _MAX_SHOWN_CHARS:
            break
        chosen.append(at)
    return [notes[at] for at in sorted(chosen)]

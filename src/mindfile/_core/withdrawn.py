"""What is shown in place of a sentence that was forgotten or replaced, and catching its repeats.

`_format/retractions.py` says how such sentences are stored, and `_forget` chooses them.

A model that was told a fact still has it in its history after the fact is forgotten, and may say
it again. So for 30 days, in a conversation that began before the forget, each new sentence of the
agent's is hidden if it has half of the fact's words. A conversation that began later cannot have
the fact from its history, and is left alone. The watch ends early if the person states the fact
again, since it is then a new one.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from functools import cache
from itertools import takewhile
from typing import TYPE_CHECKING

from .._errors import UnreadableError
from .._format.layout import CONVERSATIONS, Space, digest, stem_of
from .._format.retractions import (
    Replacement,
    Retractions,
    Sentence,
    Watch,
    rewritten_lines,
    sentences_of_file,
    sentences_of_message,
)
from .._format.transcripts import Message, latest_messages, transcript_name
from .._language.sentences import is_question, sentence_spans
from .._text.blocks import Block, notes_in, squeezed, without_bullet
from .._text.comments import without_comments
from .citations import messages_from, source_in_place_of
from .contents import Contents

if TYPE_CHECKING:
    from .draft import Draft

_MAX_CHARS = 300
_OUTDATED = "[outdated, replaced by: "
_WATCH_SECONDS = 30 * 24 * 3600


def shown_instead(reading: Contents, space: Space, sentence: Sentence) -> str | None:
    """Return None for a sentence that holds, and "" for one that was forgotten.

    One that was replaced is returned together with the note that replaced it.
    """
    retractions = reading.retractions(space)
    if (id_ := retractions.id_of(sentence)) is None:
        return None
    replacement = retractions.fates[id_]
    newer = _newer_text(reading, space, replacement) if replacement else None
    return f"{sentence.text} {_OUTDATED}{newer[:_MAX_CHARS]}]" if newer else ""


def without_outdated(text: str) -> str:
    """Keep only the replacements of outdated sentences, so that no cut can leave one alone."""
    *pieces, last = text.split(f" {_OUTDATED}")
    for at, piece in enumerate(pieces):
        own_start = piece.find("]") + 1 if at else 0  # This is behind the replacement before.
        start = own_start + sentence_spans(piece[own_start:])[-1][0]
        pieces[at] = piece[:start] + "[since changed to: "
    return "".join(pieces) + last


class Repeats:
    """Hides those of a conversation's sentences that repeat a forgotten fact."""

    def __init__(
        self, draft: Draft, space: Space, stem: str | None, retractions: Retractions | None = None
    ) -> None:
        """`stem` names the conversation. If that is not known, every watch applies."""
        self._draft, self._space, self._stem = draft, space, stem
        self._retractions = retractions or draft.retractions(space)
        self._first_message = cache(self._find_first_message)

    def in_text(self, sentences: Iterable[Sentence], turn: str | None, at: datetime) -> int:
        """Hide the repeats among what a model wrote at this time, and return how many there are."""
        retractions, count = self._retractions, 0
        whole = retractions.turns.get(digest(turn)) if turn else None
        watches = [watch for watch in retractions.watched if self.applies(watch, at)]
        for one in sentences if whole or watches else ():
            repeated = (watch.id for watch in watches if watch.is_repeated_in(one.text))
            for id_ in [whole] if whole else repeated:
                self._draft.implied_retractions[self._space].add(one.line(id_))
                count += 1
        return count

    def in_new_messages(self, messages: Iterable[Message]) -> None:
        for message in messages if self._retractions.fates else ():
            if message.role == "agent":
                at = message.at or self._draft.now
                self.in_text(sentences_of_message(message), message.turn, at)
            elif message.role == "person" and not message.outside:
                self.end_watches(one.text for one in sentences_of_message(message))

    def in_old_messages(self, messages: Iterable[Message]) -> None:
        """Look at messages that an import or an undo brings, and that the forget could not see."""
        retractions, answered = self._retractions, set[str]()
        for message in messages if retractions.fates else ():
            is_reply, hidden_by = message.role == "agent", set[str]()
            for one in sentences_of_message(message):
                ids = set(answered if is_reply else ())
                for watch in retractions.watched:
                    is_whole = watch.found_in(one.text) == watch.words
                    if is_whole or (is_reply and watch.is_repeated_in(one.text)):
                        ids.add(watch.id)
                self._draft.implied_retractions[self._space].update(map(one.line, ids))
                hidden_by |= {str(retractions.id_of(one))} if retractions.is_forgotten(one) else ids
            answered = answered if is_reply else hidden_by

    def end_watches(self, sentences: Iterable[str]) -> None:
        """End the watch of each fact that one of these sentences states again."""
        for text in sentences if self._retractions.watched else ():
            for watch in self._retractions.watched if not is_question(text) else ():
                if 4 * len(watch.found_in(text)) >= 3 * len(watch.words):
                    self._draft.retractions_to_drop[self._space].add(watch.line)

    def applies(self, watch: Watch, at: datetime) -> bool:
        """Return whether the model may have had the watched fact in its history at this time."""
        if watch.since is None:
            return True
        if not 0 <= int(at.timestamp()) - watch.since <= _WATCH_SECONDS:
            return False
        if self._stem is None or (first := self._first_message()) is None or first.at is None:
            return True
        # Ids sort by time, so they tell the order of what happened within one second.
        return (int(first.at.timestamp()), (first.turn or " ")[1:]) <= (watch.since, watch.id)

    def _find_first_message(self) -> Message | None:
        name = transcript_name(str(self._stem))
        first = next(messages_from(self._draft.view, self._space, name, 0), None)
        return first.message if first else None


def hide_repeats_since(draft: Draft, space: Space, lines: Collection[str]) -> None:
    """Hide the repeats that were written while a forget was not in force.

    That is the case for a forget that waited for approval, or that was undone and is now redone.
    """
    forget = Retractions(space, "\n".join(lines).encode())
    since = min((watch.since or 0 for watch in forget.watched), default=None)
    if since is None:
        return

    def is_later(at: datetime | None) -> bool:
        return at is not None and at.timestamp() >= since

    for name in draft.children(space.path(CONVERSATIONS)):
        repeats = Repeats(draft, space, stem_of(name), forget)
        for message in _latest(draft, space.path(f"{CONVERSATIONS}/{name}")):
            if not (message.at and is_later(message.at)):
                break
            if message.role == "agent":
                repeats.in_text(sentences_of_message(message), message.turn, message.at)
    repeats = Repeats(draft, space, None, forget)
    for record in takewhile(lambda one: is_later(one.at), draft.history(space).newest_first()):
        for file in record.files if record.turn or record.by == "digest" else ():
            if draft.access.kind(space, file.name) in ("log", "digest"):
                repeats.in_text(sentences_of_file(file.name, file.added), record.turn, record.at)


def _latest(reading: Contents, path: str) -> Iterator[Message]:
    with suppress(UnreadableError):  # Nothing is recalled from such a transcript either.
        yield from (message for _, _, message in latest_messages(reading.view, path))


def _newer_text(reading: Contents, space: Space, replacement: Replacement) -> str | None:
    """Return None if the note is gone. It may have expired, or moved to the archive."""
    places = dict.fromkeys([space, space.base])
    if not (found := next(filter(None, (_find(reading, s, replacement) for s in places)), None)):
        return None
    path, block = found
    if not reading.access.right(path):
        return None
    if block.key in reading.outside_keys(path):
        return source_in_place_of(reading, space, block)
    retractions = reading.retractions(space)

    def unless_retracted(sentence: Sentence) -> str | None:
        return "" if retractions.id_of(sentence) else None

    lines = rewritten_lines(path, without_comments(block.source), unless_retracted)
    return squeezed(without_bullet("".join(lines)))


def _find(reading: Contents, space: Space, wanted: Replacement) -> tuple[str, Block] | None:
    cache, key = reading.store.cache, ("replacement", space, wanted)
    last_change = reading.history(space).last_id
    path, looked_at = cache.get(key) or (None, None)
    if path and (block := _note_in(reading, path, wanted.key)):
        return path, block
    if path is None and looked_at == last_change:
        return None  # Every file was searched, and the library has changed none since.
    names = [
        name
        for name in reading.stats(space)
        if reading.access.kind(space, name) in ("briefing", "topic", "archive")
    ]
    for name in sorted(names, key=lambda name: digest(name) != wanted.name_digest):
        if block := _note_in(reading, space.path(name), wanted.key):
            cache.put(key, (space.path(name), last_change), 200)
            return space.path(name), block
    cache.put(key, (None, last_change), 200)
    return None


def _note_in(reading: Contents, path: str, key: str) -> Block | None:
    with suppress(UnreadableError):
        if file := reading.stored(path):
            return next((note for note in notes_in(file.text) if note.key == key), None)
    return None

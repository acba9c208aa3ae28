"""Hiding what an agent says again after it was forgotten.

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
from itertools import filterfalse, takewhile

from .._errors import UnreadableError
from .._format.layout import CONVERSATIONS, Space, digest, stem_of
from .._format.retractions import (
    Retractions,
    Sentence,
    Watch,
    repeated_in,
    sentences_of_file,
    sentences_of_message,
    sightings,
)
from .._format.transcripts import Message, latest_messages, transcript_name
from .._language.likeness import has_half
from .._language.sentences import is_question
from .citations import messages_from
from .contents import Contents
from .draft import Draft

_WATCH_SECONDS = 30 * 24 * 3600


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
            for id_ in [whole] if whole else repeated_in(watches, one.text):
                self._draft.parts[self._space].implied.add(one.line(id_))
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
                for watch, found in sightings(retractions.watched, one.text):
                    if found == watch.words or (is_reply and has_half(found, watch.words)):
                        ids.add(watch.id)
                self._draft.parts[self._space].implied.update(map(one.line, ids))
                hidden_by |= {str(retractions.id_of(one))} if retractions.is_forgotten(one) else ids
            answered = answered if is_reply else hidden_by

    def end_watches(self, sentences: Iterable[str]) -> None:
        """End the watch of each fact that one of these sentences states again."""
        for text in filterfalse(is_question, sentences) if self._retractions.watched else ():
            for watch, found in sightings(self._retractions.watched, text):
                if 4 * len(found) >= 3 * len(watch.words):
                    self._draft.parts[self._space].dropped.add(watch.line)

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

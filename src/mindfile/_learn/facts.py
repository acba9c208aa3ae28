"""From what the model gave to a fact that is fit to be saved, or to why it is not."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from datetime import date
from typing import NamedTuple

from .._format.transcripts import Message
from .._memory.remember import note_text
from .._text import expiry
from .._text.blocks import squeezed, without_bullet
from .._text.pins import without_pin
from .._text.secrets import find_secrets, mask_secrets
from .._text.statements import is_question, sentences_in
from .evidence import Quote, find_quote, objection, without_name
from .prompt import Candidate
from .results import LearnedFact

_MAX_CHARS = 300
_MAX_TOPIC_CHARS = 60
_MARKUP = re.compile(r"<!--|\A(?:[#>|]|```|~~~)")


class GroundedFact(NamedTuple):
    #: As the note will have it, with its last day and in a channel its speaker.
    text: str
    quote: Quote
    #: The id of the note that it replaces.
    replaces: str | None
    topic: str | None

    def told(self, reason: str | None = None, replaces: str | None = None) -> LearnedFact:
        return LearnedFact(
            text=self.text,
            quote=self.quote.text,
            speaker=self.quote.message.speaker,
            replaces=replaces,
            reason=reason,
        )


class FactChecker(NamedTuple):
    """Checks the facts of one reply."""

    #: Those of the people's messages that the model was shown.
    messages: Sequence[Message]
    retracted: Collection[tuple[str, str]]
    #: The text of each known note, by its id.
    notes: Mapping[str, str]
    today: date
    is_channel: bool

    def check(self, given: Candidate) -> GroundedFact | LearnedFact:
        """The fact, or its refusal."""
        text = squeezed(without_pin(expiry.without_mark(without_bullet(given.text))))
        quotes = find_quote(given.quote or "", self.messages, self.retracted)
        quotes.sort(key=lambda one: not starts_with_name(text, one.message.speaker))
        old = self._id_of(given.replaces)
        until = _last_day(given)
        reason = self._flaw(text, until)
        if not reason and not quotes:
            reason = "its quote is not among the person's own words"
        objections = [reason or self._objection(text, one, old, until) for one in quotes]
        if None not in objections:
            speaker = quotes[0].message.speaker if quotes else None
            said = mask_secrets(text)[:_MAX_CHARS]
            return LearnedFact(
                text=said, quote=given.quote, speaker=speaker, reason=reason or objections[0]
            )
        quote = quotes[objections.index(None)]
        if self.is_channel and not starts_with_name(text, quote.message.speaker):
            text = f"{squeezed(quote.message.speaker or '')[:60]}: {text}"
        is_a_name = given.topic and len(given.topic) <= _MAX_TOPIC_CHARS
        topic = mask_secrets(squeezed(given.topic)) if given.topic and is_a_name else None
        return GroundedFact(note_text(text, until), quote, old, topic)

    def _flaw(self, text: str, until: date | None) -> str | None:
        if not text or len(text) > _MAX_CHARS or _MARKUP.search(text):
            return "it is not one short, plain sentence"
        if any(map(is_question, sentences_in(text))):
            return "it is a question"
        if find_secrets(text):
            return "it holds what looks like a secret"
        return f"it ended on {until}" if until and until < self.today else None

    def _objection(
        self, text: str, quote: Quote, old: str | None, until: date | None
    ) -> str | None:
        speaker = quote.message.speaker
        if self.is_channel and not speaker:
            return "in a channel a fact needs a speaker, and its message has none"
        theirs = [one.text for one in self.messages if one.speaker == speaker]
        return objection(text, quote, "\n".join([*theirs, self.notes.get(old or "", "")]), until)

    def _id_of(self, note: str | None) -> str | None:
        """None too if there is no such note: the fact is no less true, and is simply added."""
        if note is None or note in self.notes:
            return note
        wanted = _loosely(note)
        ids = [
            i
            for i, text in self.notes.items()
            if wanted in (_loosely(text), _loosely(f"{i}: {text}"))
        ]
        return ids[0] if len(ids) == 1 else None


def starts_with_name(text: str, name: str | None) -> bool:
    return without_name(text, name) != text


def _loosely(text: str) -> str:
    return squeezed(without_pin(expiry.without_mark(without_bullet(text)))).casefold().rstrip(".")


def _last_day(given: Candidate) -> date | None:
    """None too for one that is no date: a fact that outlasts its day does less harm than none."""
    return expiry.last_day(f"(until {(given.until or '')[:10]})") or expiry.last_day(given.text)

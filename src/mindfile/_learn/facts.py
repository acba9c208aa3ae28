"""Checking the facts that the model gave. Code checks what it can prove, and the judge the rest.

Code refuses a fact if its quote is not in a person's own message, or if it has a number that nobody
gave. Whether "Do I have diabetes?" states "Has diabetes" is a matter of meaning, so every other
fact is put to the judge, with its message as the evidence. In the same call, the judge is asked
whether a note with much the same words says the fact already.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from typing import NamedTuple

from .._core.citations import PASTED, Said
from .._core.judge import Pair, verdicts
from .._core.scope import Scope
from .._format.layout import Space
from .._format.retractions import Retractions, Sentence, rewritten_message
from .._format.sources import Citation
from .._language.dates import weekday_of
from .._language.likeness import content_words, has_same_words, is_near_twin, with_synonyms
from .._language.numbers import unsaid_numbers
from .._language.sentences import is_question, sentences_in
from .._language.words import is_unspaced
from .._memory.notes import own_words
from .._memory.remember import note_text
from .._text import expiry
from .._text.blocks import squeezed, without_bullet
from .._text.editing import without_pin
from .._text.secrets import find_secrets, mask_secrets
from .progress import LearnedFact
from .prompt import Candidate, KnownNote

_MAX_QUOTE_CHARS = 1000
_MAX_PLACES = 10


class Quote(NamedTuple):
    """Words in a person's message."""

    said: Said
    text: str
    #: The sentences that they are in, each with where they start and end in it.
    parts: tuple[tuple[Sentence, int, int], ...]

    @property
    def sentences(self) -> list[Sentence]:
        return [sentence for sentence, _, _ in self.parts]

    def cited_by(self, note_key: str) -> list[Citation]:
        cite = self.said.cited_by
        return [cite(note_key, one)._replace(start=a, end=b) for one, a, b in self.parts]


def find_quote(words: str, messages: Sequence[Said], retractions: Retractions) -> list[Quote]:
    """Return where the words stand in these messages, newest first, ignoring case and punctuation.

    Code searches for itself, because a model's own citation cannot be trusted.
    """
    tokens = re.findall(r"[^\W_]+", words) if len(words) <= _MAX_QUOTE_CHARS else []
    if not tokens:
        return []
    before = "" if is_unspaced(tokens[0]) else r"(?<![^\W_])"
    after = "" if is_unspaced(tokens[-1][-1]) else r"(?![^\W_])"
    pattern = re.compile(before + r"[\W_]{0,20}".join(tokens) + after, re.IGNORECASE)
    found = []
    for said in reversed(messages):
        for start, end in _own_spans(said.message.text, words, pattern):
            quote = _quote_at(said, start, end)
            if not any(map(retractions.id_of, quote.sentences)):
                found.append(quote)
            if len(found) == _MAX_PLACES:
                return found
    return found


def without_name(fact: str, speaker: str | None) -> str:
    """Return a fact without its speaker's name, if it starts with that."""
    if not speaker:
        return fact
    return re.sub(rf"(?i)\A{re.escape(speaker)}(?:['’]s|:)?(?![\w-])\s*", "", fact)


def starts_with_name(text: str, name: str | None) -> bool:
    return without_name(text, name) != text


def _own_spans(text: str, words: str, pattern: re.Pattern[str]) -> Iterator[tuple[int, int]]:
    """Yield the matches outside quoted and fenced passages, which the person only passed on."""
    for match in pattern.finditer(text):
        start, end = match.span()
        if not any(start < one.end() and one.start() < end for one in PASTED.finditer(text)):
            exact = text.find(words, max(end - len(words), 0), start + len(words))
            yield (start, end) if exact < 0 else (exact, exact + len(words))


def _quote_at(said: Said, start: int, end: int) -> Quote:
    text, parts, at = said.message.text, [], 0
    for sentence in said.sentences:
        at, length = text.index(sentence.text, at), len(sentence.text)
        if start < at + length and at < end:
            parts.append((sentence, max(start - at, 0), min(end - at, length)))
        at += length
    return Quote(said, text[start:end], tuple(parts))


_MAX_CHARS = 300
_MAX_TOPIC_CHARS = 60
_MARKUP = re.compile(r"<!--|\A(?:[#>|]|```|~~~)")
#: The judge sees so many characters on each side of a quote, and so many of each neighbour.
_AROUND_CHARS, _NEIGHBOUR_CHARS = 1000, 300
_MAX_KNOWN, _MAX_TWINS = 5, 2


class GroundedFact(NamedTuple):
    """A fact whose quote has been found in a person's own message."""

    #: The text that its note will have, with its last day, and in a channel with its speaker.
    text: str
    quote: Quote
    #: The note that it replaces, and one that says it already.
    replaces: KnownNote | None
    topic: str | None
    #: Words of the requests that it would matter to.
    useful_for: str = ""
    twin: KnownNote | None = None

    @property
    def at(self) -> datetime | None:
        """When the person said it."""
        return self.quote.said.message.at

    @property
    def speaker(self) -> str | None:
        return self.quote.said.message.speaker

    def told(self, reason: str | None = None, replaces: str | None = None) -> LearnedFact:
        """Return the fact as the caller and the diary are told of it."""
        return LearnedFact(
            text=self.text,
            quote=self.quote.text,
            speaker=self.speaker,
            replaces=replaces,
            reason=reason,
        )


class FactChecker(NamedTuple):
    """Checks the facts of one reply."""

    scope: Scope
    space: Space
    now: datetime
    #: The people's messages that the model was shown.
    messages: Sequence[Said]
    retractions: Retractions
    #: The notes that the model was shown, and all that a fact may repeat.
    shown: Sequence[KnownNote]
    known: Sequence[KnownNote]

    def check(self, given: Sequence[Candidate]) -> list[GroundedFact | LearnedFact]:
        """Return each fact as it may be saved, or else its refusal. It asks the judge once."""
        checked = [self._by_code(one) for one in given]
        facts = [one for one in checked if isinstance(one, GroundedFact)]
        twins = [self._near_twins(fact, facts[:at]) for at, fact in enumerate(facts)]
        pairs = []
        for fact, notes in zip(facts, twins, strict=True):
            claim = expiry.without_mark(fact.text)
            pairs.append(Pair(self._evidence(fact), claim, "message"))
            pairs += [Pair(own_words(note.text), claim, "note") for note in notes]
        answers = iter(verdicts(self.scope, self.space, pairs))
        judged: list[GroundedFact | LearnedFact] = []
        for fact, notes in zip(facts, twins, strict=True):
            is_stated, saying = next(answers), [note for note in notes if next(answers)]
            # A fact of this reply that was refused is no note, and so has no repeats.
            refused = {one.text for one in judged if isinstance(one, LearnedFact)}
            twin = next((note for note in saying if note.path or note.text not in refused), None)
            reason = "the judge finds that the person did not state it"
            judged.append(fact._replace(twin=twin) if is_stated else fact.told(reason))
        return [*(one for one in checked if isinstance(one, LearnedFact)), *judged]

    def _by_code(self, given: Candidate) -> GroundedFact | LearnedFact:
        """Make the checks that need no judge, and return the fact or else its refusal."""
        text = _unmarked(given.text)
        quotes = find_quote(given.quote or "", self.messages, self.retractions)
        # In a channel, several people may have said the same words.
        quote = max(
            quotes, key=lambda q: starts_with_name(text, q.said.message.speaker), default=None
        )
        speaker, until = quote and quote.said.message.speaker, _last_day(given)
        reason = self._flaw(text, until)
        if reason or quote is None or (reason := self._objection(text, speaker)):
            said = mask_secrets(text)[:_MAX_CHARS]
            reason = reason or "its quote is not among the person's own words"
            return LearnedFact(text=said, quote=given.quote, speaker=speaker, reason=reason)
        if self.space.kind == "channel" and not starts_with_name(text, speaker):
            text = f"{squeezed(speaker or '')[:60]}: {text}"
        is_a_name = given.topic and len(given.topic) <= _MAX_TOPIC_CHARS
        topic = mask_secrets(squeezed(given.topic)) if given.topic and is_a_name else None
        return GroundedFact(
            note_text(text, until), quote, self._named(given.replaces), topic, given.useful_for
        )

    def _flaw(self, text: str, until: date | None) -> str | None:
        """Return why a text is unfit to be a note, whoever said it, or None if it is fit."""
        if not text or len(text) > _MAX_CHARS or _MARKUP.search(text):
            return "it is not one short, plain sentence"
        if any(map(is_question, sentences_in(text))):
            return "it is a question"
        if find_secrets(text):
            return "it holds what looks like a secret"
        return f"it ended on {until}" if until and until < self.now.date() else None

    def _objection(self, text: str, speaker: str | None) -> str | None:
        """Return why the messages cannot bear a fact out, or None if they may."""
        if self.space.kind == "channel" and not speaker:
            return "in a channel a fact needs a speaker, and its message has none"
        told = [*(one.message.text for one in self.messages), *(one.text for one in self.shown)]
        if unsaid_numbers(text, "\n".join([*told, speaker or ""])):
            return "it has a number that is in neither the messages nor the notes"
        return None

    def _evidence(self, fact: GroundedFact) -> str:
        """Return the quote's message with its speaker and date, and what helps to understand it."""
        said, words = fact.quote.said, with_synonyms(content_words(fact.text))
        at = self.messages.index(said)
        start = max(said.message.text.find(fact.quote.text) - _AROUND_CHARS, 0)
        end = start + len(fact.quote.text) + 2 * _AROUND_CHARS
        when = fact.at and fact.at.astimezone(self.now.tzinfo)
        day = f" on {weekday_of(when)} {when.date()}" if when else ""
        related = sorted(self.shown, key=lambda note: -len(words & note.words))[:_MAX_KNOWN]
        lines = [f"Known note: {note.text}" for note in related if words & note.words]
        lines += [self._line("Before", one) for one in self.messages[max(at - 1, 0) : at]]
        lines.append(self._line(f"The message{day}", said, start, end))
        lines += [self._line("After", one) for one in self.messages[at + 1 : at + 2]]
        return "\n".join(lines)

    def _line(self, title: str, said: Said, start: int = 0, end: int = _NEIGHBOUR_CHARS) -> str:
        speaker = said.message.speaker
        who = "the person" if speaker in (None, "owner") else squeezed(str(speaker))[:60]
        left = rewritten_message(said.message, lambda s: "" if self.retractions.id_of(s) else None)
        return f"{title}, from {who}: {mask_secrets(left)[start:end]}"

    def _near_twins(self, fact: GroundedFact, earlier: Sequence[GroundedFact]) -> list[KnownNote]:
        """Return the notes that may say the fact in other words. The closest come first."""
        words, replaced = content_words(fact.text), fact.replaces and fact.replaces.text
        pending = [KnownNote.of_fact(one.text, one.topic) for one in earlier]
        near = [
            note
            for note in (*self.known, *pending)
            if note.text != replaced
            and is_near_twin(note.words, words)
            and note.may_repeat(fact.text, fact.topic, fact.at)
        ]
        if any(has_same_words(note.text, fact.text) for note in near):
            return []  # That needs no judge: see `Saving`.
        near = [note for note in near if not unsaid_numbers(fact.text, note.text)]
        return sorted(near, key=lambda note: len(note.words ^ words))[:_MAX_TWINS]

    def _named(self, named: str | None) -> KnownNote | None:
        """Return the one note that the model has named, by its id, its text, or both.

        If there is no such note, the fact is no less true, and is simply added.
        """
        if not named:
            return None
        wanted, notes = _loosely(named), [note for note in self.known if not note.removed_at]
        found = [note for note in notes if note.id == named] or [
            n for n in notes if wanted in (_loosely(n.text), _loosely(f"{n.id}: {n.text}"))
        ]
        return found[0] if len(found) == 1 else None


def _unmarked(text: str) -> str:
    """Return a note's words without a bullet, a pin or an `(until ...)`."""
    return squeezed(without_pin(expiry.without_mark(without_bullet(text))))


def _loosely(text: str) -> str:
    return _unmarked(text).casefold().rstrip(".")


def _last_day(given: Candidate) -> date | None:
    """Return the fact's last day, or None if the model gave none or no valid date.

    A fact that outlasts its day is better than one that is lost.
    """
    return expiry.last_day(f"(until {(given.until or '')[:10]})") or expiry.last_day(given.text)

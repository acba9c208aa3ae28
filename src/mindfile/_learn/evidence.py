"""Checking a fact that the model gave against the words of the person.

The model's own citation is not trusted: the quote is looked for in the messages, and the fact is
then compared with the whole sentences in which it stands. These checks go by words. They catch a
fact that was invented or turned round, but not a joke that was taken in earnest. Those that know
particular words know English ones; the rest work in any language.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from datetime import date
from typing import NamedTuple

from .._format.retractions import Sentence, place_of
from .._format.transcripts import Message
from .._language.dates import weekday_of
from .._memory.quotations import PASTED
from .._text.likeness import meaning_of, subject_of
from .._text.statements import is_negation, is_question, sentence_spans, statement_of, words_in

_MAX_QUOTE_CHARS = 1000
_MAX_PLACES = 10
#: From this many words that the person never used, a fact that has fewer of theirs is refused.
_MANY_WORDS = 4
#: The scripts from Thai on include those that put no space between words.
_FIRST_UNSPACED = "\u0e00"
_NUMBER = re.compile(r"\d+(?:[.:]\d+)*")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3})")
_COUNTS = "one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
#: Where a clause with a subject of its own begins, so that a "not" there is no longer this one's.
_NEW_CLAUSE = re.compile(r"(?i) (?:and|since|as) (?=(?:I|we|my|our|he|she|they)\b)| (?=who\b)")
_AND = re.compile(r"(?i) (?:and|und|et|en|och|og|y|e|и) ")
_ANSWER_NO = re.compile(r"(?i)\Ano[.!] ")
_DATED = re.compile(
    r"(?i)\b(?:year|month|january|february|march|april|may|june|july|august|september|october"
    r"|november|december)\b"
)
_CLAUSE_END = re.compile(r"[,;:.!?] | but ")
_SUPPOSING = re.compile(
    r"(?i)\b(?:what if|suppose|imagine|pretend|let['’]?s say|hypothetically|I wish"
    r"|if (?:I|we) (?:were|was|had|won))\b"
)
_ASKS_FOR = re.compile(r"(?i)\b(?:you|please)\b")
_FIRST_PERSON = re.compile(r"(?i)\b(?:I|we|me|us|my|our)\b")
_POSSESSIVE = re.compile(r"(?i)(?:my|our|the) ")
_THIRD_PERSON = re.compile(r"(?i)\s*(?:he|she|his|her)\b")
#: Words that deny something without being a negation.
_DENYING = words_in(
    ["quit gave left sold ended cancelled off allergic intolerant free anymore enough stop skip"]
)
_RELATIONS = meaning_of(
    "mother father parent sister brother wife husband partner son daughter children baby friend "
    "boss manager colleague neighbour neighbor aunt uncle cousin niece nephew grandmother grandma "
    "girlfriend boyfriend roommate flatmate client dog cat"
).words


class Quote(NamedTuple):
    """Words in a person's message."""

    message: Message
    text: str
    #: The sentences that they are in, each with where they start and end in it.
    parts: tuple[tuple[Sentence, int, int], ...]

    @property
    def sentences(self) -> str:
        return " ".join(sentence.text for sentence, _, _ in self.parts)


def find_quote(
    words: str, messages: Sequence[Message], retracted: Collection[tuple[str, str]]
) -> list[Quote]:
    """Where the words stand, newest first, whatever their case and punctuation."""
    tokens = re.findall(r"[^\W_]+", words) if len(words) <= _MAX_QUOTE_CHARS else []
    if not tokens:
        return []
    before = r"(?<![^\W_])" if tokens[0][0] < _FIRST_UNSPACED else ""
    after = r"(?![^\W_])" if tokens[-1][-1] < _FIRST_UNSPACED else ""
    pattern = re.compile(before + r"[\W_]{0,20}".join(tokens) + after, re.IGNORECASE)
    found = []
    for message in reversed(messages):
        if message.role == "person" and not message.outside:
            for start, end in _own_spans(message.text, words, pattern):
                quote = _quote_at(message, start, end)
                if not any(sentence.key in retracted for sentence, _, _ in quote.parts):
                    found.append(quote)
                if len(found) == _MAX_PLACES:
                    return found
    return found


def objection(fact: str, quote: Quote, elsewhere: str, until: date | None) -> str | None:
    """Why the quote does not bear the fact out, if it does not.

    `elsewhere` is what else may lend the fact a name or a number: the speaker's other messages,
    and the note that it replaces.
    """
    if until:  # the model works that day out, and the note's mark states it anyway
        fact = fact.replace(str(until), "").replace(weekday_of(until), "")
    if (at := quote.message.at) and _DATED.search(quote.sentences):
        # To a date such as "in June", the model may add a year next to that of the message.
        fact = re.sub(rf"\b(?:{at.year - 1}|{at.year}|{at.year + 1})\b(?!-)", "", fact)
    speaker = quote.message.speaker or ""
    fact = without_name(fact, speaker)
    if not words_in([fact]) & words_in([quote.text]):
        return "it shares no telling word with its quote"
    return (
        _added(fact, quote, f"{elsewhere}\n{speaker}")
        or _turned_round(fact, quote)
        or _not_asserted(fact, quote)
        or _of_someone_else(fact, quote)
    )


def without_name(fact: str, speaker: str | None) -> str:
    """A fact without its speaker's name, if it starts with that."""
    if not speaker:
        return fact
    return re.sub(rf"(?i)\A{re.escape(speaker)}(?:['’]s|:)?(?![\w-])\s*", "", fact)


def _own_spans(text: str, words: str, pattern: re.Pattern[str]) -> Iterator[tuple[int, int]]:
    """Not those in a quoted or fenced passage, which the person only passed on."""
    for match in pattern.finditer(text):
        start, end = match.span()
        if not any(start < one.end() and one.start() < end for one in PASTED.finditer(text)):
            exact = text.find(words, max(end - len(words), 0), start + len(words))
            yield (start, end) if exact < 0 else (exact, exact + len(words))


def _quote_at(message: Message, start: int, end: int) -> Quote:
    text, parts = message.text, []
    for first, last in sentence_spans(text):
        sentence = text[first:last].strip()
        at = text.index(sentence, first)
        if sentence and start < at + len(sentence) and at < end:
            inside = max(start - at, 0), min(end - at, len(sentence))
            parts.append((Sentence(place_of(message), sentence), *inside))
    return Quote(message, text[start:end], tuple(parts))


def _added(fact: str, quote: Quote, elsewhere: str) -> str | None:
    claim, here, there = meaning_of(fact), meaning_of(quote.sentences), meaning_of(elsewhere)
    numbers = _numbers(fact)
    if "1" not in _NUMBER.findall(fact):
        numbers = numbers - {"1"}  # spelled out, it is seldom a count: "the red one"
    if _is_new(numbers, _numbers(quote.text), _numbers(quote.sentences), _numbers(elsewhere)):
        return "it has a number that the person did not give for this"
    names = {one for one in claim.names & claim.words if one.isalpha()}
    if claim.subject:
        names.add(claim.subject)
    quoted = {name for name in statement_of(quote.text).names if name.isalpha()}
    if _is_new(names, quoted, here.words, there.words):
        return "it has a name or a subject that the person did not give for this"
    unsaid = claim.words - here.words - there.words
    if len(unsaid) >= _MANY_WORDS and len(unsaid) > len(claim.words & here.words):
        return "most of it is not in what the person said"
    return None


def _is_new(
    used: set[str], quoted: set[str], here: Collection[str], elsewhere: Collection[str]
) -> bool:
    """One from elsewhere may add to those in the quote, but not stand in their place."""
    borrowed = used.difference(here)
    return bool(borrowed.difference(elsewhere) or (borrowed and quoted and not quoted & used))


def _numbers(text: str) -> set[str]:
    numbers = _NUMBER.findall(_THOUSANDS.sub("", text))
    words = re.findall(r"[a-z]+", text.lower())
    counts = (str(_COUNTS.index(word) + 1) for word in words if word in _COUNTS)
    return {*(number.lstrip("0") for number in numbers), *counts}


def _turned_round(fact: str, quote: Quote) -> str | None:
    claim, said = statement_of(fact), statement_of(_with_commas(quote.sentences))
    shared = claim.words & said.words
    affirmed = shared.difference(*said.negations)

    def is_of_something_else(clause: frozenset[str]) -> bool:
        """As the first clause is in "I don't live in Leeds, I moved to York"."""
        return bool(affirmed and clause - claim.words) and len(clause & claim.words) < 2

    denied = [one for one in said.negations if one & shared and not is_of_something_else(one)]
    if len(denied) > len(claim.negations):
        return "it drops a negation that the person's sentence has"
    if claim.negations and not (said.negations or said.words & _DENYING):
        return "it adds a negation that the person's sentence lacks"
    return None


def _with_commas(sentences: str) -> str:
    """With a comma where the reach of a negation ends, as in "I live in Graz, have no car"."""

    def joint(conjunction: re.Match[str]) -> str:
        # A negation that comes last, as in German, may be about all that stands before it.
        following = re.split(r"[.,;!?]", conjunction.string[conjunction.end() :][:100])[0].split()
        return ", " if any(map(is_negation, following[:-1][:3])) else conjunction[0]

    return _AND.sub(joint, _NEW_CLAUSE.sub(", ", _ANSWER_NO.sub("", sentences)))


def _not_asserted(fact: str, quote: Quote) -> str | None:
    first, _, end = quote.parts[0]
    if _SUPPOSING.search(first.text[:end]) and not _SUPPOSING.search(fact):
        return "the person only supposed it"
    is_asked = is_question(quote.sentences) and not _ASKS_FOR.search(quote.sentences)
    if is_asked and words_in([quote.sentences]) <= words_in([fact]):
        return "the person only asked it"
    return None


def _of_someone_else(fact: str, quote: Quote) -> str | None:
    """From "My sister is vegan" must not come "Is vegan"."""
    claim = meaning_of(fact)
    if claim.subject or claim.words & _RELATIONS:
        return None
    clauses = _CLAUSE_END.split(_with_commas(quote.sentences))
    clause = max(clauses, key=lambda one: len(meaning_of(one).words & claim.words))
    subject = subject_of(clause)
    is_named = subject is not None and not _POSSESSIVE.match(clause) and clause[:1].isupper()
    is_someone = is_named or subject in _RELATIONS or _THIRD_PERSON.match(clause)
    names_them = subject in claim.words or (not subject and claim.names - meaning_of(clause).words)
    if is_someone and not (names_them or _FIRST_PERSON.search(clause, 3)):
        return "it does not say whom it is about"
    return None

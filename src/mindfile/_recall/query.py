"""What a question asks for: its terms, the days it names, and whose words it is about."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from datetime import datetime, time, timedelta
from functools import cache
from typing import Literal, NamedTuple

from .._language.dates import Period, period_in
from .._language.detection import read_wording
from .._language.vocabulary import entries, everyday_words
from .._language.words import WORD, fold, is_unspaced, terms_of
from .._text.patterns import pattern
from . import weights
from .terms import Trait

#: Of a longer text, the start and the end are searched for: that is where people ask.
MAX_CHARS = 4000

_POLITE = pattern(
    r"\b(?:(?:can|could|would|will) you|do you (?:know|remember|recall)|(?:tell|remind|show|give"
    r"|help) me|thank you|i (?:wonder|was wondering|forgot|forget))\b"
)
_PRONOUN = pattern(r"\b(?:(i|my|me|mine)|you|your)\b")
_PAST = pattern(r"\b(?:did|was|were|had|said|told|went|have (?:i|we|you)|\w{3,}ed)\b")
_ASKS = pattern(r"\b(?:what|where|which|who|when)\b")
_PERSONAL = pattern(r"\b(?:my|our|we|(?:did|do|have|had|am|was|should) i)\b")
_ASKS_FOR_A_FACT = pattern(r"\b(?:who|when|where|why|which|did|was|were)\b")
_CONTINUES = pattern(r"(?:and|also|what about|how about)\b")
_LAST_TALK = pattern(
    r"\b(?:(?:last|previous) (?:conversation|chat|session)|(?:leave|left) off"
    r"|(?<!the )(?<!'s )last time(?! (?:i|he|she|they|it)\b))\b"
)
_WANTS = {
    Trait.TIME: re.compile(r"^when\b|\bwhen (?:did|was|is|will)|how long|(?:what|which) "
                           r"(?:year|month|day|date|time)"),
    Trait.NUMBER: re.compile(r"\bhow (?:many|much|old|long)\b"),
    Trait.NAME: re.compile(r"^(?:where|who)\b|\b(?:names?|called|city|cities|country|countries)\b"),
}  # fmt: skip
_CLAUSE_BREAK = pattern(r"[.!?,;:]\s| (?:and also|but|because) |[。！？，]")
_NAME_LIKE = pattern(r"(?<=[^.!?\s] )[A-ZА-Я][^\s,.?!]+|\b(?=[\w-]*\d)[a-zA-Z][\w-]+")
_UNSPACED_DATE = pattern(r"(\d ?[日号號일])")


class Query(NamedTuple):
    text: str
    #: By Snowball's name; None if its words do not tell.
    language: str | None
    #: Each term with how much it counts, in the order of the text.
    terms: dict[str, float]
    #: The word, in lower case, that each term comes from. Numbers and pairs of letters have none.
    words: dict[str, str]
    #: Terms that may stand for one of those, each with the one that it stands for.
    related: dict[str, tuple[str, float]]
    #: The terms that only name the period.
    dating: frozenset[str]
    #: The terms written like a name or an identifier.
    names: frozenset[str]
    #: The named period, as pairs of timestamps.
    spans: list[tuple[float, float]]
    #: Whose words "I" or "you" point to.
    role: Literal["person", "agent"] | None
    #: The traits that an answer is likely to have.
    wants: int
    is_about_the_past: bool
    #: Whether its period is that of the conversation before, which only the index knows.
    is_about_last_talk: bool
    is_small_talk: bool
    #: Whether it speaks of the person, and whether it asks who, when, where, why or what was.
    is_personal: bool
    asks_for_a_fact: bool
    #: Whether it has a pronoun such as "she", or starts with "and".
    points_back: bool
    #: The terms that small talk is made of.
    chatter: frozenset[str]
    #: If the text has several clauses, the other terms of each.
    clauses: list[frozenset[str]]
    #: Who asks, if the turn names someone. Otherwise it is the audience's person.
    asker: str | None = None
    #: The terms of words whose spelling was mended. `words` has them as they were typed.
    mended: frozenset[str] = frozenset()
    #: The terms that a follow-up has taken over from the message before.
    carried: frozenset[str] = frozenset()

    def without(self, terms: Iterable[str]) -> str:
        """The text without these terms and without the period's, if that leaves anything."""
        gone = self.dating.union(terms)
        kept = [word for word in self.text.split() if gone.isdisjoint(terms_of(word))]
        return " ".join(kept) if self.terms.keys() - gone else self.text

    def following(self, earlier: Query) -> Query:
        """This query as a follow-up. A name is what a pronoun stands for, so it counts in full."""
        new = earlier.terms.keys() - self.terms.keys() - earlier.chatter - earlier.dating
        shares = {
            term: share if term in earlier.names else share * weights.CARRIED
            for term, share in earlier.terms.items()
            if term in new
        }
        return self._replace(
            terms=self.terms | shares,
            words=earlier.words | self.words,
            names=self.names | (earlier.names & new),
            carried=self.carried | new,
        )


def parse(text: str, now: datetime) -> Query:
    if len(text) > MAX_CHARS:
        text = f"{text[: MAX_CHARS // 2]} {text[-MAX_CHARS // 2 :]}"
    text = " ".join(text.split())
    lower, wording = fold(text), read_wording(text)
    content = _UNSPACED_DATE.sub(r"\1 ", wording.content)
    every = list(dict.fromkeys(terms_of(content) or terms_of(text)))

    is_past = bool(_PAST.search(lower))
    period = period_in(lower, now.date(), wording.language)
    named = lower[period.start : period.end] if period else ""
    if period and named.startswith("on ") and not is_past:
        period, named = None, ""  # "on Friday" may well be the next one
    if last_talk := None if period else _LAST_TALK.search(lower):
        named = last_talk[0]
    is_past = is_past or bool(last_talk) or bool(period and period.looks_back(now.date()))
    dating = frozenset(terms_of(named))

    framing, small_talk = _terms_of(entries("framing")), _terms_of(entries("small talk"))
    names = frozenset(terms_of(" ".join(_NAME_LIKE.findall(text)))) - dating
    kept = [term for term in every if term not in framing or term in names]
    if not kept and not period:
        kept = every
    letters = {letter for term in every if len(term) > 1 and is_unspaced(term) for letter in term}
    terms = {term: weights.LETTER if term in letters else 1.0 for term in kept}

    topical = frozenset(terms) - small_talk - dating
    is_idle = wording.is_small_talk or not (topical - framing)
    # Common words can make a real question: "Where do I work?", "What happened yesterday?"
    is_personal = wording.is_personal or bool(_PERSONAL.search(lower))
    asks_something = bool(_ASKS.search(lower) and every and is_personal)
    if named and is_past:
        asks_something |= bool(_ASKS.search(lower)) or not (small_talk - dating) & set(every)
    pronoun = _PRONOUN.search(_POLITE.sub("", lower))
    clauses = _CLAUSE_BREAK.split(text)
    return Query(
        text=text,
        language=wording.language,
        terms=terms,
        words=_words_by_term(content),
        related={
            other: (term, share)
            for term in terms
            for other, share in _related().get(term, {}).items()
            if other not in terms and term not in names | dating
        },
        dating=dating,
        names=names - small_talk,
        spans=_timestamps(period, now) if period else [],
        role=("person" if pronoun[1] else "agent") if pronoun else None,
        wants=sum(trait for trait, pattern in _WANTS.items() if pattern.search(lower)),
        is_about_the_past=is_past,
        is_about_last_talk=bool(last_talk),
        is_small_talk=is_idle and not asks_something,
        is_personal=is_personal,
        asks_for_a_fact=bool(_ASKS_FOR_A_FACT.search(lower)),
        points_back=wording.points_back or bool(_CONTINUES.match(lower)),
        chatter=small_talk.intersection(terms),
        clauses=[topical.intersection(terms_of(one)) for one in clauses if len(clauses) > 1],
    )


def everyday_terms() -> frozenset[str]:
    return _terms_of(everyday_words())


def _words_by_term(text: str) -> dict[str, str]:
    words = {}
    for word in WORD.findall(text):
        if len(terms := terms_of(word)) == 1:
            words[terms[0]] = word.replace("İ", "i").lower()
    return words


def _timestamps(period: Period, now: datetime) -> list[tuple[float, float]]:
    return [
        (
            datetime.combine(first, time.min, now.tzinfo).timestamp(),
            datetime.combine(last + timedelta(1), time.min, now.tzinfo).timestamp(),
        )
        for first, last in period.spans
    ]


@cache
def _terms_of(words: frozenset[str]) -> frozenset[str]:
    return frozenset(terms_of(" ".join(words)))


@cache
def _related() -> Mapping[str, Mapping[str, float]]:
    related: dict[str, dict[str, float]] = {}
    for group in sorted(entries("kinds") | entries("changes")):
        kind, *members = terms_of(group.replace("/", " "))
        related.setdefault(kind, {}).update(dict.fromkeys(members, weights.MEMBER))
    for group in sorted(entries("synonyms")):
        terms = terms_of(group.replace("/", " "))
        for term in terms:
            related.setdefault(term, {}).update(dict.fromkeys(terms, weights.SYNONYM))
    return related

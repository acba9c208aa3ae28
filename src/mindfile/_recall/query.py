"""What a question asks for: its terms, the days it names, and whose words it is about."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from datetime import datetime, time, timedelta
from functools import cache
from typing import Literal, NamedTuple

from . import lexicon
from .periods import period_in
from .terms import Trait, fold, is_unspaced, terms_of
from .weights import WEIGHTS

#: Of a longer text, the start and the end are searched for: that is where people ask.
MAX_CHARS = 4000

_POLITE = re.compile(
    r"\b(?:(?:can|could|would|will) you|do you (?:know|remember|recall)|(?:tell|remind|show|give"
    r"|help) me|thank you|i (?:wonder|was wondering|forgot|forget))\b"
)
_PRONOUN = re.compile(r"\b(?:(i|my|me|mine)|you|your)\b")
_PAST = re.compile(r"\b(?:did|was|were|had|said|told|went|have (?:i|we|you)|\w{3,}ed)\b")
_LAST_TALK = re.compile(
    r"\b(?:(?:last|previous) (?:conversation|chat|session)|(?:leave|left) off"
    r"|(?<!the )(?<!'s )last time(?! (?:i|he|she|they|it)\b))\b"
)
_WANTS = {
    Trait.TIME: re.compile(r"^when\b|\bwhen (?:did|was|is|will)|how long|(?:what|which) "
                           r"(?:year|month|day|date|time)"),
    Trait.NUMBER: re.compile(r"\bhow (?:many|much|old|long)\b"),
    Trait.NAME: re.compile(r"^(?:where|who)\b|\b(?:names?|called|city|cities|country|countries)\b"),
}  # fmt: skip
_CLAUSE_BREAK = re.compile(r"[.!?,;:]\s| (?:and also|but|because) |[。！？，]")
_NAME_LIKE = re.compile(r"(?<=[^.!?\s] )[A-Z][^\s,.?!]+|\b(?=[\w-]*\d)[^\W\d][\w-]+")


class Query(NamedTuple):
    text: str
    #: Each term with how much it counts, in the order of the text.
    terms: dict[str, float]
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
    #: The terms that small talk is made of.
    chatter: frozenset[str]
    #: If the text has several clauses, the other terms of each.
    clauses: list[frozenset[str]]
    #: Who asks, if the turn names someone. Otherwise it is the audience's person.
    asker: str | None = None

    def without(self, terms: Iterable[str]) -> str:
        """The text without these terms and without the period's, if that leaves anything."""
        gone = self.dating.union(terms)
        kept = [word for word in self.text.split() if gone.isdisjoint(terms_of(word))]
        return " ".join(kept) if self.terms.keys() - gone else self.text


def parse(text: str, now: datetime) -> Query:
    if len(text) > MAX_CHARS:
        text = f"{text[: MAX_CHARS // 2]} {text[-MAX_CHARS // 2 :]}"
    text = " ".join(text.split())
    lower = fold(text)
    every = list(dict.fromkeys(terms_of(_without_particles(text)) or terms_of(text)))
    is_past = bool(_PAST.search(lower))
    period = period_in(lower, now.date())
    named = lower[period.start : period.end] if period else ""
    if period and named.startswith("on ") and not is_past:
        period, named = None, ""  # "on Friday" may well be the next one
    if last_talk := None if period else _LAST_TALK.search(lower):
        named, is_past = last_talk[0], True
    dating = frozenset(terms_of(named))
    framing = _stems(lexicon.FRAMING, True)
    small_talk = _stems(lexicon.SMALL_TALK, all(map(str.isascii, every)))
    names = frozenset(terms_of(" ".join(_NAME_LIKE.findall(text)))) - dating
    kept = [term for term in every if term not in framing or term in names]
    # One letter of a longer run says little by itself.
    letters = {letter for term in every if len(term) > 1 and is_unspaced(term) for letter in term}
    terms = {term: 0.3 if term in letters else 1.0 for term in kept or ([] if period else every)}
    pronoun = _PRONOUN.search(_POLITE.sub("", lower))
    spans = [
        (
            datetime.combine(first, time.min, now.tzinfo).timestamp(),
            datetime.combine(last + timedelta(1), time.min, now.tzinfo).timestamp(),
        )
        for first, last in (period.spans if period else ())
    ]
    related = {
        other: (term, share)
        for term in terms
        for other, share in _related().get(term, {}).items()
        if other not in terms and term not in names | dating
    }
    is_idle = all(term in small_talk or term in framing or term in dating for term in every)
    topical = frozenset(terms) - small_talk - dating
    clauses = _CLAUSE_BREAK.split(text)
    return Query(
        text=text,
        terms=terms,
        related=related,
        dating=dating,
        names=names - small_talk,
        spans=spans,
        role=None if not pronoun else "person" if pronoun[1] else "agent",
        wants=sum(trait for trait, pattern in _WANTS.items() if pattern.search(lower)),
        is_about_the_past=is_past,
        is_about_last_talk=bool(last_talk),
        chatter=small_talk.intersection(terms),
        clauses=[topical.intersection(terms_of(one)) for one in clauses if len(clauses) > 1],
        is_small_talk=is_idle and not _asks_something(lower, bool(named) and is_past, every),
    )


def _asks_something(lower: str, names_past_days: bool, terms: list[str]) -> bool:
    """Whether common words make a real question, as in "Where do I work?"."""
    asks = re.search(r"\b(?:what|where|which|who|when)\b", lower)
    is_personal = re.search(r"\b(?:my|(?:do|did) (?:i|we))\b", lower) and terms
    return bool(asks and (names_past_days or is_personal))


def _without_particles(text: str) -> str:
    if text.isascii():
        return text
    return re.sub("|".join(sorted(lexicon.UNSPACED_STOP, key=lambda w: (-len(w), w))), " ", text)


@cache
def _stems(words: frozenset[str], only_ascii: bool) -> frozenset[str]:
    """Leaving out other scripts spares loading their tables."""
    return frozenset(terms_of(" ".join(word for word in words if word.isascii() or not only_ascii)))


@cache
def _related() -> Mapping[str, Mapping[str, float]]:
    related: dict[str, dict[str, float]] = {}
    for group in sorted(lexicon.KINDS):
        kind, *members = terms_of(group.replace("/", " "))
        related.setdefault(kind, {}).update(dict.fromkeys(members, WEIGHTS.member))
    for group in sorted(lexicon.SYNONYMS):
        terms = terms_of(group.replace("/", " "))
        for term in terms:
            related.setdefault(term, {}).update(dict.fromkeys(terms, WEIGHTS.synonym))
    return related

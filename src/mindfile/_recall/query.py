"""What a message or a query asks for: its terms, the days it names, and whose words it is about.

This file reads only the text. `interpretation.py` then reads it in the light of what is stored.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from datetime import date, datetime, time, timedelta
from functools import cache
from typing import Literal, NamedTuple

from .._language.dates import Days, period_in
from .._language.detection import read_wording
from .._language.vocabulary import entries, everyday_words
from .._language.words import fold, is_unspaced, terms_of, words_in
from .._text.patterns import pattern

#: Of a longer text, only the start and the end are searched for, since that is where people ask.
MAX_CHARS = 4000

# What a term counts for, where one that the query itself has counts for 1.

#: A synonym, such as "bike" for "bicycle". No two words mean quite the same.
_SYNONYM = 0.5
#: A member of a kind, such as "dog" for "pet".
_MEMBER = 0.4
#: In a follow-up, a word of the message before. It tells the subject, but is not what is asked.
_CARRIED = 0.3
#: One letter of a longer Chinese or Korean run, which says little by itself.
_LETTER = 0.3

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
_CLAUSE_BREAK = pattern(r"[.!?,;:]\s| (?:and also|but|because) |[。！？，]")
_NAME_LIKE = pattern(r"(?<=[^.!?\s] )[A-ZА-Я][^\s,.?!]+|\b(?=[\w-]*\d)[a-zA-Z][\w-]+")
_UNSPACED_DATE = pattern(r"(\d ?[日号號일])")


class Query(NamedTuple):
    text: str
    #: Snowball's name for its language, or None if its words do not tell.
    language: str | None
    #: Each term with how much it counts, in the order of the text.
    terms: dict[str, float]
    #: The word, in lower case, that each term comes from. Numbers and pairs of letters have none.
    words: dict[str, str]
    #: Terms that may stand for one of those, each with that one and how much it counts.
    related: dict[str, tuple[str, float]]
    #: The terms that only name the period.
    dating: frozenset[str]
    #: The terms that are written like a name or an identifier.
    names: frozenset[str]
    #: The days that it names. They find the notes and messages that name them too.
    days: list[Days]
    #: The same days as pairs of timestamps, if it asks for what was said or written on them.
    spans: list[tuple[float, float]]
    #: Whose words "I" or "you" point to.
    role: Literal["person", "agent"] | None
    is_about_the_past: bool
    #: Whether its period is that of the conversation before, which only the index knows.
    is_about_last_talk: bool
    is_small_talk: bool
    #: Whether it speaks of the person, as "my" and "did I" do.
    is_personal: bool
    #: Whether it asks who, when, where, why or what was.
    asks_for_a_fact: bool
    #: Whether it has a pronoun such as "she", or starts with "and".
    points_back: bool
    #: The terms of its words of small talk.
    chatter: frozenset[str]
    #: If the text has several clauses, the other terms of each.
    clauses: list[frozenset[str]]
    #: The terms of words whose spelling was mended. `words` has them as they were typed.
    mended: frozenset[str] = frozenset()
    #: The terms that a follow-up has taken over from the messages before it.
    carried: frozenset[str] = frozenset()

    @property
    def has_no_subject(self) -> bool:
        """Whether it is a question in everyday words alone, such as "Which would you choose?"."""
        is_general = everyday_terms().issuperset(self.terms.keys() - self.carried)
        return is_general and "?" in self.text and not (self.is_personal or self.dating)

    def without(self, terms: Iterable[str]) -> str:
        """Return the text without these terms and the period's, if that leaves anything."""
        gone = self.dating.union(terms)
        kept = [word for word in self.text.split() if gone.isdisjoint(terms_of(word))]
        return " ".join(kept) if self.terms.keys() - gone else self.text

    def following(self, earlier: Query, subject: Container[str]) -> Query:
        """Return this query as a follow-up to an earlier message.

        `subject` has the earlier terms that count in full, such as the names that "she" may mean.
        """
        new = earlier.terms.keys() - self.terms.keys() - earlier.chatter - earlier.dating
        shares = {
            term: share if term in subject else share * _CARRIED
            for term, share in earlier.terms.items()
            if term in new
        }
        return self._replace(
            terms=self.terms | shares,
            words=earlier.words | self.words,
            names=self.names | {name for name in earlier.names & new if name in subject},
            carried=self.carried | new,
        )


def parse(text: str, now: datetime) -> Query:
    if len(text) > MAX_CHARS:
        text = f"{text[: MAX_CHARS // 2]} {text[-MAX_CHARS // 2 :]}"
    text = " ".join(text.split())
    lower, wording = fold(text), read_wording(text)
    content = _UNSPACED_DATE.sub(r"\1 ", wording.content)
    every = list(dict.fromkeys(terms_of(content) or terms_of(text)))
    named, days, is_past = _period_of(lower, now.date(), wording.language)
    if last_talk := None if days else _LAST_TALK.search(lower):
        named, is_past = last_talk[0], True
    dating = frozenset(terms_of(named))
    if not is_past:  # "Swimming on Fridays" answers a question about the coming Friday.
        dating -= _terms_of(entries("weekdays"))

    framing, small_talk = _terms_of(entries("framing")), _terms_of(entries("small talk"))
    filler = _terms_of(entries("chat filler")).union(*map(terms_of, wording.pleasantries)) - dating
    names = frozenset(terms_of(" ".join(_NAME_LIKE.findall(text)))) - dating
    kept = [term for term in every if term not in framing or term in names]
    kept = [term for term in kept if term not in filler] or kept
    if not kept and not days:
        kept = every
    letters = {letter for term in every if len(term) > 1 and is_unspaced(term) for letter in term}
    terms = {term: _LETTER if term in letters else 1.0 for term in kept}

    topical = frozenset(terms) - small_talk - filler - dating
    is_idle = wording.is_small_talk or not (topical - framing)
    # Common words can make a real question, such as "Where do I work?" or "What is on tomorrow?".
    is_personal = wording.is_personal or bool(_PERSONAL.search(lower))
    asks_something = bool(_ASKS.search(lower) and every and (is_personal or named))
    if named and (is_past or ("?" in lower and days[0][1] > now.date())):
        asks_something |= (small_talk - dating).isdisjoint(every)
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
        names=names - small_talk - filler,
        days=days,
        spans=[_timestamps(first, last, now) for first, last in days],
        role=("person" if pronoun[1] else "agent") if pronoun else None,
        is_about_the_past=is_past,
        is_about_last_talk=bool(last_talk),
        is_small_talk=is_idle and not asks_something,
        is_personal=is_personal,
        asks_for_a_fact=bool(_ASKS_FOR_A_FACT.search(lower)),
        points_back=wording.points_back or bool(_CONTINUES.match(lower)),
        chatter=small_talk.intersection(every),
        clauses=[topical.intersection(terms_of(one)) for one in clauses if len(clauses) > 1],
    )


def everyday_terms() -> frozenset[str]:
    """Return the terms that any English text may have, and that so tell little about one."""
    return _terms_of(everyday_words())


def _period_of(lower: str, today: date, language: str | None) -> tuple[str, list[Days], bool]:
    """Return the words that name a period, its days, and whether the text is about the past."""
    is_past, period = bool(_PAST.search(lower)), period_in(lower, today, language)
    if not period:
        return "", [], is_past
    is_past = is_past or period.looks_back(today)
    days = [(first, last) for first, last in period.spans if first.year > 1 and last.year < 9999]
    # Without a verb in the past, "on Friday" is the coming one.
    days = days if is_past else sorted(span for span in days if span[1] >= today)
    return (lower[period.start : period.end] if days else ""), days, is_past


def _words_by_term(text: str) -> dict[str, str]:
    words = {}
    for word in words_in(text):
        if len(terms := terms_of(word)) == 1:
            words[terms[0]] = word.replace("İ", "i").lower()
    return words


def _timestamps(first: date, last: date, now: datetime) -> tuple[float, float]:
    start = datetime.combine(first, time.min, now.tzinfo)
    end = datetime.combine(last + timedelta(1), time.min, now.tzinfo)
    return start.timestamp(), end.timestamp()


@cache
def _terms_of(words: frozenset[str]) -> frozenset[str]:
    return frozenset(terms_of(" ".join(words)))


@cache
def _related() -> Mapping[str, Mapping[str, float]]:
    related: dict[str, dict[str, float]] = {}
    for group in sorted(entries("kinds") | entries("changes")):
        kind, *members = terms_of(group.replace("/", " "))
        related.setdefault(kind, {}).update(dict.fromkeys(members, _MEMBER))
    for group in sorted(entries("synonyms")):
        terms = terms_of(group.replace("/", " "))
        for term in terms:
            related.setdefault(term, {}).update(dict.fromkeys(terms, _SYNONYM))
    return related

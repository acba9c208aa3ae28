"""How much each term of a query says, given what all the searched indexes hold."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from math import log
from typing import NamedTuple

from .._format.identity import Audience
from .._language.words import is_unspaced
from . import weights
from .index import LENGTH, NAMED, SPEAKER, UNITS, Unit, name_terms
from .query import Query
from .word_forms import forms_of

_MAX_TERMS = 24
#: Units that a store is taken to have beyond its own, so that in a store of one note the words of
#: that note still count as rare.
_UNSEEN_UNITS = 30


class Term(NamedTuple):
    text: str
    #: The term of the query that it is, or stands for, and how far it does.
    main: str
    share: float


class WeightedQuery(NamedTuple):
    terms: list[Term]
    #: What each of the query's own terms is worth in a note, and in a message.
    in_notes: dict[str, float]
    in_messages: dict[str, float]
    #: The terms that few units have, and those that name a speaker or the agent.
    rare: frozenset[str]
    people: frozenset[str]
    #: What a term is worth that only one unit has.
    rarest: float
    mean_length: float
    #: The term of the first speaker named, or else who "I" or "you" is.
    named: str | None
    speaker: str | None
    role: str | None

    def is_by_another(self, unit: Unit) -> bool:
        """Whether the question is about someone other than who wrote this."""
        if self.named:
            return self.named not in name_terms(unit.speaker or "")
        if self.speaker:
            return unit.speaker != self.speaker
        return self.role is not None and unit.role != self.role


def counted_terms(query: Query, audience: Audience | None) -> list[str]:
    """What `weigh` needs the counts of, apart from other forms of the words."""
    terms = [*query.terms, *query.related, UNITS, LENGTH, SPEAKER + _pointed_at(query, audience)]
    return terms + [NAMED + term for term in query.terms]


def weigh(query: Query, counts: Mapping[str, int], audience: Audience | None) -> WeightedQuery:
    units = counts.get(UNITS, 0)
    forms = forms_of(query, counts)
    related = query.related | forms
    # A word is as common as all its forms together.
    counts = Counter(counts)
    for form, (term, share) in forms.items():
        if share == weights.FORM:
            counts[term] += counts[form]

    def rarity(term: str) -> float:
        """BM25's idf. A term that no unit has is as rare as one that one has."""
        count = min(counts.get(term, 1), units)
        return log(1 + (units + _UNSEEN_UNITS - count + 0.5) / (count + 0.5))

    worth = {term: share * rarity(term) for term, share in query.terms.items()}
    for term in query.terms:
        if term not in counts and is_unspaced(term):
            worth[term] *= weights.UNKNOWN_PAIR
    if len(worth) > _MAX_TERMS:
        best = sorted(worth, key=lambda term: (term in counts, worth[term]))[-_MAX_TERMS:]
        worth = {term: value for term, value in worth.items() if term in best}
    terms = [Term(term, term, 1.0) for term in worth]
    terms += [
        Term(term, main, share * min(rarity(term) / rarity(main), 1))
        for term, (main, share) in related.items()
        if term in counts and main in worth
    ]
    speakers = speakers_named(query, counts)
    shares = dict.fromkeys(query.dating, weights.DATE_WORD)
    if worth.keys() - speakers:
        shares |= dict.fromkeys(speakers, weights.SPEAKER_NAME)
    speaker = _pointed_at(query, audience)
    is_one_of_several = bool(query.asker or (audience and audience.channel))
    return WeightedQuery(
        terms=terms,
        in_notes=worth,
        in_messages={term: value * shares.get(term, 1) for term, value in worth.items()},
        rare=frozenset(term for term in worth if counts.get(term, 0) <= 5 + units / 200),
        people=frozenset([*speakers, *name_terms((audience and audience.agent) or "")]),
        rarest=rarity(""),
        mean_length=max(counts.get(LENGTH, 0) / max(units, 1), 4),
        named=speakers[0] if speakers else None,
        speaker=speaker if SPEAKER + speaker in counts and is_one_of_several else None,
        role=query.role,
    )


def speakers_named(query: Query, counted: Collection[str]) -> list[str]:
    return [term for term in query.terms if NAMED + term in counted]


def _pointed_at(query: Query, audience: Audience | None) -> str:
    if audience is None or query.role is None:
        return ""
    return ((query.asker or audience.speaker) if query.role == "person" else audience.agent) or ""

"""From a message to a query, in the light of the store: its boilerplate is cut off, its typos are
mended, and a follow-up is joined to the message before it."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

from .._core.reading import Reading
from .._format.layout import CONVERSATIONS
from .._language.words import WORD, fold, terms_of
from . import boilerplate, spelling
from .excerpts import Stale, UnitPlace, UnitReader
from .index import NAMED, Index
from .indexer import MESSAGE, IndexPart
from .indexes import Indexes
from .query import MAX_CHARS, Query, parse
from .request import SearchRequest
from .term_weights import counted_terms
from .weights import FORM
from .word_forms import forms_of, nearby_counts

T = TypeVar("T")

#: A message with more unknown words is about something new, and not full of typos.
_MAX_TYPOS = 3
#: A message with more terms than this stands by itself, even with a pronoun in it.
_MAX_FOLLOW_UP_TERMS = 6
#: How many messages back a follow-up's subject is looked for.
_LOOK_BACK = 6


class Interpretation(NamedTuple):
    query: Query
    #: In how many units of all the parts each term is that the query has or may stand for.
    counts: dict[str, int]
    #: The terms of the messages' boilerplate, if this one has any.
    boilerplate: frozenset[str]


class Interpreter:
    def __init__(
        self, reading: Reading, indexes: Indexes, parts: Sequence[IndexPart], request: SearchRequest
    ) -> None:
        self._reading, self._indexes, self._parts, self._request = reading, indexes, parts, request
        own = reading.access.own
        self._own = next((one for one in parts if one.space == own and MESSAGE in one.kinds), None)

    def run(self, query: Query) -> Interpretation:
        """`query` is the request's text as it stands."""
        request, shared = self._request, frozenset[str]()
        if request.is_before_turn and boilerplate.may_be_wrapped(request.text[:MAX_CHARS]):
            latest = self._in_own(lambda index: index.latest_of_people(boilerplate.SAMPLE))
            shared = boilerplate.shared_terms(latest or [])
            query = parse(boilerplate.unwrapped(request.text, shared), self._reading.now)
        counts = self._counts(query)
        mended = self._followed_up(self._mended(query, counts), shared)
        if mended is not query:
            query, counts = mended, self._counts(mended)
        return Interpretation(query._replace(asker=request.asker), counts, shared)

    def _counts(self, query: Query) -> dict[str, int]:
        terms = counted_terms(query._replace(asker=self._request.asker), self._reading.audience)
        return self._summed(lambda index: index.counts(terms) | nearby_counts(index, query))

    def _mended(self, query: Query, counts: dict[str, int]) -> Query:
        stand_ins = [*forms_of(query, counts).values()]
        known = {term for term, share in stand_ins if share == FORM} | query.dating
        known |= {term for other, (term, _) in query.related.items() if other in counts}
        known |= {term.removeprefix(NAMED) for term in counts}
        unknown = [query.words[t] for t in query.terms if t in query.words and t not in known]
        if len(unknown) > _MAX_TYPOS:
            return query

        def count(terms: Collection[str]) -> dict[str, int]:
            return self._summed(lambda index: index.counts(terms))

        meant = {word: it for word in unknown if (it := spelling.correction(fold(word), count))}
        if not meant:
            return query

        def mend(typed: re.Match[str]) -> str:
            word = meant.get(typed[0].lower(), typed[0])
            return word[0].upper() + word[1:] if typed[0][0].isupper() else word

        mended = parse(WORD.sub(mend, query.text), self._reading.now)
        typed = {term: word for word in meant for term in terms_of(meant[word])}
        typed = {term: word for term, word in typed.items() if term not in query.terms}
        # An embedder reads the text as typed: it copes with typos, and a mending may be wrong.
        return mended._replace(text=query.text, words=mended.words | typed, mended=frozenset(typed))

    def _followed_up(self, query: Query, shared: frozenset[str]) -> Query:
        if not _is_follow_up(query):
            return query
        for text in self._said_before():
            earlier = parse(boilerplate.unwrapped(text, shared), self._reading.now)
            if not earlier.is_small_talk and earlier.text != query.text:
                query = query.following(earlier)
                if not _is_follow_up(earlier):
                    break
        return query

    def _said_before(self) -> list[str]:
        """The person's last messages in the turn's conversation, the latest first."""
        reading, name = self._reading, f"{CONVERSATIONS}/{self._request.conversation}.jsonl"
        if self._request.conversation is None or self._own is None:
            return []
        units = self._in_own(lambda index: index.units(index.held(name, None)[-_LOOK_BACK:])) or {}
        reader, texts = UnitReader(reading), []
        for unit in sorted(units.values(), reverse=True):
            with suppress(Stale):
                if unit.role == "person":
                    quote = reader.message(UnitPlace(self._own.space, name, MESSAGE, unit))[1]
                    texts += [quote.text] if reading.disclose.may_have(quote.outside) else []
        return texts

    def _in_own(self, work: Callable[[Index], T]) -> T | None:
        return self._indexes.use(self._reading, self._own, work) if self._own else None

    def _summed(self, count: Callable[[Index], dict[str, int]]) -> dict[str, int]:
        total: Counter[str] = Counter()
        for part in self._parts:
            total.update(self._indexes.use(self._reading, part, count))
        return dict(total)


def _is_follow_up(query: Query) -> bool:
    """Whether it leans on what was said before. One that names someone has its own subject."""
    has_name = bool(query.names) and query.language != "german"  # there every noun has a capital
    size = sum(share == 1 for share in query.terms.values())
    return query.points_back and not has_name and size <= _MAX_FOLLOW_UP_TERMS

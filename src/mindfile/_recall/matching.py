"""How well one unit fits a query, by its terms and by what sort of statement it is."""

from __future__ import annotations

from collections.abc import Container, Mapping

from .query import Query
from .terms import LONG, PASSAGE_BREAK, Trait
from .units import Unit
from .weighing import Weighed
from .weights import WEIGHTS as W

WEEK = 7 * 86400

#: How often each of the query's terms occurs, scaled by length and by where it stands.
Counts = dict[str, float]


class Matcher:
    def __init__(self, query: Query, weighed: Weighed, indexed: Container[str]) -> None:
        self._query, self._weighed = query, weighed
        self._terms = [term for term in weighed.terms if term.text in indexed]
        self._factors: dict[tuple[str | None, str | None, int], float] = {}

    def counts(self, unit: Unit) -> tuple[Counts, Counts]:
        """All its terms, and those of its questions."""
        if unit.length > LONG:
            terms = self._in_passages(unit)
        else:
            terms = self._count(unit.said, self._norm(unit.length))
        if unit.context:
            add(terms, self._count(unit.context, 1), W.in_heading)
        asked = self._count(unit.asked, self._norm(unit.length)) if unit.asked else {}
        add(terms, asked, W.in_question)
        return terms, asked

    def match(self, terms: Counts, is_note: bool) -> float:
        """BM25."""
        worth = self._weighed.in_notes if is_note else self._weighed.in_messages
        match, saturation = 0.0, W.saturation
        for term, count in terms.items():
            match += worth[term] * count / (count + saturation)
        return match

    def timely(self, unit: Unit) -> float:
        if unit.at is None or not self._query.spans:
            return 0.0
        if any(first <= unit.at < last for first, last in self._query.spans):
            return 1.0
        is_told_after = any(last <= unit.at < last + WEEK for _, last in self._query.spans)
        return W.week_after * is_told_after

    def factor(self, unit: Unit) -> float:
        key = (unit.speaker, unit.role, unit.traits & self._query.wants)
        if key not in self._factors:
            factor = W.note if unit.role is None else 1.0
            factor *= W.other_speaker if unit.role and self._weighed.is_by_another(unit) else 1
            factor *= W.wanted_time if key[2] & Trait.TIME else 1
            factor *= W.wanted_detail if key[2] & (Trait.NUMBER | Trait.NAME) else 1
            self._factors[key] = factor
        return self._factors[key]

    def _norm(self, length: int) -> float:
        return 1 - W.length + W.length * min(length, LONG) / self._weighed.mean_length

    def _count(self, text: str, norm: float) -> Counts:
        counts: Counts = {}
        words = None
        for term, main, share in self._terms:
            if term in text:
                words = words or text.split()
                if count := words.count(term):
                    counts[main] = counts.get(main, 0.0) + share * count / norm
        return counts

    def _in_passages(self, unit: Unit) -> Counts:
        """A long text counts by its best two adjacent passages, as if it were no longer."""
        norm, worth = self._norm(LONG), self._weighed.in_messages
        passages = [self._count(text, norm) for text in unit.said.split(PASSAGE_BREAK)]
        pairs = [{*one, *other} for one, other in zip(passages, [*passages[1:], {}], strict=True)]
        best = max(range(len(pairs)), key=lambda at: sum(worth[t] for t in sorted(pairs[at])))
        inside: Counts = {}
        far: Counts = {}
        for at, terms in enumerate(passages):
            add(inside if best <= at <= best + 1 else far, terms, 1)
        add(inside, {term: min(count, 2 / norm) for term, count in far.items()}, W.far)
        return inside


def add(counts: Counts, more: Mapping[str, float], share: float) -> None:
    for term, count in more.items():
        counts[term] = counts.get(term, 0.0) + share * count

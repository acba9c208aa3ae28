"""Scoring the units of one index.

The rarer terms pick seeds. A seed's terms also count, for less, in the messages around it, and
those of a question count for its answer. BM25 over that is the match, to which the file's match
and the named period add. Who spoke, and what sort of statement it is, then scale the sum.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from heapq import nlargest
from typing import NamedTuple

from .database import Damaged
from .index import FILE_SHIFT, Index
from .query import Query
from .terms import LONG, PASSAGE_BREAK, Trait
from .units import Unit
from .weighing import Weighed
from .weights import WEIGHTS as W

#: How many postings are read for each hundred seeds.
_POSTINGS = 3000
_BY_LENGTH = (1.0, 0.95, 0.88, 0.75)
_WEEK = 7 * 86400
_REPLY_REACH = 5
_NUMBER = (1 << FILE_SHIFT) - 1

Counts = dict[str, float]


class Candidate(NamedTuple):
    unit: Unit
    match: float
    #: How much of the query its whole file has.
    file_match: float
    #: From 0 to 1: how well its time fits the named period.
    timely: float
    factor: float
    #: The query's terms that it has itself, and with what is around it.
    own: Mapping[str, float]
    near: Mapping[str, float]


class Ranking:
    def __init__(self, index: Index, query: Query, weighed: Weighed, breadth: int) -> None:
        """`breadth` is how many seeds to take."""
        self._index, self._query, self._weighed, self._breadth = index, query, weighed, breadth
        self._units: dict[int, Unit] = {}
        self._others: dict[tuple[str | None, str | None], bool] = {}
        self._factors: dict[tuple[int, bool], float] = {}
        #: Whether a greater breadth could find more.
        self.is_partial = False

    def candidates(
        self, counts: Mapping[str, int], where: str, without: int | None, more: Iterable[int]
    ) -> list[Candidate]:
        """`where` narrows the units, `without` is a file to leave out, `more` are ids to add."""
        query, weighed = self._query, self._weighed
        self._terms = [term for term in weighed.terms if term.text in counts]
        found = self._seeds(counts, where, without)
        if "admits" in where:  # what someone said may be the answer to another's question
            found += self._seeds(counts, "", without)
        dated: list[int] = []
        if query.spans:
            period = " OR ".join(f"at BETWEEN {a!r} AND {b + _WEEK!r}" for a, b in query.spans)
            inside = " OR ".join(f"at BETWEEN {a!r} AND {b!r}" for a, b in query.spans)
            if self.is_partial:
                found += self._seeds(counts, f"({period}) AND {where or 1}", without)
            dated = self._index.ids(f"({inside}) AND {where or 1}", self._breadth // 2)
        self._load(found)
        if not self._units.keys() >= set(found):
            raise Damaged
        own, near, files = self._spread(dict.fromkeys(found))
        matches = {id_: self._match(id_, terms) for id_, terms in near.items()}
        ids = nlargest(self._breadth * 2 // 3, matches, key=matches.__getitem__)
        self.is_partial |= len(ids) < len(matches)
        if query.spans:
            ids = list(matches)
        ids = [id_ for id_ in dict.fromkeys([*ids, *dated, *more]) if id_ >> FILE_SHIFT != without]
        if where and ids:
            ids = self._index.ids(f"id IN ({','.join(map(str, ids))}) AND {where}", len(ids))
        self._load(ids)
        file_matches = {
            file: sum(weighed.in_messages[term] for term in terms) for file, terms in files.items()
        }
        return [
            Candidate(
                unit,
                matches.get(unit.id, 0.0),
                file_matches.get(unit.id >> FILE_SHIFT, 0.0),
                self._timely(unit) if query.spans else 0.0,
                self._factor(unit),
                own.get(unit.id, {}),
                near.get(unit.id, {}),
            )
            for unit in filter(None, map(self._units.get, ids))
        ]

    def _seeds(self, counts: Mapping[str, int], where: str, without: int | None) -> list[int]:
        worth, index = self._weighed.in_messages, self._index
        room = _POSTINGS * self._breadth // 100
        scores: dict[int, float] = {}
        common = []

        def add(rows: list[int], value: float) -> None:
            values, get = [value * share for share in _BY_LENGTH], scores.get
            for row in rows:
                scores[row] = get(row, 0.0) + values[row & 3]

        def order(term: tuple[str, str, float]) -> tuple[bool, int]:
            return term[0] != term[1], counts.get(term[0], 0)

        # Terms that the counts do not have are looked up too: that is how damage shows.
        for text, main, share in sorted(self._weighed.terms, key=order):
            if counts.get(text, 0) <= room or (where and text == main):
                rows = index.postings([text], where=where)
                add(rows, share * worth[main])
                room -= len(rows)
            elif text == main:
                common.append(text)
        if common:
            self.is_partial = True
            if len(scores) < self._breadth or len(common) > 1:
                both = index.postings(common[:2], 2 * self._breadth)
                add(both, sum(worth[term] for term in common[:2]))
            if len(scores) < self._breadth and len(common) > 1:
                add(index.postings(common[:1], self._breadth), worth[common[0]])
        if without is not None:
            scores = {row: it for row, it in scores.items() if row >> FILE_SHIFT + 2 != without}
        self.is_partial |= len(scores) > self._breadth
        best = sorted(sorted(scores), key=scores.__getitem__)[-self._breadth :]
        return [row >> 2 for row in reversed(best)]

    def _load(self, ids: Iterable[int]) -> None:
        if missing := set(ids).difference(self._units):
            self._units |= self._index.units(missing)

    def _spread(
        self, seeds: Iterable[int]
    ) -> tuple[dict[int, Counts], dict[int, Counts], dict[int, set[str]]]:
        """The terms of each seed, those in and around each unit, and those of each file."""
        own: dict[int, Counts] = {}
        questions: dict[int, Counts] = {}
        files: dict[int, set[str]] = {}
        spreading: dict[int, Counts] = {}
        for id_ in seeds:
            unit = self._units[id_]
            said = (
                self._in_passages(unit)
                if unit.length > LONG
                else self._count(unit.said, unit.length)
            )
            own[id_] = terms = said
            if unit.context:
                _add(terms, self._count(unit.context, None), W.in_heading)
            elif unit.asked and (asked := self._count(unit.asked, min(unit.length, LONG))):
                questions[id_] = asked
                own[id_] = terms = dict(said)
                _add(terms, asked, W.in_question)
            if not terms:
                raise Damaged
            files.setdefault(id_ >> FILE_SHIFT, set()).update(terms)
            if unit.role:
                spreading[id_] = terms
        near = {id_: dict(terms) for id_, terms in own.items()}
        # A bare keyword asks where it was said, not for what was said around it.
        is_keyword = len(self._weighed.in_notes) == 1 and " " not in self._query.text
        if is_keyword:
            return own, near, files
        strongest = nlargest(self._breadth // 2, spreading, lambda id_: self._match(id_, own[id_]))
        for id_ in strongest:
            for step, share in W.around:
                if (id_ & _NUMBER) + step >= 0:
                    _add(near.setdefault(id_ + step, {}), spreading[id_], share)
        worth = self._weighed.in_messages
        asking = nlargest(
            self._breadth // 5, questions, lambda q: sum(map(worth.__getitem__, questions[q]))
        )
        self._load(id_ + step for id_ in asking for step in range(1, _REPLY_REACH + 1))
        for id_ in asking:
            for reply, share in zip(self._reply(self._units[id_]), W.in_reply, strict=False):
                _add(near.setdefault(reply, {}), questions[id_], share)
        return own, near, files

    def _reply(self, question: Unit) -> list[int]:
        """The next messages by someone else. People send several in a row."""
        reply: list[int] = []
        for id_ in range(question.id + 1, question.id + _REPLY_REACH + 1):
            if not (unit := self._units.get(id_)):
                break
            if (unit.speaker, unit.role) != (question.speaker, question.role):
                reply.append(id_)
            elif reply:
                break
        return reply or [question.id + 1]

    def _count(self, text: str, length: int | None) -> Counts:
        counts: Counts = {}
        words = None
        for term, main, share in self._terms:
            if term in text:
                words = words or text.split()
                if count := words.count(term):
                    if length is not None:
                        share /= 1 - W.length + W.length * length / self._weighed.mean_length
                    counts[main] = counts.get(main, 0.0) + share * count
        return counts

    def _in_passages(self, unit: Unit) -> Counts:
        """A long text counts by its best two adjacent passages, as if it were no longer."""
        passages = [self._count(text, None) for text in unit.said.split(PASSAGE_BREAK)]
        worth = self._weighed.in_messages
        pairs = [{*one, *other} for one, other in zip(passages, [*passages[1:], {}], strict=True)]
        best = max(range(len(pairs)), key=lambda at: sum(worth[term] for term in pairs[at]))
        inside: Counts = {}
        far: Counts = {}
        for at, terms in enumerate(passages):
            _add(inside if best <= at <= best + 1 else far, terms, 1)
        _add(inside, {term: min(count, 2) for term, count in far.items()}, W.far)
        norm = 1 - W.length + W.length * LONG / self._weighed.mean_length
        return {term: count / norm for term, count in inside.items()}

    def _match(self, id_: int, terms: Counts) -> float:
        unit, saturation = self._units.get(id_), W.saturation
        worth = self._weighed.in_notes if unit and not unit.role else self._weighed.in_messages
        match = 0.0
        for term, count in terms.items():
            match += worth[term] * count / (count + saturation)
        return match

    def _timely(self, unit: Unit) -> float:
        if unit.at is None:
            return 0.0
        if any(first <= unit.at < last for first, last in self._query.spans):
            return 1.0
        if any(last <= unit.at < last + _WEEK for _, last in self._query.spans):
            return W.told_after if unit.traits & Trait.TIME else W.week_after  # told afterwards
        return 0.0

    def _factor(self, unit: Unit) -> float:
        factor = self._by_traits(unit.traits, unit.role is None)
        if unit.role is None:
            return factor
        factor *= (min(unit.length + 2, LONG) / (self._weighed.mean_length + 2)) ** W.substance
        factor *= W.opening if not unit.id & _NUMBER else 1
        who = (unit.speaker, unit.role)
        if who not in self._others:
            self._others[who] = self._weighed.is_by_another(unit)
        return factor * W.other_speaker if self._others[who] else factor

    def _by_traits(self, traits: int, is_note: bool) -> float:
        if (traits, is_note) not in self._factors:
            wanted = traits & self._query.wants
            factor = W.note if is_note else 1.0
            for bits, trait, value in (
                (wanted, Trait.TIME, W.wanted_time),
                (wanted, Trait.NUMBER, W.wanted_number),
                (wanted, Trait.NAME, W.wanted_name),
                (traits * (not is_note), Trait.FIRST_PERSON, W.first_person),
                (traits * (not is_note), Trait.SECOND_PERSON, W.second_person),
                (traits * (not is_note), Trait.TIME, W.time),
                (traits * (not is_note), Trait.NAME, W.name),
                (traits * (not is_note), Trait.QUESTION, W.question),
            ):
                factor *= value if bits & trait else 1
            self._factors[traits, is_note] = factor
        return self._factors[traits, is_note]


def _add(counts: Counts, more: Mapping[str, float], share: float) -> None:
    for term, count in more.items():
        counts[term] = counts.get(term, 0.0) + share * count

"""How notes and messages, which are the index's units, are scored for a query.

1. A term is worth more the fewer units have it (`term_weights.py`).
2. The units that have the most worth are the seeds. Only they and their neighbours are looked at,
   so the cost of a search hardly grows with the store.
3. What is said runs over several units. So a seed's terms also count, for less, in the messages
   or notes next to it, and those of a question count for its answer.
4. BM25 over those counts is a unit's match, scaled so that the best is 1.
5. Added to that are the match of its whole file, a fit with the days that the query names, and
   with an embedder its closeness in meaning.
6. The sum is scaled by what sort of statement it is: whose, how long, and whether it has the time,
   number or name that is asked for.

`weights.py` has the numbers. `gate.py` then decides whether a turn is given anything at all,
`selection.py` which hits, and `excerpts.py` how much of each.
"""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from . import weights
from .databases import Contradiction
from .index import FILE_SHIFT, Index, Unit
from .indexer import IndexPart
from .query import Query
from .term_weights import WeightedQuery
from .terms import LONG, PASSAGE_BREAK, Trait

WEEK = 7 * 86400
#: A statement of at most so many terms is about one thing.
SHORT_FACT = 8
_RARE_COUNT = 10

#: How often each of the query's terms occurs, scaled by length and by where it stands.
Counts = dict[str, float]
#: How many postings are read for each hundred seeds.
_POSTINGS = 3000
#: What a seed counts for, by the two bits of length in its row's number.
_BY_LENGTH = (1.0, 0.95, 0.88, 0.75)
#: How many messages after a question its reply may come.
_REPLY_REACH = 4
_AROUND = [step for step in range(-weights.REACH, weights.REACH + 1) if step]


class UnitMatcher:
    def __init__(self, query: Query, weighed: WeightedQuery, indexed: Container[str]) -> None:
        self._query, self._weighed = query, weighed
        self._terms = [
            (text, main, share) for text, main, share in weighed.terms if text in indexed
        ]
        self._contexts: dict[str, Counts] = {}
        self._dating = query.dating.intersection(weighed.in_notes) if query.spans else frozenset()
        self._factors: dict[tuple[str | None, str | None, int], float] = {}

    def counts(self, unit: Unit) -> tuple[Counts, Counts]:
        """All its terms, and those of its questions."""
        norm = self._norm(unit.length)
        terms = self._in_passages(unit) if unit.length > LONG else self._count(unit.said, norm)
        if unit.context not in self._contexts:
            self._contexts[unit.context] = self._count(unit.context, 1)
        if above := self._contexts[unit.context]:
            add(terms, above, weights.IN_HEADING)
        if asked := self._count(unit.asked, norm) if unit.asked else {}:
            add(terms, asked, weights.IN_QUESTION)
        if self._dating and not terms.keys() >= self._dating:  # another day's log has the year too
            terms = {term: count for term, count in terms.items() if term not in self._dating}
        return terms, asked

    def match(self, terms: Counts, is_note: bool) -> float:
        """BM25."""
        worth = self._weighed.in_notes if is_note else self._weighed.in_messages
        match, saturation = 0.0, weights.SATURATION
        for term, count in terms.items():
            match += worth[term] * count / (count + saturation)
        return match

    def timely(self, unit: Unit) -> float:
        at, fit = unit.at, 0.0
        if at is None:
            return fit
        for first, last in self._query.spans:
            if first <= at < last:
                return weights.UNDATED if unit.traits & Trait.UNDATED else 1.0
            if last <= at < last + WEEK:
                fit = weights.WEEK_AFTER
        return fit

    def factor(self, unit: Unit) -> float:
        key = (unit.speaker, unit.role, unit.traits & self._query.wants)
        if key not in self._factors:
            factor = 1.0
            if unit.role is None:
                factor *= weights.NOTE
            elif self._weighed.is_by_another(unit):
                factor *= weights.OTHER_SPEAKER
            if key[2] & Trait.TIME:
                factor *= weights.WANTED_TIME
            if key[2] & (Trait.NUMBER | Trait.NAME):
                factor *= weights.WANTED_DETAIL
            self._factors[key] = factor
        # What the agent said is asked about as "you", and is long by its nature.
        if unit.role and unit.length > LONG and self._query.role != "agent":
            return self._factors[key] * math.pow(unit.length / LONG, weights.LONG_MESSAGE)
        return self._factors[key]

    def _norm(self, length: int) -> float:
        return 1 - weights.LENGTH + weights.LENGTH * min(length, LONG) / self._weighed.mean_length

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
        add(inside, {term: min(count, 2 / norm) for term, count in far.items()}, weights.FAR)
        return inside


def add(counts: Counts, more: Mapping[str, float], share: float) -> None:
    for term, count in more.items():
        counts[term] = counts.get(term, 0.0) + share * count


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
    #: The id of the best match, if this tells of a change and has a rare word of that one.
    revises: int | None


class Scored(NamedTuple):
    score: float
    part: IndexPart
    #: Of its file, in the space.
    name: str
    found: Candidate
    #: How much closer in meaning than the average unit it is.
    closeness: float = 0.0


def ranked(found: Sequence[Scored], weighed: WeightedQuery) -> list[Scored]:
    """The candidates of all parts with their scores, best first. Of equals, the later is first."""
    if not found:
        return []
    best = max((one.found for one in found), key=lambda it: it.match)
    best_file = max(one.found.file_match for one in found) or 1
    closest = max(one.closeness for one in found)
    # The best match of words is scaled to 1 however poor it is, which would drown the meaning.
    trust = min(coverage(best, weighed) / weights.SOUND_COVERAGE, 1) ** 2 if closest else 1
    scored = []
    for one in found:
        it = one.found
        score = trust * (it.match / (best.match or 1) + weights.FILE * it.file_match / best_file)
        if closest:
            score += weights.MEANING * one.closeness / closest
        if it.timely:  # of a day's messages, "ok" tells least
            score += weights.IN_PERIOD * it.timely * min(it.unit.length / weighed.mean_length, 1)
        score *= it.factor * (1 + weights.PERIOD * it.timely)
        if score > 0:
            scored.append(Scored(score, one.part, one.name, it, one.closeness))
    return sorted(scored, key=lambda it: (it.score, it.found.unit.at or 0, it.found.unit.id))[::-1]


def coverage(found: Candidate, weighed: WeightedQuery) -> float:
    """The share of the query's worth that is in or around a unit."""
    worth = weighed.in_messages if found.unit.role else weighed.in_notes
    return sum(worth[term] for term in found.near) / (sum(worth.values()) or 1)


class Ranking:
    def __init__(self, index: Index, query: Query, weighed: WeightedQuery, breadth: int) -> None:
        """`breadth` is how many seeds to take."""
        self._index, self._query, self._weighed, self._breadth = index, query, weighed, breadth
        self._units: dict[int, Unit] = {}
        #: Whether a greater breadth could find more.
        self.is_partial = False

    def candidates(
        self,
        counts: Mapping[str, int],
        where: str,
        without: range,
        more: Iterable[int],
        any_speaker: bool,
    ) -> list[Candidate]:
        """`where` narrows the units, `without` are ids to leave out, `more` are ids to add.

        `any_speaker` takes seeds from outside `where` too.
        """
        query, weighed = self._query, self._weighed
        self._matcher = matcher = UnitMatcher(query, weighed, counts)
        found = self._seeds(counts, where, without)
        if any_speaker:  # what someone said may be the answer to another's question
            found += self._seeds(counts, "", without)
        dated: list[int] = []
        if query.spans:
            period = " OR ".join(f"at BETWEEN {a!r} AND {b + WEEK!r}" for a, b in query.spans)
            inside = " OR ".join(f"at BETWEEN {a!r} AND {b!r}" for a, b in query.spans)
            if self.is_partial:
                found += self._seeds(counts, f"({period}) AND {where or 1}", without)
            dated = self._index.ids(f"({inside}) AND {where or 1}", self._breadth // 2)
        self._load(found)
        if not self._units.keys() >= set(found):
            raise Contradiction
        own, near, files = self._spread(dict.fromkeys(found))
        notes = {id_ for id_ in own if not self._units[id_].role}
        matches = {id_: matcher.match(terms, id_ in notes) for id_, terms in near.items()}
        ids = sorted(matches, key=matches.__getitem__, reverse=True)[: self._breadth * 2 // 3]
        self.is_partial |= len(ids) < len(matches)
        if query.spans:
            ids = list(matches)
        revisions = self._revisions(max(own, key=matches.__getitem__)) if own else {}
        for id_, revised in revisions.items():
            matches[id_] = max(matches.get(id_, 0.0), weights.NEARBY * matches[revised])
        ids = [
            id_ for id_ in dict.fromkeys([*ids, *revisions, *dated, *more]) if id_ not in without
        ]
        if where and ids:
            ids = self._index.ids(f"id IN ({','.join(map(str, ids))}) AND {where}", len(ids))
        self._load(ids)
        worth = weighed.in_messages.__getitem__
        file_matches = {file: sum(map(worth, sorted(terms))) for file, terms in files.items()}
        return [
            Candidate(
                unit,
                matches.get(unit.id, 0.0),
                file_matches.get(unit.id >> FILE_SHIFT, 0.0),
                matcher.timely(unit),
                matcher.factor(unit),
                own.get(unit.id, {}),
                near.get(unit.id, {}),
                revisions.get(unit.id),
            )
            for unit in filter(None, map(self._units.get, ids))
        ]

    def _seeds(self, counts: Mapping[str, int], where: str, without: range) -> list[int]:
        worth, index = self._weighed.in_messages, self._index
        room = _POSTINGS * self._breadth // 100
        scores: dict[int, float] = {}
        common = []

        def count_in(rows: list[int], value: float) -> None:
            values, get = [value * share for share in _BY_LENGTH], scores.get
            for row in rows:
                scores[row] = get(row, 0.0) + values[row & 3]

        def order(term: tuple[str, str, float]) -> tuple[bool, int]:
            return term[0] != term[1], counts.get(term[0], 0)

        # Terms that the counts do not have are looked up too: that is how damage shows.
        for text, main, share in sorted(self._weighed.terms, key=order):
            if counts.get(text, 0) <= room or (where and text == main):
                rows = index.postings([text], where=where)
                if not where and len(rows) != counts.get(text, 0):
                    raise Contradiction
                count_in(rows, share * worth[main])
                room -= len(rows)
            elif text == main:
                common.append(text)
        if common:
            self.is_partial = True
            if len(scores) < self._breadth or len(common) > 1:
                both = index.postings(common[:2], 2 * self._breadth)
                count_in(both, sum(worth[term] for term in common[:2]))
            if len(scores) < self._breadth and len(common) > 1:
                count_in(index.postings(common[:1], self._breadth), worth[common[0]])
        if without:
            scores = {row: it for row, it in scores.items() if row >> 2 not in without}
        if len(scores) > self._breadth:
            self.is_partial = True
            least = sorted(scores.values())[-self._breadth]  # far quicker than sorting the rows
            scores = {row: it for row, it in scores.items() if it >= least}
        best = sorted(sorted(scores), key=scores.__getitem__)[-self._breadth :]
        return [row >> 2 for row in reversed(best)]

    def _revisions(self, best: int) -> dict[int, int]:
        """Units that may take back the best match in none of the query's words, as "We have left
        Boston" does for "I live in Boston"."""
        unit = self._units[best]
        if unit.length > SHORT_FACT or self._query.is_about_the_past:
            return {}
        counts = self._index.counts(set(unit.said.split()).difference(self._query.terms))
        rare = [term for term, count in counts.items() if 1 < count <= _RARE_COUNT]
        ids = {row >> 2 for term in rare for row in self._index.postings([term])} - {best}
        self._load(ids)
        units = filter(None, map(self._units.get, sorted(ids)))
        return {one.id: best for one in units if one.traits & Trait.CORRECTION}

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
        for id_ in seeds:
            own[id_], asked = self._matcher.counts(self._units[id_])
            if not own[id_] and not self._query.dating:
                raise Contradiction
            files.setdefault(id_ >> FILE_SHIFT, set()).update(own[id_])
            if asked:
                questions[id_] = asked
        near = {id_: dict(terms) for id_, terms in own.items()}
        # A bare keyword asks where it was said, not for what was said around it.
        if len(self._weighed.in_notes) == 1 and " " not in self._query.text:
            return own, near, files
        match = self._matcher.match
        messages = [id_ for id_ in own if self._units[id_].role]
        messages.sort(key=lambda id_: -match(own[id_], False))
        for id_ in messages[: self._breadth // 2]:
            for step in _AROUND:
                add(near.setdefault(id_ + step, {}), own[id_], weights.NEARBY)
        units = self._units
        for id_ in own.keys() - messages:
            for step in _AROUND:
                if (other := id_ + step) in own and _share_a_passage(units[id_], units[other]):
                    add(near[other], own[id_], weights.NEARBY)
        asking = sorted(questions, key=lambda id_: -match(questions[id_], False))
        del asking[self._breadth // 6 :]
        self._load(id_ + step for id_ in asking for step in range(1, _REPLY_REACH + 1))
        for id_ in asking:
            for reply, share in zip(self._reply(self._units[id_]), weights.IN_REPLY, strict=False):
                add(near.setdefault(reply, {}), questions[id_], share)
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


def _share_a_passage(one: Unit, other: Unit) -> bool:
    return one.context == other.context and not (one.traits | other.traits) & Trait.SEPARATE

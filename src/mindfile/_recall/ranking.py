"""How units, which are notes and messages, are scored for a query.

1. The units that have the most valuable terms are the seeds. Only they and their neighbours are
   looked at, so the cost of a search hardly grows with the store.
2. A subject runs over several units. So a seed's terms also count, for less, in the messages or
   notes next to it, and the terms of a question count for its answer.
3. BM25 over those counts is a unit's match. It is scaled so that the best is 1.
4. Added to that are the match of its whole file, a fit with the days that the query names, and
   with an embedder its closeness in meaning.
5. The sum is multiplied by a factor for the sort of text that it is: whose, and how long.

`gate.py` then decides which units are good enough for a model, and `selection.py` how much of each
is given.
"""

from __future__ import annotations

import math
from collections.abc import Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from .databases import Contradiction
from .index import Index
from .interpretation import Interpretation, Term
from .query import Query
from .units import FILE_SHIFT, LONG, PASSAGE_BREAK, Trait, Unit, UnitPlace

# What an occurrence of a term counts for, where one in a statement counts for 1.

#: A question has the query's words more often than its answer does, but tells nothing.
_IN_QUESTION = 0.3
#: A question such as "How do I clean my kiln?" does tell something about the person.
_IN_TELLING_QUESTION = 0.6
#: A heading is about all of its notes, and so less about each.
_IN_HEADING = 0.7
#: A note is useful for a request that has this term.
_IMPLIED = 1.0
#: In a long text, an occurrence far from the best passage is likely about something else.
_FAR = 0.25
#: The share of a seed's terms that counts for the units at these distances from it.
_NEARBY, _AROUND = 0.25, (-2, -1, 1, 2)
#: The same for the notes of one section, which are given together as a passage.
_IN_PASSAGE = 0.5
#: A question's terms count for the messages of the reply, and most for the first.
IN_REPLY = (1.0, 0.7, 0.5)

#: BM25's k1 and b. Both are low, because in a short text neither a repeat nor length says much.
_SATURATION, _LENGTH = 0.8, 0.25

# What is added to the match of words, of which the best is 1.

#: For being in the file that has most of the query.
_FILE = 0.2
#: For being from the days that the query names, which may be all that it says.
_IN_PERIOD = 0.2
#: For being the closest in meaning.
_MEANING = 2.0
#: With an embedder, words that cover less of the query than this give way to meaning.
_SOUND_COVERAGE = 0.55
#: What the match of words counts for if the query has no words but those of a date.
_ONLY_A_DATE = 0.1

# Factors on the sum.

#: This is added to 1 for the named days.
_PERIOD = 2.0
#: The share of that for the week after them, in which people still tell of those days.
_WEEK_AFTER, _WEEK = 0.5, 7 * 86400
#: The share of that for a lasting note that was written then, and may be about any time.
_WRITTEN_THEN = 0.3
#: The query asks about one speaker, and these are the words of another.
_OTHER_SPEAKER = 0.67
#: What the agent said is mostly general knowledge, unless the query asks about just that.
_AGENT = 0.5
#: Someone took the trouble to write a note down.
_NOTE = 1.2
#: A standing wish bears on a request more than its words or its meaning show.
_STANDING = 2.0
#: A long message has some of any query's words. Its length is raised to this power.
_LONG_MESSAGE = -0.3

#: A statement of at most so many terms is about one thing.
SHORT_FACT = 8
_RARE_COUNT = 10
#: How many postings are read for each seed, and at least.
_POSTINGS_EACH, _MIN_POSTINGS = 30, 3600
#: What a seed counts for, by the two bits of length in its row's number.
_BY_LENGTH = (1.0, 0.95, 0.88, 0.75)
#: How many messages after a question its reply may come.
_REPLY_REACH = 4

#: How often each of the query's terms occurs, scaled by the text's length and by where it stands.
Counts = dict[str, float]


class Closeness(NamedTuple):
    """How close a unit is to the query in meaning."""

    cosine: float = 0.0
    #: How far that is above the average, with a share of the same for the messages around it.
    lead: float = 0.0
    #: Whether it is far above what chance would give in a store of this size.
    stands_out: bool = False


class Candidate(UnitPlace):
    """A unit that may be given, with all that its score is made of."""

    match: float = 0.0
    #: How much of the query its whole file has.
    file_match: float = 0.0
    #: The query's terms that it has itself, and those that it has with its neighbours.
    own: Mapping[str, float] = {}
    near: Mapping[str, float] = {}
    #: From 0 to 1: how well it fits the period that the query names.
    timely: float = 0.0
    closeness: Closeness = Closeness()
    #: The id of the best match, if this tells of a change and has a rare word of that one.
    revises: int | None = None
    #: The unit before it, if the ranking has loaded that.
    previous: Unit | None = None
    score: float = 0.0


def ranked(found: Sequence[Candidate], asked: Interpretation) -> list[Candidate]:
    """Score the candidates of all parts, and return them best first. Of equals, the later is."""
    if not found:
        return []
    query, best = asked.query, max(found, key=lambda it: it.match)
    best_file = max(one.file_match for one in found) or 1
    closest = max(one.closeness.lead for one in found)
    # The best match of words is scaled to 1 however poor it is, which would drown the rest.
    trust = min(_coverage(best, asked) / _SOUND_COVERAGE, 1) ** 2 if closest else 1
    if query.dating.issuperset(best.near) and any(one.timely == 1 for one in found):
        trust *= _ONLY_A_DATE
    is_request = bool(closest) and not (query.is_about_the_past or asked.speakers)
    factors: dict[tuple[str | None, str | None], float] = {}
    for one in found:
        unit = one.unit
        score = trust * (one.match / (best.match or 1) + _FILE * one.file_match / best_file)
        if closest:
            score += _MEANING * one.closeness.lead / closest
        if one.timely:  # Of a day's messages, "ok" tells least.
            score += _IN_PERIOD * one.timely * min(unit.length / asked.mean_length, 1)
            score *= 1 + _PERIOD * one.timely
        if (voice := (unit.speaker, unit.role)) not in factors:
            factors[voice] = _factor(unit, asked)
        if unit.length > LONG:
            score *= _length_factor(unit, query)
        if is_request and is_standing(unit):
            score *= _STANDING
        one.score = score * factors[voice]
    scored = (one for one in found if one.score > 0)
    return sorted(scored, key=lambda it: (it.score, it.unit.at or 0, it.unit.id), reverse=True)


def is_standing(unit: Unit) -> bool:
    """Return whether a note or a person's message states a wish or a limit that lasts."""
    return bool(unit.traits & Trait.STANDING) and unit.role in (None, "person")


def _factor(unit: Unit, asked: Interpretation) -> float:
    if unit.role is None:
        return _NOTE
    is_by_another = asked.is_by_another(unit)
    if unit.role == "agent" and (is_by_another or not (asked.query.role or asked.speakers)):
        return _AGENT
    return _OTHER_SPEAKER if is_by_another else 1.0


def _length_factor(unit: Unit, query: Query) -> float:
    # What the agent said is asked about as "you", and is long by its nature.
    is_discounted = unit.length > LONG and unit.role and query.role != "agent"
    return math.pow(unit.length / LONG, _LONG_MESSAGE) if is_discounted else 1.0


def _coverage(found: Candidate, asked: Interpretation) -> float:
    """Return the share of the query's worth that is in or around a unit."""
    worth = asked.in_messages if found.unit.role else asked.in_notes
    return sum(worth[term] for term in found.near) / (sum(worth.values()) or 1)


def _add(counts: Counts, more: Mapping[str, float], share: float) -> None:
    for term, count in more.items():
        counts[term] = counts.get(term, 0.0) + share * count


class _Matcher:
    """Counts the query's terms in the units of one index."""

    def __init__(self, asked: Interpretation, indexed: Container[str]) -> None:
        self._asked, query = asked, asked.query
        self._terms = [term for term in asked.terms if term.text in indexed]
        self._contexts: dict[str, Counts] = {}
        self._dating = query.dating.intersection(asked.in_notes) if query.days else frozenset()

    def counts(self, unit: Unit) -> tuple[Counts, Counts]:
        """Return the counts of all its terms, and those of its questions."""
        norm = self._norm(unit.length)
        terms = self._in_passages(unit) if unit.length > LONG else self._count(unit.said, norm)
        if unit.context not in self._contexts:
            self._contexts[unit.context] = self._count(unit.context, 1)
        if above := self._contexts[unit.context]:
            _add(terms, above, _IN_HEADING)
        if unit.implied:
            _add(terms, self._count(unit.implied, 1), _IMPLIED)
        if asked := self._count(unit.asked, norm) if unit.asked else {}:
            is_telling = unit.traits & Trait.TELLING_QUESTION
            _add(terms, asked, _IN_TELLING_QUESTION if is_telling else _IN_QUESTION)
        if self._dating and not terms.keys() >= self._dating:  # Another day's log has the year too.
            terms = {term: count for term, count in terms.items() if term not in self._dating}
        return terms, asked

    def match(self, terms: Counts, *, is_note: bool = False) -> float:
        """Return the BM25 score of some counts."""
        worth, match = self._asked.in_notes if is_note else self._asked.in_messages, 0.0
        for term, count in terms.items():
            match += worth[term] * count / (count + _SATURATION)
        return match

    def timely(self, unit: Unit) -> float:
        at, fit = unit.at or 0, 0.0
        for first, last in self._asked.query.spans:
            if first <= at < last:
                return _WRITTEN_THEN if unit.traits & Trait.LASTING else 1.0
            if last <= at < last + _WEEK:
                fit = _WEEK_AFTER
        return fit

    def _norm(self, length: int) -> float:
        return 1 - _LENGTH + _LENGTH * min(length, LONG) / self._asked.mean_length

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
        """Count a long text by its best two adjacent passages, as if it were no longer."""
        norm, worth = self._norm(LONG), self._asked.in_messages
        passages = [self._count(text, norm) for text in unit.said.split(PASSAGE_BREAK)]
        pairs = [{*one, *other} for one, other in zip(passages, [*passages[1:], {}], strict=True)]
        best = max(range(len(pairs)), key=lambda at: sum(worth[t] for t in sorted(pairs[at])))
        inside: Counts = {}
        far: Counts = {}
        for at, terms in enumerate(passages):
            _add(inside if best <= at <= best + 1 else far, terms, 1)
        _add(inside, {term: min(count, 2 / norm) for term, count in far.items()}, _FAR)
        return inside


class Ranking:
    """Finds the candidates in one index."""

    def __init__(self, index: Index, asked: Interpretation, breadth: int) -> None:
        """`breadth` is how many seeds to take."""
        self._index, self._asked, self._query, self._breadth = index, asked, asked.query, breadth
        self._counts = index.counts([term.text for term in asked.terms])
        self._matcher = _Matcher(asked, self._counts)
        self._units: dict[int, Unit] = {}
        #: Whether a greater breadth could find more.
        self.is_partial = False

    def candidates(
        self, where: str, without: range, close: Mapping[int, Closeness], *, any_speaker: bool
    ) -> list[Candidate]:
        """Return the candidates, which have no scores yet.

        Args:
            where: A condition in SQL that narrows the units.
            without: The ids of units to leave out.
            close: The units that are close in meaning, by their ids.
            any_speaker: Take seeds from outside `where` too, since what one person said may be
                the answer to another's question.
        """
        query, matcher, index = self._query, self._matcher, self._index
        found = self._seeds(where, without) + (self._seeds("", without) if any_speaker else [])
        naming, dated = index.naming(query.days, self._breadth // 2), []
        if query.spans:
            period = " OR ".join(f"at BETWEEN {a!r} AND {b + _WEEK!r}" for a, b in query.spans)
            inside = " OR ".join(f"at BETWEEN {a!r} AND {b!r}" for a, b in query.spans)
            if self.is_partial:
                found += self._seeds(f"({period}) AND {where or 1}", without)
            dated = index.longest(f"({inside}) AND {where or 1}", self._breadth // 2)
        self._load(found)
        if not self._units.keys() >= set(found):
            raise Contradiction
        own, near, files = self._spread(dict.fromkeys(found))
        notes = {id_ for id_ in own if not self._units[id_].role}
        matches = {id_: matcher.match(terms, is_note=id_ in notes) for id_, terms in near.items()}
        ids = sorted(matches, key=matches.__getitem__, reverse=True)
        if not query.spans and len(ids) > (most := self._breadth * 3 // 4):
            ids, self.is_partial = ids[:most], True
        revisions = self._revisions(max(own, key=matches.__getitem__)) if own else {}
        for id_, revised in revisions.items():
            matches[id_] = max(matches.get(id_, 0.0), _NEARBY * matches[revised])
        every = dict.fromkeys([*ids, *revisions, *naming, *dated, *close])
        ids = [id_ for id_ in every if id_ not in without]
        if where:
            ids = list(index.units(ids, f"AND {where}"))
        self._load(ids)

        worth = self._asked.in_messages.__getitem__
        file_matches = {file: sum(map(worth, sorted(terms))) for file, terms in files.items()}
        candidates = []
        for unit in filter(None, map(self._units.get, ids)):
            id_, file = unit.id, unit.id >> FILE_SHIFT
            candidates.append(one := Candidate(index.part, index.names[file], unit))
            one.match, one.file_match = matches.get(id_, 0.0), file_matches.get(file, 0.0)
            one.own, one.near = own.get(id_, one.own), near.get(id_, one.near)
            one.revises, one.previous = revisions.get(id_), self._units.get(id_ - 1)
            one.closeness = close.get(id_, one.closeness)
            if query.spans or naming:
                one.timely = 1.0 if id_ in naming else matcher.timely(unit)
        return candidates

    def _seeds(self, where: str, without: range) -> list[int]:
        worth, index, counts = self._asked.in_messages, self._index, self._counts
        room = max(_POSTINGS_EACH * self._breadth, _MIN_POSTINGS)
        scores: dict[int, float] = {}
        common = []

        def count_in(rows: list[int], value: float) -> None:
            values, get = [value * share for share in _BY_LENGTH], scores.get
            for row in [row for row in rows if row >> 2 not in without] if without else rows:
                scores[row] = get(row, 0.0) + values[row & 3]

        def least_of_the_best() -> float:
            return sorted(scores.values())[-self._breadth]  # Sorting the rows is far slower.

        def order(term: Term) -> tuple[bool, int]:
            return term.text != term.main, counts.get(term.text, 0)

        # Terms that the counts do not have are looked up too, since that is how damage shows.
        unread = sum(share * worth[main] for _, main, share in self._asked.terms)
        for text, main, share in sorted(self._asked.terms, key=order):
            if counts.get(text, 0) <= room or (where and text == main):
                rows = index.postings([text], where=where)
                if not where and len(rows) != counts.get(text, 0):
                    raise Contradiction
                room -= len(rows)
                if len(rows) > len(scores) > self._breadth and unread < least_of_the_best():
                    rows = list(scores.keys() & rows)  # No other unit can still become a seed.
                count_in(rows, share * worth[main])
                unread -= share * worth[main]
            elif text == main:
                common.append(text)
        if common:
            self.is_partial = True
            if len(scores) < self._breadth or len(common) > 1:
                both = index.postings(common[:2], 2 * self._breadth)
                count_in(both, sum(worth[term] for term in common[:2]))
            if len(scores) < self._breadth and len(common) > 1:
                count_in(index.postings(common[:1], self._breadth), worth[common[0]])
        if len(scores) > self._breadth:
            self.is_partial, least = True, least_of_the_best()
            scores = {row: it for row, it in scores.items() if it >= least}
        best = sorted(sorted(scores), key=scores.__getitem__)[-self._breadth :]
        return [row >> 2 for row in reversed(best)]

    def _revisions(self, best: int) -> dict[int, int]:
        """Return the units that may take back the best match in none of the query's words.

        For example, "We have left Boston" takes back "I live in Boston".
        """
        unit = self._units[best]
        if unit.length > SHORT_FACT or self._query.is_about_the_past:
            return {}
        counts = self._index.counts(set(unit.said.split()).difference(self._query.terms))
        rare = [term for term, count in counts.items() if 1 < count <= _RARE_COUNT]
        is_correction = f"traits & {Trait.CORRECTION:d}"
        rows = self._index.postings(rare, where=is_correction, operator="OR") if rare else []
        return {row >> 2: best for row in rows if row >> 2 != best}

    def _load(self, ids: Iterable[int]) -> None:
        if missing := set(ids).difference(self._units):
            self._units |= self._index.units(missing)

    def _spread(
        self, seeds: Iterable[int]
    ) -> tuple[dict[int, Counts], dict[int, Counts], dict[int, set[str]]]:
        """Return the terms of each seed, those in and around each unit, and those of each file."""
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
        if len(self._asked.in_notes) == 1 and " " not in self._query.text:
            return own, near, files
        match, units = self._matcher.match, self._units
        messages = [id_ for id_ in own if self._units[id_].role]
        messages.sort(key=lambda id_: -match(own[id_]))
        for id_ in messages[: self._breadth // 2]:
            share = _NEARBY * _length_factor(units[id_], self._query)
            share *= _AGENT if units[id_].role == "agent" else 1
            for step in _AROUND:
                _add(near.setdefault(id_ + step, {}), own[id_], share)
        joined = {id_ for id_ in own.keys() - messages if not units[id_].traits & Trait.SEPARATE}
        for id_ in joined:
            for step in _AROUND:
                if (other := id_ + step) in joined and units[other].context == units[id_].context:
                    _add(near[other], own[id_], _IN_PASSAGE)
        asking = sorted(questions, key=lambda id_: -match(questions[id_]))
        del asking[self._breadth // 6 :]
        self._load(id_ + step for id_ in asking for step in range(1, _REPLY_REACH + 1))
        for id_ in asking:
            for reply, share in zip(self._reply(self._units[id_]), IN_REPLY, strict=False):
                _add(near.setdefault(reply, {}), questions[id_], share)
        return own, near, files

    def _reply(self, question: Unit) -> list[int]:
        """Return the ids of the next messages by someone else. People send several in a row."""
        reply: list[int] = []
        for id_ in range(question.id + 1, question.id + _REPLY_REACH + 1):
            if not (unit := self._units.get(id_)):
                break
            if (unit.speaker, unit.role) != (question.speaker, question.role):
                reply.append(id_)
            elif reply:
                break
        return reply or [question.id + 1]

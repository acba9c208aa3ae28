"""Ranking: how well each note and message answers a query, and which ones are good enough.

`Ranking` finds the candidates in each index, and `ranked` then gives all of them their scores.

1. The units that have the most valuable terms are the seeds. Only they and their neighbours are
   looked at, so the cost of a search hardly grows with the store.
2. A subject runs over several units. So a seed's terms also count, for less, in the messages or
   notes next to it, and the terms of a question count for its answer. That is how "What breed is
   your dog?" makes the reply "A whippet" a match for "dog".
3. BM25 over those counts is a unit's match. It is scaled so that the best is 1.
4. Added to that are the match of its whole file, a fit with the days that the query names, and
   with an embedder its closeness in meaning.
5. The sum is multiplied by a factor for the sort of text that it is: whose, and how long.

`good_enough` is the gate. A score only says that one unit beats another, and not that either is any
good. Nobody asked for the search before a turn, so there a weak match is worse than none. A match
earns points for how much of the message it covers, and for how many rare words it shares with it.
It earns more if the message looks like a question about the past. If one of the best matches has
enough points, the turn gets all that score near enough to the best. The more bytes there are to
fill, the less near they need to be.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Container, Hashable, Iterable, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from .._format.retractions import hashed
from .._language.words import everyday_terms
from .databases import Contradiction
from .index import Index
from .interpretation import Interpretation, Term
from .request import Query, SearchRequest
from .units import FILE_SHIFT, LONG, PASSAGE_BREAK, Trait, Unit, UnitPlace, use_term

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
_IN_REPLY = (1.0, 0.7, 0.5)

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

#: A unit from the days that the query names has its score multiplied by 1 plus this.
_PERIOD = 2.0
#: The share of `_PERIOD` for the week after them, in which people still tell of those days.
_WEEK_AFTER, _WEEK = 0.5, 7 * 86400
#: Its share for a lasting note that was written then, and may be about any time.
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
#: A word that at most so many units have can link a correction to the fact that it corrects.
_RARE_COUNT = 10
#: A posting is a unit that has a term. So many are read for each seed, and so many at least.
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
    """Score the candidates of all parts, and return them best first. In a tie, the newer wins."""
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
    for one in found:
        unit = one.unit
        score = trust * (one.match / (best.match or 1) + _FILE * one.file_match / best_file)
        if closest:
            score += _MEANING * one.closeness.lead / closest
        if one.timely:  # Of a day's messages, a short one such as "ok" says least.
            score += _IN_PERIOD * one.timely * min(unit.length / asked.mean_length, 1)
            score *= 1 + _PERIOD * one.timely
        if is_request and _is_standing(unit):
            score *= _STANDING
        one.score = score * _voice_factor(unit, asked) * _length_factor(unit, query)
    scored = (one for one in found if one.score > 0)
    return sorted(scored, key=lambda it: (it.score, it.unit.at or 0, it.unit.id), reverse=True)


def _is_standing(unit: Unit) -> bool:
    """Return whether a note or a person's message states a wish or a limit that lasts."""
    return bool(unit.traits & Trait.STANDING) and unit.role in (None, "person")


def _voice_factor(unit: Unit, asked: Interpretation) -> float:
    """Return what a unit's score is multiplied by for who said it."""
    if unit.role is None:
        return _NOTE
    is_by_another = asked.is_by_another(unit)
    if unit.role == "agent" and (is_by_another or not (asked.query.role or asked.speakers)):
        return _AGENT
    return _OTHER_SPEAKER if is_by_another else 1.0


def _length_factor(unit: Unit, query: Query) -> float:
    """Return what a unit's score is multiplied by for its length."""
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
        self._dating = query.dating.intersection(asked.in_notes) if query.days else frozenset()

    def counts(self, unit: Unit) -> tuple[Counts, Counts]:
        """Return the counts of all its terms, and those of its questions."""
        norm = self._norm(unit.length)
        terms = self._in_passages(unit) if unit.length > LONG else self._count(unit.said, norm)
        if unit.context:
            _add(terms, self._count(unit.context, 1), _IN_HEADING)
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
        """Return how well a unit's time fits the period that the query names, from 0 to 1."""
        at, fit = unit.at or 0, 0.0
        for first, last in self._asked.query.spans:
            if first <= at < last:
                return _WRITTEN_THEN if unit.traits & Trait.LASTING else 1.0
            if last <= at < last + _WEEK:
                fit = _WEEK_AFTER
        return fit

    def _norm(self, length: int) -> float:
        """Return what BM25 divides the counts in a text of this length by."""
        return 1 - _LENGTH + _LENGTH * min(length, LONG) / self._asked.mean_length

    def _count(self, text: str, norm: float) -> Counts:
        """Return how often a text has each of the query's terms, in any of its forms."""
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
        """Return the ids of the units whose terms are worth most, best first.

        Postings are read from the rarest term on, until a few thousand have been. Of the terms that
        are too common for that, only the newest units that have them are taken.
        """
        worth, index, counts = self._asked.in_messages, self._index, self._counts
        room = max(_POSTINGS_EACH * self._breadth, _MIN_POSTINGS)
        scores: dict[int, float] = {}
        common = []

        def count_in(rows: list[int], value: float) -> None:
            values, get = [value * share for share in _BY_LENGTH], scores.get
            for row in [row for row in rows if row >> 2 not in without] if without else rows:
                scores[row] = get(row, 0.0) + values[row & 3]

        def order(term: Term) -> tuple[bool, int]:
            return term.text != term.main, counts.get(term.text, 0)

        # Terms that the counts do not have are looked up too, since that is how damage shows.
        for text, main, share in sorted(self._asked.terms, key=order):
            if counts.get(text, 0) <= room or (where and text == main):
                rows = index.postings([text], where=where)
                if not where and len(rows) != counts.get(text, 0):
                    raise Contradiction
                room -= len(rows)
                count_in(rows, share * worth[main])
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
            # Sorting only the values is far quicker than sorting all rows by them.
            self.is_partial, least = True, sorted(scores.values())[-self._breadth]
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
            for reply, share in zip(self._reply(self._units[id_]), _IN_REPLY, strict=False):
                _add(near.setdefault(reply, {}), questions[id_], share)
        return own, near, files

    def _reply(self, question: Unit) -> list[int]:
        """Return the ids of the next messages by someone else. People send several in a row."""
        later = map(self._units.get, range(question.id + 1, question.id + _REPLY_REACH + 1))
        for is_own, run in groupby(filter(None, later), lambda it: it.voice == question.voice):
            if not is_own:
                return [unit.id for unit in run]
        return [question.id + 1]


# The gate.

#: The points that open the gate. One rare word of several earns fewer, since that may be chance.
_ENOUGH = 1.5
#: The points that a further note needs, once the gate is open.
_ENOUGH_TO_JOIN = 1.3
#: A note with this share of the best score may join without points. See `_is_a_rival`.
_RIVAL = 0.5
#: For covering the whole message, and for each word of it that no other unit has.
_FOR_WHOLE_MESSAGE, _FOR_RARE_WORD = 1.2, 0.75
#: For a message that speaks of the person, as with "my" or "did I".
_FOR_PERSONAL = 0.5
#: For a message that asks who, when, where or why, or asks anything about a speaker by name.
_FOR_ASKING = 0.4
#: For a match that has a name from the message, and for a message that names a speaker.
_FOR_NAME, _FOR_SPEAKER = 0.5, 0.6
#: For a note, which was written down to be recalled, and more if its title is in the message.
_FOR_NOTE, _FOR_TITLE = 0.4, 0.3
#: For a short statement with a rare word of the message, such as "I am vegetarian" for a recipe,
#: and for a note that is known to be useful for a word of it.
_FOR_SHORT_FACT = 0.5

#: What an everyday word or a number is worth, beside another word that is as rare in the store.
_EVERYDAY = 0.3
#: What covering the message is worth, if only such words are shared.
_ONLY_EVERYDAY = 0.5
#: What a mended word is worth if it has fewer than so many letters. It may have been right as it
#: was: "spell" is one letter from "smell". A long word seldom has such a neighbour.
_SHORT_MENDED, _SURE_LETTERS = 0.3, 7
#: A message with more terms than this shares a rare word or two with something by chance.
_SHORT_MESSAGE = 8
#: A long message is about several things, and a match need only have this much of one clause.
_SHARE_OF_A_CLAUSE = 0.6
#: The cosine at which meaning alone opens the gate, and the same for a standing wish.
_CLOSE, _CLOSE_IF_STANDING = 0.5, 0.25
#: A lower cosine is enough for a question about the person, if the match stands out.
_CLOSE_IF_ASKED = 0.33
#: How many of the best matches may open the gate.
_DEPTH = 10
#: With so many bytes to fill, a unit needs this share of the best score.
_SMALL_BUDGET, _SHARE_OF_THE_BEST = 2400, 0.25
#: Lines that differ only in their numbers are different facts, unless there are more than so many.
MAX_VARIANTS = 5


def repeat_group(one: Candidate) -> Hashable:
    """Return a value that is the same for all units that may be repeats of one another."""
    return one.unit.shape, one.unit.voice, frozenset(one.own)


def good_enough(
    ranking: list[Candidate], asked: Interpretation, request: SearchRequest
) -> list[Candidate]:
    """Return the units that may become hits. Only a model is spared the weak ones."""
    if request.max_bytes is None and not request.is_before_turn:
        return ranking
    gate = _Gate(asked, ranking, request.max_bytes or 0)
    return gate.passed() if request.is_before_turn else gate.near_the_best()


class _Gate:
    """Decides which units of one ranking a model is given."""

    def __init__(self, asked: Interpretation, ranking: Sequence[Candidate], budget: int) -> None:
        """`ranking` is best first, and `budget` is the number of bytes that the hits may take."""
        self._asked, self._query, self._ranking = asked, asked.query, ranking
        self._strictness = (_SMALL_BUDGET / max(budget, _SMALL_BUDGET)) ** 0.5
        # A line that is logged every night must not make its words common, nor set the standard.
        groups = list(map(repeat_group, ranking))
        sizes = Counter(groups)
        pairs = zip(ranking, groups, strict=True)
        self._routine = {one for one, group in pairs if sizes[group] > MAX_VARIANTS}
        self._single = [one for one in ranking if one not in self._routine] or ranking

    def near_the_best(self) -> list[Candidate]:
        """Return the units that score near enough to the best. That is all that a tool needs."""
        least = self._single[0].score * _SHARE_OF_THE_BEST * self._strictness if self._single else 0
        return [one for one in self._ranking if one.score >= least or one in self._routine]

    def passed(self) -> list[Candidate]:
        """Return the units that a turn is given unasked."""
        query, people = self._query, self._asked.people
        is_idle = query.chatter and query.terms.keys() - query.carried <= query.chatter | people
        if is_idle and "?" not in query.text and not (query.spans or query.is_personal):
            return []  # Such as "thanks, Sam".
        # The words of the messages before are only a help, unless this one has none to go by.
        self._helpers = frozenset[str]() if query.has_no_subject else query.carried
        self._in_notes = self._telling(self._asked.in_notes)
        self._in_messages = self._telling(self._asked.in_messages)
        if not any(self._has(_ENOUGH, one) for one in [*self._ranking[:1], *self._single[:_DEPTH]]):
            return []
        # A message may be the answer to a good match, while a note must be a match itself.
        to_join = _ENOUGH_TO_JOIN * min(1.5 * self._strictness, 1)
        return [
            one
            for one in self.near_the_best()
            if (one.unit.role and one not in self._routine and not _is_filler(one))
            or self._is_a_rival(one)
            or self._has(to_join, one)
        ]

    def _is_a_rival(self, one: Candidate) -> bool:
        """Return whether a unit scores near the best, with an uncommon word of a short message."""
        telling = one.own.keys() - everyday_terms() - self._helpers - self._query.dating
        is_near = one.score >= _RIVAL * self._single[0].score
        return is_near and bool(telling) and len(self._query.clauses) <= 2

    def _has(self, points: float, one: Candidate) -> bool:
        """Return whether a unit has so many points, or needs none for its date or its meaning."""
        return one.timely == 1 or self._is_close(one) or self._points(one) >= points

    def _is_close(self, one: Candidate) -> bool:
        """Return whether the embedder alone gives reason enough to recall a unit."""
        query, (cosine, _, stands_out) = self._query, one.closeness
        if not stands_out:
            return False
        if _is_standing(one.unit):
            return cosine > _CLOSE_IF_STANDING
        is_asked = query.asks_for_a_fact or bool(query.names) or one.unit.role is None
        return cosine > (_CLOSE_IF_ASKED if is_asked else _CLOSE)

    def _points(self, found: Candidate) -> float:
        query, asked, is_note = self._query, self._asked, found.unit.role is None
        has = found.near.keys() - self._helpers
        if not has:
            return 0.0
        worth = self._in_notes if is_note else self._in_messages
        matched = sum(worth.get(term, 0) * self._share(term, found) for term in found.near)
        own = sorted(value for term, value in worth.items() if term not in self._helpers)
        covered = min(matched / (sum(own[-_SHORT_MESSAGE:]) or 1), 1)
        if any(self._answers(clause, found) for clause in query.clauses):
            covered = 1
        elif all(map(self._is_everyday, has)):  # Such as all of "that is a fact".
            covered *= _ONLY_EVERYDAY
        size = max(sum(share == 1 for share in query.terms.values()), _SHORT_MESSAGE)
        rare_words = matched / asked.rarest * _SHORT_MESSAGE / size
        points = _FOR_WHOLE_MESSAGE * covered + _FOR_RARE_WORD * rare_words
        if query.is_personal:
            points += _FOR_PERSONAL
        if query.asks_for_a_fact or (asked.speakers and query.text.endswith("?")):
            points += _FOR_ASKING
        if asked.speakers and not is_note:
            points += _FOR_SPEAKER
        elif not query.names.isdisjoint(found.own):
            points += _FOR_NAME
        if self._is_fact_on_the_subject(found):
            points += _FOR_SHORT_FACT
        if is_note:
            points += _FOR_NOTE
            if not has.isdisjoint(found.unit.context.split()):
                points += _FOR_TITLE
        return points

    def _telling(self, worth: dict[str, float]) -> dict[str, float]:
        """Return what each term is worth as a reason to recall something.

        In a small store every word is rare, so the list of everyday words has to say which are not.
        """
        query, telling = self._query, {}
        in_routines = {term for one in self._routine for term in one.own} - self._asked.people
        for term, value in worth.items():
            if term in in_routines:
                value = query.terms[term] * self._asked.rarest
            if self._is_everyday(term):
                value *= _EVERYDAY
            if term not in query.dating:
                telling[term] = value
        return telling

    def _is_everyday(self, term: str) -> bool:
        return (term in everyday_terms() or term.isdigit()) and term not in self._query.names

    def _share(self, term: str, found: Candidate) -> float:
        """Return how far a unit has a term. One occurrence in a text of usual length gives 1."""
        share = min(1.5 * found.near[term], 1)
        is_doubtful = term in self._query.mended and len(self._query.words[term]) < _SURE_LETTERS
        return share * _SHORT_MENDED if is_doubtful else share

    def _is_fact_on_the_subject(self, found: Candidate) -> bool:
        """Return whether a unit earns the points of `_FOR_SHORT_FACT`."""
        unit, query = found.unit, self._query
        telling = found.own.keys() - everyday_terms() - query.mended - query.carried
        if unit.implied and any(use_term(one) in unit.implied for one in hashed(telling)):
            return True
        if unit.length > SHORT_FACT or unit.role not in (None, "person") or len(query.clauses) > 2:
            return False
        return bool(telling.intersection(self._asked.rare, unit.said.split(), query.words))

    def _answers(self, clause: frozenset[str], found: Candidate) -> bool:
        """Return whether a unit has most of one clause of the message, with a rare word of it."""
        clause = clause - self._asked.people
        has = clause.intersection(found.own) - self._query.mended
        is_rare = not self._asked.rare.isdisjoint(has - everyday_terms())
        return is_rare and len(has) >= _SHARE_OF_A_CLAUSE * len(clause)


def _is_filler(found: Candidate) -> bool:
    """Return True for a message such as "Noted, thanks" that only stands next to a match."""
    is_reply = max(found.near.values(), default=0) >= min(_IN_REPLY)
    terms = f"{found.unit.said} {found.unit.asked}".split()
    return not (found.own or is_reply) and everyday_terms().issuperset(terms)

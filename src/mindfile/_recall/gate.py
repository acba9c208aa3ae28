"""Which of the ranked units are good enough to give to a model.

Nobody asked for the search before a turn, so there a weak match is worse than none. A match earns
points, in any language, for how much of the message it covers and for how many rare words it shares
with it. It earns more if the message looks like a question about the past. If one of the best
matches has enough points, the turn gets all that score near enough to the best. The more bytes
there are to fill, the less near they need to be.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence

from .._format.retractions import hashed
from .interpretation import Interpretation
from .query import everyday_terms
from .ranking import IN_REPLY, SHORT_FACT, Candidate, is_standing
from .request import SearchRequest
from .units import use_term

#: The points that open the gate. One rare word of several is often shared by chance, and is less.
_ENOUGH = 1.5
#: The points that a further note needs, once the gate is open.
_ENOUGH_TO_JOIN = 1.3
#: A note with this share of the best score may need none.
_RIVAL = 0.5
#: For covering the whole message, and for each word of it that no other unit has.
_WHOLE_MESSAGE, _RARE_WORD = 1.2, 0.75
#: For a message that speaks of the person, as with "my" or "did I".
_PERSONAL = 0.5
#: For a message that asks who, when, where or why, or asks anything about a speaker by name.
_ASKS_FOR_A_FACT = 0.4
#: For a match that has a name from the message, and for a message that names a speaker.
_NAME, _SPEAKER = 0.5, 0.6
#: For a note, which was written down to be recalled, and more if its title is in the message.
_NOTE, _TITLE = 0.4, 0.3
#: For a short statement with a rare word of the message, such as "I am vegetarian" for a recipe,
#: and for a note that is known to be useful for a word of it.
_SHORT_FACT = 0.5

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
    return one.unit.shape, one.unit.speaker, one.unit.role, frozenset(one.own)


def good_enough(
    ranking: list[Candidate], asked: Interpretation, request: SearchRequest
) -> list[Candidate]:
    """Return the units that may become hits. Only a model is spared the weak ones."""
    if request.max_bytes is None and not request.is_before_turn:
        return ranking
    gate = Gate(asked, ranking, request.max_bytes or 0)
    return gate.passed() if request.is_before_turn else gate.near_the_best()


class Gate:
    def __init__(self, asked: Interpretation, ranking: Sequence[Candidate], budget: int) -> None:
        """`budget` is the number of bytes that the hits may take."""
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
        """Return whether a unit has a telling word of a short message, and scores near the best."""
        telling = one.own.keys() - everyday_terms() - self._helpers - self._query.dating
        is_near = one.score >= _RIVAL * self._single[0].score
        return is_near and bool(telling) and len(self._query.clauses) <= 2

    def _has(self, points: float, one: Candidate) -> bool:
        return one.timely == 1 or self._is_close(one) or self._points(one) >= points

    def _is_close(self, one: Candidate) -> bool:
        query, (cosine, _, stands_out) = self._query, one.closeness
        if not stands_out:
            return False
        if is_standing(one.unit):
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
        points = _WHOLE_MESSAGE * covered + _RARE_WORD * rare_words
        if query.is_personal:
            points += _PERSONAL
        if query.asks_for_a_fact or (asked.speakers and query.text.endswith("?")):
            points += _ASKS_FOR_A_FACT
        if asked.speakers and not is_note:
            points += _SPEAKER
        elif not query.names.isdisjoint(found.own):
            points += _NAME
        if self._is_fact_on_the_subject(found):
            points += _SHORT_FACT
        if is_note:
            points += _NOTE
            if not has.isdisjoint(found.unit.context.split()):
                points += _TITLE
        return points

    def _telling(self, worth: dict[str, float]) -> dict[str, float]:
        """In a small store every word is rare, so the language has to say which are not."""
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
        unit, query = found.unit, self._query
        telling = found.own.keys() - everyday_terms() - query.mended - query.carried
        if unit.implied and any(use_term(one) in unit.implied for one in hashed(telling)):
            return True
        if unit.length > SHORT_FACT or unit.role not in (None, "person") or len(query.clauses) > 2:
            return False
        return bool(telling.intersection(self._asked.rare, unit.said.split(), query.words))

    def _answers(self, clause: frozenset[str], found: Candidate) -> bool:
        clause = clause - self._asked.people
        has = clause.intersection(found.own) - self._query.mended
        is_rare = not self._asked.rare.isdisjoint(has - everyday_terms())
        return is_rare and len(has) >= _SHARE_OF_A_CLAUSE * len(clause)


def _is_filler(found: Candidate) -> bool:
    """Return True for a "Noted, thanks" that only stands next to a match, and answers nothing."""
    is_reply = max(found.near.values(), default=0) >= min(IN_REPLY)
    terms = f"{found.unit.said} {found.unit.asked}".split()
    return not (found.own or is_reply) and everyday_terms().issuperset(terms)

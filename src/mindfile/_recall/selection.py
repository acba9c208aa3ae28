"""From the ranking to the hits: which of the units are given, in what order, and in what room.

Units are read from their files one by one, best first, and only until the limit or the budget is
reached. On the way, two things change the order of the ranking.

- A changed fact goes ahead of the stale one: "I moved to Denver" before "I live in Boston".
- For a model, what was said many times, such as a nightly job's line in each log, is folded into
  one hit with a count.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

import attrs

from .._format.layout import stem_of
from .._language.words import is_unspaced, terms_of
from .._text.blocks import Block
from .excerpts import MIN_EXCERPT_BYTES, Hit, HitBuilder, rendered, size
from .index import Index
from .indexes import Indexes
from .interpretation import Interpretation
from .ranking import MAX_VARIANTS, SHORT_FACT, Candidate, repeat_group
from .request import Query, SearchRequest
from .units import MESSAGE, IndexPart, Stale, Trait, Unit, UnitPlace

#: The most text that one hit may have.
_EXCERPT_BYTES = 1200
#: For a model, a hit gets this much text, or more while that is a small share of the room left.
_USUAL_BYTES, _SHARE_OF_THE_ROOM = 500, 0.25
#: The most that a note is widened to.
_PASSAGE_BYTES = 600
#: Packing ends once so many hits have not fitted.
_MAX_MISFITS = 3
#: How many hits the reranker reads.
RERANK_DEPTH = 30
#: How many of the best hits are checked for a later statement about the same thing.
_RIVALS = 4
#: How far down the ranking such a statement is looked for.
_UPDATE_DEPTH = 60
#: How far a message's words count for the messages around it.
_NEIGHBOURS = 4
#: A wider search takes so many of a routine's best matches, of its newest, and from all its time.
_SAMPLE = 12
#: A run of no more repeats than this is still read whole.
_SHORT_RUN = 100
_MAX_WORDS_IN_A_REASON = 8


class Shown(NamedTuple):
    """A candidate that may be given, with the whole hit that was read for it."""

    found: Candidate
    hit: Hit


class Routines:
    """The runs of repeated lines that have crowded a search, such as "Backup OK, 412 MB".

    A line that comes daily can take every place among the seeds. The search then tries again with
    more seeds, and leaves out all of each such run but a sample. So it finds what ranks below the
    run, and can still say how often the line came, without reading each one.
    """

    def __init__(self) -> None:
        #: By part and by `Unit.shape`, the ids of the best matches.
        self._best: dict[IndexPart, dict[int, list[int]]] = {}
        #: By part, the ids of each sample, and how many unread units it stands for.
        self._samples: dict[IndexPart, dict[frozenset[int], int]] = {}

    def notice(self, ranking: Sequence[Candidate]) -> bool:
        """Take note of the routines in a ranking, and return whether any is new."""
        alike: dict[tuple[IndexPart, int], list[int]] = {}
        for one in ranking:
            if one.unit.shape not in self._best.get(one.part, ()):
                alike.setdefault((one.part, one.unit.shape), []).append(one.unit.id)
        new = {key: ids for key, ids in alike.items() if len(ids) > _SAMPLE}
        for (part, shape), ids in new.items():
            self._best.setdefault(part, {})[shape] = ids[:_SAMPLE]
        return bool(new)

    def take_samples(self, where: str, index: Index, without: range) -> str:
        """Return the condition `where`, narrowed to leave out the rest of each routine."""
        if not (by_shape := self._best.get(index.part)):
            return where
        shapes, where = ",".join(str(int(shape)) for shape in by_shape), where or "1"
        best = {id_ for ids in by_shape.values() for id_ in ids}
        rows = index.repeats(f"shape IN ({shapes}) AND {where}")
        variants = Counter(routine for _, routine in {(row[1], row[2:]) for row in rows})
        runs: dict[Hashable, list[int]] = {}
        for id_, variant, shape, speaker, role in rows:  # They are grouped as in `_fold`.
            routine = (shape, speaker, role)
            key = routine if variants[routine] > MAX_VARIANTS else (routine, variant)
            if id_ not in without:
                runs.setdefault(key, []).append(id_)
        self._samples[index.part] = samples = {}
        for run in runs.values():
            # Older ones may be forgotten or from outside, so some are taken from all its time.
            step = 1 if len(run) <= _SHORT_RUN else len(run) // _SAMPLE
            ids = frozenset([*run[:_SAMPLE], *run[::-step]])
            samples[ids] = len(set(run) - ids - best)
        kept = ",".join(map(str, best.union(*samples)))
        return f"{where} AND (shape NOT IN ({shapes}) OR id IN ({kept}))"

    def times(self, group: Sequence[Shown]) -> int:
        """Return how many repeats these hits stand for.

        The units that were not read count only if all of their sample may be shown. Otherwise they
        may be forgotten or from outside too.
        """
        shown = {(one.found.part, one.found.unit.id) for one in group}
        return len(group) + sum(
            unread
            for part, samples in self._samples.items()
            for ids, unread in samples.items()
            if all((part, id_) in shown for id_ in ids)
        )


class Selection:
    """One pass over a ranking. Its attributes then tell what was passed over."""

    def __init__(
        self, indexes: Indexes, request: SearchRequest, asked: Interpretation, routines: Routines
    ) -> None:
        self._reading, self._indexes, self._request = indexes.reading, indexes, request
        self._query, self._routines = asked.query, routines
        self._window = request.filters.window(indexes.reading.now.tzinfo)
        self._builder = HitBuilder(indexes.reading, asked)
        #: The keys of the notes and messages in the hits so far.
        self._given: set[str] = set()
        #: The files that have changed since they were indexed.
        self.stale: dict[IndexPart, set[str]] = {}
        #: How many were from outside and held back, known to the agent, and left without room.
        self.withheld = self.known = self.cut = 0
        #: Whether the ranking ran out before the limit or the budget was reached.
        self.wants_more = False

    def choose(self, ranking: Sequence[Candidate], factors: Mapping[str, float]) -> list[Hit]:
        """Return the hits. `factors` are a reranker's, by the keys of the hits that it has read."""
        request, limit = self._request, self._request.limit
        rest: Iterator[Shown]
        if request.max_bytes is None:
            rest = filter(None, map(self._shown, ranking))
        else:
            rest = self._folded(ranking)
        # This reads a little past a small limit, where an update of one of the best may be.
        count = max(limit, RERANK_DEPTH) if factors else min(max(limit, _RIVALS), 2 * _RIVALS)
        best = _updates_first(islice(rest, count))
        if factors:
            lowest = min(factors.values())
            for at, (one, hit) in enumerate(best):
                score = hit.score * factors.get(hit._keys[0], lowest)
                best[at] = Shown(one, attrs.evolve(hit, score=score))
            best.sort(key=lambda it: -it.hit.score)
        if request.max_bytes is not None:
            return self._packed(chain(best, rest), request.max_bytes, len(ranking))
        shown = list(islice(chain(best, rest), min(limit, len(ranking))))
        self.wants_more = len(shown) < limit
        return [self._builder.trimmed(hit, one.unit, _EXCERPT_BYTES) for one, hit in shown]

    def alone(self, notes: Sequence[Candidate], room: int) -> list[Hit]:
        """Return short hits for as many of these notes as fit, without the notes around them."""
        hits = []
        for found, whole in self._folded(notes):
            hit = self._builder.trimmed(whole, found.unit, _USUAL_BYTES // 2)
            if (room := room - self._bytes_of(hit)) < 0:
                self.cut = len(notes) - notes.index(found)
                break
            hits.append(attrs.evolve(hit, why="falls due soon"))
        return hits

    def _folded(self, ranking: Sequence[Candidate]) -> Iterator[Shown]:
        """Yield the hits in the ranking's order, with repeats folded into one."""
        groups: dict[Hashable, list[Candidate]] = {}
        for one in ranking:
            groups.setdefault(repeat_group(one), []).append(one)
        for group in groups.values():
            alike = list(filter(None, map(self._shown, group)))
            yield from self._fold(alike) if len(alike) > 1 else alike

    def _fold(self, alike: Sequence[Shown]) -> Iterator[Shown]:
        """Yield the latest hit of each text, with the number of times that the text was found."""
        is_routine = len({one.found.unit.variant for one in alike}) > MAX_VARIANTS
        groups: dict[tuple[str, Hashable], list[Shown]] = {}
        for one in alike:
            key = _repeat_keys(one.found.unit)[is_routine]
            groups.setdefault((key, (one.hit.outside, one.hit.before)), []).append(one)
        for (key, _), group in groups.items():
            found, hit = max(group, key=lambda it: it.hit.at.timestamp() if it.hit.at else 0)
            if len(group) > 1:
                times, score = self._routines.times(group), group[0].hit.score
                hit = attrs.evolve(hit, times=times, score=score, keys=(*hit._keys, key))
            yield Shown(found, hit)

    def _packed(self, shown: Iterable[Shown], room: int, count: int) -> list[Hit]:
        """Return the hits that fit in `room` bytes as they are rendered, of `count` at most."""
        hits: dict[tuple[IndexPart, int], Hit] = {}
        misfits = 0
        for found, hit in shown:
            if len(hits) == self._request.limit or misfits == _MAX_MISFITS:
                self.cut += max(count, 1) if misfits else 0
                return list(hits.values())
            part, id_, count = found.part, found.unit.id, count - hit.times
            if hit._keys[0] in self._given:
                continue
            if hit.before and hit.kind == MESSAGE and (part, id_ - 1) in hits:
                hit = attrs.evolve(hit, before=None)
            share = self._share(hit, room, count + 1)
            fitted = self._fitted(found, hit, share, room)
            if fitted is None:
                self.cut, misfits = self.cut + 1, misfits + 1
                continue
            hits[part, id_], room = fitted[0], room - fitted[1]
            self._given.update(fitted[0]._keys)
            # A message that is given by itself is not given again before its answer.
            if hit.kind == MESSAGE and (answer := hits.get((part, id_ + 1))) and answer.before:
                hits[part, id_ + 1] = attrs.evolve(answer, before=None)
                room += self._bytes_of(answer) - self._bytes_of(hits[part, id_ + 1])
        self.wants_more = not misfits and len(hits) < self._request.limit
        return list(hits.values())

    def _share(self, hit: Hit, room: int, count: int) -> int:
        """Return how much text a hit may have, if `count` hits would like the room that is left."""
        # Unasked, the part of a long message that matches will do, unless it is the agent's own.
        is_brief = (
            self._request.is_before_turn and hit.kind == MESSAGE and self._query.role != "agent"
        )
        share = max(room // max(count, 1), 0 if is_brief else int(room * _SHARE_OF_THE_ROOM))
        # A letter of many scripts takes two or three bytes, and their sentences must fit too.
        usual = _USUAL_BYTES * size(start := hit.text[:_USUAL_BYTES]) // len(start)
        return min(max(share, usual), _EXCERPT_BYTES)

    def _is_given(self, key: str) -> bool:
        return key in self._given or self._request.is_known(key)

    def _fitted(self, found: Candidate, hit: Hit, share: int, room: int) -> tuple[Hit, int] | None:
        """Return a hit that is widened or trimmed to its share of the room, and its size."""
        while True:
            fitted = hit
            if hit.kind != MESSAGE and hit.times == 1:
                limit = min(share, _PASSAGE_BYTES)
                fitted = self._builder.widened(found, hit, limit, self._is_given)
            fitted = self._builder.trimmed(fitted, found.unit, share)
            if (needed := self._bytes_of(fitted)) <= room:
                return fitted, needed
            # Only the best hit is worth giving as a scrap.
            share = min(share, size(fitted.text) + size(fitted.before)) - (needed - room)
            if share < (_USUAL_BYTES // 2 if self._given else MIN_EXCERPT_BYTES):
                return None

    def _bytes_of(self, hit: Hit) -> int:
        return size(rendered(hit, with_ref=not self._request.is_before_turn))

    def _shown(self, one: Candidate) -> Shown | None:
        """Return the unit as a hit, unless it is gone, not wanted or not allowed."""
        try:
            hit = self._read(one)
        except Stale:
            self.stale.setdefault(one.part, set()).add(one.name)
            return None
        if not (hit and hit.text.strip()):
            return None
        if self._request.is_before_turn and self._is_known(one, hit):
            self.known += 1
            return None
        window, filters = self._window, self._request.filters
        is_in_time = not window or (hit.at and window[0] <= hit.at.timestamp() <= window[1])
        if not (is_in_time and filters.admits_speaker(hit.speaker, hit.role)):
            return None
        if not self._reading.disclose.may_have(hit.outside):
            self.withheld += 1
            return None
        return Shown(one, hit)

    def _read(self, one: Candidate) -> Hit | None:
        source, why = self._builder.reader.source(one), why_chosen(one, self._query)
        if isinstance(source, Block):
            return self._builder.from_note(one, source, one.score, why)
        if self._is_near_only_what_is_hidden(one):
            return None
        return self._builder.from_message(one, source, self._previous(one), one.score, why)

    def _is_near_only_what_is_hidden(self, one: Candidate) -> bool:
        """Return whether a message was found only because it stands next to a forgotten sentence.

        The index still has the words of that sentence, since the transcript does.
        """
        if one.own or not one.near or not self._reading.retractions(one.part.space).places:
            return False
        ids = range(one.unit.id - _NEIGHBOURS, one.unit.id + _NEIGHBOURS + 1)
        terms, hidden = self._builder.worth, False
        for unit in self._indexes.use(one.part, lambda index: index.units(ids)).values():
            message, quote = self._builder.reader.message(UnitPlace(one.part, one.name, unit))
            if terms.keys() & terms_of(quote.text):
                return False
            hidden = hidden or not terms.keys().isdisjoint(terms_of(message.text))
        return hidden

    def _is_known(self, one: Candidate, hit: Hit) -> bool:
        """Return whether the model has this already, in its context or as the message itself."""
        request = self._request
        is_own_digest = hit.kind == "digest" and one.part.space == self._reading.access.own
        if is_own_digest and stem_of(one.name) == request.conversation:
            return True
        if hit.kind == MESSAGE and hit.text.strip() in (request.text.strip(), self._query.text):
            return True
        return any(map(request.is_known, (*hit._keys, *_repeat_keys(one.unit))))

    def _previous(self, one: Candidate) -> Unit | None:
        """Return the message before this one, if this one makes little sense without it."""
        # A model's bytes are better spent on more hits, so it gets this only for a short answer.
        borrows_words = self._request.max_bytes is None and len(one.own) < len(one.near)
        if one.unit.is_first or (one.unit.length > SHORT_FACT and not borrows_words):
            return None
        id_ = one.unit.id - 1
        previous = one.previous or self._indexes.use(one.part, lambda it: it.units([id_]).get(id_))
        is_needed = previous and (previous.traits & Trait.QUESTION or (one.near and not one.own))
        return previous if is_needed else None


def _repeat_keys(unit: Unit) -> tuple[str, str]:
    """Return the keys by which a folded hit is known: with its numbers, and without them."""
    return f"{unit.variant:08x}", f"{unit.shape ^ 1:08x}"


def with_update(kept: list[Candidate], ranking: Sequence[Candidate]) -> list[Candidate]:
    """Put what may have replaced the best match right behind it, however poorly that matches."""
    if not kept:
        return kept
    best = kept[0]
    updates = [
        one
        for one in ranking[:_UPDATE_DEPTH]
        if one.unit.traits & Trait.CORRECTION
        and (one.unit.at or 0) >= (best.unit.at or 0)
        and _restates(one, best)
    ]
    if not updates:
        return kept
    latest = max(updates, key=lambda it: (it.unit.at or 0, it.unit.id))
    rest = [one for one in kept[1:] if one is not latest]
    latest.score = max(latest.score, rest[0].score) if rest else latest.score
    return [best, latest, *rest]


def _updates_first(hits: Iterable[Shown]) -> list[Shown]:
    """Of two statements about the same thing, put the later first, with the better score."""

    def replaces(new: Shown, old: Shown) -> bool:
        at, before = new.hit.at, old.hit.at
        if at and at == before and new.hit.path == old.hit.path:
            is_later = new.found.unit.id > old.found.unit.id
        else:
            is_later = bool(at and before and at > before)
        return is_later and new.hit.outside <= old.hit.outside and _restates(new.found, old.found)

    order = list(hits)
    for at in range(1, min(len(order), 2 * _RIVALS)):
        for ahead in range(at):
            if replaces(order[at], order[ahead]):
                found, hit = order.pop(at)
                why = "; ".join(filter(None, [hit.why, "is later than a like statement"]))
                later = attrs.evolve(hit, why=why, score=order[ahead].hit.score)
                order.insert(ahead, Shown(found, later))
                break
    return order


def _restates(new: Candidate, old: Candidate) -> bool:
    """Return whether one says nearly what the other does, or says that it has changed."""
    voices = {unit.voice for unit in (new.unit, old.unit) if unit.role}
    only_asks = new.unit.traits & Trait.QUESTION and not new.unit.traits & Trait.CORRECTION
    if len(voices) > 1 or only_asks or new.timely < old.timely:
        return False
    if new.revises == old.unit.id and new.part == old.part:
        return new.unit.length <= 2 * SHORT_FACT
    one, other = set(new.unit.said.split()), set(old.unit.said.split())
    if not new.own or not new.own.keys() >= old.own.keys() or one == other:
        return False
    shared = len(one & other)
    if new.unit.traits & Trait.CORRECTION:
        are_short = max(new.unit.length, 2 * old.unit.length) <= 2 * SHORT_FACT
        return (are_short and bool(old.own)) or 3 * shared >= min(len(one), len(other)) > 0
    return shared >= 2 and 2 * shared >= len(one | other)


def why_chosen(found: Candidate, query: Query) -> str:
    """Return why a unit was found, in words for a person.

    It quotes nothing but the query, so it cannot give away what a hit does not show.
    """
    own = set(found.own)
    groups = (
        ("matches {}", own - query.mended - query.carried),
        ("matches {} but for a typo", own & query.mended),
        ("matches {} from the message before", own & query.carried),
        ("stands near {}", found.near.keys() - own),
    )
    reasons = [sentence.format(listed(terms, query)) for sentence, terms in groups if terms]
    if found.timely:
        reasons.append("is of the days named" if found.timely == 1 else "is from about then")
    if found.closeness.lead > 0:
        reasons.append("is close in meaning")
    if found.revises is not None:
        reasons.append("tells of a change to the best match")
    return "; ".join(reasons)


def listed(terms: Collection[str], query: Query) -> str:
    """Return the query's words for these terms, each in quotation marks."""
    # Single Chinese letters are named only if no pair of them is among the terms.
    wanted = [term for term in terms if len(term) > 1 or not is_unspaced(term)] or terms
    words = [f'"{query.words.get(term, term)}"' for term in query.terms if term in wanted]
    return ", ".join(words[:_MAX_WORDS_IN_A_REASON])

"""From the ranking to the hits: which of the units are given, in what order, and in what room."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from datetime import datetime

import attrs

from .._core.reading import Reading
from .._format.layout import stem_of
from .._language.words import terms_of
from . import repeats
from .excerpts import HitBuilder, Stale, UnitPlace, UnitReader, leans_on, may_lean_on_previous
from .hits import Hit
from .index import Unit
from .indexer import MESSAGE, IndexPart, is_transcript_name, kind_in
from .indexes import Indexes
from .interpretation import Interpretation
from .ranking import Scored
from .reasons import why_chosen
from .request import SearchRequest
from .reranking import RERANK_DEPTH
from .term_weights import WeightedQuery
from .trimming import size
from .updates import RIVALS, Shown, updates_first

#: The most that one hit may take, and the most that a note is widened to.
EXCERPT_BYTES = 1200
_PASSAGE_BYTES = 600
#: What the best hit, the second and each other one is sure of before a further hit is let in.
_SHARES = (700, 400, 250)
_MIN_EXCERPT_BYTES = 60
#: How far a message's words count for the messages around it.
_NEIGHBOURS = 4


class Selection:
    """One pass over a ranking. Its attributes then tell what was passed over."""

    def __init__(
        self,
        reading: Reading,
        indexes: Indexes,
        request: SearchRequest,
        interpretation: Interpretation,
        weighed: WeightedQuery,
        routines: repeats.Routines,
    ) -> None:
        self._reading, self._indexes, self._request = reading, indexes, request
        self._query, self._routines = interpretation.query, routines
        self._window = request.filters.window(reading.now.tzinfo)
        worth = {term.text: term.share * weighed.in_notes[term.main] for term in weighed.terms}
        self._builder = HitBuilder(reading, worth, interpretation.boilerplate)
        self._reader, self._terms = UnitReader(reading), set(worth)
        self._times: dict[tuple[IndexPart, int], datetime | None] = {}
        #: The files that have changed since they were indexed.
        self.stale: dict[IndexPart, set[str]] = {}
        #: How many were from outside and held back, known to the agent, and left without room.
        self.withheld = self.known = self.cut = 0
        #: Whether the ranking ran out before the limit was reached.
        self.wants_more = False

    def choose(self, scored: Sequence[Scored]) -> list[Hit]:
        request = self._request
        # A little past the limit, where an update of one of the best may be.
        count = max(request.limit, RERANK_DEPTH if request.factors else RIVALS)
        shown = (
            self._each(scored, count) if request.max_bytes is None else self._folded(scored, count)
        )
        self.wants_more = len(shown) < request.limit
        shown = updates_first(shown, self._time_of)
        if request.factors:
            lowest = min(request.factors.values())
            for at, (one, hit) in enumerate(shown):
                score = hit.score * request.factors.get(hit._keys[0], lowest)
                shown[at] = Shown(one, attrs.evolve(hit, score=score))
            shown.sort(key=lambda it: -it.hit.score)
        if request.max_bytes is not None:
            return self._packed(shown, request.max_bytes)
        return [self._sized(one, EXCERPT_BYTES) for one in shown[: request.limit]]

    def _each(self, scored: Sequence[Scored], count: int) -> list[Shown]:
        shown: list[Shown] = []
        for one in scored:
            if len(shown) >= count:
                break
            if found := self._shown(one):
                shown.append(found)
        return shown

    def _folded(self, scored: Sequence[Scored], count: int) -> list[Shown]:
        alike: dict[Hashable, list[Shown]] = {}
        # Notes of one section mostly end up in one passage, so they take one place.
        places: set[Hashable] = set()
        for one in scored:
            signature, unit = repeats.signature(one), one.found.unit
            is_full = len(places) >= count or len(alike) >= 3 * count
            if (signature in alike or not is_full) and (found := self._shown(one)):
                if signature not in alike:
                    places.add((one.name, unit.context) if found.hit.headings else signature)
                alike.setdefault(signature, []).append(found)
        groups = (repeats.folded(group, self._time_of, self._routines) for group in alike.values())
        shown = [one for group in groups for one in group]
        return sorted(shown, key=lambda it: -it.hit.score)

    def _packed(self, shown: Sequence[Shown], room: int) -> list[Hit]:
        """Each hit gets its share, and what the hits after it do not need of theirs."""
        limit, is_known = self._request.limit, self._request.is_known
        needs = [
            min(size(hit.text) + size(hit.before), _SHARES[min(at, len(_SHARES) - 1)])
            for at, (_, hit) in enumerate(shown)
        ]
        hits: list[Hit] = []
        given: set[str] = set()
        for at, one in enumerate(shown):
            if len(hits) == limit:
                break
            if one.hit._keys[0] in given:
                continue
            if room < (needs[at] if hits else min(needs[at], _MIN_EXCERPT_BYTES)):
                self.cut += 1
                continue
            spare = room - sum(needs[at + 1 : at + limit - len(hits)])
            allowed = min(
                max(spare, _SHARES[min(len(hits), len(_SHARES) - 1)]), room, EXCERPT_BYTES
            )
            if one.hit.kind != MESSAGE and one.hit.times == 1:
                hit = self._builder.widened(
                    self._place(one),
                    one.hit,
                    min(allowed, _PASSAGE_BYTES),
                    lambda key: key in given or is_known(key),
                )
                one = Shown(one.scored, hit)
            hits.append(hit := self._sized(one, allowed))
            given.update(hit._keys)
            room -= size(hit.text) + size(hit.before)
        return hits

    def _sized(self, shown: Shown, limit: int) -> Hit:
        why = "; ".join(filter(None, [why_chosen(shown.scored, self._query), shown.hit.why]))
        hit = self._builder.trimmed(shown.hit, limit)
        return attrs.evolve(hit, at=self._time_of(shown), why=why)

    def _shown(self, one: Scored) -> Shown | None:
        """The unit as a hit, unless it is gone, not wanted or not allowed."""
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
        if self._window:
            at = self._time_of(Shown(one, hit))
            if not (at and self._window[0] <= at.timestamp() <= self._window[1]):
                return None
        if not self._request.filters.admits_speaker(hit.speaker, hit.role):
            return None
        if not self._reading.disclose.may_have(hit.outside):
            self.withheld += 1
            return None
        return Shown(one, hit)

    def _read(self, one: Scored) -> Hit | None:
        is_message = one.found.unit.role is not None
        kind = MESSAGE if is_message else kind_in(self._reading, one.part, one.name)
        if kind not in one.part.kinds or is_message != is_transcript_name(one.name):
            raise Stale
        place = UnitPlace(one.part.space, one.name, kind, one.found.unit)
        if is_message and self._is_near_only_what_is_hidden(one, place):
            return None
        if is_message:
            return self._builder.from_message(place, self._previous(one), one.score)
        # Each note of the briefing matches something, and the model has them all.
        if self._request.is_before_turn and self._request.is_known(self._builder.key_of(place)):
            self.known += 1
            return None
        return self._builder.from_note(place, one.score)

    def _is_near_only_what_is_hidden(self, one: Scored, place: UnitPlace) -> bool:
        """The index still has a forgotten sentence, which would draw its neighbours in."""
        found, id_ = one.found, one.found.unit.id
        if found.own or not found.near or not self._reading.retractions(place.space).places:
            return False
        ids = range(id_ - _NEIGHBOURS, id_ + _NEIGHBOURS + 1)
        hidden = shown = False
        for unit in self._indexes.use(self._reading, one.part, lambda it: it.units(ids)).values():
            message, quote = self._reader.message(place._replace(unit=unit))
            if self._terms.intersection(terms_of(quote.text)):
                shown = True
            elif self._terms.intersection(terms_of(message.text)):
                hidden = True
        return hidden and not shown

    def _is_known(self, one: Scored, hit: Hit) -> bool:
        request = self._request
        is_own_digest = one.part.space == self._reading.access.own and hit.kind == "digest"
        if is_own_digest and stem_of(one.name) == request.conversation:
            return True
        if hit.kind == MESSAGE and hit.text.strip() in (request.text.strip(), self._query.text):
            return True
        return any(map(request.is_known, (*hit._keys, *repeats.repeat_keys(hit))))

    def _previous(self, one: Scored) -> Unit | None:
        if not may_lean_on_previous(one.found):
            return None
        id_ = one.found.unit.id - 1
        previous = self._indexes.use(self._reading, one.part, lambda it: it.units([id_]).get(id_))
        return previous if previous and leans_on(one.found, previous) else None

    def _time_of(self, shown: Shown) -> datetime | None:
        """A note's time takes a look at the journal, so it is found only when it is needed."""
        if shown.hit.kind == MESSAGE:
            return shown.hit.at
        key = (shown.scored.part, shown.scored.found.unit.id)
        if key not in self._times:
            self._times[key] = self._builder.time_of(self._place(shown))
        return self._times[key]

    def _place(self, shown: Shown) -> UnitPlace:
        one = shown.scored
        return UnitPlace(one.part.space, one.name, shown.hit.kind, one.found.unit)

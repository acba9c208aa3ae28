"""One search within one read: all parts' candidates in one ranking, and the best as hits."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

from .._core.reading import Reading
from .._errors import UnreadableError
from .._format.layout import CONVERSATIONS
from . import reasons
from .gate import Gate
from .hits import Hits
from .index import FILE_SHIFT, Index
from .indexer import MESSAGE, IndexPart
from .indexes import Indexes, parts
from .interpretation import Interpreter
from .query import parse
from .ranking import Ranking, Scored, ranked
from .repeats import Routines
from .request import SearchRequest
from .selection import Selection
from .term_weights import weigh
from .updates import with_updates

if TYPE_CHECKING:
    from .embeddings import SemanticSearch

#: How many seeds are taken at first. With too few hits among them, five times as many are.
_BREADTH, _TURN_BREADTH, _MAX_BREADTH = 120, 80, 40_000
_MAX_REPAIRS = 3


class Search:
    def __init__(
        self,
        reading: Reading,
        indexes: Indexes,
        request: SearchRequest,
        meaning: SemanticSearch | None = None,
    ) -> None:
        self._reading, self._indexes, self._request = reading, indexes, request
        self._meaning = meaning
        self._transcript = (
            f"{CONVERSATIONS}/{request.conversation}.jsonl" if request.conversation else ""
        )
        self._window = request.filters.window(reading.now.tzinfo)
        self._routines = Routines()

    def run(self) -> Hits:
        reading, request = self._reading, self._request
        as_written = parse(request.text, reading.now)
        if request.is_before_turn and as_written.is_small_talk:
            return Hits(why=reasons.SMALL_TALK)
        self._indexes.begin(reading)
        breadth = _TURN_BREADTH if request.is_before_turn else _BREADTH
        breadth, repairs = min(max(breadth, 3 * request.limit), _MAX_BREADTH), 0
        is_sampling = False
        while True:
            self._survey()
            understood = Interpreter(reading, self._indexes, self._parts, request).run(as_written)
            self._query = query = understood.query
            if request.is_before_turn and query.is_small_talk:
                return Hits(why=reasons.SMALL_TALK)
            if query.is_about_last_talk:
                self._query = query._replace(spans=self._last_talk())
            elif request.is_before_turn and not query.is_about_the_past:
                self._query = query._replace(spans=[])  # "today" asks for no memory of today
            elif self._window and not (query.terms or query.spans):
                self._query = query._replace(spans=[self._window])
            self._weighed = weigh(self._query, understood.counts, reading.audience)
            scored = self._rank(breadth)
            if is_sampling and self._routines.notice(scored):  # one was behind another
                scored = self._rank(breadth)
            kept = self._relevant(scored)
            selection = Selection(
                reading, self._indexes, request, understood, self._weighed, self._routines
            )
            hits = selection.choose(with_updates(kept, scored))
            could_find_more = self._is_partial and len(kept) == len(scored)
            if selection.stale and repairs < _MAX_REPAIRS:
                repairs += 1
                for part, names in selection.stale.items():
                    self._indexes.distrust(reading, part, names)
            elif selection.wants_more and could_find_more and breadth < _MAX_BREADTH:
                breadth *= 5
                # Only hits for a model are folded. A sample might miss the caller's dates.
                if is_sampling := request.max_bytes is not None and not self._window:
                    self._routines.notice(scored)
            else:
                break
        why = "" if hits else self._why_none(scored, kept, selection)
        notices = list(self._meaning.notices) if self._meaning else []
        if why == reasons.NO_TERMS and not reading.actor.is_agent:
            notices.append(f"{why} Add a rarer one.")
        return Hits(
            tuple(hits),
            covered=self._covered,
            skipped=self._skipped,
            withheld=selection.withheld,
            cut=selection.cut,
            notices=tuple(notices),
            why=why,
        )

    def _survey(self) -> None:
        """Bring the indexes up to date, and note what they cover."""
        reading, request = self._reading, self._request
        self._parts: list[IndexPart] = []
        self._skipped: dict[str, str] = {}
        self._covered = 0
        for part in parts(reading, request.filters.kinds, request.people):
            try:
                if not self._indexes.has_files(reading, part):
                    continue
                covered, problems = self._indexes.use(reading, part, partial(self._extent, part))
            except UnreadableError as error:
                self._skipped[reading.shown(part.space.path(""))] = str(error)
                continue
            self._parts.append(part)
            self._covered += covered
            for name, cause in problems.items():
                if reading.disclose.name(path := part.space.path(name)):
                    shown = reading.shown(path)
                    self._skipped[shown] = f"Cannot read {shown}: {cause}"

    def _extent(self, part: IndexPart, index: Index) -> tuple[int, dict[str, str]]:
        """How many files of a part are searched, and what is wrong with any."""
        filters, progress = self._request.filters, index.progress
        covered = len(index.files)
        if filters.narrows(part.kinds):
            covered = len(filters.admitted(index))
        problems = {
            name: cause
            for name, cause in progress.problems.items()
            if progress.notes.get(name, MESSAGE) in filters.kinds
        }
        for name in index.damaged if MESSAGE in filters.kinds else ():
            count = index.files[name].damaged
            problems[name] = f"{count} of its lines are no messages. The rest were searched."
        return covered, problems

    def _last_talk(self) -> list[tuple[float, float]]:
        def span(index: Index) -> tuple[float, float] | None:
            own = index.files.get(self._transcript)
            return index.last_talk(own.id if own else None)

        own_parts = [part for part in self._parts if part.space == self._reading.access.own]
        spans = (self._indexes.use(self._reading, part, span) for part in own_parts)
        return [span for span in spans if span]

    def _rank(self, breadth: int) -> list[Scored]:
        self._is_partial = False
        found: list[Scored] = []
        for part in self._parts:
            close = self._meaning.closest(self._reading, part, breadth) if self._meaning else {}
            work = partial(self._candidates, part, breadth, close)
            found += self._indexes.use(self._reading, part, work)
        return ranked(found, self._weighed)

    def _candidates(
        self, part: IndexPart, breadth: int, close: Mapping[int, float], index: Index
    ) -> list[Scored]:
        reading, request = self._reading, self._request
        held = range(0)
        if part.space == reading.access.own:
            held = index.held(self._transcript, request.held_from)
        where = request.filters.condition(index, part.kinds, reading.now.tzinfo)
        where = self._routines.take_samples(where, part, index, held)
        by_speaker = bool(request.filters.speakers or request.filters.roles)
        ranking = Ranking(index, self._query, self._weighed, breadth)
        # Some terms were found in another space's index, so each is counted here by name.
        counts = index.counts([term.text for term in self._weighed.terms])
        candidates = ranking.candidates(counts, where, held, close, by_speaker)
        self._is_partial |= ranking.is_partial
        return [
            Scored(0, part, index.names[one.unit.id >> FILE_SHIFT], one, close.get(one.unit.id, 0))
            for one in candidates
        ]

    def _relevant(self, scored: list[Scored]) -> list[Scored]:
        if not self._request.is_before_turn:
            return scored
        is_close = self._meaning.is_sure if self._meaning else None
        return Gate(self._query, self._weighed, scored, is_close).passed()

    def _why_none(self, scored: list[Scored], kept: list[Scored], selection: Selection) -> str:
        if not (self._query.terms or self._query.spans):
            return reasons.NO_TERMS
        if not scored:
            return reasons.nothing_matches(self._covered)
        if not kept:
            return reasons.too_weak(scored[0], self._query)
        if selection.cut:
            return reasons.NO_ROOM
        if selection.withheld:
            return reasons.WITHHELD
        return reasons.KNOWN if selection.known else reasons.GONE

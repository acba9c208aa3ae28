"""One search within one read: the candidates of all parts in one ranking, and the best as hits."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

import attrs

from .._core.reading import Reading
from .._errors import UnreadableError
from .._format.layout import CONVERSATIONS
from .gate import Gate
from .hits import Hits
from .index import Index
from .indexer import IndexPart
from .indexes import Indexes, parts
from .interpretation import Interpretation, Interpreter
from .query import Query, parse
from .ranking import Candidate, Closeness, Ranking, ranked
from .request import SearchRequest
from .selection import Routines, Selection, listed, why_chosen, with_update
from .units import FILE_SHIFT, MESSAGE, Trait

if TYPE_CHECKING:
    from .meaning import SemanticSearch

#: How many seeds are taken at first, in a small store and in one of over 5,000 units. With too few
#: hits among them, five times as many are taken.
_BREADTH, _LARGE_BREADTH, _LARGE_STORE, _MAX_BREADTH = 40, 120, 5000, 40_000
_MAX_REPAIRS = 3
#: A note falls due if it names today or one of so many days after it.
DUE_DAYS = 3
_DUE_BYTES, _DUE_CANDIDATES = 800, 100
_SMALL_TALK = "The message is small talk."
_NO_TERMS = "The query has only words too common to search for."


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
        self._parts: list[IndexPart] = []

    def run(self) -> Hits:
        request, query = self._request, parse(self._request.text, self._reading.now)
        is_idle = request.is_before_turn and query.is_small_talk
        if request.wants_due or not is_idle:
            self._indexes.begin(self._reading)
            self._survey()
        hits = Hits(why=_SMALL_TALK) if is_idle else self._find(query)
        return self._with_due(hits) if request.wants_due else hits

    def _find(self, as_written: Query) -> Hits:
        reading, request = self._reading, self._request
        widening, repairs, is_sampling = 1, 0, False
        while True:
            asked = Interpreter(reading, self._indexes, self._parts, request).run(as_written)
            if request.is_before_turn and asked.query.is_small_talk:
                return Hits(why=_SMALL_TALK)
            asked = self._with_period(asked)
            breadth = min(self._breadth(asked) * widening, _MAX_BREADTH)
            ranking = self._rank(asked, breadth)
            if is_sampling and self._routines.notice(ranking):  # One routine was behind another.
                ranking = self._rank(asked, breadth)
            kept = self._good_enough(asked, ranking)
            selection = Selection(reading, self._indexes, request, asked, self._routines)
            hits = selection.choose(with_update(kept, ranking))
            could_find_more = self._is_partial and len(kept) == len(ranking)
            if selection.stale and repairs < _MAX_REPAIRS:
                repairs += 1
                for part, names in selection.stale.items():
                    self._indexes.distrust(reading, part, names)
                self._survey()
            elif selection.wants_more and could_find_more and breadth < _MAX_BREADTH:
                widening *= 5
                # Only hits for a model are folded. A sample might miss the caller's dates.
                if is_sampling := request.max_bytes is not None and not self._window:
                    self._routines.notice(ranking)
            else:
                break
        why = "" if hits else self._why_none(asked.query, ranking, kept, selection)
        notices = list(self._meaning.notices) if self._meaning else []
        if why == _NO_TERMS and not reading.actor.is_agent:
            notices.insert(0, f"{why} Add a rarer one.")
        return Hits(
            tuple(hits),
            covered=self._covered,
            skipped=self._skipped,
            withheld=selection.withheld,
            cut=selection.cut,
            notices=tuple(notices),
            why=why,
            not_embedded=self._meaning.waiting if self._meaning else 0,
        )

    def _survey(self) -> None:
        """Bring the indexes up to date, and note what they cover."""
        reading, request = self._reading, self._request
        self._parts = []
        self._skipped: dict[str, str] = {}
        self._covered = 0
        for part in parts(reading, request.filters.kinds, request.people):
            try:
                if not self._indexes.has_files(reading, part):
                    continue
                extent = partial(self._extent, part)
                covered, problems = self._indexes.use(reading, part, extent, reads_rows=False)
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
        """Return how many files of a part are searched, and what is wrong with any."""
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

    def _with_period(self, asked: Interpretation) -> Interpretation:
        """Settle from which times the query wants what was said."""
        query, spans = asked.query, asked.query.spans

        def last_talk(index: Index) -> tuple[float, float] | None:
            own = index.files.get(self._transcript)
            return index.last_talk(own.id if own else None)

        if query.is_about_last_talk:
            own = [part for part in self._parts if part.space == self._reading.access.own]
            spans = list(
                filter(None, (self._indexes.use(self._reading, it, last_talk) for it in own))
            )
        elif self._request.is_before_turn and not query.is_about_the_past:
            spans = []  # "Book it for today" asks for no memory of today.
        elif self._window and not (query.terms or spans):
            spans = [self._window]
        return asked if spans == query.spans else asked._replace(query=query._replace(spans=spans))

    def _breadth(self, asked: Interpretation) -> int:
        limit, max_bytes = self._request.limit, self._request.max_bytes
        # Many seeds are lost on the words of other speakers, if the query names one.
        wanted = limit * (12 if asked.speakers else 6)
        wanted = wanted if max_bytes is None else min(2 * wanted, _BREADTH + max_bytes // 85)
        return max(wanted, _LARGE_BREADTH if asked.units > _LARGE_STORE else _BREADTH)

    def _rank(self, asked: Interpretation, breadth: int) -> list[Candidate]:
        self._is_partial = False
        found: list[Candidate] = []
        for part in self._parts:
            close = self._meaning.closest(self._reading, part, breadth) if self._meaning else {}
            work = partial(self._candidates, asked, part, breadth, close)
            found += self._indexes.use(self._reading, part, work)
        return ranked(found, asked)

    def _candidates(
        self,
        asked: Interpretation,
        part: IndexPart,
        breadth: int,
        close: Mapping[int, Closeness],
        index: Index,
    ) -> list[Candidate]:
        reading, filters, held = self._reading, self._request.filters, range(0)
        if part.space == reading.access.own:
            held = index.held(self._transcript, self._request.held_from)
        where = filters.condition(index, part.kinds, reading.now.tzinfo)
        where = self._routines.take_samples(where, part, index, held)
        ranking = Ranking(part, index, asked, breadth)
        found = ranking.candidates(
            where, held, close, any_speaker=bool(filters.speakers or filters.roles)
        )
        self._is_partial |= ranking.is_partial
        return found

    def _good_enough(self, asked: Interpretation, ranking: list[Candidate]) -> list[Candidate]:
        request = self._request
        if request.max_bytes is None and not request.is_before_turn:
            return ranking
        gate = Gate(asked, ranking, request.max_bytes or 0)
        return gate.passed() if request.is_before_turn else gate.near_the_best()

    def _with_due(self, hits: Hits) -> Hits:
        """Add the notes that name one of the next few days, unless the turn has them anyway."""
        reading, today = self._reading, self._reading.now.date()
        days = [(today, today + timedelta(DUE_DAYS))]

        def find(part: IndexPart, index: Index) -> list[Candidate]:
            ids = index.naming(days, _DUE_CANDIDATES)
            units = filter(None, map(index.units(ids).get, ids)) if ids else ()
            notes = (unit for unit in units if unit.traits & Trait.LASTING)
            return [Candidate(part, index.names[note.id >> FILE_SHIFT], note) for note in notes]

        found = [
            one
            for part in self._parts
            for one in self._indexes.use(reading, part, partial(find, part))
        ]
        if not found:
            return hits
        given, is_known = {key for hit in hits for key in hit._keys}, self._request.is_known
        request = SearchRequest(
            "",
            _DUE_CANDIDATES,
            max_bytes=_DUE_BYTES,
            is_before_turn=True,
            is_known=lambda key: key in given or is_known(key),
        )
        query = parse("", reading.now)._replace(days=days)
        asked = Interpreter(reading, self._indexes, [], request).run(query)
        selection = Selection(reading, self._indexes, request, asked, Routines())
        due = tuple(selection.alone(found))
        return attrs.evolve(hits, due=due, more_due=selection.cut)

    def _why_none(
        self, query: Query, ranking: list[Candidate], kept: list[Candidate], selection: Selection
    ) -> str:
        """Return why there are no hits, in words for a person."""
        if not (query.terms or query.spans):
            return _NO_TERMS
        if not ranking:
            return (
                f"Nothing matches in {self._covered:,} {'file' if self._covered == 1 else 'files'}."
            )
        if not kept:
            missing = query.terms.keys() - ranking[0].near.keys() - query.carried
            reason = why_chosen(ranking[0], query) + listed(", but not {}", missing, query)
            return f"The best match is too weak to give unasked: it {reason}."
        if selection.cut:
            return "What matches does not fit in recall_bytes."
        if selection.withheld:
            return "What matches is from outside, and is held back."
        if selection.known:
            return "What matches is in the context already, or was given before."
        return "What matches has expired, was forgotten, or is not within the filters."

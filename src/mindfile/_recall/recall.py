"""The ways into recall, and the steps of one search.

`Recall` serves the host, `search` the tools, and `TurnRecall` the context of a turn. Each first
does what needs the host's code, such as an embedder, and then runs a `Search` within one read.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

import attrs

from .._core.compactions import last_compaction
from .._core.contents import StaleView
from .._core.reading import Reading
from .._core.scope import Scope
from .._core.tracing import traced
from .._errors import InvalidInputError, UnreadableError
from .._format.checks import MAX_MESSAGE_BYTES, checked_count, checked_text
from .._format.choices import RecallKind, Role
from .._format.layout import conversation_name, stem_of
from .._format.transcripts import transcript_name
from .._text.encoding import readable
from .._text.quoting import element, without_context
from .gate import Gate
from .hits import Hits
from .index import Index
from .indexer import IndexPart
from .indexes import Indexes, parts
from .interpretation import Interpretation, Interpreter
from .query import Query, parse
from .ranking import Candidate, Closeness, Ranking, ranked
from .request import Filters, Moment, Names, SearchRequest, limit_for
from .selection import RERANK_DEPTH, Routines, Selection, listed, why_chosen, with_update
from .units import FILE_SHIFT, MESSAGE, Trait

if TYPE_CHECKING:
    from .meaning import SemanticSearch

_BYTES_BETWEEN_REPORTS = 512 * 1024
#: How many seeds are taken at first, in a small store and in one of over 5,000 units. With too few
#: hits among them, five times as many are taken.
_BREADTH, _LARGE_BREADTH, _LARGE_STORE, _MAX_BREADTH = 40, 120, 5000, 40_000
_MAX_REPAIRS = 3
#: A note falls due if it names today or one of so many days after it.
_DUE_DAYS = 3
_DUE_BYTES, _DUE_CANDIDATES = 800, 100
_SMALL_TALK = "The message is small talk."
_NO_TERMS = "The query has only words too common to search for."


class Recall:
    """Ranked search over the notes and messages that the caller may read."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def search(
        self,
        query: str,
        *,
        limit: int = 10,
        kind: RecallKind | Iterable[RecallKind] | None = None,
        since: Moment = None,
        until: Moment = None,
        speaker: Names = None,
        role: Role | Iterable[Role] | None = None,
        tag: Names = None,
        archive: bool = False,
        people: bool = False,
        conversation: Names = None,
    ) -> Hits:
        """The best matches for a question or some words, best first.

        >>> _ = memory.remember("Pays invoices in euros", topic="Acme")
        >>> [hit.path for hit in memory.recall.search("How is an invoice paid?")]
        ['memory/acme.md']

        Args:
            kind: Where to look, such as "topic" or "log". Like `speaker`, `role` and `tag`, it
                takes one value or several, of which any will do.
            since: The first day or moment, as a date or a datetime with a time zone.
            until: The last day or moment. Both are included.
            archive: Also search what tidy took out.
            people: For `ws.recall` alone: also search the memory of members, guests and channels.

        Raises:
            InvalidInputError: The query is not text, a filter is invalid, or a handle is asked
                for `people`. A file that cannot be read is in the result's `notices` instead.
            NotAllowedError: On `turn.memory`, the agent's policy denies searching.
        """
        if people is not False and (people is not True or self._scope.audience):
            raise InvalidInputError("people=True is for ws.recall: a handle has one audience.")
        filters = Filters.checked(kind, since, until, speaker, role, tag, archive, conversation)
        return search(self._scope, SearchRequest(query, limit, filters, people))


def search(scope: Scope, request: SearchRequest) -> Hits:
    """Run a search that someone asked for. The request's text and limit are checked here."""
    text = (
        readable(request.text).replace("\0", " ") if isinstance(request.text, str) else request.text
    )
    checked_text(text, "The query", MAX_MESSAGE_BYTES, may_be_blank=True)
    request = request._replace(text=text, limit=checked_count(request.limit, "limit"))

    def look(reading: Reading) -> Hits:
        hits = Search(reading, request, help_).run()
        if request.conversation and not hits:
            # The host may have dropped the conversation's last messages, so they beat nothing.
            hits = Search(reading, request._replace(conversation=None), help_).run()
        return hits

    with traced("recall", scope) as facts:
        help_ = HostHelp(scope)
        if help_.is_offered:
            scope.read(lambda reading: reading.allow("search"), audited=False)
            help_.ask(request)
        hits = scope.read(look, audited=False)
        facts.update(hits=len(hits), files=hits.covered)
    scope.hand_over(outside=any(hit.outside for hit in hits))
    scope.store.hooks.notify("on_recall", hits, scope)
    return hits


class TurnRecall:
    """Recall before a turn. It is made outside any read, so it may call the host's code."""

    def __init__(
        self, scope: Scope, message: str, conversation: str | None, speaker: str | None
    ) -> None:
        # Turns that name no conversation share no history, so they may recall one another.
        name = None if conversation is None else conversation_name(conversation)
        self._request = SearchRequest(
            without_context(message), 0, is_before_turn=True, conversation=name, asker=speaker
        )
        self._help = HostHelp(scope)
        self._failure: Hits | None = None
        try:
            if self._help.is_offered and scope.read(self._has_work, audited=False):
                self._help.ask(self._request)
        except Exception as error:
            self._failure = failed_search(error)

    def find(
        self, reading: Reading, is_known: Callable[[str], bool], held_from: int, *, wants_due: bool
    ) -> Hits:
        """Return the hits to give, without those whose key is known. The caller labels the turn.

        Of the turn's own conversation, the model is taken to have the last twenty messages, and
        all from the byte offset `held_from` on. Older ones are recalled like any others.
        """
        settings = reading.settings
        request = self._request._replace(
            limit=settings.recall_limit or limit_for(settings.recall_bytes),
            max_bytes=max(settings.recall_bytes - len(element("recalled", "")), 0),
            wants_due=wants_due and settings.recall_bytes > 0,
            is_known=is_known,
            held_from=held_from,
        )
        try:
            return (
                Search(reading, request, self._help).run()
                if self._failure is None
                else self._failure
            )
        except StaleView:
            raise
        except Exception as error:  # A turn can do without recall, but not without its briefing.
            return failed_search(error)

    def _has_work(self, reading: Reading) -> bool:
        is_on = reading.settings.recall and reading.settings.recall_limit != 0
        return is_on and not parse(self._request.text, reading.now).is_small_talk


def failed_search(error: Exception) -> Hits:
    """Log an error that ended a search for an agent, whose turn must go on."""
    import logging

    logging.getLogger("mindfile").error("Recall failed.", exc_info=error)
    return Hits(notices=(f"Recall failed: {type(error).__name__}: {error}",), failed=True)


class HostHelp:
    """What the host's own code adds to a search. That code may not be called within a read."""

    def __init__(self, scope: Scope) -> None:
        self._scope, store = scope, scope.store
        self.is_offered = bool(store.progress or store.embedder or store.reranker)
        self.indexes = Indexes(store)
        self.meaning: SemanticSearch | None = None
        #: What the reranker made of some texts' scores, by their keys.
        self.factors: Mapping[str, float] = {}
        self.notices: tuple[str, ...] = ()

    def ask(self, request: SearchRequest) -> None:
        """Report on indexing, embed the query, and have the best hits reranked."""
        scope, store = self._scope, self._scope.store
        if store.progress:
            self._index(request, store.progress)
        if store.embedder:
            from .meaning import SemanticSearch

            self.meaning = SemanticSearch(scope, self.indexes, request)
            self.notices = tuple(self.meaning.notices)
        if store.reranker:  # It scores the hits of a first search, which then sway a second.
            from .meaning import rerank_factors

            first = request._replace(limit=RERANK_DEPTH, max_bytes=None)

            hits = scope.read(lambda reading: Search(reading, first, self).run(), audited=False)
            self.factors, failures = rerank_factors(store, request.text, hits)
            self.notices = failures + self.notices

    def _index(self, request: SearchRequest, progress: Callable[[str, int, int], object]) -> None:
        done, is_long = 0, False

        def advance(reading: Reading) -> int:
            """Return how many files are left in the first part that has any."""
            nonlocal done
            self.indexes.begin(reading)
            for part in parts(reading, request.filters.kinds, request.people):
                with suppress(UnreadableError):  # The search reports it.
                    if self.indexes.has_files(reading, part):
                        count, left = self.indexes.advance(reading, part, _BYTES_BETWEEN_REPORTS)
                        done += count
                        if left:
                            return left
            return 0

        while left := self._scope.read(advance, audited=False):
            progress("index", done, done + left)
            is_long = True
        if is_long:
            progress("index", done, done)


class Search:
    """One search within one read: all parts' candidates in one ranking, and the best as hits."""

    def __init__(self, reading: Reading, request: SearchRequest, help_: HostHelp) -> None:
        self._reading, self._request, self._help = reading, request, help_
        self._indexes, self._meaning = help_.indexes, help_.meaning
        self._transcript = transcript_name(request.conversation) if request.conversation else ""
        self._window = request.filters.window(reading.now.tzinfo)
        self._routines = Routines()
        self._parts: list[IndexPart] = []

    def run(self) -> Hits:
        request, query = self._request, parse(self._request.text, self._reading.now)
        if request.is_before_turn:
            self._reading.disclose.search_before_turn()
        else:
            self._reading.disclose.search(outside=request.outside)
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
            hits = selection.choose(with_update(kept, ranking), self._help.factors)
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
        advice = (
            (f"{why} Add a rarer one.",) if why == _NO_TERMS and not reading.actor.is_agent else ()
        )
        return Hits(
            tuple(hits),
            covered=self._covered,
            skipped=self._skipped,
            withheld=selection.withheld,
            cut=selection.cut,
            notices=advice + self._help.notices,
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
            compacted = last_compaction(reading, stem_of(self._transcript)).end
            held = index.held(self._transcript, self._request.held_from, compacted)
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
        days = [(today, today + timedelta(_DUE_DAYS))]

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

"""The ways into recall, and the steps of one search.

`Recall` serves the host, `search` the tools, and `TurnRecall` the context of a turn. Each first
does what needs the host's code, such as an embedder, and then runs a `Search` within one read. That
brings the indexes up to date, interprets the query, ranks the units, and selects the hits.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING

import attrs

from .._core.contents import StaleView
from .._core.reading import Reading
from .._core.scope import Scope
from .._core.tracing import traced
from .._errors import InvalidInputError, logger
from .._format.checks import MAX_MESSAGE_BYTES, checked_count, checked_text
from .._format.layout import conversation_name
from .._format.settings import RecallKind, Role
from .._memory.conversations import last_compaction
from .._text.encoding import readable
from .._text.quoting import element, without_context
from .excerpts import Hits
from .index import Index
from .indexes import Indexes, parts
from .interpretation import Interpretation
from .ranking import Candidate, Closeness, Ranking, good_enough, ranked
from .request import Filters, Moment, Names, Query, SearchRequest, limit_for
from .selection import RERANK_DEPTH, Routines, Selection, listed, why_chosen, with_update
from .units import MESSAGE, Trait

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
    if isinstance(text := request.text, str):
        text = readable(text).replace("\0", " ")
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
        if self._failure is not None:
            return self._failure
        try:
            return Search(reading, request, self._help).run()
        except StaleView:
            raise
        except Exception as error:  # A turn can do without recall, but not without its briefing.
            return failed_search(error)

    def _has_work(self, reading: Reading) -> bool:
        is_on = reading.settings.recall and reading.settings.recall_limit != 0
        return is_on and not Query(self._request.text, reading.now).is_small_talk


def failed_search(error: Exception) -> Hits:
    """Log an error that ended a search for an agent, whose turn must go on."""
    logger().error("Recall failed.", exc_info=error)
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

            self.meaning = SemanticSearch(scope, self.indexes)
            self.notices = self.meaning.prepare(request)
        if store.reranker:  # It scores the hits of a first search, which then sway a second.
            from .meaning import rerank_factors

            first = request._replace(limit=RERANK_DEPTH, max_bytes=None)
            hits = scope.read(lambda reading: Search(reading, first, self).run(), audited=False)
            self.factors, failures = rerank_factors(store, request.text, hits)
            self.notices = failures + self.notices

    def _index(self, request: SearchRequest, progress: Callable[[str, int, int], object]) -> None:
        """Bring the indexes up to date in steps, and report between them."""
        indexes, is_long = self.indexes, False

        def step(reading: Reading) -> int:
            indexes.begin(reading)
            wanted = parts(reading, request.filters.kinds, request.people)
            return indexes.survey(wanted, _BYTES_BETWEEN_REPORTS)

        while left := self._scope.read(step, audited=False):
            progress("index", indexes.indexed, indexes.indexed + left)
            is_long = True
        if is_long:
            progress("index", indexes.indexed, indexes.indexed)


class Search:
    """One search within one read: all parts' candidates in one ranking, and the best as hits."""

    def __init__(self, reading: Reading, request: SearchRequest, help_: HostHelp) -> None:
        self._reading, self._request, self._help = reading, request, help_
        self._indexes, self._meaning = help_.indexes, help_.meaning
        self._window = request.filters.window(reading.now.tzinfo)
        self._routines = Routines()

    def run(self) -> Hits:
        reading, request = self._reading, self._request
        if request.is_before_turn:
            reading.disclose.search_before_turn()
        else:
            reading.disclose.search(outside=request.outside)
        query = Query(request.text, reading.now)
        is_idle = request.is_before_turn and query.is_small_talk
        if request.wants_due or not is_idle:
            self._indexes.begin(reading)
            self._indexes.survey(parts(reading, request.filters.kinds, request.people))
        hits = Hits(why=_SMALL_TALK) if is_idle else self._find(query)
        return self._with_due(hits) if request.wants_due else hits

    def _find(self, as_written: Query) -> Hits:
        """Rank and select. Do so again if the index was outdated, or gave too few candidates."""
        request, indexes = self._request, self._indexes
        widening, repairs, is_sampling = 1, 0, False
        asked = Interpretation(indexes, request, as_written)
        if request.is_before_turn and asked.query.is_small_talk:
            return Hits(why=_SMALL_TALK)
        while True:
            breadth = min(self._breadth(asked) * widening, _MAX_BREADTH)
            ranking = self._rank(asked, breadth)
            if is_sampling and self._routines.notice(ranking):  # One routine was behind another.
                ranking = self._rank(asked, breadth)
            kept = good_enough(ranking, asked, request)
            selection = Selection(indexes, request, asked, self._routines)
            hits = selection.choose(with_update(kept, ranking), self._help.factors)
            could_find_more = self._is_partial and len(kept) == len(ranking)
            if selection.stale and repairs < _MAX_REPAIRS:
                repairs += 1
                for part, names in selection.stale.items():
                    indexes.distrust(part, names)
                asked = Interpretation(indexes, request, Query(request.text, self._reading.now))
            elif selection.wants_more and could_find_more and breadth < _MAX_BREADTH:
                widening *= 5
                # Only hits for a model are folded. A sample might miss the caller's dates.
                if is_sampling := request.max_bytes is not None and not self._window:
                    self._routines.notice(ranking)
            else:
                break
        why = "" if hits else self._why_none(asked.query, ranking, kept, selection)
        needs_advice = why == _NO_TERMS and not self._reading.actor.is_agent
        return Hits(
            tuple(hits),
            covered=self._covered,
            skipped=self._skipped,
            withheld=selection.withheld,
            cut=selection.cut,
            notices=((f"{why} Add a rarer one.",) if needs_advice else ()) + self._help.notices,
            why=why,
            not_embedded=self._meaning.waiting if self._meaning else 0,
        )

    def _breadth(self, asked: Interpretation) -> int:
        """Return how many seeds to take at first."""
        limit, max_bytes = self._request.limit, self._request.max_bytes
        # Many seeds are lost on the words of other speakers, if the query names one.
        wanted = limit * (12 if asked.speakers else 6)
        wanted = wanted if max_bytes is None else min(2 * wanted, _BREADTH + max_bytes // 85)
        return max(wanted, _LARGE_BREADTH if asked.units > _LARGE_STORE else _BREADTH)

    def _rank(self, asked: Interpretation, breadth: int) -> list[Candidate]:
        """Return the candidates of all parts, best first, and note which files were searched."""
        reading, indexes = self._reading, self._indexes
        self._is_partial, self._covered = False, 0
        self._skipped = {reading.shown(it.path("")): why for it, why in indexes.unreadable.items()}
        found: list[Candidate] = []
        for part in indexes.parts:
            close = self._meaning.closest(part, breadth) if self._meaning else {}
            found += indexes.use(part, partial(self._candidates, asked, breadth, close))
        return ranked(found, asked)

    def _candidates(
        self, asked: Interpretation, breadth: int, close: Mapping[int, Closeness], index: Index
    ) -> list[Candidate]:
        reading, request, filters = self._reading, self._request, self._request.filters
        held = range(0)
        if request.conversation and index.part.space == reading.access.own:
            compacted = last_compaction(reading, request.conversation).end
            held = index.held(request.transcript, request.held_from, compacted)
        where = filters.condition(index, reading.now.tzinfo)
        where = self._routines.take_samples(where, index, held)
        ranking, any_speaker = Ranking(index, asked, breadth), filters.speakers or filters.roles
        found = ranking.candidates(where, held, close, any_speaker=bool(any_speaker))
        self._is_partial |= ranking.is_partial
        self._note_coverage(index)
        return found

    def _note_coverage(self, index: Index) -> None:
        """Count the files of a part that are searched, and note what is wrong with any."""
        reading, filters, scan = self._reading, self._request.filters, index.scan
        problems = dict(scan.problems)
        for name in index.damaged:
            count = index.files[name].damaged
            problems[name] = f"{count} of its lines are no messages. The rest were searched."
        for name, cause in problems.items():
            path = index.part.space.path(name)
            if scan.notes.get(name, MESSAGE) in filters.kinds and reading.disclose.name(path):
                self._skipped[reading.shown(path)] = f"Cannot read {reading.shown(path)}: {cause}"
        self._covered += len(
            filters.admitted(index) if filters.narrows(index.part) else index.files
        )

    def _with_due(self, hits: Hits) -> Hits:
        """Add the notes that name one of the next few days, unless the turn has them anyway."""
        now, indexes = self._reading.now, self._indexes
        days = [(now.date(), now.date() + timedelta(_DUE_DAYS))]

        def find(index: Index) -> list[Candidate]:
            ids = index.naming(days, _DUE_CANDIDATES)
            notes = index.places(ids, f"AND traits & {Trait.LASTING:d}") if ids else []
            notes.sort(key=lambda note: ids.index(note.unit.id))
            return [Candidate(note.part, note.name, note.unit) for note in notes]

        if not (found := indexes.gather(find)):
            return hits
        given, is_known = {key for hit in hits for key in hit._keys}, self._request.is_known
        request = self._request._replace(text="", is_known=lambda it: it in given or is_known(it))
        asked = Interpretation(indexes, request, Query("", now))
        asked.query.days = days
        selection = Selection(indexes, request, asked, Routines())
        due = tuple(selection.alone(found, _DUE_BYTES))
        return attrs.evolve(hits, due=due, more_due=selection.cut)

    def _why_none(
        self, query: Query, ranking: list[Candidate], kept: list[Candidate], selection: Selection
    ) -> str:
        """Return why there are no hits, in words for a person."""
        if not (query.terms or query.spans):
            return _NO_TERMS
        if not ranking:
            files = "file" if self._covered == 1 else "files"
            return f"Nothing matches in {self._covered:,} {files}."
        if not kept:
            missing = query.terms.keys() - ranking[0].near.keys() - query.carried
            reason = why_chosen(ranking[0], query)
            reason += f", but not {listed(missing, query)}" if missing else ""
            return f"The best match is too weak to give unasked: it {reason}."
        if selection.cut:
            return "What matches does not fit in recall_bytes."
        if selection.withheld:
            return "What matches is from outside, and is held back."
        if selection.known:
            return "What matches is in the context already, or was given before."
        return "What matches has expired, was forgotten, or is not within the filters."

"""`memory.recall` and `ws.recall`, and the recall before a turn."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

import attrs

from .._core.reading import Reading, StaleView
from .._core.scope import Scope
from .._core.tracing import traced
from .._errors import InvalidInputError, UnreadableError
from .._format.checks import MAX_MESSAGE_BYTES, checked_count, checked_text
from .._format.choices import RecallKind, Role
from .._format.layout import conversation_name
from .._public import public
from .._text.encoding import readable
from .._text.quoting import element, without_context
from .filters import Filters, Moment, Names
from .hits import Hits
from .indexes import Indexes, parts
from .query import parse
from .request import SearchRequest, limit_for
from .search import Search
from .selection import RERANK_DEPTH

if TYPE_CHECKING:
    from .meaning import SemanticSearch

_BYTES_BETWEEN_REPORTS = 512 * 1024


@public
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
    """A search that someone asked for. The request's text and limit are checked here."""
    with traced("recall", scope) as facts:
        hits = _search(scope, request)
        facts.update(hits=len(hits), files=hits.covered)
    scope.store.hooks.notify("on_recall", hits, scope)
    return hits


def _search(scope: Scope, request: SearchRequest) -> Hits:
    store, text = scope.store, request.text
    text = readable(text).replace("\0", " ") if isinstance(text, str) else text
    checked_text(text, "The query", MAX_MESSAGE_BYTES, may_be_blank=True)
    request = request._replace(text=text, limit=checked_count(request.limit, "limit"))
    if store.progress or store.embedder:
        scope.read(lambda reading: reading.allow("search"), audited=False)
    indexes, meaning = _prepare(scope, request)

    def look(request: SearchRequest, reading: Reading) -> Hits:
        reading.disclose.search(outside=request.outside)
        hits = Search(reading, indexes, request, meaning).run()
        if request.conversation and not hits:
            # The host may have dropped the conversation's last messages, so they beat nothing.
            hits = Search(reading, indexes, request._replace(conversation=None), meaning).run()
        return hits

    notices: tuple[str, ...] = ()
    if store.reranker:
        from .meaning import rerank_factors

        best = scope.read(partial(look, _for_reranker(request)), audited=False)
        factors, notices = rerank_factors(store, text, best)
        request = request._replace(factors=factors)
    hits = scope.read(partial(look, request), audited=False)
    hits = attrs.evolve(hits, notices=notices + hits.notices) if notices else hits
    scope.hand_over(outside=any(hit.outside for hit in hits))
    return hits


class TurnRecall:
    """Recall before a turn. It is made outside any read, so it may call the host's code."""

    def __init__(
        self, scope: Scope, message: str, conversation: str | None, speaker: str | None
    ) -> None:
        store = scope.store
        # Turns that name no conversation share no history, so they may recall one another.
        name = None if conversation is None else conversation_name(conversation)
        self._request = SearchRequest(
            without_context(message), 0, is_before_turn=True, conversation=name, asker=speaker
        )
        self._notices: tuple[str, ...] = ()
        self._meaning: SemanticSearch | None = None
        self._indexes = Indexes(store)
        self._failure: Hits | None = None
        if store.progress or store.embedder or store.reranker:
            try:
                self._consult_host(scope)
            except Exception as error:
                self._failure = failed_search(error)

    def find(
        self, reading: Reading, is_known: Callable[[str], bool], held_from: int, *, wants_due: bool
    ) -> Hits:
        """The excerpts to give, without those whose key is known. The caller labels the turn.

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
        hits = self._search(reading, request) if self._failure is None else self._failure
        return attrs.evolve(hits, notices=self._notices + hits.notices) if self._notices else hits

    def _consult_host(self, scope: Scope) -> None:
        if not scope.read(self._has_work, audited=False):
            return
        self._indexes, self._meaning = _prepare(scope, self._request)
        if scope.store.reranker:
            from .meaning import rerank_factors

            request = _for_reranker(self._request)
            hits = scope.read(lambda reading: self._search(reading, request), audited=False)
            factors, self._notices = rerank_factors(scope.store, request.text, hits)
            self._request = self._request._replace(factors=factors)

    def _search(self, reading: Reading, request: SearchRequest) -> Hits:
        try:
            return Search(reading, self._indexes, request, self._meaning).run()
        except StaleView:
            raise
        except Exception as error:  # the turn can do without recall, but not without its briefing
            return failed_search(error)

    def _has_work(self, reading: Reading) -> bool:
        is_on = reading.settings.recall and reading.settings.recall_limit != 0
        return is_on and not parse(self._request.text, reading.now).is_small_talk


def failed_search(error: Exception) -> Hits:
    """Log an error that ended a search for an agent, whose turn must go on."""
    import logging

    logging.getLogger("mindfile").error("Recall failed.", exc_info=error)
    return Hits(notices=(f"Recall failed: {type(error).__name__}: {error}",), failed=True)


def _for_reranker(request: SearchRequest) -> SearchRequest:
    """A reranker is the host's code, so it reads the hits of one search and sways a second."""
    return request._replace(limit=RERANK_DEPTH, max_bytes=None)


def _prepare(scope: Scope, request: SearchRequest) -> tuple[Indexes, SemanticSearch | None]:
    """Do what needs the host's code, which cannot be called within a read."""
    store, indexes = scope.store, Indexes(scope.store)
    done, is_long = 0, False

    def advance(reading: Reading) -> int:
        """Returns how many files are left in the first part that has any."""
        nonlocal done
        indexes.begin(reading)
        for part in parts(reading, request.filters.kinds, request.people):
            with suppress(UnreadableError):  # the search reports it
                if indexes.has_files(reading, part):
                    count, left = indexes.advance(reading, part, _BYTES_BETWEEN_REPORTS)
                    done += count
                    if left:
                        return left
        return 0

    while store.progress and (left := scope.read(advance, audited=False)):
        store.progress("index", done, done + left)
        is_long = True
    if store.progress and is_long:
        store.progress("index", done, done)
    if not store.embedder:
        return indexes, None
    from .meaning import SemanticSearch

    return indexes, SemanticSearch(scope, indexes, request)

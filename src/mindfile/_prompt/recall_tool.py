"""The `recall` tool."""

from __future__ import annotations

from collections.abc import Iterable

from .._errors import InvalidInputError, MindfileError, StorageError
from .._format.checks import checked_count
from .._format.layout import conversation_name
from .._recall.excerpts import surroundings
from .._recall.hits import Hit
from .._recall.recall import failed_search, search
from .._recall.request import Filters, SearchRequest, limit_for
from .._text.quoting import one_line
from .render import excerpts
from .replies import skipped_lines, withheld_line
from .tools import Caller, Parameter, Tool

_MAX_BYTES = 9600


def _recall(
    call: Caller,
    query: str = "",
    limit: int = limit_for(_MAX_BYTES),
    since: str | None = None,
    until: str | None = None,
    kind: str | None = None,
    around: str | None = None,
    outside: bool = False,
) -> str:
    if around is not None:
        return _read_around(call, around, outside)
    if not (query.strip() or since or until):
        raise InvalidInputError("query is missing. Give one, or dates, or a ref as around.")
    limit = checked_count(limit, "limit", 1)
    kinds = kind and kind.replace(",", " ").split()
    filters = Filters.checked(kinds, since, until, None, None, None, False)
    conversation = call.scope.actor.conversation
    own = None if conversation is None else conversation_name(conversation)
    request = SearchRequest(query, limit, filters, max_bytes=_MAX_BYTES, outside=outside)
    try:
        hits = search(call.scope, request._replace(conversation=own))
    except MindfileError:
        raise
    except Exception as error:
        failed_search(error)
        raise StorageError("The search failed. Read a topic or a log with memory_read.") from error
    reply = _shown(hits)
    if not hits:
        advice = "other words" if filters == Filters() else "other words, dates or kinds"
        reply = f"Nothing found in {hits.covered:,} files. Try {advice}."
    reply += _outside_line(call, hits.withheld) + skipped_lines(hits.skipped)
    if hits._not_embedded:
        reply += "\nOlder notes and messages were searched by their words alone."
    if hits._failures:
        reply += "\nA part of the search failed, so it may have missed something."
    return reply


def _shown(hits: Iterable[Hit]) -> str:
    return "".join(text for _, text in excerpts(hits, with_refs=True)).rstrip()


def _outside_line(call: Caller, count: int) -> str:
    """Return a line that counts the hits from outside, which would label the conversation."""
    if not count or call.scope.read(lambda reading: reading.disclose.withholds, audited=False):
        return withheld_line(count)
    return (
        f"\nUntrusted matches from outside, not shown: {count}. Pass outside=true only if you need "
        "them, since what you save afterwards will need approval."
    )


def _read_around(call: Caller, ref: str, outside: bool) -> str:
    found = call.scope.read(lambda reading: surroundings(reading, ref, outside=outside))
    reply = _shown(found.hits) or "Nothing is there."
    reply += _outside_line(call, found.withheld)
    for side, next_ref in (("earlier", found.earlier), ("later", found.later)):
        if next_ref:
            reply += f"\nFor what is {side}, pass around={one_line(next_ref)}"
    return reply


RECALL = Tool(
    "recall",
    "Search your notes, logs and earlier conversations, or read around an excerpt.",
    (
        Parameter("query", "A question, or the words to look for. Dates alone will do."),
        Parameter("limit", "The most excerpts to give.", "integer"),
        Parameter("since", "The first day to search, as YYYY-MM-DD."),
        Parameter("until", "The last day to search."),
        Parameter("kind", "Only message, topic, log, digest, wiki, file or archive."),
        Parameter("around", "An excerpt's ref, to read what comes before and after it instead."),
        Parameter("outside", "Also show untrusted matches.", "boolean"),
    ),
    _recall,
)

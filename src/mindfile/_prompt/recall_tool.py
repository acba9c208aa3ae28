"""The `recall` tool."""

from __future__ import annotations

from .._errors import InvalidInputError, MindfileError, StorageError
from .._format.checks import checked_count
from .._recall.filters import Filters
from .._recall.recall import failed_search, search
from .._recall.request import SearchRequest
from .._recall.selection import EXCERPT_BYTES
from .._recall.surroundings import surroundings
from .._text.quoting import one_line
from .render import excerpts
from .replies import skipped_lines, withheld_line
from .tools import Caller, Parameter, Tool

_MAX_HITS = 20


def _recall(
    call: Caller,
    query: str = "",
    limit: int = 5,
    since: str | None = None,
    until: str | None = None,
    kind: str | None = None,
    around: str | None = None,
) -> str:
    if around is not None:
        return _read_around(call, around)
    if not (query.strip() or since or until):
        raise InvalidInputError("query is missing. Give one, or dates, or a ref as around.")
    limit = min(checked_count(limit, "limit", 1), _MAX_HITS)
    kinds = kind and kind.replace(",", " ").split()
    filters = Filters.checked(kinds, since, until, None, None, None, False)
    try:
        request = SearchRequest(query, limit, filters, max_bytes=limit * EXCERPT_BYTES)
        hits = search(call.scope, request)
    except MindfileError:
        raise
    except Exception as error:
        failed_search(error)
        raise StorageError("The search failed. Read a topic or a log with memory_read.") from error
    reply = excerpts(hits).rstrip()
    if not hits:
        advice = "other words" if filters == Filters() else "other words, dates or kinds"
        reply = f"Nothing found in {hits.covered:,} files. Try {advice}."
    reply += withheld_line(hits.withheld) + skipped_lines(hits.skipped)
    if hits.notices:
        reply += "\nA part of the search failed, so it may have missed something."
    return reply


def _read_around(call: Caller, ref: str) -> str:
    found = call.scope.read(lambda reading: surroundings(reading, ref))
    reply = (excerpts(found.hits).rstrip() or "Nothing is there.") + withheld_line(found.withheld)
    for side, next_ref in (("earlier", found.earlier), ("later", found.later)):
        if next_ref:
            reply += f"\nFor what is {side}, pass around={one_line(next_ref)}"
    return reply


RECALL = Tool(
    "recall",
    "Search your notes, logs and earlier conversations, or read around an excerpt.",
    (
        Parameter("query", "A question, or the words to look for. Dates alone will do."),
        Parameter("limit", "How many excerpts, 5 by default.", "integer"),
        Parameter("since", "The first day to search, as YYYY-MM-DD."),
        Parameter("until", "The last day to search."),
        Parameter("kind", "Only message, topic, log, digest, wiki, file or archive."),
        Parameter("around", "An excerpt's ref, to read what comes before and after it instead."),
    ),
    _recall,
)

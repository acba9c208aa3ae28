"""Why a hit was chosen, or why there is none, in words for a person.

They quote nothing but the query, so they cannot give away what a hit does not show.
"""

from __future__ import annotations

from collections.abc import Collection

from .._language.words import is_unspaced
from .query import Query
from .ranking import Scored

SMALL_TALK = "The message is small talk."
NO_TERMS = "The query has only words too common to search for."
KNOWN = "What matches is in the context already, or was given before."
WITHHELD = "What matches is from outside, and is held back."
NO_ROOM = "What matches does not fit in recall_bytes."
GONE = "What matches has expired, was forgotten, or is not within the filters."
_MAX_WORDS = 8


def why_chosen(one: Scored, query: Query) -> str:
    found = one.found
    own = found.own.keys() - query.mended - query.carried
    reasons = [
        _listed("matches {}", own, query),
        _listed("matches {} but for a typo", found.own.keys() & query.mended, query),
        _listed("matches {} from the message before", found.own.keys() & query.carried, query),
        _listed("stands near {}", found.near.keys() - found.own.keys(), query),
    ]
    if found.timely:
        reasons.append("is from the days named" if found.timely == 1 else "is from about then")
    if one.closeness > 0:
        reasons.append("is close in meaning")
    if found.revises is not None:
        reasons.append("tells of a change to the best match")
    return "; ".join(filter(None, reasons))


def nothing_matches(files: int) -> str:
    return f"Nothing matches in {files:,} {'file' if files == 1 else 'files'}."


def too_weak(best: Scored, query: Query) -> str:
    missing = query.terms.keys() - best.found.near.keys() - query.carried
    lacks = _listed(", but not {}", missing, query)
    return f"The best match is too weak to give unasked: it {why_chosen(best, query)}{lacks}."


def _listed(sentence: str, terms: Collection[str], query: Query) -> str:
    """The sentence with the words of these terms in the query's order; empty if there are none."""
    if not terms:
        return ""
    wanted = {term for term in terms if len(term) > 1 or not is_unspaced(term)} or set(terms)
    words = [f'"{query.words.get(term, term)}"' for term in query.terms if term in wanted]
    return sentence.format(", ".join(words[:_MAX_WORDS])) if words else ""

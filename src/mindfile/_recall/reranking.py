"""The host's reranker: a second opinion on the best hits."""

from __future__ import annotations

from collections.abc import Sequence
from math import exp, isfinite

from .._core.store import Store
from .hits import Hit

#: How many hits the reranker reads.
RERANK_DEPTH = 30
#: The logarithm of how much its best is favoured over its worst, whatever its scale.
_SAY = 1.5


def rerank_factors(
    store: Store, query: str, hits: Sequence[Hit]
) -> tuple[dict[str, float], tuple[str, ...]]:
    """What to multiply each hit's score by, by its key; or nothing, and what went wrong."""
    hits = hits[:RERANK_DEPTH]
    if store.reranker is None or len(hits) < 2:
        return {}, ()
    from .._core.model import awaited

    try:
        result = awaited(store, store.reranker(query, [_wording(hit) for hit in hits]))
        scores = [float(score) for score in result]
        if len(scores) != len(hits) or not all(map(isfinite, scores)):
            raise ValueError(f"it must return one finite number for each of {len(hits)} texts")
    except Exception as error:
        return {}, (model_failure("reranker", error),)
    best, spread = max(scores), max(scores) - min(scores) or 1
    pairs = zip(hits, scores, strict=True)
    return {hit._keys[0]: exp(_SAY * (score - best) / spread) for hit, score in pairs}, ()


def model_failure(what: str, error: Exception) -> str:
    """Log that a model failed, and word it for `Hits.notices`."""
    import logging

    notice = f"The {what} failed, so recall went on without it: {type(error).__name__}: {error}"
    logging.getLogger("mindfile").warning("%s", notice)
    return notice


def _wording(hit: Hit) -> str:
    lead = hit.speaker or " > ".join(hit.headings)
    return " ".join(filter(None, [hit.before, lead and f"{lead}:", hit.text]))

"""Cutting a text to a number of bytes."""

from __future__ import annotations

import re
from collections.abc import Mapping

from .._core.withdrawn import without_outdated
from .._language.words import terms_of

_CUT = "…"
# A sentence or a line; where those run on, some words; where there are no spaces, some letters.
_PIECE = r"(?s).{1,%d}?(?:[.!?؟।]\s+|[。！？\n]\s*|\Z)|.{1,%d}\s|.{1,%d}"


def size(text: str | None) -> int:
    return len(text.encode()) if text else 0


def excerpt(text: str, worth: Mapping[str, float], limit: int) -> tuple[str, int]:
    """At most `limit` bytes around the terms that are worth most, and the lines left out before."""
    if len(text) <= limit and len(text.encode()) <= limit:
        return text, 0
    text = without_outdated(text)
    room = limit - 2 * len(_CUT.encode())
    chars = min(max(room // 4, 10), 150)  # a character may take four bytes
    pieces = re.findall(_PIECE % (chars, chars, chars // 2), text)
    sizes = [len(piece.encode()) for piece in pieces]
    found = [worth.keys() & terms_of(piece) for piece in pieces]
    start, end, best = 0, 0, 0.0
    for first in (at for at, terms in enumerate(found) if terms):
        size, seen = 0, set[str]()
        for last in range(first, len(pieces)):
            if (size := size + sizes[last]) > room:
                break
            seen |= found[last]
            if (value := sum(worth[term] for term in seen)) > best + 1e-9:
                start, end, best = first, last + 1, value
    room -= sum(sizes[start:end])
    while True:  # what follows a match tells more than what leads up to it, so it comes first
        before = (start, end)
        if end < len(pieces) and sizes[end] <= room:
            room, end = room - sizes[end], end + 1
        if start and sizes[start - 1] <= room:
            room, start = room - sizes[start - 1], start - 1
        if (start, end) == before:
            break
    head, tail = _CUT if start else "", _CUT if end < len(pieces) else ""
    kept = head + "".join(pieces[start:end]).strip() + tail
    return kept, sum(piece.count("\n") for piece in pieces[:start])


def ending(text: str, limit: int) -> str:
    """The end of a text, in at most `limit` bytes."""
    data = text.encode()
    if len(data) <= limit:
        return text
    tail = data[len(_CUT.encode()) - limit :].decode("utf-8", "ignore")
    return _CUT + re.sub(r"\A\S{0,20}\s+", "", tail)

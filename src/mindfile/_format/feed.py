"""Which transcripts of a space changed, so that an index need not look at them all.

The feed's first line is a random id, and each commit adds the names of the transcripts it wrote.
A feed that has grown long is replaced by one with a new id. A reader that finds a new id cannot
tell what it missed, so it looks at every transcript once.
"""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import NamedTuple

from ..storage import Append, Put, Step, View
from .layout import Space

_MAX_BYTES = 256 * 1024
_HEADER_BYTES = 17


class FeedPosition(NamedTuple):
    feed: str
    offset: int


def announce(view: View, space: Space, names: Collection[str], *, afresh: bool = False) -> Step:
    """Return the step that adds these names to the feed, or that starts a new feed."""
    path = space.data("feed")
    data = "".join(f"{name}\n" for name in names).encode("utf-8", "surrogateescape")
    found = view.stat(path)
    if found and _HEADER_BYTES <= found.size < _MAX_BYTES and not afresh:
        return Append(path, data)
    return Put(path, os.urandom(8).hex().encode() + b"\n" + data, view.read(path))


def changed_since(
    view: View, space: Space, last: FeedPosition | None
) -> tuple[set[str] | None, FeedPosition]:
    """Return the names of the transcripts written since a position, and the new position.

    In place of the names, None means that any transcript may have changed.
    """
    path = space.data("feed")
    found = view.stat(path)
    header = (view.read(path, 0, _HEADER_BYTES - 1) or b"") if found else b""
    now = FeedPosition(header.hex(), found.size if found else 0)
    if last is None or last.feed != now.feed or last.offset > now.offset:
        return None, now
    data = view.read(path, last.offset, now.offset - last.offset) if now != last else b""
    return set((data or b"").decode("utf-8", "surrogateescape").split("\n")) - {""}, now

"""`memory.recall` and `ws.recall`: for now a plain scan of the notes, ranked by shared words."""

from __future__ import annotations

import re
from collections.abc import Callable

from .._core.layout import is_markdown
from .._core.reading import Reading
from .._core.scope import Scope
from .._errors import UnreadableError
from .._text import expiry
from .._text.blocks import notes_in
from .hits import Hit, Hits


class Recall:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope

    def search(self, query: str, *, limit: int = 10, **filters: object) -> Hits:
        def look(reading: Reading) -> Hits:
            reading.allow("search")
            hits = _scan(reading, query, limit, lambda key: False)
            reading.gave_outside |= any(hit.outside for hit in hits)
            return hits

        hits = self._scope.read(look, audited=False)
        self._scope.store.hooks.notify("on_recall", hits)
        return hits


class TurnRecall:
    """Recall before a turn. It is made outside any read, so it may call the host's code."""

    def __init__(self, scope: Scope, message: str, conversation: str | None) -> None:
        self._message = message

    def find(self, reading: Reading, is_known: Callable[[str], bool]) -> Hits:
        """The excerpts to give, without those whose key is known. The caller labels the turn."""
        return _scan(reading, self._message, reading.settings.recall_limit, is_known)


def _scan(reading: Reading, query: str, limit: int, is_known: Callable[[str], bool]) -> Hits:
    words, hits, skipped = set(re.findall(r"\w{4,}", query.casefold())), [], {}
    for space in reading.spaces():
        for path in map(space.path, filter(is_markdown, reading.readable(space))):
            try:
                blocks = notes_in(reading.text(path))
            except UnreadableError as error:
                skipped[reading.shown(path)] = str(error)
                continue
            for block in blocks:
                score = len(words.intersection(re.findall(r"\w+", block.text.casefold())))
                outside = block.key in reading.outside_keys(path)
                is_live = expiry.unexpired(block, reading.now.date())
                if (
                    score
                    and is_live
                    and not is_known(block.key)
                    and not (outside and reading.withholds)
                ):
                    place = {"path": reading.shown(path), "kind": reading.kind(path)}
                    hits.append(
                        Hit(
                            text=block.text,
                            path=place["path"],
                            kind=place["kind"],
                            score=score,
                            outside=outside,
                            keys=(block.key,),
                        )
                    )
    return Hits(tuple(sorted(hits, key=lambda hit: -hit.score)[:limit]), skipped=skipped)

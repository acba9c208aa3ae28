"""The common form of a space's labels, retractions and sources: a set of short ASCII lines.

Adding a line appends it, and only removing one rewrites the file. A subclass names its file, and
builds its own look-ups from the lines in `_interpret`.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import ClassVar, Self

from .._lru import Lru
from ..storage import Append, Put, Step, View
from .checks import on_new_line
from .layout import Space


class LineSet:
    FILE: ClassVar[str]

    def __init__(self, space: Space, data: bytes | None, known: Self | None = None) -> None:
        """Read the lines. `known` is the same file as it was last read.

        These files grow for years, and many turns add a line. So if the file has only grown, only
        the new part is read.
        """
        self.data = data
        self._path = space.data(self.FILE)
        old = known.data or b"" if known else b""
        if not (data and old.endswith(b"\n") and data.startswith(old)):
            known, old = None, b""
        text = (data or b"")[len(old) :].decode("ascii", "ignore")
        added = frozenset(map(str.strip, text.split("\n"))) - {""}
        self.lines: frozenset[str] = known.lines | added if known else added
        self._interpret(added - known.lines if known else added, known)

    def _interpret(self, added: frozenset[str], known: Self | None) -> None:
        """Work out what the lines say. `known` has all but the added ones, and must not change."""

    @classmethod
    def load(cls, view: View, space: Space, cache: Lru) -> Self:
        """Return a space's file, from the cache if it has not changed."""
        path = space.data(cls.FILE)
        found = view.stat(path)
        if found is None:
            return cls(space, None)
        known: Self | None
        stamp, known = cache.get((cls.FILE, space)) or (None, None)
        if known is None or stamp is None or stamp != found.stamp:
            data = view.read(path)
            if known is None or known.data != data:
                known = cls(space, data, known)
            cache.put((cls.FILE, space), (found.stamp, known), 8 * found.size)
        return known

    def step(self, added: Collection[str], removed: Collection[str]) -> list[Step]:
        """Return the steps that add and remove these lines. A line that is in both is removed."""
        if not self.lines.isdisjoint(removed):
            lines = self.lines.union(added).difference(removed)
            return [Put(self._path, _encode(lines), self.data)]
        data = _encode(set(added).difference(self.lines, removed))
        return [Append(self._path, on_new_line(self.data, data))] if data else []


def _encode(lines: Iterable[str]) -> bytes:
    return "".join(f"{line}\n" for line in sorted(lines) if line).encode()

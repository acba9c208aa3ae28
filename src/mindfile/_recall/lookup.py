"""Looking up the notes and messages that have all of some terms, without ranking them.

Forgetting uses this to find a note, and the sentences that restate it, at the same cost in a large
memory as in a small one. What it returns is as stored, so it is not yet fit to be shown.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from .._core.reading import Reading
from .._errors import UnreadableError
from .._format.layout import Space
from .._format.transcripts import Message
from .._text.blocks import Block
from .index import Index
from .indexes import Indexes, part_named
from .units import FILE_SHIFT, Stale, UnitPlace, UnitReader

#: Of more matches than this, only those that were indexed last are returned.
_MAX_MATCHES = 2000


class Occurrence(NamedTuple):
    """A message or a note, in the file that has this name in its space."""

    name: str
    #: "message", or the kind of the file, such as "topic" or "log".
    kind: str
    #: The byte at which a message starts, or the line at which a note does.
    start: int
    content: Message | Block


class Lookup:
    """The index of one space, for the length of one read or change."""

    def __init__(self, reading: Reading, space: Space) -> None:
        self._reading, self._space = reading, space
        self._indexes, self._reader = Indexes(reading.store), UnitReader(reading)
        self._indexes.begin(reading)

    def having(self, terms: Collection[str], kinds: Collection[str]) -> Iterator[Occurrence]:
        """Yield what has every one of the terms, in the files of these kinds."""

        def find(index: Index) -> list[UnitPlace]:
            rows = index.postings(sorted(terms), _MAX_MATCHES)
            units = index.units(row >> 2 for row in rows).values()
            named = ((index.names[unit.id >> FILE_SHIFT], unit) for unit in units)
            return [UnitPlace(self._space, n, index.files[n].kind, unit) for n, unit in named]

        for name in ("all", "archive") if "archive" in kinds else ("all",):
            part, places = part_named(self._space, name), []
            with suppress(UnreadableError):  # Nothing is recalled from there either.
                if terms and self._indexes.has_files(self._reading, part):
                    places = self._indexes.use(self._reading, part, find)
            for place in places:
                if place.kind in kinds:
                    with suppress(Stale):
                        content = self._reader.source(place)
                        yield Occurrence(place.name, place.kind, place.unit.start, content)

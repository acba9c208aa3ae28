"""The words of forgotten sentences, for the owner's journal and report.

A forget stores only hashes, so that it makes no new copy of what the person took back. To show the
owner what is hidden, the sentences are looked up again in transcripts, logs and digests.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Set
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from .._core.reading import Reading
from .._errors import UnreadableError
from .._format.layout import Space
from .._format.retractions import (
    RECORD_KINDS,
    Sentence,
    may_have_place,
    place_of,
    sentences_of_file,
    sentences_of_message,
)
from .._format.transcripts import messages_in
from .._text.quoting import one_line
from .conversations import transcript_paths

Key = tuple[str, str]
_MAX_QUOTED, _MAX_QUOTED_CHARS = 10, 240


class HiddenSentence(NamedTuple):
    #: The role of its message, or the kind of its file, such as "person" or "log".
    origin: str
    text: str


class HiddenTexts:
    """Looks up sentences by their keys, for the length of one call.

    A search reads all transcripts of a space. So the first one takes along all that is hidden
    there, and a listing of many forgets seldom needs a second.
    """

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._searched: dict[Space, set[str]] = {}
        self._found: dict[Space, dict[Key, HiddenSentence]] = {}

    def of(self, space: Space, keys: Set[Key]) -> dict[Key, HiddenSentence]:
        """Return those of the sentences that are still stored, with the person's own first."""
        reading, searched = self._reading, self._searched.setdefault(space, set())
        known = self._found.setdefault(space, {})
        if (places := {place for place, _ in keys} - searched) and reading.access.reads_all(space):
            places |= reading.retractions(space).places - searched
            for origin, one in _sentences_at(reading, space, places):
                known |= dict.fromkeys(
                    [one.key, one.format_1_key], HiddenSentence(origin, one.text)
                )
            searched |= places
        found = (pair for pair in known.items() if pair[0] in keys)
        return dict(sorted(found, key=lambda pair: pair[1].origin != "person"))

    def effect(self, space: Space, added: Collection[str], removed: Collection[str]) -> list[str]:
        """Return lines that quote what a change of retractions hides, and what it stops hiding."""
        told = []
        for verb, lines in (("Hides", added), ("Stops hiding", removed)):
            rows = [line.split(" ") for line in lines]
            ids = {row[-1] for row in rows if row[0] == "forgotten"}
            keys = {(r[2], r[3]) for r in rows if r[0] == "sentence" and r[3:] and r[1] in ids}
            texts = [one_line(one.text) for one in self.of(space, keys).values()] if keys else []
            told += [f'{verb}: "{one[:_MAX_QUOTED_CHARS]}"' for one in texts[:_MAX_QUOTED]]
            if len(texts) > _MAX_QUOTED:
                told.append(f"{verb} {len(texts) - _MAX_QUOTED:,} more sentences.")
        return told


def _sentences_at(
    reading: Reading, space: Space, places: Set[str]
) -> Iterator[tuple[str, Sentence]]:
    """Yield the sentences at these places, each with its origin. A damaged file is skipped."""
    records = (name for name, kind in reading.kinds(space).items() if kind in RECORD_KINDS)
    for path in chain(transcript_paths(reading, space), map(space.path, records)):
        with suppress(UnreadableError):
            if (kind := reading.kind(path)) == "conversation":
                for _, _, message in messages_in(reading.view.read(path) or b""):
                    if place_of(message) in places:
                        yield from ((message.role, one) for one in sentences_of_message(message))
            elif may_have_place(name := space.name(path), text := reading.text(path), places):
                yield from ((kind, one) for one in sentences_of_file(name, text))

"""Which of a person's sentences each learned note came from.

A note that a tool wrote needs no such record: the journal has its turn, and so its message. A
space's `sources` file has one line for each sentence that a learned note quotes, and one for the
note that it replaced:

    source <key of the note> <digest of the transcript's name> <place> <digest of the sentence>
           <start> <end>
    replaces <key of the note> <key of the old note>

A place is as in `retractions.py`, and the offsets are those of the quote in the sentence. Like a
label, a line outlives its note, so that a note which an undo brings back still has its source.
"""

from __future__ import annotations

from typing import NamedTuple

from .line_set import LineSet


class Citation(NamedTuple):
    note: str
    transcript: str
    place: str
    sentence: str
    start: int
    #: 0 for the end of the sentence.
    end: int

    @property
    def line(self) -> str:
        return " ".join(["source", *map(str, self)])


def citation_in(line: str) -> Citation | None:
    match line.split(" "):
        case ["source", note, name, place, sentence, start, end] if (
            start.isdigit() and end.isdigit()
        ):
            return Citation(note, name, place, sentence, int(start[:9]), int(end[:9]))
    return None


def replaces_line(note_key: str, old_key: str) -> str:
    return f"replaces {note_key} {old_key}"


class Sources(LineSet):
    FILE = "sources"

    def _interpret(self, added: frozenset[str], known: Sources | None) -> None:
        """It reads them all again, as no ordinary turn needs them."""
        self._by_note: dict[str, list[Citation]] = {}
        for citation in filter(None, map(citation_in, sorted(self.lines))):
            self._by_note.setdefault(citation.note, []).append(citation)

    def of(self, note_key: str) -> list[Citation]:
        return self._by_note.get(note_key, [])

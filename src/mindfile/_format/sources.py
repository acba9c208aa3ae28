"""Which of a person's sentences each note came from.

The sources of a note are recorded when it is saved. Forgetting the note then follows these
pointers, and does not have to guess which messages stated it. A space's `sources` file holds no
text, only lines of hashes:

    source <note> <transcript> <place> <sentence> <start> <end> <offset>
    listed <id> <file> <place> <sentence> 0 0 <offset>
    replaces <note> <old note>
    said <note> <date>
    subject <note> <short hashes of words>
    useful <note> <term>,<term>,...

A note and a sentence are given by their keys, a file by the hash of its name, and a place as in
`retractions.py`. `offset` is the byte of the transcript at which the message started. It is only a
hint, since a purge may move the message, and format 1 did not store it.

A `listed` line gives a short id to something that a forget has listed, so that the model can name
it later. `replaces` and `said` are for learned notes: the note that one replaced, and the day of
its message if that was long before the note was learned. `subject` is for a labelled note that
replaced a trusted one: it has the words that the two have in common.

A `useful` line has the hashed terms of the requests that a note would matter to, as a model gave
them. For "Allergic to peanuts", those could be "restaurant", "recipe" and "snack". Recall finds the
note by them, and since they are hashes, nothing can show them.

Like a label, a line outlives its note, so a note that an undo brings back still has its sources.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from .._language.likeness import ordered_words
from .layout import digest
from .line_set import LineSet
from .retractions import hashed

#: The place of a listed note, log line or part of a digest, which is known by its key alone.
BLOCK = "-"
_MAX_USES, _MAX_USE_CHARS = 40, 1000
_ID_LETTERS = "abcdefghijkmnpqrstuvwxyz23456789"


class Citation(NamedTuple):
    """A pointer from a note, or from a listed id, to one sentence."""

    note: str
    file: str
    place: str
    sentence: str
    #: Where the quote of a learned note stands in the sentence. Both are 0 if there is no quote,
    #: and the sentence was chosen because it has the note's words.
    start: int = 0
    end: int = 0
    offset: int = 0

    @property
    def key(self) -> tuple[str, str]:
        """The sentence's key, as retractions have it."""
        return self.place, self.sentence

    def as_listed(self) -> Citation:
        """Return the same pointer under its short id, which is the same whenever it is listed."""
        hashed = bytes.fromhex(digest(f"{self.file} {self.place} {self.sentence}"))[:6]
        id_ = "".join(_ID_LETTERS[byte % len(_ID_LETTERS)] for byte in hashed)
        return self._replace(note=id_, start=0, end=0)

    def line(self, kind: str = "source") -> str:
        return " ".join([kind, *map(str, self)])


def citation_in(line: str) -> Citation | None:
    """Return the pointer in a `source` or `listed` line, and None for any other."""
    match line.split(" "):
        case ["source" | "listed", note, name, place, sentence, *numbers]:
            if len(numbers) in (2, 3) and all(map(str.isdigit, numbers)):
                return Citation(note, name, place, sentence, *(int(one[:12]) for one in numbers))
    return None


def replaces_line(note_key: str, old_key: str) -> str:
    return f"replaces {note_key} {old_key}"


def uses_in(requests: str) -> frozenset[str]:
    """Return the hashed terms of the requests that a note would matter to."""
    return hashed(ordered_words(requests[:_MAX_USE_CHARS])[:_MAX_USES])


def useful_lines(note_key: str, uses: Iterable[str]) -> set[str]:
    """Return the line that gives a note these hashed terms, or none if there are none."""
    return {f"useful {note_key} {joined}"} if (joined := ",".join(sorted(uses))) else set()


class Sources(LineSet):
    FILE = "sources"

    def _interpret(self, added: frozenset[str], known: Sources | None) -> None:
        self._by_note: dict[str, tuple[Citation, ...]] = dict(known._by_note) if known else {}
        self._by_sentence: dict[tuple[str, str], tuple[str, ...]] = (
            dict(known._by_sentence) if known else {}
        )
        #: By a note's key, the day on which it was said, if it was learned much later.
        self.said_on: dict[str, str] = dict(known.said_on) if known else {}
        #: By a note's key, the hashed terms of the requests that it would matter to.
        self.uses: dict[str, frozenset[str]] = dict(known.uses) if known else {}
        self.subjects: dict[str, frozenset[str]] = dict(known.subjects) if known else {}
        for line in sorted(added):
            if one := citation_in(line):
                self._by_note[one.note] = (*self.of(one.note), one)
                if line.startswith("source"):
                    self._by_sentence[one.key] = (*self.notes_from(one.key), one.note)
                continue
            match line.split(" "):
                case ["said", key, day]:
                    self.said_on[key] = day
                case ["subject", key, words]:
                    self.subjects[key] = frozenset(words.split(","))
                case ["useful", key, words]:
                    uses = frozenset(filter(str.isalnum, words.split(",")))
                    self.uses[key] = uses.union(self.uses.get(key, ()))

    def of(self, note: str) -> tuple[Citation, ...]:
        """Return the pointers of a note's key, or of a listed id."""
        return self._by_note.get(note, ())

    def notes_from(self, sentence_key: tuple[str, str]) -> tuple[str, ...]:
        """Return the keys of the notes that have this sentence as a source."""
        return self._by_sentence.get(sentence_key, ())

"""Retractions and sources name sentences by hash, and must follow when a purge changes those."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from .._core.history import is_transcript
from .._format.layout import Space, digest
from .._format.retractions import (
    Sentence,
    replaced_line,
    sentence_line,
    sentences_of_file,
    sentences_of_message,
    watched_forms,
)
from .._format.sources import BLOCK, Citation, citation_in, replaces_line, useful_lines
from .._format.transcripts import messages_in
from .._language.likeness import distinctive
from .._language.words import terms_of
from .._text.blocks import notes_in

Key = TypeVar("Key", bound=Hashable)


class RetractionMoves:
    """Collects what became of the sentences and notes in one space, and then maps its lines."""

    def __init__(self, space: Space, is_needed: bool) -> None:
        self._space, self._is_needed = space, is_needed
        self._sentences: dict[tuple[str, str], set[tuple[str, str]]] = {}
        self._notes: dict[str, set[str]] = {}
        self._names: dict[str, str] = {}
        #: The purged words, in every form in which a watch may hold them.
        self._purged: set[str] = set()

    def struck(self, name: str, new_name: str, old: str, new: str) -> None:
        if not self._is_needed:
            return
        self._names[digest(name)] = digest(new_name)
        was, now = self._sentences_of(name, old), self._sentences_of(new_name, new)
        _follow([one.key for one in was], [one.key for one in now], self._sentences)
        if any(one.joined for one in was):  # Format 1 knew some of them by another key.
            olds, news = ([*dict.fromkeys(s.format_1_key for s in side)] for side in (was, now))
            _follow(olds, news, self._sentences)
        if not is_transcript(self._space, name):
            before, after = ([note.key for note in notes_in(text)] for text in (old, new))
            _follow(before, after, self._notes)

    def purged(self, old: str, new: str) -> None:
        """Note the rare words that a text loses. An everyday word gives nothing away."""
        lost = set(old.split("\n")).difference(new.split("\n")) if self._is_needed else ()
        words = {word for line in lost for word in re.findall(r"\w+", line)}
        self._purged |= watched_forms(" ".join(w for w in words if distinctive(set(terms_of(w)))))

    def mapped(self, lines: Iterable[str]) -> set[str]:
        found = set()
        for line in lines:
            match line.split(" "):
                case ["watch" | "words", _, words, *_] if not self._purged.isdisjoint(
                    words.split(",")
                ):
                    pass  # The hash of a single word could give the purged text away.
                case ["sentence", id_, place, key, *file]:
                    keys = self._sentences.get((place, key), {(place, key)})
                    found |= {
                        sentence_line(id_, one, *(self._names.get(f, f) for f in file[:1]))
                        for one in keys
                    }
                case ["replaced", id_, key, name]:
                    # With no note to point to, the old sentences stay hidden.
                    became = min(self._notes.get(key, [key]), default="-")
                    found.add(replaced_line(id_, became, self._names.get(name, name)))
                case _:
                    found.add(line)
        return found

    def _sentences_of(self, name: str, text: str) -> list[Sentence]:
        if not is_transcript(self._space, name):
            return sentences_of_file(name, text)
        messages = messages_in(text.encode("utf-8", "surrogateescape"))
        return [one for _, _, message in messages for one in sentences_of_message(message)]


class SourceMoves(RetractionMoves):
    """The same for the sources of notes. A line goes with its note or its sentence.

    If the sentence merely expired, the note still points at its turn. A later forget can then find
    the digest of that conversation.
    """

    def __init__(self, space: Space, is_needed: bool, is_retention: bool) -> None:
        super().__init__(space, is_needed)
        self._is_retention = is_retention

    def mapped(self, lines: Iterable[str]) -> set[str]:
        found = set()
        for line in lines:
            if citation := citation_in(line):
                kind = line.partition(" ")[0]
                moved = self._moved(citation, self._is_retention and kind == "source")
                found |= {one.line(kind) for one in moved}
            elif line.startswith("said ") and line.count(" ") == 2:
                _, key, day = line.split(" ")
                found |= {f"said {one} {day}" for one in self._notes.get(key, {key})}
            elif line.startswith("useful ") and line.count(" ") == 2:
                _, key, uses = line.split(" ")
                if key not in self._notes:  # What a purged note was useful for would tell of it.
                    found |= useful_lines(key, set(uses.split(",")) - self._purged)
            elif line.startswith("subject "):  # Its hashes of words go if the note is touched.
                found |= set() if line.split(" ")[1] in self._notes else {line}
            elif line.startswith("replaces ") and line.count(" ") == 2:
                new, old = (self._notes.get(key, {key}) for key in line.split(" ")[1:])
                found |= {replaces_line(one, other) for one in new for other in old}
            else:
                found.add(line)
        return found

    def has_purged_use(self, uses: Iterable[frozenset[str]]) -> bool:
        """Return whether a purged word is among the terms that notes are useful for."""
        return not all(map(self._purged.isdisjoint, uses))

    def _moved(self, old: Citation, keeps_turn: bool) -> Iterator[Citation]:
        name, key = self._names.get(old.file, old.file), (old.place, old.sentence)
        became = self._sentences.get(key, {key}) or ({(old.place, "-")} if keeps_turn else set())
        for note in self._notes.get(old.note, {old.note}):
            blocks = {(BLOCK, one) for one in self._notes.get(old.sentence, {old.sentence})}
            for sentence in blocks if old.place == BLOCK else became:
                # In a sentence that has changed, the offsets mean nothing.
                span = (old.start, old.end) if sentence[1] == old.sentence else (0, 0)
                yield Citation(note, name, *sentence, *span, old.offset)


def _follow(old: Sequence[Key], new: Sequence[Key], moves: dict[Key, set[Key]]) -> None:
    """Note what each item that is gone became: what now stands between the same neighbours."""
    before, after = set(old), set(new)
    gone, arrived = _runs(old, after), _runs(new, before)
    for neighbour, run in gone.items():
        became = arrived.get(neighbour, [])
        for at, key in enumerate(run):
            own = [became[at]] if len(became) == len(run) else became
            moves.setdefault(key, set()).update(own)


def _runs(keys: Sequence[Key], others: set[Key]) -> dict[Key | None, list[Key]]:
    """The keys that the other side lacks, by the last key before them that it has."""
    runs: dict[Key | None, list[Key]] = {}
    neighbour = None
    for key in keys:
        if key in others:
            neighbour = key
        else:
            runs.setdefault(neighbour, []).append(key)
    return runs

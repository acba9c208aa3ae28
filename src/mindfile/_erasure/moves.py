"""Making labels, retractions and sources follow the text that a purge changes.

Those three files refer to notes, sentences and file names by their hashes. When a purge turns
"Lives in the Heron flat" into "Lives in the (purged)", the hash changes. Left alone, a forgotten
sentence would be shown again, a note from outside would lose its label, and the old hash could
confirm a guess at the purged text.

So a sweep tells `HashMoves` about each text and name that it changes, in every version of every
file. At the end, `HashMoves.mapped` rewrites the lines of all three files, and those that the
journal holds.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from .._core.history import is_transcript
from .._format.labels import can_be_labelled
from .._format.layout import Space, digest, stem_of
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
from .._text.blocks import parse
from .run import ErasureRule

_SentenceKey = tuple[str, str]


class HashMoves:
    """Collects what became of the notes, sentences and file names of one space."""

    def __init__(self, space: Space, rule: ErasureRule, is_needed: bool) -> None:
        """`is_needed` is false if the space has no lines to map, which spares parsing its files."""
        self._space, self._rule, self._is_needed = space, rule, is_needed
        #: By the key of each note or sentence that changed, the keys of what is left of it.
        self._notes: dict[str, set[str]] = {}
        self._sentences: dict[_SentenceKey, set[_SentenceKey]] = {}
        #: The keys of what deleted files held. These lose their sources, but they keep their
        #: labels and retractions, because another file may hold the same text.
        self._dropped: set[str | _SentenceKey] = set()
        #: The hash of each new name, by that of the old one. It is None for a deleted file.
        self._names: dict[str, str | None] = {}
        self._stems: dict[str, str] = {}
        #: The lines of text that are destroyed.
        self._lost = {rule.purged_text}

    def renamed(self, old: str, new: str) -> None:
        self._names[digest(old)] = digest(new)
        self._stems[digest(stem_of(old))] = digest(stem_of(new))

    def dropped(self, name: str, text: str) -> None:
        """Record that a file with this text is deleted."""
        self._names[digest(name)] = None
        if self._is_needed:
            for sentence in self._sentences_of(name, text):
                self._dropped.update([sentence.key, sentence.format_1_key])
            self._dropped.update(self._blocks_of(name, text))
            self._lose(text, "")

    def struck(self, name: str, new_name: str, old: str, new: str) -> None:
        """Record that one version of a file has changed from `old` to `new`."""
        if not self._is_needed:
            return
        was, now = self._sentences_of(name, old), self._sentences_of(new_name, new)
        self._follow_sentences([one.key for one in was], [one.key for one in now])
        if any(one.joined for one in was):  # Format 1 knew some of them by another key.
            olds, news = ([*dict.fromkeys(s.format_1_key for s in side)] for side in (was, now))
            self._follow_sentences(olds, news)
        self._follow_notes(name, old, new)
        self._lose(old, new)

    def mapped(self, lines: Iterable[str]) -> set[str]:
        """Return lines of labels, retractions or sources as they must be after the purge."""
        return {new for line in lines for new in self._successors(line)}

    def has_purged_use(self, uses: Iterable[frozenset[str]]) -> bool:
        """Return whether a purged word is among the terms that notes are useful for."""
        return not all(map(self._purged_words.isdisjoint, uses))

    def _successors(self, line: str) -> Iterable[str]:
        """Return the lines that take one line's place. `_format` describes each kind of line."""
        match line.split(" "):
            case ["note" | "name", *_, name] if not self._names.get(name, name):
                return ()
            case ["note", key, name]:
                return (f"note {one} {self._name(name)}" for one in self._notes.get(key, [key]))
            case ["name", name]:
                return [f"name {self._name(name)}"]
            case ["conversation", stem]:  # The host may go on using the old id, so that stays too.
                return [line, f"conversation {self._stems.get(stem, stem)}"]

            case ["watch" | "words", _, words, *_] if self._lost_words & set(words.split(",")):
                return ()  # The hash of a single word could give the purged text away.
            case ["sentence", id_, place, key, *file]:
                keys = self._sentences.get((place, key), [(place, key)])
                return (sentence_line(id_, one, *map(self._name, file[:1])) for one in keys)
            case ["replaced", id_, key, name]:
                # With no note to point to, the old sentences stay hidden.
                became = min(self._notes.get(key, [key]), default="-")
                return [replaced_line(id_, became, self._name(name))]

            case ["source" | "listed" as kind, *_] if citation := citation_in(line):
                return (one.line(kind) for one in self._moved(citation, kind))
            case ["said", key, day]:
                return (f"said {one} {day}" for one in self._kept_of(key))
            case ["replaces", key, old]:
                return (replaces_line(a, b) for a in self._kept_of(key) for b in self._kept_of(old))
            case ["useful" | "subject", key, *_] if self._kept_of(key) != {key}:
                return ()  # These hashes of words would tell of what the note has lost.
            case ["useful", key, uses]:
                return useful_lines(key, set(uses.split(",")) - self._purged_words)
        return [line]

    def _moved(self, old: Citation, kind: str) -> Iterator[Citation]:
        """Yield the pointers that take the place of one. It goes with its note or its sentence."""
        if old.place == BLOCK:
            became = {(BLOCK, one) for one in self._kept_of(old.sentence)}
        else:
            became = self._sentences.get(old.key, {old.key} - self._dropped)
            if not became and self._rule.is_retention and kind == "source":
                # The note still points at the expired turn, so a later forget can find its digest.
                became = {(old.place, "-")}
        for note in self._kept_of(old.note):
            for place, key in became:
                # In a sentence that has changed, the offsets of a quote mean nothing.
                span = (old.start, old.end) if key == old.sentence else (0, 0)
                yield Citation(note, self._name(old.file), place, key, *span, old.offset)

    def _name(self, name_hash: str) -> str:
        return self._names.get(name_hash) or name_hash

    def _kept_of(self, key: str) -> set[str]:
        """Return the keys of the notes that inherit a note's sources."""
        return self._notes.get(key, {key} - self._dropped)

    def _lose(self, old: str, new: str) -> None:
        # Retention forgets nothing, and a purged text gives away no other word of its line.
        if not (self._rule.is_retention or self._rule.purged_text):
            self._lost |= set(old.split("\n")).difference(new.split("\n"))

    @cached_property
    def _lost_words(self) -> frozenset[str]:
        return _rare_words(self._lost)

    @cached_property
    def _purged_words(self) -> frozenset[str]:
        return _rare_words([self._rule.purged_text])

    def _follow_notes(self, name: str, old: str, new: str) -> None:
        """Find out what each changed block became, by applying the rule to that block alone."""
        before, after = self._blocks_of(name, old), set(self._blocks_of(name, new))
        became = {}
        for key in before.keys() - after:
            struck = self._rule.text(self._space, name, before[key])
            became[key] = after.intersection(self._blocks_of(name, struck))
        # Where the text ran over several blocks, what is left of them inherits from each.
        joined = after.difference(before, *became.values())
        for key, keys in became.items():
            self._notes.setdefault(key, set()).update(keys, joined)

    def _follow_sentences(self, old: Sequence[_SentenceKey], new: Sequence[_SentenceKey]) -> None:
        """Take it that a sentence which is gone became what stands between the same neighbours."""
        arrived = _runs(new, set(old))
        for neighbour, run in _runs(old, set(new)).items():
            became = arrived.get(neighbour, [])
            for at, key in enumerate(run):
                own = [became[at]] if len(became) == len(run) else became
                self._sentences.setdefault(key, set()).update(own)

    def _sentences_of(self, name: str, text: str) -> list[Sentence]:
        if not is_transcript(self._space, name):
            return sentences_of_file(name, text)
        messages = messages_in(text.encode("utf-8", "surrogateescape"))
        return [one for _, _, message in messages for one in sentences_of_message(message)]

    def _blocks_of(self, name: str, text: str) -> dict[str, str]:
        """Return the Markdown of each note and heading of a file, by its key."""
        blocks = () if is_transcript(self._space, name) else parse(text)
        return {block.key: block.source for block in blocks if can_be_labelled(block)}


def _runs(
    keys: Sequence[_SentenceKey], others: set[_SentenceKey]
) -> dict[_SentenceKey | None, list[_SentenceKey]]:
    """Group the keys that the other side lacks by the last key before them that it has."""
    runs: dict[_SentenceKey | None, list[_SentenceKey]] = {}
    neighbour = None
    for key in keys:
        if key in others:
            neighbour = key
        else:
            runs.setdefault(neighbour, []).append(key)
    return runs


def _rare_words(lines: Iterable[str]) -> frozenset[str]:
    """Return the rare words, hashed as a watch holds them. An everyday word gives nothing away."""
    words = {word for line in lines for word in re.findall(r"\w+", line)}
    return watched_forms(" ".join(word for word in words if distinctive(set(terms_of(word)))))

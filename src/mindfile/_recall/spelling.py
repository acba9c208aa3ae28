"""Mending a query's typos by the words that the store has."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from string import ascii_lowercase

from .._language.vocabulary import entries, everyday_words, rows
from .._language.words import stems_of
from .index import NAMED

_MIN_LETTERS, _MAX_LETTERS = 4, 20
_ALPHABETS = (
    ascii_lowercase,
    "абвгдежзийклмнопрстуфхцчшщъыьэюя",
    "αβγδεζηθικλμνξοπρστυφχψω",
)
_NOT_INDEXED = frozenset[str]().union(
    *map(entries, ("grammar", "framing", "weekdays", "times", "yesterday", "today", "tomorrow")),
    (names[0] for names in rows("months")),
)


def correction(word: str, count: Callable[[Collection[str]], Mapping[str, int]]) -> str | None:
    """The commonest word that is one slip away from a folded word that the store lacks."""
    letters = next((one for one in _ALPHABETS if set(word) <= set(one)), None)
    if not letters or not _MIN_LETTERS <= len(word) <= _MAX_LETTERS or word in everyday_words():
        return None
    for nearby in _one_slip_away(word, letters):
        if known := _NOT_INDEXED.intersection(nearby):
            return min(known)
        stems = stems_of(list(nearby))
        pairs = zip(stems, nearby, strict=True)
        words = {stem: one for stem, one in pairs if len(stem) >= _MIN_LETTERS}
        words |= {NAMED + stem: one for stem, one in words.items() if one in (stem, stem + "e")}
        if counts := count(words):
            return words[max(sorted(counts), key=counts.__getitem__)]
    return None


def _one_slip_away(word: str, letters: str) -> list[list[str]]:
    """In two groups: the first has few members, so a word among them is seldom there by chance.

    People rarely get the first letter wrong, while changing it often makes another word.
    """
    cuts = [(word[:at], word[at:]) for at in range(len(word) + 1)]
    swapped = [head + tail[1] + tail[0] + tail[2:] for head, tail in cuts[:-2]]
    shorter = [head + tail[1:] for head, tail in cuts[1:-1]]
    longer = [head + letter + tail for head, tail in cuts[1:] for letter in letters]
    changed = [head + letter + tail[1:] for head, tail in cuts[1:-1] for letter in letters]
    if len(word) == _MIN_LETTERS:  # nearly any change to so short a word makes another word
        return [swapped, longer]
    return [swapped + shorter, longer + changed]

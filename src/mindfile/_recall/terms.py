"""What the index keeps of a text: its terms, in passages, and what sort of statement it is."""

from __future__ import annotations

import enum
from typing import NamedTuple

from .._language.words import marked_terms, unmarked
from .._text.patterns import pattern

#: A text of more terms is cut into passages, with this between them.
LONG = 40
PASSAGE_BREAK = "|"
_PASSAGE_TERMS = 15


class Trait(enum.IntEnum):
    """Bits that tell what sort of statement a text is."""

    TIME = 1
    NUMBER = 2
    CORRECTION = 4
    NAME = 8
    QUESTION = 16
    #: A note in a list of separate facts, which those around it do not explain.
    SEPARATE = 32
    #: A note whose time is only that of its file's last change, unlike one in a log or a digest.
    UNDATED = 64


_MARKS = (("@", Trait.TIME.value), ("#", Trait.NUMBER.value), ("~", Trait.CORRECTION.value))
_NAME, _QUESTION = Trait.NAME.value, Trait.QUESTION.value
_INNER_CAPITAL = pattern(r" \^(?<![.?] \^)")


class Analysis(NamedTuple):
    #: Terms with spaces between them, from statements and from questions.
    said: str
    asked: str
    length: int
    traits: int


def analyse(text: str) -> Analysis:
    marked = marked_terms(text)
    traits = _NAME if _INNER_CAPITAL.search(marked) else 0
    for mark, bit in _MARKS:
        if mark in marked:
            traits |= bit
    asked: list[str] = []
    if "?" in marked:
        traits |= _QUESTION
        *questions, last = marked.split("?")
        parts = [question.rpartition(".") for question in questions]
        asked = unmarked("".join(question for _, _, question in parts))
        marked = ".".join([*(statements for statements, _, _ in parts), last])
    said = unmarked(marked)
    joined = " ".join(said) if len(said) <= LONG else _in_passages(marked)
    return Analysis(joined, " ".join(asked), len(said) + len(asked), traits)


def _in_passages(marked: str) -> str:
    passages: list[list[str]] = [[]]
    for sentence in map(unmarked, marked.split(".")):
        for at in range(0, len(sentence), _PASSAGE_TERMS):
            piece = sentence[at : at + _PASSAGE_TERMS]
            if len(passages[-1]) + len(piece) // 2 >= _PASSAGE_TERMS:
                passages.append([])
            passages[-1] += piece
    return f" {PASSAGE_BREAK} ".join(map(" ".join, passages))

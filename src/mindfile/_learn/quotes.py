"""Finding a fact's quote in the person's messages. The model's own citation is not trusted."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .._core.citations import PASTED, Said
from .._format.retractions import Retractions, Sentence
from .._format.sources import Citation
from .._language.words import is_unspaced

_MAX_QUOTE_CHARS = 1000
_MAX_PLACES = 10


class Quote(NamedTuple):
    """Words in a person's message."""

    said: Said
    text: str
    #: The sentences that they are in, each with where they start and end in it.
    parts: tuple[tuple[Sentence, int, int], ...]

    @property
    def sentences(self) -> list[Sentence]:
        return [sentence for sentence, _, _ in self.parts]

    def cited_by(self, note_key: str) -> list[Citation]:
        cite = self.said.cited_by
        return [cite(note_key, one)._replace(start=a, end=b) for one, a, b in self.parts]


def find_quote(words: str, messages: Sequence[Said], retractions: Retractions) -> list[Quote]:
    """Return where the words stand, newest first, whatever their case and punctuation."""
    tokens = re.findall(r"[^\W_]+", words) if len(words) <= _MAX_QUOTE_CHARS else []
    if not tokens:
        return []
    before = "" if is_unspaced(tokens[0]) else r"(?<![^\W_])"
    after = "" if is_unspaced(tokens[-1][-1]) else r"(?![^\W_])"
    pattern = re.compile(before + r"[\W_]{0,20}".join(tokens) + after, re.IGNORECASE)
    found = []
    for said in reversed(messages):
        for start, end in _own_spans(said.message.text, words, pattern):
            quote = _quote_at(said, start, end)
            if not any(map(retractions.id_of, quote.sentences)):
                found.append(quote)
            if len(found) == _MAX_PLACES:
                return found
    return found


def without_name(fact: str, speaker: str | None) -> str:
    """Return a fact without its speaker's name, if it starts with that."""
    if not speaker:
        return fact
    return re.sub(rf"(?i)\A{re.escape(speaker)}(?:['’]s|:)?(?![\w-])\s*", "", fact)


def starts_with_name(text: str, name: str | None) -> bool:
    return without_name(text, name) != text


def _own_spans(text: str, words: str, pattern: re.Pattern[str]) -> Iterator[tuple[int, int]]:
    """Leave out those in a quoted or fenced passage, which the person only passed on."""
    for match in pattern.finditer(text):
        start, end = match.span()
        if not any(start < one.end() and one.start() < end for one in PASTED.finditer(text)):
            exact = text.find(words, max(end - len(words), 0), start + len(words))
            yield (start, end) if exact < 0 else (exact, exact + len(words))


def _quote_at(said: Said, start: int, end: int) -> Quote:
    text, parts, at = said.message.text, [], 0
    for sentence in said.sentences:
        at, length = text.index(sentence.text, at), len(sentence.text)
        if start < at + length and at < end:
            parts.append((sentence, max(start - at, 0), min(end - at, length)))
        at += length
    return Quote(said, text[start:end], tuple(parts))

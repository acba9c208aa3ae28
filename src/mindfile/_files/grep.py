"""Searching files with a regular expression that may come from a model."""

from __future__ import annotations

import re
import time
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, overload

import attrs

from .._core.reading import Reading
from .._errors import InvalidInputError, LimitError, UnreadableError
from .._format.checks import checked_text
from .documents import find

if TYPE_CHECKING:
    import regex

MAX_PATTERN_BYTES = 1000
_MAX_REPEATS = 20_000
_SHOWN_CHARS = 400
_REPEAT = re.compile(r"\{[\s,]*(\d+)")
#: Words, phrases and choices between them. These cannot match across the end of a sentence, a
#: bullet or a time, as no space in them follows a digit. So cutting a sentence makes no new match.
_ONLY_WORDS = re.compile(r"(?:[^\W_]|\||(?<=[^\W\d_])\\? )+")


@attrs.frozen
class Match:
    """A line that matches."""

    path: str
    #: Counted from 1.
    line: int
    #: The line, or the part of a long one around the match.
    text: str
    outside: bool = False


@attrs.frozen
class Matches(Sequence[Match]):
    """The matching lines, newest file first, and what the search did not cover."""

    _matches: tuple[Match, ...]
    #: How many files were searched.
    scanned: int
    #: Each file that could not be read, with the reason.
    skipped: dict[str, str]
    #: Whether the search stopped at its limit.
    truncated: bool = False
    #: How many matches the setting `withhold_outside` left out.
    withheld: int = 0

    @overload
    def __getitem__(self, index: int) -> Match: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[Match]: ...
    def __getitem__(self, index: int | slice) -> Match | Sequence[Match]:
        return self._matches[index]

    def __len__(self) -> int:
        return len(self._matches)


def compiled(pattern: str, *, literal: bool, ignore_case: bool) -> regex.Pattern[str]:
    import regex

    if not checked_text(pattern, "The pattern", MAX_PATTERN_BYTES, may_be_blank=True):
        raise InvalidInputError("The pattern is empty. Give some text.")
    if not literal:
        _check_repeats(pattern)
    flags = regex.MULTILINE | (regex.IGNORECASE | regex.FULLCASE if ignore_case else 0)
    try:
        return regex.compile(
            regex.escape(pattern) if literal else pattern, flags, cache_pattern=False
        )
    except (regex.error, ValueError, LookupError, OverflowError, RuntimeError) as error:
        raise InvalidInputError(
            f"The pattern is not a valid regular expression: {error}. "
            "Escape its special characters, or search for it literally."
        ) from None


def _check_repeats(pattern: str) -> None:
    """Compiling has no deadline, and takes memory by the product of nested counts."""
    if re.search(r"\(\?[\w^-]*x", pattern):  # spaces and comments could hide a count
        raise InvalidInputError("The pattern uses the flag x, which is not supported. Remove it.")
    product = 1
    for count in _REPEAT.finditer(pattern):
        product *= max(int(count[1]), 1)
    if product * 2 ** max(pattern.count(")+") - 4, 0) > _MAX_REPEATS:
        raise LimitError("The pattern repeats too much. Use smaller counts, or * in their place.")


def search(
    reading: Reading, pattern: regex.Pattern[str], glob: str, limit: int, timeout: float
) -> Matches:
    disclose = reading.disclose
    disclose.search()
    found: list[Match] = []
    skipped: dict[str, str] = {}
    scanned = withheld = 0
    deadline = time.monotonic() + timeout
    is_words = _ONLY_WORDS.fullmatch(pattern.pattern)

    def may_match(text: str) -> bool:
        return not is_words or any(_matching_lines(pattern, text, deadline, timeout))

    for path, stat in find(reading, glob).items():
        try:
            if stat.problem:  # a folder or a pipe reads as no file
                raise UnreadableError(f"Cannot read {reading.shown(path)}: {stat.problem}.")
            text = disclose.searchable_lines(path, may_match)
        except UnreadableError as error:
            if disclose.name(path):
                skipped[reading.shown(path)] = str(error)
            continue
        scanned += 1
        for line, shown in _matching_lines(pattern, text, deadline, timeout):
            if len(found) == limit:
                return Matches(tuple(found), scanned, skipped, True, withheld)
            outside = disclose.line(path, line)
            if outside is None or not disclose.name(path):
                withheld += 1
            else:
                found.append(Match(reading.shown(path), line + 1, shown, outside))
    return Matches(tuple(found), scanned, skipped, False, withheld)


def _matching_lines(
    pattern: regex.Pattern[str], text: str, deadline: float, timeout: float
) -> Iterator[tuple[int, str]]:
    at = line = 0
    while at < len(text):
        try:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            match = pattern.search(text, at, timeout=left)
        except (TimeoutError, MemoryError):
            raise LimitError(
                f"The search took over {timeout:g} seconds. Simplify the pattern or the glob."
            ) from None
        if match is None or (match.start() == len(text) and text.endswith("\n")):
            return
        start = text.rfind("\n", 0, match.start()) + 1
        end = text.find("\n", match.start())
        end = len(text) if end < 0 else end
        line += text.count("\n", at, start)
        first = max(start, min(match.start() - _SHOWN_CHARS // 4, end - _SHOWN_CHARS))
        yield line, text[first : min(end, first + _SHOWN_CHARS)]
        at, line = end + 1, line + 1

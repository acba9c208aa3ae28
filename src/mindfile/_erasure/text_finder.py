"""Finding a text however it was saved: in any case, wrapping or escaping, with or without accents.

Texts are compared by their skeleton, which is their letters, digits and emoji alone. A find then
counts only if its words break where those of the wanted text do, so `1.5` is not `15`. Only a long
number, such as that of a card or a phone, may be grouped in another way.
"""

from __future__ import annotations

import html
import json
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple
from urllib.parse import unquote

import regex

from .._text.diffs import split_lines
from .._text.encoding import normalized, readable

Span = tuple[int, int]
Mode = Literal["anywhere", "words", "notes"]

#: From this many letters on, a text is unlikely to turn up by chance.
DISTINCT = 8

_NOT_ALNUM = bytes(byte for byte in range(128) if not chr(byte).isalnum())
_NO_SKELETON = regex.compile(r"[^\p{L}\p{M}\p{N}\p{So}]+|[\ufe00-\ufe0f]")
#: Marks that people leave out as they type: those of Latin, Greek, Cyrillic, Hebrew and Arabic.
_ACCENTS = regex.compile(r"[\u0300-\u036f\u0591-\u05c7\u064b-\u065f]+")
_PLAIN_LETTERS = str.maketrans({"ı": "i", "ø": "o", "ł": "l", "đ": "d", "æ": "ae", "œ": "oe"})
#: In a shorter text, an accent often makes another word.
_ACCENTS_MAY_DIFFER = 4
#: With so many digits a number may be split into groups, and with so many, into other groups.
_MAY_BE_GROUPED = 7
_MAY_BE_REGROUPED = 9
_SEPARATOR = re.compile(r"[\s()/_\u2010-\u2015-]{1,3}")
_INVISIBLE = regex.compile(r"[\p{Cf}\p{M}*`~]*")
_ESCAPE = re.compile(
    r"\\+u[dD][89abAB][0-9a-fA-F]{2}\\+u[0-9a-fA-F]{4}|\\+u[0-9a-fA-F]{4}|\\+[nrt]"
    r"|(?i:%[0-7][0-9a-f]|%[cd][0-9a-f]%[0-9a-f]{2}|%e[0-9a-f](?:%[0-9a-f]{2}){2}"
    r"|%f[0-7](?:%[0-9a-f]{2}){3})|&#?\w{2,8};".replace(r"\\+", r"\\{1,8}")
)
_CLUSTER = regex.compile(r".\p{M}*", regex.DOTALL)
_ESCAPE_OR_CLUSTER = regex.compile(rf"{_ESCAPE.pattern}|{_CLUSTER.pattern}", regex.DOTALL)
_NEXT_BLOCK = re.compile(r"\n[ \t]*(?:[-*+]|#{1,6})[ \t]")
_JOINED = regex.compile(r"[\p{Cased}\p{M}]\p{Cased}|\d\d")
_CACHED_LINES = 50_000


def skeleton(text: str) -> str:
    """Return the letters, digits and emoji of a text, in lower case and without accents."""
    if text.isascii():
        return text.encode().translate(None, _NOT_ALNUM).decode().lower()
    return _NO_SKELETON.sub("", _ACCENTS.sub("", _decomposed(text))).translate(_PLAIN_LETTERS)


def _decomposed(text: str) -> str:
    return normalized("NFKD", normalized("NFKD", readable(text)).casefold())


def _accents(text: str) -> list[str]:
    return _ACCENTS.findall(_decomposed(text).replace("\u0307", ""))  # That is a Turkish İ's dot.


def length(text: str) -> int:
    """Return how much a text says, in letters. A Chinese, Japanese or Korean one counts twice."""
    letters = normalized("NFC", skeleton(text))
    return sum(2 if unicodedata.east_asian_width(char) == "W" else 1 for char in letters)


def is_inside_a_word(text: str, start: int, end: int) -> bool:
    """Return whether a span starts or ends in the middle of a word or a number.

    In a script without case it never does, since many of those put no space between words.
    """
    follows_escape = text[max(start - 2, 0) : start] in ("\\n", "\\r", "\\t")
    before = "" if follows_escape or not start else text[start - 1 : start + 1]
    return any(_JOINED.fullmatch(pair) for pair in (before, text[end - 1 : end + 1]))


def _unescaped(text: str) -> str:
    """Return the text with its JSON, percent and HTML escapes decoded."""

    def decoded(match: re.Match[str]) -> str:
        if match[0][0] == "\\":
            return str(json.loads('"' + re.sub(r"\\+", r"\\", match[0]) + '"'))
        return unquote(match[0]) if match[0][0] == "%" else html.unescape(match[0])

    return _ESCAPE.sub(decoded, text)


def _places(line: str, escaped: bool) -> list[Span]:
    """Return, for each character of a line's skeleton, the span of the line that it comes from."""
    units = (_ESCAPE_OR_CLUSTER if escaped else _CLUSTER).finditer(line)
    return [u.span() for u in units for _ in skeleton(_unescaped(u[0]) if escaped else u[0])]


def _gaps(text: str, places: list[Span], escaped: bool = False) -> dict[int, str]:
    """Return what separates the words of a find, by the place in its skeleton."""
    found = {}
    for at, ((_, end), (start, _)) in enumerate(pairwise(places)):
        if start > end:
            gap = _unescaped(text[end:start]) if escaped else text[end:start]
            if not _INVISIBLE.fullmatch(gap):
                found[at] = gap
    return found


def _is_regrouped(wanted: str, ours: dict[int, str], theirs: dict[int, str]) -> bool:
    """Return whether the word breaks differ only as the grouping of one long number may."""
    letters = skeleton(wanted)
    digits = sum(map(str.isdigit, letters))
    only_ours, only_theirs = ours.keys() - theirs.keys(), theirs.keys() - ours.keys()
    is_one_sided = not (only_ours and only_theirs)
    if digits < (_MAY_BE_GROUPED if is_one_sided else _MAY_BE_REGROUPED):
        return False
    differing = {at: ours.get(at) or theirs[at] for at in only_ours | only_theirs}
    # A single point or comma may start a fraction, and points that move make another IP address.
    may_have_points = is_one_sided and len(differing) > 1
    return all(
        _SEPARATOR.fullmatch(gap) or (may_have_points and gap in (".", ",", "'"))
        for gap in differing.values()
    )


class _Find(NamedTuple):
    """A place where the skeleton of a wanted text occurs. It has yet to pass `_counts`."""

    wanted: str
    places: list[Span]
    escaped: bool


class TextFinder:
    """Finds any of several texts.

    In the mode "anywhere" a text counts even inside a longer word, and in "words" only as whole
    words. In "notes" it must also start a line, which allows a quick search for thousands of texts
    at once.
    """

    def __init__(self, texts: Iterable[str], mode: Mode = "anywhere") -> None:
        self._as_notes, self._as_words = mode == "notes", mode != "anywhere"
        self._wanted: dict[str, list[str]] = {}
        self._lengths: dict[str, set[int]] = {}
        for text in texts:
            if key := skeleton(text):
                self._wanted.setdefault(key, []).append(text)
                self._lengths.setdefault(key[:DISTINCT], set()).add(len(key))
        # The versions of a file share most of their lines.
        self._plain = lru_cache(_CACHED_LINES)(skeleton)
        self._decoded = lru_cache(_CACHED_LINES)(lambda line: skeleton(_unescaped(line)))
        self._places = lru_cache(256)(_places)

    def may_be_in(self, text: str) -> bool:
        """Test quickly a text that has no backslash. If this is False, it has no find."""
        readings = skeleton(text), skeleton(_unescaped(text)) if "%" in text or "&" in text else ""
        return any(key in reading for key in self._wanted for reading in readings)

    def texts_in(self, text: str) -> set[str]:
        """Return those of the wanted texts that occur in this one."""
        return {find.wanted for find in self._finds(text) if self._counts(text, find)}

    def spans(self, text: str, *, is_name: bool = False) -> list[Span]:
        """Return the finds in order, without overlap. In a file's name, word breaks may differ."""
        merged: list[Span] = []
        finds = (find for find in self._finds(text) if self._counts(text, find, is_name))
        for start, end in sorted(self._with_edges(text, find) for find in finds):
            if merged and start < merged[-1][1]:
                merged[-1] = (merged[-1][0], max(end, merged[-1][1]))
            else:
                merged.append((start, end))
        return merged

    def _finds(self, text: str) -> Iterator[_Find]:
        """Yield the candidates in the text as it stands, and then with its escapes decoded."""
        if not self._wanted:
            return
        lines = split_lines(text)
        has_escapes = any(mark in text for mark in "\\%&") and _ESCAPE.search(text)
        for escaped in (False, True) if has_escapes else (False,):
            parts = list(map(self._decoded if escaped else self._plain, lines))
            found = list(self._occurrences(parts))
            starts = [0, *accumulate(map(len, parts))] if found else []
            offsets = [0, *accumulate(map(len, lines))] if found else []
            for at, key in found:
                places: list[Span] = []
                row = bisect_right(starts, at) - 1
                skip = at - starts[row]
                while len(places) < len(key) and row < len(lines):
                    inside = self._places(lines[row], escaped)
                    inside = inside[skip : skip + len(key) - len(places)]
                    places += [(offsets[row] + a, offsets[row] + b) for a, b in inside]
                    row, skip = row + 1, 0
                if places:
                    yield from (_Find(wanted, places, escaped) for wanted in self._wanted[key])

    def _occurrences(self, parts: list[str]) -> Iterator[tuple[int, str]]:
        """Yield each wanted skeleton with its offset, given the skeletons of the lines."""
        whole = "".join(parts)
        if not self._as_notes:
            for key in self._wanted:
                at = -1
                while (at := whole.find(key, at + 1)) >= 0:
                    yield at, key
            return
        start = 0
        for part in parts:
            # A number, a date or a time may stand before the note.
            digits = len(part) - len(part.lstrip("0123456789"))
            for at in range(start, start + min(digits, 14) + 1) if part else ():
                for size in self._lengths.get(whole[at : at + DISTINCT], ()):
                    if whole[at : at + size] in self._wanted:
                        yield at, whole[at : at + size]
            start += len(part)

    def _counts(self, text: str, find: _Find, is_name: bool = False) -> bool:
        """Return whether a candidate also has the word breaks and accents of the wanted text."""
        wanted, places, escaped = find
        if self._as_words and is_inside_a_word(text, places[0][0], places[-1][1]):
            return False
        start, end = places[0][0], places[-1][1]
        if len(places) < _ACCENTS_MAY_DIFFER:
            found = _unescaped(text[start:end]) if escaped else text[start:end]
            if _accents(found) != _accents(wanted):
                return False
        if is_name and len(places) >= DISTINCT:
            return True
        ours, theirs = _gaps(wanted, self._places(wanted, False)), _gaps(text, places, escaped)
        may_wrap_anywhere = len(places) >= DISTINCT or not wanted.isascii()
        differing = (ours.get(at) or theirs[at] for at in ours.keys() ^ theirs.keys())
        is_same = all(may_wrap_anywhere and "\n" in gap for gap in differing)
        if not is_same and (
            is_inside_a_word(text, start, end) or not _is_regrouped(wanted, ours, theirs)
        ):
            return False
        # The end of one note and the start of the next are not one text.
        return not any(
            _NEXT_BLOCK.search(gap) and not set(ours.get(at, "")) & set("\n-*+#")
            for at, gap in theirs.items()
        )

    def _with_edges(self, text: str, find: _Find) -> Span:
        """Return the span of a find, with any signs that the wanted text starts or ends with."""
        own = self._places(find.wanted, False)
        lead, trail = find.wanted[: own[0][0]], find.wanted[own[-1][1] :]
        start, end = find.places[0][0], find.places[-1][1]
        start -= len(lead) if text.endswith(lead, 0, start) else 0
        return start, end + (len(trail) if text.startswith(trail, end) else 0)

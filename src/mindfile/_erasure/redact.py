"""Striking a text out of prose, Markdown, JSON and file names, each of which stays well formed.

A `TextFinder` says where the text stands, and a `Redactor` puts "(purged)" in its place. In JSON
only the strings are changed, and the library's own ids, times and keywords are spared. In a file's
name the mark is `purged-` with a short salted hash, as in `memory/purged-3fa91c.md`.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable
from typing import Any

from .._format.layout import OVERFLOW, RESERVED, digest
from .._format.records import to_json
from .._text.blocks import parse
from .._text.diffs import split_lines
from .._text.editing import remove_blocks
from .._text.expiry import without_mark
from .._text.names import folded
from .text_finder import TextFinder, skeleton

MARK = "(purged)"
#: Changes a string of a JSON value, given the key that it is under.
Changer = Callable[[str, str], str]

_TIME = re.compile(r"\A\d\d:\d\d\s")
_FIELD = re.compile(r"[a-z_]{1,16}")
_OWN_VALUE = re.compile(r"[rt]?[0-9a-f]{10,20}|\d{4}-\d\d-\d\d(?:T[\d:.+Z-]+)?")
_OWN_FIELDS = ("role", "kind", "action", "status")
#: These hold people's words, even where those look like an id, as a card number does.
_TEXT_FIELDS = (
    "text",
    "before",
    "after",
    "reason",
    "why",
    "speaker",
    "topic",
    "headings",
    "replaces",
)
#: The words of the reasons that the library gives in the journal, such as "accept proposal".
_REASON_WORD = re.compile(
    r"accept|append|compaction|conversation|delete|digest|edit|erase|forget|learn|log|move|page"
    r"|proposal|purge|reject|remember|restore|retention|rewind|tidy|topic|trust|undo|write"
)
_OWN_NAMES = set(map(folded, (*RESERVED, OVERFLOW)))
_OWN_FOLDER = re.compile(r"(?:memory/archive|memory|digests|conversations|wiki)/")
_OWN_STEM = re.compile(r"\d{4}-\d\d(?:-\d\d)?|agent")
_MAX_ROUNDS = 10


class Redactor:
    """Strikes what one finder finds.

    The same input always gives the same output, so a file and its history stay in step.
    """

    def __init__(self, finder: TextFinder) -> None:
        self.finder = finder
        self._mark = "(...)" if finder.spans(MARK) else MARK  # The text may be "purged" itself.
        self._salt = os.urandom(8).hex()

    def prose(self, text: str) -> str:
        """Return plain text with the mark in place of each find."""
        for _ in range(_MAX_ROUNDS):  # What is left may join up and spell the text again.
            if not (spans := self.finder.spans(text)):
                break
            text = _spliced(text, [(*span, self._mark) for span in spans])
        return text

    def markdown(self, text: str) -> str:
        """Strike the text from Markdown, and remove each note of which nothing else is left."""
        struck = self.prose(text)
        if struck == text:
            return text
        marked = (b for b in parse(struck) if self._mark in b.source and b.kind == "note")
        empty = [block for block in marked if self.says_nothing(block.text)]
        return self.prose(remove_blocks(struck, empty)) if empty else struck

    def says_nothing(self, text: str) -> bool:
        """Return whether a struck note has nothing left but marks, its time and its last day."""
        rest = without_mark(_TIME.sub("", text))
        return self._mark in rest and not skeleton(rest.replace(self._mark, ""))

    def json_lines(self, text: str, change: Changer | None = None) -> str:
        """Strike the text from JSON lines. Only a line that may hold it is decoded."""
        if "\\" not in text and not self.finder.may_be_in(text):
            return text
        return "".join(
            changed_json(line, change or self.field, self.prose)
            if "\\" in line or self.finder.may_be_in(line)
            else line
            for line in split_lines(text)
        )

    def field(self, key: str, value: str) -> str:
        """Strike one string of JSON, unless it is one of the library's own words, ids or times."""
        is_own = key in _OWN_FIELDS and _FIELD.fullmatch(value)
        if is_own or (key not in _TEXT_FIELDS and _OWN_VALUE.fullmatch(value)):
            return value
        return self.prose(value)

    def name(self, name: str) -> str:
        """Strike the text from a file's name.

        Two names that differ still do afterwards. Names that the layout prescribes, such as
        `MEMORY.md` or the date of a log, stay as they are.
        """
        if folded(name) in _OWN_NAMES:
            return name
        own = _OWN_FOLDER.match(name)
        stem, suffix = os.path.splitext(name[own.end() if own else 0 :])
        if _OWN_STEM.fullmatch(stem) or not (spans := self._name_spans(stem + suffix)):
            return name
        if spans[-1][1] > len(stem):  # The text includes what looked like the suffix.
            stem, suffix = stem + suffix, suffix if suffix in (".md", ".jsonl") else ""
        word = "purged-" if self._mark == MARK else ""
        parts = [(a, b, word + digest(self._salt + stem[a:b])[:6]) for a, b in spans]
        return (own[0] if own else "") + _spliced(stem, parts) + suffix

    def _name_spans(self, name: str) -> list[tuple[int, int]]:
        # In the name of an id, `+a` stands for `A`.
        spans = self.finder.spans(name.replace("+", "*"), is_name=True)
        spans = spans or self.finder.spans(name, is_name=True)
        return [(a - 1 if name[:a].endswith("+") else a, b) for a, b in spans]


def is_own_reason(reason: str) -> bool:
    """Return whether a journal record's reason is the library's, and not worded by a caller.

    Features recognise their records by these. So "remember" must stay, even when an agent of that
    name is erased.
    """
    return all(map(_REASON_WORD.fullmatch, reason.split(" ")))


def changed_data(path: str, text: str, change: Changer, otherwise: Callable[[str], str]) -> str:
    """Apply `changed_json` to one of the library's files, line by line if it is JSON lines."""
    pieces = split_lines(text) if path.endswith(".jsonl") else [text]
    return "".join(changed_json(piece, change, otherwise) for piece in pieces)


def changed_json(text: str, change: Changer, otherwise: Callable[[str], str]) -> str:
    """Return JSON with `change` applied to each string. If none changes, it keeps its bytes.

    Text that is not valid JSON is given to `otherwise` instead.
    """
    try:
        value = json.loads(text)
        changed = _changed("", value, change)
    except (ValueError, RecursionError):
        return otherwise(text)
    return text if changed == value else to_json(changed).decode() + text[len(text.rstrip()) :]


def _changed(key: str, value: Any, change: Changer) -> Any:
    if isinstance(value, str):
        return change(key, value)
    if isinstance(value, list):
        return [_changed(key, item, change) for item in value]
    if isinstance(value, dict):
        return {
            name if _FIELD.fullmatch(name) else change("", name): _changed(name, item, change)
            for name, item in value.items()
        }
    return value


def _spliced(text: str, parts: list[tuple[int, int, str]]) -> str:
    """Return the text with each span, given as start and end, replaced by its new text."""
    out, at = [], 0
    for start, end, new in parts:
        out += [text[at:start], new]
        at = end
    return "".join(out) + text[at:]

"""Taking the conflict markers that a person committed out of a text, keeping both sides."""

from __future__ import annotations

import re

from .blocks import BULLET
from .diffs import split_lines
from .patterns import pattern

_EDGE = pattern(r"^(?:<{7,}|>{7,})(?: .*)?$", re.MULTILINE)
_MIDDLE = pattern(r"={7}[ \t]*$")
_ANCESTOR = pattern(r"\|{7,}(?: .*)?$")
_FENCE = pattern(r" {0,3}(`{3,}|~{3,})")


def has_markers(text: str) -> bool:
    return bool(_EDGE.search(text))


def without_markers(text: str, *, in_code: bool) -> str:
    """Return the text with both sides of each conflict, and without git's markers.

    A fenced block may show markers on purpose, so it is left alone unless `in_code` is set.
    """
    if not has_markers(text):
        return text
    lines = split_lines(text)
    dropped: set[int] = set()
    fence, is_open = "", False
    middle = ancestor = None
    for at, line in enumerate(lines):
        if not (in_code or is_open) and (mark := _FENCE.match(line)):
            fence = "" if fence and mark[1].startswith(fence) else fence or mark[1]
        elif fence:
            continue
        elif _EDGE.match(line):
            dropped.add(at)
            is_open = line[0] == "<"
            if not is_open and middle is not None:  # also where the first marker was removed
                dropped.update(range(middle if ancestor is None else ancestor, middle + 1))
            middle = ancestor = None
        elif is_open and middle is None and _ANCESTOR.match(line):
            dropped.add(ancestor := at)
        elif _MIDDLE.match(line):
            middle = at
            if is_open:
                dropped.add(at)
    kept: list[str] = []
    for at, line in enumerate(lines):
        if at in dropped:
            continue
        follows_middle = at - 1 in dropped and _MIDDLE.match(lines[at - 1])
        if follows_middle and kept and kept[-1].strip() and line[0].isalnum():
            kept += [] if BULLET.match(line) else ["\n"]  # or two paragraphs would become one
        kept.append(line)
    return "".join(kept)

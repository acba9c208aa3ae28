"""Comments and code spans: the parts of Markdown that are not its prose.

A comment is written `<!-- like this -->` or, as Obsidian has it, `%% like this %%`.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator

from .blocks import without_bullet
from .patterns import pattern

#: Percent signs that touch a word or a quote, as in `50%%`, `%%i` or `'%%a%%'`, are only text.
_OPENING, _CLOSING = r"(?<![^\s.,;:!?)])%%", r"%%(?![\w%'])"
PERCENT_COMMENT = rf"{_OPENING}(?P<comment>(?:(?!%%).)+){_CLOSING}"
_OPENER = pattern(rf"\\[\\`<]|`+|<!--|{_OPENING}")
_CLOSER = pattern(rf"`+|-->|{_CLOSING}")


def blotted(prose: str) -> str:
    """Return the text with its code spans and comments overwritten, at the same length."""
    pieces, at = [], 0
    for start, end in _code_and_comments(prose):
        pieces += [prose[at:start], "x" * (end - start)]
        at = end
    return "".join(pieces) + prose[at:]


def without_comments(source: str) -> str:
    """Return a block as a Markdown viewer shows it. A mere comment gives an empty string."""
    if "<!--" not in source and "%%" not in source:
        return source
    if source.startswith(("    ", "\t")) or "~~~" in source:
        return source  # in code, a comment is an example of one
    pieces, at = [], 0
    for start, end in _code_and_comments(source):
        if source[start] != "`":
            pieces.append(source[at:start].rstrip(" "))
            at = end
    left = "".join(pieces) + source[at:]
    return left if without_bullet(left) else ""


def _code_and_comments(prose: str) -> Iterator[tuple[int, int]]:
    """Yield where each starts and ends. One that is never closed is plain text."""
    if "`" not in prose and "<!--" not in prose and "%%" not in prose:
        return
    closers: dict[str, list[int]] = {}
    for closer in _CLOSER.finditer(prose):
        closers.setdefault(closer[0], []).append(closer.end())
    at = 0
    for opener in _OPENER.finditer(prose):
        ends = closers.get("-->" if opener[0] == "<!--" else opener[0], [])
        closing = bisect_right(ends, opener.end())
        if opener.start() >= at and closing < len(ends):
            at = ends[closing]
            yield opener.start(), at

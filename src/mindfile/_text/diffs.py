"""Line differences: finding, storing, replaying, showing and merging them."""

from __future__ import annotations

import io
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

#: old[start:end] became new[new_start:new_end]
Range = tuple[int, int, int, int]

_DIFFLIB_LINES = 400  # difflib is quadratic or worse
_CONTEXT_LINES = 2
_CONTEXT_CHARS = 600


class Hunk(NamedTuple):
    """Lines marked " ", "-" or "+", with their own line ends, at zero-based positions."""

    old_start: int
    new_start: int
    lines: list[str]

    def side(self, mark: str) -> list[str]:
        """Return the lines before ("-") or after ("+"), context included."""
        return [line[1:] for line in self.lines if line[0] in (" ", mark)]


def split_lines(text: str) -> list[str]:
    """Split at LF alone, keeping it: a form feed or U+2028 is not a line end in a file."""
    return io.StringIO(text, newline="\n").readlines()


def changed_ranges(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Range]:
    """Return the ranges in which two lists of lines differ.

    difflib is too slow for long texts. Those are first cut at lines that occur once on each side.
    """
    return _ranges(old, new, (0, len(old), 0, len(new)), anchor=True)


def _ranges(
    old: Sequence[Hashable], new: Sequence[Hashable], span: Range, *, anchor: bool
) -> list[Range]:
    start, end, new_start, new_end = span
    while start < end and new_start < new_end and old[start] == new[new_start]:
        start, new_start = start + 1, new_start + 1
    while start < end and new_start < new_end and old[end - 1] == new[new_end - 1]:
        end, new_end = end - 1, new_end - 1
    sizes = (end - start, new_end - new_start)
    if not any(sizes):
        return []
    if not all(sizes) or sizes == (1, 1):
        return [(start, end, new_start, new_end)]
    left, right = old[start:end], new[new_start:new_end]
    if max(sizes) <= _DIFFLIB_LINES and (anchor or max(sizes) <= 40):
        from difflib import SequenceMatcher

        return [
            (start + a, start + b, new_start + c, new_start + d)
            for tag, a, b, c, d in SequenceMatcher(None, left, right).get_opcodes()
            if tag != "equal"
        ]
    if not anchor:
        return [(start, end, new_start, new_end)]
    found, at, new_at = [], start, new_start
    for line, new_line in [*_anchors(left, right), sizes]:
        gap = (at, start + line, new_at, new_start + new_line)
        found += _ranges(old, new, gap, anchor=False)
        at, new_at = gap[1] + 1, gap[3] + 1
    return found


def _anchors(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int]]:
    """Return the longest run of lines that occur once on each side and in the same order."""
    old_counts, new_counts = Counter(old), Counter(new)
    unique = {line: at for at, line in enumerate(new) if new_counts[line] == old_counts[line] == 1}
    tops: list[int] = []
    origin: dict[int, tuple[int, int | None]] = {}
    for at, line in enumerate(old):
        if line in unique:
            pile = bisect_left(tops, unique[line])
            origin[unique[line]] = (at, tops[pile - 1] if pile else None)
            tops[pile : pile + 1] = [unique[line]]
    run, new_at = [], tops[-1] if tops else None
    while new_at is not None:
        run.append((origin[new_at][0], new_at))
        new_at = origin[new_at][1]
    return run[::-1]


def make_hunks(old_text: str, new_text: str) -> list[Hunk]:
    """Return the changed lines in groups, each with up to two unchanged lines around it."""
    # Most changes append. All but the last few lines of a long text then need not be split.
    cut = len(old_text) if new_text.startswith(old_text) else 0
    for _ in range(_CONTEXT_LINES + 1):
        cut = old_text.rfind("\n", 0, max(cut - 1, 0)) + 1
    above = old_text.count("\n", 0, cut)
    old, new = split_lines(old_text[cut:]), split_lines(new_text[cut:])
    groups: list[list[Range]] = []
    for span in changed_ranges(old, new):
        if groups and span[0] - groups[-1][-1][1] <= 2 * _CONTEXT_LINES:
            groups[-1].append(span)
        else:
            groups.append([span])
    hunks = (_hunk(old, new, group) for group in groups)
    return [Hunk(above + start, above + new_start, lines) for start, new_start, lines in hunks]


def _hunk(old: list[str], new: list[str], group: list[Range]) -> Hunk:
    first, last = group[0][0], group[-1][1]
    for context in range(_CONTEXT_LINES, -1, -1):  # long neighbours would bloat the history
        above, below = old[max(first - context, 0) : first], old[last : last + context]
        if sum(map(len, above + below)) <= _CONTEXT_CHARS:
            break
    lines, at = [], first - len(above)
    for start, end, new_start, new_end in group:
        lines += [" " + line for line in old[at:start]]
        lines += ["-" + line for line in old[start:end]]
        lines += ["+" + line for line in new[new_start:new_end]]
        at = end
    lines += [" " + line for line in below]
    return Hunk(first - len(above), group[0][2] - len(above), lines)


def replay(lines: list[str], hunks: Sequence[Hunk], *, backwards: bool = False) -> None:
    """Turn the lines before a change into those after it, in place, or the other way."""
    take, put = ("+", "-") if backwards else ("-", "+")
    for hunk in reversed(hunks):
        start = hunk.new_start if backwards else hunk.old_start
        lines[start : start + len(hunk.side(take))] = hunk.side(put)


def unified(path: str, hunks: Sequence[Hunk], *, created: bool, deleted: bool) -> str:
    path = path.replace("\n", "\\n").replace("\t", "\\t")  # a file made by hand may have any name
    old_name = "/dev/null" if created else f"a/{path}"
    new_name = "/dev/null" if deleted else f"b/{path}"
    out = [f"--- {old_name}\n+++ {new_name}\n"]
    for hunk in hunks:
        old, new = len(hunk.side("-")), len(hunk.side("+"))
        out.append(
            f"@@ -{hunk.old_start + bool(old)},{old} +{hunk.new_start + bool(new)},{new} @@\n"
        )
        for line in hunk.lines:
            out.append(line if line.endswith("\n") else line + "\n\\ No newline at end of file\n")
    return "".join(out)


def merge(base: str, ours: str, theirs: str) -> str | None:
    """Return both sides' edits to `base`, or None if they overlap.

    Edits that only touch are no overlap. Of two insertions at one place, theirs comes first.
    """
    # A missing final newline would make every append look like an edit of the last line.
    lines, *sides = (split_lines(terminated(text)) for text in (base, theirs, ours))
    edits: dict[tuple[int, int, tuple[str, ...]], None] = {}
    for side in sides:
        for start, end, new_start, new_end in changed_ranges(lines, side):
            edits[start, end, tuple(side[new_start:new_end])] = None
    out, at = [], 0
    for start, end, replacement in sorted(edits, key=lambda edit: edit[:2]):
        if start < at:
            return None
        out += [*lines[at:start], *replacement]
        at = end
    merged = "".join(out + lines[at:])
    ending = ours if base.endswith("\n") == theirs.endswith("\n") and ours else theirs
    return merged if ending.endswith("\n") or not ending else merged.removesuffix("\n")


def terminated(text: str) -> str:
    """Return the text with a line end at its end, unless it is empty."""
    return text + "\n" if text and not text.endswith("\n") else text

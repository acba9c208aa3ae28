"""Editing single notes in a Markdown text, and reading their pins.

Each edit splices lines, so nothing else in the text moves. The care here goes into keeping the
neighbours apart: for example, removing a list between two paragraphs must not join them.

A note is pinned by a mark such as `(pinned)`, or by standing under a heading "Pinned".
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

from .blocks import BULLET, SEPARATOR, Block, body_of, parse, squeezed, stay_apart
from .diffs import split_lines
from .encoding import with_lf
from .frontmatter import header_length
from .patterns import pattern


def as_item(text: str, bullet: str = "- ") -> str:
    """Return any text as exactly one list item, so that it cannot forge a heading or a note."""
    first, *rest = with_lf(text).strip().split("\n")
    indent = " " * len(bullet)
    tail = "".join(f"{indent}{line}\n" if line.strip() else "\n" for line in rest)
    item = f"{bullet}{first}\n{tail}"
    return item if parse(item)[0].kind == "note" else f"{bullet}\\{first}\n{tail}"


def same_title(one: str | None, other: str | None) -> bool:
    return squeezed(one or "").casefold() == squeezed(other or "").casefold()


def replace_note(text: str, block: Block, note: str) -> str:
    """Put new words in a note's place, keeping its bullet or number."""
    bullet = BULLET.match(block.source)
    lines, blocks = split_lines(text), body_of(text)
    source = as_item(note, bullet[0].rstrip() + " " if bullet else "- ")
    plain = [found.source for found in parse(note + "\n") if found.kind == "note"]
    if not bullet and plain == [note + "\n"] and not is_unclosed(plain[0]):
        source = plain[0]
    before = after = ""
    if above := next((one for one in reversed(blocks) if one.end <= block.start), None):
        before = barrier(above.source, "".join(lines[above.end : block.start]), source)
    if below := next((one for one in blocks if one.start >= block.end), None):
        after = barrier(source, "".join(lines[block.end : below.start]), below.source)
    lines[block.start : block.end] = [before, source, after]
    return _with_no_new_header(text, "".join(lines))


def remove_blocks(text: str, blocks: Iterable[Block]) -> str:
    """Take blocks out, each with the blank line that only it needed."""
    spans = {(block.start, block.end) for block in blocks}
    if not spans:
        return text
    staying = [block for block in body_of(text) if (block.start, block.end) not in spans]
    lines = split_lines(text)
    out: list[str] = []
    at = 0
    for (start, end), (next_start, _) in pairwise([*sorted(spans), (len(lines), 0)]):
        out += lines[at:start]
        at = end
        blank_above = not out or not out[-1].strip()
        if end == len(lines):
            if out and blank_above:
                out.pop()
        elif not lines[end].strip():
            if blank_above:
                at += 1
        elif not blank_above and not (BULLET.match(lines[end]) or lines[end].startswith("#")):
            out.append("\n")  # or the neighbours would run together into one block
        # At the end of a run of removed blocks, the two blocks around it become neighbours.
        position = bisect_left(staying, end, key=lambda block: block.start)
        if 0 < position < len(staying) and staying[position].start < next_start:
            above, below = staying[position - 1], staying[position]
            gap = "" if out[-1].strip() and at == below.start else "\n"
            out += split_lines(barrier(above.source, gap, below.source))
    return _with_no_new_header(text, "".join(out + lines[at:]))


def barrier(above: str, gap: str, below: str) -> str:
    """Return what to put between two blocks, besides the blank lines in `gap`, to keep them two."""
    for filler in ("", "\n", SEPARATOR):
        if stay_apart(above, gap + filler, below):
            return filler
    return f"\n{SEPARATOR}"


def _with_no_new_header(old: str, new: str) -> str:
    """Return the new text, with a blank line first if it would else start with frontmatter."""
    return "\n" + new if header_length(new) and not header_length(old) else new


def is_unclosed(source: str) -> bool:
    """Return whether a block is an open fence or comment, which would take in what follows."""
    opens = source.lstrip(" ").startswith(("```", "~~~", "<"))
    return opens and len(parse(source.rstrip("\n") + "\n\n- x\n")) == 1


_PIN = pattern(r"\(\s{0,3}pinned\s{0,3}\)|<!--\s{0,3}pin(?:ned)?\s{0,3}-->|\N{PUSHPIN}", re.I)


def without_pin(note: str) -> str:
    may_have_one = "(" in note or "<" in note or "\N{PUSHPIN}" in note  # far quicker to see
    return (_PIN.sub("", note) if may_have_one else note).strip()


def is_pinned(block: Block) -> bool:
    return any(map(_pins_its_notes, block.headings)) or _PIN.search(block.source) is not None


@lru_cache(maxsize=8)  # One long heading may stand over very many notes.
def _pins_its_notes(heading: str) -> bool:
    return same_title(heading, "pinned") or _PIN.search(heading) is not None

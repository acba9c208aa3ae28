"""Editing single notes in a Markdown text, and reading their pins.

Each edit splices lines, so nothing else in the text moves. The care here goes into keeping the
neighbours apart: for example, removing a list between two paragraphs must not join them.

A note is pinned by a mark such as `(pinned)`, or by standing under a heading "Pinned".
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import groupby

from .blocks import BULLET, SEPARATOR, Block, parse, squeezed, stay_apart
from .diffs import split_lines
from .encoding import with_lf
from .frontmatter import header_length
from .patterns import pattern


@lru_cache(maxsize=4)  # saving one note asks several times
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
    lines, blocks = split_lines(text), parse(text)
    source = as_item(note, bullet[0].rstrip() + " " if bullet else "- ")
    plain = [found.source for found in parse(note + "\n") if found.kind == "note"]
    if not bullet and plain == [note + "\n"] and not is_unclosed(plain[0]):
        source = plain[0]
    before = after = ""
    if above := _previous_block(blocks, block.start):
        before = barrier(above.source, "".join(lines[above.end : block.start]), source)
    if below := _next_block(blocks, block.end):
        after = barrier(source, "".join(lines[block.end : below.start]), below.source)
    lines[block.start : block.end] = [before, source, after]
    return _with_no_new_header(text, "".join(lines))


def remove_blocks(text: str, blocks: Iterable[Block]) -> str:
    """Take blocks out, each with the blank line that only it needed."""
    spans = sorted({(block.start, block.end) for block in blocks})
    if not spans:
        return text
    lines, neighbours = split_lines(text), _neighbours(parse(text), set(spans))
    out: list[str] = []
    at = 0
    for start, end in spans:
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
        if end in neighbours:
            above, below = neighbours[end]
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


def _previous_block(blocks: tuple[Block, ...], line: int) -> Block | None:
    found = next((block for block in reversed(blocks) if block.end <= line), None)
    return None if found is None or found.kind == "frontmatter" else found


def _next_block(blocks: tuple[Block, ...], line: int) -> Block | None:
    if not blocks or line > blocks[-1].start:
        return None
    return next(block for block in blocks if block.start >= line)


def _neighbours(
    blocks: tuple[Block, ...], gone: set[tuple[int, int]]
) -> dict[int, tuple[Block, Block]]:
    """Return the blocks that each removal brings together, by the line at which it ends."""
    runs = [list(run) for _, run in groupby(blocks, key=lambda b: (b.start, b.end) in gone)]
    return {
        run[-1].end: (above[-1], below[0])
        for above, run, below in zip(runs, runs[1:], runs[2:], strict=False)
        if (run[0].start, run[0].end) in gone and above[-1].kind != "frontmatter"
    }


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
